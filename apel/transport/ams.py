"""Publish to and consume from the ARGO Messaging Service (AMS), over HTTPS."""

import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from apel.model.endpoint import Address, Endpoint
from apel.model.errors import ConfigError, Unavailable
from apel.transport.base import MAX_PARCEL_BYTES, REVISION_HEADER, Parcel, parse_revision
from apel.transport.trust import ca_files

try:
    import certifi
    from argo_ams_library import (
        AmsException,
        AmsMessage,
        AmsMessageException,
        AmsServiceException,
        ArgoMessagingService,
    )
except ImportError:
    raise ConfigError(
        "an ams:// address needs argo-ams-library; install this package with its 'ams' extra"
    ) from None

_POLL_S = 1.0
_FORBIDDEN = 403
_NOT_PENDING = (400, 408, 500)  # "wrong ack" and "no ack pending" share 500 with real faults
_ACK_TRIES = 3
MAX_ANSWER_BYTES = MAX_PARCEL_BYTES * 3 // 2  # a parcel comes in base64
_ACK_ID = re.compile(rb'"ackId"\s*:\s*"([!#-\[\]-~]{1,1000})"')


class _TooLarge(Exception):
    """`start` is as much of the answer as was read."""

    def __init__(self, start: bytes) -> None:
        super().__init__(f"the answer is over {MAX_ANSWER_BYTES >> 20} MiB")
        self.start = start


def _bound(response: Any, **_: object) -> None:
    """A hook for requests, as the library reads each answer whole."""
    pieces = response.iter_content

    def bounded(size: int) -> Iterator[bytes]:
        content = bytearray()
        for piece in pieces(size):
            content += piece
            if len(content) > MAX_ANSWER_BYTES:
                response.close()
                raise _TooLarge(bytes(content))
        yield bytes(content)

    response.iter_content = bounded


class _Service(ArgoMessagingService):  # type: ignore[misc]
    """The library asks for a token with no deadline and no choice of CAs, unless made to."""

    def __init__(self, options: dict[str, Any], **settings: Any) -> None:
        self._options = options
        super().__init__(**settings)

    def do_get(self, *arguments: Any, **options: Any) -> Any:
        return super().do_get(*arguments, **options, **self._options)

    def do_post(self, *arguments: Any, **options: Any) -> Any:
        return super().do_post(*arguments, **options, **self._options)


class _Client:
    def __init__(self, endpoint: Endpoint, address: Address) -> None:
        project, _, self.name = address.path.strip("/").partition("/")
        if not self.name or "/" in self.name:
            raise ConfigError(f"{address}: write ams://HOST/PROJECT/TOPIC, or .../SUBSCRIPTION")
        if not (endpoint.token or endpoint.certificate):
            raise ConfigError(f"{address}: set a token, or a certificate and its key")
        if not all("!" <= character <= "~" for character in endpoint.token):
            raise ConfigError(f"{address}: the token must be one word of ASCII")
        self.address, self._token = address, endpoint.token
        self._bundle = tempfile.NamedTemporaryFile(suffix=".pem")  # noqa: SIM115
        host = f"[{address.host}]" if ":" in address.host else address.host
        try:
            with self.explained():
                self.service = _Service(
                    # A redirect would take the token to another host.
                    {
                        "timeout": endpoint.timeout,
                        "verify": self._trust(endpoint.capath),
                        "allow_redirects": False,
                        "hooks": {"response": _bound},
                    },
                    endpoint=host,
                    project=project,
                    token=endpoint.token,
                    cert=str(endpoint.certificate or ""),
                    key=str(endpoint.key or endpoint.certificate or ""),
                    authn_port=endpoint.auth_port,
                )
        except Unavailable:
            self.close()
            raise
        self._token = self.service.token
        if address.port:  # not before now: the token service takes the bare host
            self.service.endpoint = f"{host}:{address.port}"

    def _trust(self, capath: Path | None) -> str | bool:
        """The service may have a public CA, while `capath` holds those of the signers."""
        if capath is None:
            return True
        for file in (Path(certifi.where()), *ca_files(capath)):
            self._bundle.write(file.read_bytes() + b"\n")
        self._bundle.flush()
        return self._bundle.name

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except (AmsException, OSError, _TooLarge) as error:
            said = str(getattr(error, "msg", error))
            said = said.replace(self._token, "***") if self._token else said
            raise Unavailable(f"{self.address}: {' '.join(said.split())[:500]}") from None
        except (LookupError, TypeError, ValueError, AttributeError):
            # The library takes the shape of every answer on trust.
            raise Unavailable(f"{self.address}: the answer is not one that AMS gives") from None

    def close(self) -> None:
        self._bundle.close()


class AmsSender(_Client):
    def send(self, parcel: Parcel) -> None:
        attributes = {"empaid": parcel.name}
        if parcel.revision is not None:
            attributes[REVISION_HEADER] = str(parcel.revision)
        message = AmsMessage(data=parcel.body, attributes=attributes)
        with self.explained():
            if not self.service.publish(self.name, message)["messageIds"]:
                raise Unavailable(f"{self.address}: the message was given no id")


class AmsReceiver(_Client):
    def __init__(self, endpoint: Endpoint, address: Address) -> None:
        super().__init__(endpoint, address)
        self._held: tuple[str, Parcel] | None = None
        try:
            self.take(0)
        except Unavailable:
            self.close()
            raise

    def take(self, wait_s: float) -> Parcel | None:
        deadline = time.monotonic() + wait_s
        while not self._held:
            with self.explained():
                self._held = self._pull()
            if self._held:
                break
            if (left_s := deadline - time.monotonic()) <= 0:
                return None
            time.sleep(min(_POLL_S, left_s))
        return self._held[1]

    def take_another(self) -> None:
        """The service would give the same one again."""

    def acknowledge(self) -> None:
        held, self._held = self._held, None
        if not held:
            return
        with self.explained():
            for tries_left in reversed(range(_ACK_TRIES)):
                try:
                    self.service.ack_sub(self.name, [held[0]])
                    return
                except AmsServiceException as error:
                    if not tries_left or getattr(error, "code", None) not in _NOT_PENDING:
                        raise
                # Pulling again restarts the deadline, or shows that another consumer was first.
                pulled = self._pull()
                if not pulled or pulled[0] != held[0]:
                    self._held = pulled
                    return

    def _pull(self) -> tuple[str, Parcel] | None:
        """One at a time, as an acknowledgement also covers every earlier message.

        An immediate pull would come back empty whenever the service's own store is slow.
        """
        try:
            pulled = self.service.pull_sub(self.name, 1, return_immediately=False)
        except _TooLarge as error:
            if not (found := _ACK_ID.search(error.start, 0, 4096)):
                raise
            return found[1].decode(), Parcel("noid", error.start[: MAX_PARCEL_BYTES + 1])
        return (pulled[0][0], _parcel(pulled[0][1])) if pulled else None


def _parcel(message: Any) -> Parcel:
    try:
        fields = message.dict()
    except AmsMessageException:  # it has neither data nor attributes
        fields = {}
    try:
        body = message.get_data()
    except AmsMessageException:  # passed on as it came, to be refused and kept
        body = str(fields.get("data", "")).encode(errors="replace")
    attributes = fields.get("attributes", {})
    revision = parse_revision(str(attributes.get(REVISION_HEADER, "")))
    return Parcel(str(attributes.get("empaid") or "noid"), body, revision)


def probe(endpoint: Endpoint, address: Address, sending: bool) -> None:
    with closing(_Client(endpoint, address)) as client, client.explained():
        try:
            (client.service.get_topic if sending else client.service.get_sub)(client.name)
        except AmsServiceException as error:
            # The token is known, and may be allowed to publish or consume but not to look.
            if getattr(error, "code", None) != _FORBIDDEN:
                raise
