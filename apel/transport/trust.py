"""Whom a centre trusts: its CAs, and their revocation lists."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from apel.model.errors import Unavailable

_HASHED = re.compile(r"[0-9a-f]{8}\.\d+")


def ca_files(capath: Path) -> list[Path]:
    """Return the certificates of a hashed folder, or the one file."""
    try:
        if not capath.is_dir():
            found = [capath] if b"CERTIFICATE-----" in capath.read_bytes() else []
        else:
            found = [f for f in capath.iterdir() if _HASHED.fullmatch(f.name) and f.is_file()]
    except OSError as error:
        raise Unavailable(f"cannot read the CAs in {capath}: {error.strerror}") from None
    if not found:
        raise Unavailable(f"{capath} holds no CA certificate; a folder needs `openssl rehash`")
    return found


class Crls(NamedTuple):
    """How the revocation lists of `capath` stand. The CAs go by their common names."""

    current: int
    stale: list[str]
    missing: list[str]


def crls(capath: Path) -> Crls:
    """Their signatures are left to openssl, which checks them with each message."""
    from asn1crypto import crl, pem, x509

    files, now = ca_files(capath), datetime.now(UTC)
    names: dict[str, str] = {}
    fresh: dict[str, bool] = {}
    for file in (*files, *(capath.glob("????????.r[0-9]*") if capath.is_dir() else ())):
        with suppress(OSError, ValueError, TypeError):  # then its CA has none
            for kind, _, der in pem.unarmor(file.read_bytes(), multiple=True):
                if kind == "X509 CRL":
                    listed = crl.CertificateList.load(der)
                    dates, issuer = listed["tbs_cert_list"], listed.issuer.hashable
                    valid = (
                        dates["this_update"].native <= now <= (dates["next_update"].native or now)
                    )
                    fresh[issuer] = valid or fresh.get(issuer, False)
                elif kind == "CERTIFICATE":
                    subject = x509.Certificate.load(der).subject
                    names[subject.hashable] = str(subject.native.get("common_name", file.name))
    return Crls(
        current=sum(fresh.get(ca, False) for ca in names),
        stale=sorted(name for ca, name in names.items() if fresh.get(ca) is False),
        missing=sorted(name for ca, name in names.items() if ca not in fresh),
    )
