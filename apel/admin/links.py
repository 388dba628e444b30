"""Check [send] or [receive]: the certificates, and each broker or folder."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from apel.admin.verdicts import Verdict, exposure, fault, warning
from apel.model.endpoint import Endpoint
from apel.model.errors import ApelError, Unavailable
from apel.model.text import counted
from apel.transport import namespaces, openssl, trust
from apel.transport.connect import probe
from apel.transport.credentials import load_valid_certificate
from apel.transport.signers import Signers
from apel.transport.signing import Signer, expiry_warning
from apel.transport.verifying import Verifier


def check_link(endpoint: Endpoint, sending: bool) -> Iterator[Verdict]:
    """Nothing is sent or taken."""
    subject = "send" if sending else "receive"
    try:
        yield from _certificates(subject, endpoint, sending)
        yield from _trust(subject, endpoint, sending)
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


def _trust(subject: str, endpoint: Endpoint, sending: bool) -> Iterator[Verdict]:
    if endpoint.signers and not sending:
        for doubt in Signers(endpoint.signers).doubts:
            yield warning(subject, doubt, "if that is not meant, write DN => SITE, SITE  # comment")
    if not (capath := endpoint.capath):
        return
    if not sending:
        trust.ca_files(capath)
        if count := len({rule.issuer for rule in namespaces.rules_in(capath, openssl.subject)}):
            yield Verdict(subject, f"signers are held to the namespaces of {counted(count, 'CA')}")
    over_tls = any(address.scheme == "stomp+ssl" for address in endpoint.addresses)
    if endpoint.check_crls and (over_tls or not sending):
        yield from _crls(subject, capath)


def _crls(subject: str, capath: Path) -> Iterator[Verdict]:
    found, mend = trust.crls(capath), "run fetch-crl, and see that it runs daily"
    if not found.current:
        text = f"check_crls is on, and no CA in {capath} has a current CRL"
        yield fault(subject, Unavailable(text), mend)
        return
    yield Verdict(subject, f"there is a current CRL for {counted(found.current, 'CA')}")
    for state, names in (("is out of date", found.stale), ("is missing", found.missing)):
        if names:
            some = ", ".join(names[:3]) + (", ..." if names[3:] else "")
            yield warning(subject, f"the CRL {state} for {counted(len(names), 'CA')}: {some}", mend)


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
        if address.scheme.startswith("stomp") and address.path.startswith("/topic/"):
            text = f"{address} is a topic, so what is sent while the centre is away is lost"
            yield warning(subject, text, "use /queue/NAME at both ends")
        elif address.scheme.startswith("stomp") and address.path.startswith("/amq/queue/"):
            text = f"RabbitMQ gives a receipt for {address} even if there is no such queue"
            yield warning(subject, text, "see that `rabbitmqctl list_queues` shows it")


def _is_local(host: str) -> bool:
    return host in ("localhost", "::1") or host.startswith("127.")
