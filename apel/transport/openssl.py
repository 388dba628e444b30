"""Check an S/MIME signature with the openssl program, as cryptography cannot."""

import subprocess
import tempfile
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from apel.model.endpoint import Endpoint
from apel.model.errors import BadMessage, Unavailable
from apel.transport.trust import ca_files


class Verified(NamedTuple):
    """What a good signature covers, and the DN that made it."""

    part: bytes  # with its MIME headers
    signer: str


def verify(signed: bytes, endpoint: Endpoint) -> Verified:
    """With no `capath`, this shows only that the text is as it was signed, not by whom."""
    try:
        with tempfile.TemporaryDirectory(prefix="apel-") as scratch:
            signers = Path(scratch, "signers.pem")
            command = ["cms", "-verify", *_trust(endpoint), "-signer", str(signers)]
            part = _run(command, signed, endpoint.timeout)
            certificate = signers.read_bytes()
    except OSError as error:
        raise Unavailable(f"cannot check signatures: {error}") from None
    if certificate.count(b"-----BEGIN") != 1:
        raise BadMessage("the message must have exactly one signature")
    return Verified(part, _subject(certificate, endpoint.timeout))


def _trust(endpoint: Endpoint) -> list[str]:
    if endpoint.capath is None:
        return ["-noverify"]
    ca_files(endpoint.capath)
    # Host certificates are not issued for mail, and the system's own CAs must not count.
    options = ["-purpose", "any", "-no-CAstore"]
    if endpoint.capath.is_dir():
        options += ["-no-CAfile", "-CApath", str(endpoint.capath)]
    else:
        options += ["-no-CApath", "-CAfile", str(endpoint.capath)]
    return [*options, "-crl_check", "-crl_check_all"] if endpoint.check_crls else options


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
    raise BadMessage(f"the signature is not valid: {ascii('; '.join(reasons))[1:-1][:300]}")


@lru_cache(maxsize=1024)
def _subject(certificate: bytes, timeout_s: float) -> str:
    """Spell the DN as SSM does: /name=value in the certificate's order, with no escapes."""
    command = ["x509", "-noout", "-subject", "-nameopt", "sep_multiline,sname,utf8,esc_ctrl"]
    _, *parts = _run(command, certificate, timeout_s).splitlines()
    return b"".join(b"/" + part.lstrip() for part in parts).decode(errors="replace")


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
