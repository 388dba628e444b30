"""Check an S/MIME signature with the openssl program, as cryptography cannot."""

import re
import subprocess
import tempfile
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from apel.model.endpoint import Endpoint
from apel.model.errors import BadMessage, ConfigError, Unavailable
from apel.transport import namespaces
from apel.transport.namespaces import Link
from apel.transport.signers import Signers
from apel.transport.trust import ca_files

_SPELLING = "sep_multiline,sname,utf8,esc_ctrl,esc_2253"
_ENCLOSED = b" (untrusted)\n"


class Verified(NamedTuple):
    """What a good signature covers, and the DN that made it."""

    part: bytes  # with its MIME headers
    signer: str


class _Failed(BadMessage):
    """`revoked` tells a signer's own fault from trouble with a revocation list."""

    def __init__(self, reasons: str) -> None:
        self.reasons, self.revoked = ascii(reasons)[1:-1][:300], "certificate revoked" in reasons
        super().__init__(f"the signature is not valid: {self.reasons}")


def verify(signed: bytes, endpoint: Endpoint) -> Verified:
    """With no `capath`, this shows only that the text is as it was signed, not by whom.

    Raise Unavailable if only a stale or missing CRL stands in the way of a listed signer.
    """
    try:
        return _verify(signed, endpoint)
    except _Failed as failure:
        if failure.revoked or not endpoint.check_crls:
            raise
        signer = _verify(signed, replace(endpoint, check_crls=False)).signer
        if endpoint.signers and not _is_listed(signer, endpoint.signers):
            raise  # a stranger's message must not hold up the queue
        raise Unavailable(
            f"cannot tell whether {signer[:300]!r} is revoked: {failure.reasons}; "
            f"renew the CRLs in {endpoint.capath}, as fetch-crl does"
        ) from None


def _is_listed(signer: str, signers: Path) -> bool:
    try:
        return signer in Signers(signers).current()
    except ConfigError as error:
        raise Unavailable(str(error)) from None


def _verify(signed: bytes, endpoint: Endpoint) -> Verified:
    trust = _trust(endpoint.capath) if endpoint.capath else ["-noverify"]
    crls = ["-crl_check", "-crl_check_all"] if endpoint.check_crls else []
    try:
        with tempfile.TemporaryDirectory(prefix="apel-") as scratch:
            own, enclosed = Path(scratch, "signers.pem"), Path(scratch, "enclosed.pem")
            files = ["-signer", str(own), "-certsout", str(enclosed)]
            part = _run(["cms", "-verify", *trust, *crls, *files], signed, endpoint.timeout)
            if (certificate := own.read_bytes()).count(b"-----BEGIN") != 1:
                raise BadMessage("the message must have exactly one signature")
            signer = subject(certificate, endpoint.timeout)
            if endpoint.capath and (rules := namespaces.rules_in(endpoint.capath, subject)):
                command = ["verify", *trust, "-untrusted", str(enclosed), "-show_chain"]
                shown = _run([*command, "-nameopt", _SPELLING], certificate, endpoint.timeout)
                namespaces.check_chain(_chain(shown), rules)
    except OSError as error:
        raise Unavailable(f"cannot check signatures: {error}") from None
    return Verified(part=part, signer=signer)


def _trust(capath: Path) -> list[str]:
    ca_files(capath)
    # Host certificates are not issued for mail, and the system's own CAs must not count.
    options = ["-purpose", "any", "-no-CAstore"]
    if capath.is_dir():
        return [*options, "-no-CAfile", "-CApath", str(capath)]
    return [*options, "-no-CApath", "-CAfile", str(capath)]


def _chain(shown: bytes) -> list[Link]:
    """From the root to the signer."""
    links = re.split(rb"^depth=\d+: ", shown, flags=re.MULTILINE)[:0:-1]
    if not links:
        raise Unavailable("openssl does not show the chain of a certificate; version 3 is needed")
    return [
        Link(dn=_dn(link.removesuffix(_ENCLOSED)), enclosed=link.endswith(_ENCLOSED))
        for link in links
    ]


def _run(arguments: list[str], given: bytes, timeout_s: float) -> bytes:
    try:
        done = subprocess.run(
            ["openssl", *arguments], input=given, capture_output=True, timeout=timeout_s
        )
    except OSError as error:
        raise Unavailable(f"cannot run openssl, which checks signatures: {error}") from None
    except subprocess.TimeoutExpired:
        raise Unavailable(f"openssl did not finish in {timeout_s:g} s") from None
    if done.returncode == 0:  # nothing else can be trusted: an edited text is printed too
        return done.stdout
    # Each line is thread:error:code:library:function:reason:file:line:detail.
    lines = [line.split(":", 8) for line in done.stderr.decode(errors="replace").splitlines()]
    reasons = [(line[8] or line[5]).strip() for line in lines if len(line) == 9]
    if done.returncode == 1 or done.returncode < 0:  # it was misused or killed
        raise Unavailable(f"openssl ended with status {done.returncode}; version 3 is needed")
    raise _Failed("; ".join(reasons))


@lru_cache(maxsize=1024)
def subject(certificate: bytes, timeout_s: float = 30) -> str:
    """Spell the DN as SSM does: /name=value in the certificate's order, with no escapes."""
    command = ["x509", "-noout", "-subject", "-nameopt", _SPELLING]
    return _dn(_run(command, certificate, timeout_s).removeprefix(b"subject="))


def _dn(shown: bytes) -> str:
    """Each line is a part, whose values are joined by a plus. One within a value is escaped."""
    values = (value for line in shown.splitlines() for value in line.lstrip().split(b" + "))
    escaped = b"".join(b"/" + value for value in values if value)
    return re.sub(rb"\\([^0-9A-F])", rb"\1", escaped).decode(errors="replace")


def signing_time_ms(signed: bytes, timeout_s: float) -> int | None:
    """Return the time that a verified message's one signature covers, if there is one."""
    from asn1crypto.cms import ContentInfo

    der = _run(["cms", "-cmsout", "-outform", "DER"], signed, timeout_s)
    try:
        signature = ContentInfo.load(der)["content"]["signer_infos"][0]
        for attribute in signature["signed_attrs"]:  # anyone can add to the unsigned ones
            if attribute["type"].native == "signing_time":
                return int(attribute["values"][0].native.timestamp()) * 1000
    except (ValueError, IndexError, TypeError):
        raise BadMessage("the signing time cannot be read") from None
    return None
