"""Make values safe for an APEL centre, and compare records as it does."""

import hashlib
import re
from decimal import ROUND_HALF_UP, Decimal
from functools import lru_cache

from apel.messages.records import Job, Record, Sync
from apel.model.benchmarks import whole

# The width of the centre's column for each text field, in characters.
WIDTHS = {
    "site": 255,
    "submit_host": 255,
    "cluster": 255,
    "queue": 100,
    "job": 255,
    "user": 255,
    "dn": 255,
    "fqan": 255,
    "vo": 255,
    "vo_group": 255,
    "vo_role": 255,
    "infrastructure": 20,
    "description": 100,
    "benchmark": 50,
}
NULLS = frozenset({"", "none", "null"})

# SSM tries to decrypt any message that holds the words of an S/MIME content type.
_UNSAFE = re.compile(r"[^ -~]+|%%+|\A +| \Z|(?<=pkcs7)-(?=mime)")
_THOUSANDTH = Decimal("0.001")


class Verbatim(str):
    """Text that a centre already has, unescaped, as part of a key."""

    __slots__ = ()

    def is_harmless(self, field: str) -> bool:
        """Whether its letters outside ASCII are all that `safe` would change."""
        plain = self.encode("ascii", "replace").decode()
        return self.isprintable() and safe(field, plain) == plain


@lru_cache(maxsize=8192)
def safe(field: str, text: str) -> str:
    """Return the text of a record's field as it is sent. A changed one ends in a digest."""
    width = WIDTHS[field]
    if (
        len(text) <= width
        and text.isascii()
        and text.isprintable()
        and "%%" not in text
        and "pkcs7-mime" not in text
        and text == text.strip()
    ):
        return text
    suffix = "~" + hashlib.sha256(_utf8(text)).hexdigest()[:12]
    return _UNSAFE.sub(_escape, text[:width])[: width - len(suffix)] + suffix


def _utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _escape(found: re.Match[str]) -> str:
    return "".join(f"\\x{byte:02X}" for byte in _utf8(found[0]))


def rounded(score: Decimal) -> Decimal:
    """Return a score as the centre stores it."""
    return score.quantize(_THOUSANDTH, ROUND_HALF_UP)


def centre_key(record: Record) -> tuple[str | int, ...]:
    """Return the key under which an APEL centre replaces the record.

    Normalised v0.3 carries no benchmark, so blank that field before asking for such a key.
    """
    site = compared("site", record.site)
    if isinstance(record, Job):
        return site, compared("job", record.job), record.ended
    submit_host = compared("submit_host", record.submit_host)
    if isinstance(record, Sync):
        return site, submit_host, record.month
    return (
        site,
        record.month,
        compared("dn", record.dn),
        compared("vo", record.vo),
        compared("vo_group", record.vo_group),
        compared("vo_role", record.vo_role),
        submit_host,
        compared("infrastructure", record.infrastructure),
        compared("benchmark", record.benchmark),
        "" if record.score is None else whole(record.score * 1000),
        record.nodes,
        record.cores,
    )


@lru_cache(maxsize=8192)
def compared(field: str, text: str) -> str:
    lower = safe(field, text).lower()
    return "" if lower in NULLS else lower
