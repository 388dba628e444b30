"""Send to and receive from a STOMP broker, waiting for a receipt at every step."""

import itertools
import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from stomp.protocol import Protocol12

from apel.model.endpoint import Address, Endpoint
from apel.model.errors import ConfigError, Unavailable
from apel.transport.base import REVISION_HEADER, Parcel, parse_revision
from apel.transport.stomp_socket import StompSocket

# Every failure is raised with its cause. The library's log repeats it, and holds whole frames.
logging.getLogger("stomp.py").disabled = True

_GOODBYE_S = 2


class _Refused(Unavailable):
    """The broker was reached, and did not let this host in."""


def _log_in(endpoint: Endpoint, address: Address) -> "_Session":
    """ActiveMQ and RabbitMQ unescape a login, though STOMP forbids it, so both ways are tried."""
    escaped = replace(
        endpoint,
        login=endpoint.login.replace("\\", "\\\\"),
        password=endpoint.password.replace("\\", "\\\\"),
        vhost=endpoint.vhost.replace("\\", "\\\\"),
    )
    if escaped != endpoint:
        with suppress(_Refused):
            return _Session(escaped, address)
    return _Session(endpoint, address)


def _routing(header: str, destination: str) -> dict[str, str]:
    """To Artemis, /queue/ means nothing: unless told, it drops what nobody is waiting for."""
    return {} if destination.startswith("/topic/") else {header: "ANYCAST"}


class _Session:
    """One connection. stomp.py calls the `on_` methods from its own thread."""

    def __init__(self, endpoint: Endpoint, address: Address) -> None:
        if not (endpoint.login + endpoint.password + endpoint.vhost).isprintable():
            raise ConfigError("login, password and vhost must each be one line of text")
        self._endpoint, self._address = endpoint, address
        self._beat_ms = max(1000, int(endpoint.timeout * 1000 / 3))
        self._changed = threading.Condition()
        self._numbers = itertools.count()
        self._connected = False
        self._receipt = self._failure = ""
        self._frames: deque[Any] = deque()
        self._socket = StompSocket(endpoint, address)
        self._stomp = Protocol12(self._socket)
        self._socket.set_listener("session", self)
        try:
            self._socket.start()
        except (OSError, UnicodeError) as error:
            raise Unavailable(f"cannot connect to {address}: {error}") from None
        login = (endpoint.login, endpoint.password) if endpoint.login else ()
        headers = {"heart-beat": f"{self._beat_ms},{self._beat_ms}"}
        try:
            self._exchange(
                lambda: self._stomp.connect(*login, headers=headers),
                lambda: self._connected,
                endpoint.timeout,
            )
        except Unavailable as error:
            raise _Refused(str(error)) from None

    def on_connected(self, frame: Any) -> None:
        offered, _, wanted = frame.headers.get("heart-beat", "").partition(",")
        self._socket.keep_alive(self._agreed_s(wanted), self._agreed_s(offered))
        with self._changed:
            self._connected = True
            self._changed.notify()

    def _agreed_s(self, theirs: str) -> float:
        theirs_ms = int(theirs) if theirs.strip().isdecimal() else 0
        return max(theirs_ms, self._beat_ms) / 1000 if theirs_ms else 0

    def on_receipt(self, frame: Any) -> None:
        with self._changed:
            self._receipt = frame.headers["receipt-id"]
            self._changed.notify()

    def on_message(self, frame: Any) -> None:
        with self._changed:
            self._frames.append(frame)
            self._changed.notify()

    def on_error(self, frame: Any) -> None:
        # ActiveMQ follows the first line with a Java stack trace.
        detail = frame.body.decode(errors="replace").strip().partition("\n")[0]
        said = f"{frame.headers.get('message', '')}: {detail}".strip(": ")
        if self._endpoint.password:
            said = said.replace(self._endpoint.password, "***")
        self._fail(f"the broker said {said[:300]!r}")

    def on_disconnected(self) -> None:
        self._fail(self._socket.failure or "the broker closed the connection")

    def _fail(self, failure: str) -> None:
        with self._changed:
            self._failure = self._failure or failure
            self._changed.notify()

    def _exchange(self, ask: Callable[[], None], done: Callable[[], bool], wait_s: float) -> None:
        failure = f"no answer in {wait_s:g} s"
        try:
            if not self._failure:
                ask()
        except OSError as error:
            # The reading thread may be about to learn a better reason.
            failure, wait_s = str(error), 0.2
        with self._changed:
            self._changed.wait_for(lambda: done() or self._failure, wait_s)
            if done():
                return
        self._fail(failure)
        self._hang_up()
        raise Unavailable(f"{self._address}: {self._failure}")

    def request(
        self, command: str, headers: dict[str, str], body: bytes = b"", wait_s: float = 0
    ) -> None:
        receipt = str(next(self._numbers))
        self._exchange(
            lambda: self._stomp.send_frame(command, headers | {"receipt": receipt}, body),
            lambda: self._receipt == receipt,
            wait_s or self._endpoint.timeout,
        )

    def next_frame(self, wait_s: float) -> Any:
        with self._changed:
            # Over a slow link a large message outlasts the wait, and the queue is not empty.
            while (
                not self._changed.wait_for(lambda: self._frames or self._failure, wait_s)
                and self._socket.is_receiving()
            ):
                wait_s = 0.1
            if self._failure:
                raise Unavailable(f"{self._address}: {self._failure}")
            return self._frames.popleft() if self._frames else None

    def close(self) -> None:
        with suppress(Unavailable):
            self.request("DISCONNECT", {}, wait_s=min(_GOODBYE_S, self._endpoint.timeout))
        self._hang_up()

    def _hang_up(self) -> None:
        self._socket.disconnect_socket()
        self._socket.io_thread.join(_GOODBYE_S)
        self._socket.cleanup()


class StompSender:
    def __init__(self, endpoint: Endpoint, address: Address) -> None:
        self._destination = address.path
        self._session = _log_in(endpoint, address)

    def send(self, parcel: Parcel) -> None:
        headers = {
            "destination": self._destination,
            "persistent": "true",
            "content-length": str(len(parcel.body)),
            "empa-id": parcel.name,
            **_routing("destination-type", self._destination),
        }
        if parcel.revision is not None:
            headers[REVISION_HEADER] = str(parcel.revision)
        self._session.request("SEND", headers, parcel.body)

    def close(self) -> None:
        self._session.close()


class StompReceiver:
    def __init__(self, endpoint: Endpoint, address: Address) -> None:
        self._held: Any = None
        self._session = _log_in(endpoint, address)
        headers = {"destination": address.path, "id": "1", "ack": "client-individual"}
        prefetch = {"activemq.prefetchSize": "1", "prefetch-count": "1"}
        self._session.request(
            "SUBSCRIBE", headers | prefetch | _routing("subscription-type", address.path)
        )

    def take(self, wait_s: float) -> Parcel | None:
        deadline = time.monotonic() + wait_s
        while self._held is None:
            self._held = self._session.next_frame(max(0, deadline - time.monotonic()))
            if self._held is None:
                return None
            if self._held.headers.get("empa-id") == "ping":
                self.acknowledge()
        headers = self._held.headers
        revision = parse_revision(headers.get(REVISION_HEADER, ""))
        return Parcel(headers.get("empa-id") or "noid", self._held.body, revision)

    def take_another(self) -> None:
        """The broker sends the next only after the acknowledgement."""

    def acknowledge(self) -> None:
        frame, self._held = self._held, None
        if frame is not None:
            self._session.request("ACK", {"id": frame.headers.get("ack", "")})

    def close(self) -> None:
        self._session.close()
