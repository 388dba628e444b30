"""Whom a centre trusts: its CAs, and its file of signers."""

import re
from pathlib import Path

from apel.model.errors import ConfigError, Unavailable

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


class Signers:
    """The DNs that may report, each with its sites in folded case, or None for any site."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._state: tuple[int, ...] = ()
        self._allowed: dict[str, frozenset[str] | None] = {}
        self.current()

    def current(self) -> dict[str, frozenset[str] | None]:
        try:
            status = self.path.stat()
            state = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
            if state != self._state:
                self._allowed = self._parse(self.path.read_text("utf-8-sig"))
                self._state = state
        except (OSError, UnicodeDecodeError) as error:
            raise ConfigError(f"cannot read the signers in {self.path}: {error}") from None
        return self._allowed

    def _parse(self, text: str) -> dict[str, frozenset[str] | None]:
        allowed: dict[str, frozenset[str] | None] = {}
        for number, line in enumerate(text.splitlines(), 1):
            dn, bound, names = (part.strip() for part in line.partition(" =>"))
            if not line.strip() or dn.startswith("#"):
                continue
            sites = frozenset(name.strip().casefold() for name in names.split(",") if name.strip())
            if not dn.startswith("/") or (bound and not sites):
                raise ConfigError(
                    f"{self.path}, line {number}: write /DC=.../CN=..., "
                    "or that followed by => SITE, SITE"
                )
            # A binding holds even if a generated part of the file lists the DN bare.
            allowed[dn] = (sites | (allowed.get(dn) or frozenset())) or None
        if not allowed:
            raise ConfigError(f"{self.path} lists no signer; give one DN on each line")
        return allowed
