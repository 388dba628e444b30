"""Check [send] or [receive]: the certificates, and each broker or folder."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from apel.admin.verdicts import Verdict, exposure, fault, warning
from apel.model.endpoint import Endpoint
from apel.model.errors import ApelError, Unavailable
from apel.transport.connect import probe
from apel.transport.credentials import load_valid_certificate
from apel.transport.signing import Signer, expiry_warning
from apel.transport.verifying import Verifier


def check_link(endpoint: Endpoint, sending: bool) -> Iterator[Verdict]:
    """Nothing is sent or taken."""
    subject = "send" if sending else "receive"
    try:
        yield from _certificates(subject, endpoint, sending)
    except ApelError as error:
        yield fault(subject, error)
        return  # a connection would fail for the same reason
    yield from _addresses(subject, endpoint, sending)


def _certificates(subject: str, endpoint: Endpoint, sending: bool) -> Iterator[Verdict]:
    (Signer if sending else Verifier)(endpoint)
    if expiry := expiry_warning(endpoint):
        yield warning(subject, expiry)
    elif endpoint.certificate:
        end = load_valid_certificate(endpoint.certificate).not_valid_after_utc
        yield Verdict(subject, f"the certificate fits its key, and is valid until {end:%Y-%m-%d}")
    yield from exposure(subject, endpoint.key or endpoint.certificate, "a private key")


def _addresses(subject: str, endpoint: Endpoint, sending: bool) -> Iterator[Verdict]:
    verdicts = []
    for address in endpoint.addresses:
        try:
            probe(replace(endpoint, addresses=(address,)), sending)
        except ApelError as error:
            mend = (
                "see that the server runs, and check the address, the login and `capath`"
                if address.host
                else "create the folder, and let this user write to it"
            )
            verdicts.append(fault(subject, error, mend if isinstance(error, Unavailable) else ""))
        else:
            verdicts.append(Verdict(subject, f"{address} can be used"))
    one_works = not all(each.error for each in verdicts)
    for each in verdicts:
        spare = one_works and isinstance(each.error, Unavailable)
        yield warning(subject, each.text, each.mend) if spare else each
    for address in endpoint.addresses:
        if not address.host:
            yield from exposure(subject, Path(address.path), "personal data")
        elif address.scheme == "stomp" and endpoint.password and not _is_local(address.host):
            yield warning(subject, f"the password goes to {address} in clear", "use stomp+ssl://")


def _is_local(host: str) -> bool:
    return host in ("localhost", "::1") or host.startswith("127.")
