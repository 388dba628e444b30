"""Decide whether a parcel may enter the centre, and who sent it."""

import quopri
from email.message import Message
from email.parser import BytesHeaderParser
from typing import NamedTuple

from apel.model.endpoint import Endpoint
from apel.model.errors import BadMessage, ConfigError, Unavailable
from apel.transport import openssl
from apel.transport.base import MAX_PARCEL_BYTES, REVISION_HEADER, Parcel, parse_revision
from apel.transport.label import LABEL_HEADER, Label, label_in
from apel.transport.signers import Signers

_LAST_REVISION = 253402300799_000  # the end of the year 9999
_HEADER_BYTES = 8192
_PKCS7 = ("application/pkcs7-mime", "application/x-pkcs7-mime")


class Opened(NamedTuple):
    """A message that may enter, with what is known of its sender."""

    body: bytes
    signer: str  # "" if nobody vouches for the message
    revision: int | None
    sites: frozenset[str] | None  # those that the signer may report for, folded; None for any
    wrapping: bytes = b""  # the signed form, if messages that differ only there share a revision
    label: Label | None = None


class Verifier:
    """Opens parcels as [receive] says. Bad settings raise ConfigError here."""

    def __init__(self, endpoint: Endpoint) -> None:
        _check_settings(endpoint)
        self._endpoint = endpoint
        self._signers = Signers(endpoint.signers) if endpoint.signers else None
        self._opener = None
        if endpoint.certificate:
            from apel.transport.smime import Opener

            self._opener = Opener(endpoint.certificate, endpoint.key or endpoint.certificate)

    def unwrap(self, parcel: Parcel) -> Opened:
        if len(parcel.body) > MAX_PARCEL_BYTES:
            raise BadMessage(f"the message is over the limit of {MAX_PARCEL_BYTES >> 20} MiB")
        if parcel.signer:
            sites = self._sites(parcel.signer)
            return Opened(body=parcel.body, signer=parcel.signer, revision=None, sites=sites)
        body = parcel.body
        if _form(body) == "encrypted":
            if not self._opener:
                raise BadMessage("the message is encrypted; set `certificate` and `key` to open it")
            body = self._opener.open(body)
        if _form(body) == "signed":
            opened = self._verify(body)
        elif self._endpoint.allow_unsigned:
            opened = Opened(
                body=body,
                signer="",
                revision=parcel.revision,
                sites=None,
                label=label_in(parcel.name),
            )
        else:
            raise BadMessage("the message is not signed, and allow_unsigned is off")
        if (opened.revision or 0) > _LAST_REVISION:
            raise BadMessage("the revision is impossibly far in the future")
        return opened

    def _verify(self, signed: bytes) -> Opened:
        endpoint = self._endpoint
        if not (endpoint.allow_unsigned or (endpoint.capath and endpoint.signers)):
            raise BadMessage("the message is signed; set `capath` and `signers` to accept it")
        part, signer = openssl.verify(signed, endpoint)
        # With no CA to vouch for the name, the message is as good as an unsigned one.
        signer, sites = (signer, self._sites(signer)) if endpoint.capath else ("", None)
        head, _, body = part.replace(b"\r\n", b"\n").partition(b"\n\n")
        headers = _headers(head)
        if "content-type" not in headers:
            raise BadMessage("the signed part has no Content-Type header")
        encoding = str(headers.get("content-transfer-encoding", "7bit")).strip().lower()
        if encoding == "quoted-printable":
            body = quopri.decodestring(body)
        elif encoding not in ("7bit", "8bit", "binary"):
            raise BadMessage(f"the signed part is in the encoding {encoding[:40]!r}; send text")
        label = label_in(str(headers.get(LABEL_HEADER, "")))
        opened = Opened(body=body, signer=signer, revision=None, sites=sites, label=label)
        if REVISION_HEADER not in headers:
            # ssmsend signs a backlog in one second, which may change a figure and restore it.
            signed_at_ms = openssl.signing_time_ms(signed, endpoint.timeout)
            return opened._replace(revision=signed_at_ms, wrapping=signed)
        if (revision := parse_revision(str(headers[REVISION_HEADER]))) is None:
            raise BadMessage("the revision is not a number of up to 18 digits")
        return opened._replace(revision=revision)

    def _sites(self, signer: str) -> frozenset[str] | None:
        if not self._signers:
            return None
        try:
            allowed = self._signers.current()
        except ConfigError as error:  # it was good at the start, and may be so again
            raise Unavailable(str(error)) from None
        if signer not in allowed:
            raise BadMessage(f"the signer {signer[:500]!r} is not listed in {self._signers.path}")
        return allowed[signer]


def _check_settings(endpoint: Endpoint) -> None:
    if endpoint.check_crls and not endpoint.capath:
        raise ConfigError("check_crls needs `capath`, where the CRLs are kept")
    if any(address.scheme == "ssm" for address in endpoint.addresses):
        return  # SSM has checked the signatures
    if endpoint.signers and not endpoint.capath:
        raise ConfigError("`signers` needs `capath`, the CAs that vouch for their names")
    if not (endpoint.signers or endpoint.allow_unsigned):
        raise ConfigError(
            "every message would be refused; set `capath` and `signers`, or allow_unsigned = true"
        )


def _headers(text: bytes) -> Message:
    return BytesHeaderParser().parsebytes(text[:_HEADER_BYTES])


def _form(body: bytes) -> str:
    if body.startswith(b"APEL-"):  # its lines look like headers, and are slow to read as such
        return "bare"
    headers = _headers(body[:_HEADER_BYTES].lstrip())
    content_type = headers.get_content_type()
    if content_type in _PKCS7:
        return "signed" if "signed-data" in str(headers["content-type"]).lower() else "encrypted"
    return "signed" if content_type == "multipart/signed" else "bare"
