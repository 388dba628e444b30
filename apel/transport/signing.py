"""Turn a message into the parcel that leaves the site."""

import quopri
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from apel.model.endpoint import Endpoint
from apel.model.errors import ConfigError
from apel.transport.base import Parcel
from apel.transport.label import LABEL_HEADER, label_in, without_label

_WARN_FROM = timedelta(days=30)


class Signer:
    """Signs and encrypts, as far as the settings ask. Bad ones raise ConfigError here."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._signature = self._envelope = None
        if endpoint.certificate:
            from apel.transport.smime import Envelope, Signature

            self._signature = Signature(endpoint.certificate, endpoint.key or endpoint.certificate)
            self._envelope = Envelope(endpoint.encrypt_to) if endpoint.encrypt_to else None
        elif endpoint.key or endpoint.encrypt_to:
            raise ConfigError("`key` and `encrypt_to` need a `certificate` to sign with")

    def wrap(self, name: str, body: bytes, revision: int | None) -> Parcel:
        """A label in the name goes under the signature, if there is one."""
        if not self._signature:
            return Parcel(name, body, revision)
        headers = "Content-Type: text/plain\r\n"
        if revision is not None:
            headers += f"APEL-Revision: {revision}\r\n"
        if label := label_in(name):
            headers += f"{LABEL_HEADER}: {label}\r\n"
        if not body.isascii():  # SSM's receiver for AMS stops at any other byte
            headers += "Content-Transfer-Encoding: quoted-printable\r\n"
            body = quopri.encodestring(body)
        signed = self._signature.sign(f"{headers}\r\n".encode() + body)
        return Parcel(
            without_label(name), self._envelope.seal(signed) if self._envelope else signed
        )


class Expiry(NamedTuple):
    """A certificate that has expired, or soon will."""

    text: str
    expired: bool


def expiries(endpoint: Endpoint) -> list[Expiry]:
    """Raises ConfigError for a certificate that cannot be read."""
    found = []
    for path in filter(None, (endpoint.certificate, endpoint.encrypt_to)):
        from apel.transport.credentials import load_certificate

        end = load_certificate(path).not_valid_after_utc
        left = end - datetime.now(UTC)
        if left <= _WARN_FROM:
            expired = left <= timedelta()
            verb = "expired" if expired else "expires"
            found.append(
                Expiry(f"the certificate {path} {verb} on {end:%Y-%m-%d}; renew it", expired)
            )
    return found


def expiry_warning(endpoint: Endpoint) -> str | None:
    """All of `expiries`, in one line."""
    return "; ".join(each.text for each in expiries(endpoint)) or None
