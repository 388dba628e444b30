"""Write records as messages that an APEL centre accepts and AMS can carry."""

from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from functools import lru_cache

from apel.messages import text
from apel.messages.kinds import Kind
from apel.messages.records import Record
from apel.messages.rules import check
from apel.messages.safe import NULLS, WIDTHS, Verbatim, rounded, safe
from apel.messages.values import Values
from apel.model.benchmarks import BY_LOWER_NAME
from apel.model.fqan import membership

__all__ = ["BODY_BUDGET_BYTES", "check", "write"]

# AMS takes requests under 1,000,000 bytes. Signing adds a CR to each line (at most a tenth) and
# a certificate; encryption and AMS then each add a third, for base64.
BODY_BUDGET_BYTES = 480_000


def write(
    kind: Kind, records: Iterable[Record], *, per_message: int = 1000, description: bool = False
) -> Iterator[tuple[bytes, int]]:
    """Yield each body with its number of records. The records must have passed `check`."""
    head, format_record, tail = _syntax(kind, description)
    room = BODY_BUDGET_BYTES - len(head) - len(tail)
    batch: list[bytes] = []
    size = 0
    for record in records:
        piece = format_record(_as_sent(record))
        if batch and (len(batch) >= per_message or size + len(piece) > room):
            yield b"".join((head, *batch, tail)), len(batch)
            batch, size = [], 0
        batch.append(piece)
        size += len(piece)
    if batch:
        yield b"".join((head, *batch, tail)), len(batch)


def _syntax(kind: Kind, description: bool) -> tuple[bytes, Callable[[Values], bytes], bytes]:
    if kind.name == "car":
        from apel.messages import car

        return car.HEAD, car.format_record, car.TAIL
    keys = kind.keys
    if kind.family != "jobs" and not description:
        keys = tuple(key for key in keys if key != "InfrastructureDescription")
    return f"{kind.header}\n".encode(), text.formatter(kind, keys), b""


def _as_sent(record: Record) -> Values:
    values = record._asdict()
    for field in values.keys() & WIDTHS.keys():
        values[field] = _text_as_sent(field, values[field])
    if "month" in values:
        values["year"], values["month"] = divmod(values["month"], 100)
    if name := values.get("benchmark"):
        values["benchmark"] = BY_LOWER_NAME.get(name.lower(), name)
    if values.get("score") is not None:
        values["score"] = _score_as_sent(values["score"])
    if values.get("fqan") and not _fqan_agrees(values):
        values["fqan"] = ""
    return values


@lru_cache(maxsize=8192, typed=True)
def _text_as_sent(field: str, text: str) -> str:
    sent = text if type(text) is Verbatim and text.is_harmless(field) else safe(field, text)
    return "" if sent.lower() in NULLS else sent


@lru_cache(maxsize=1024)
def _score_as_sent(score: Decimal) -> str:
    whole, _, fraction = f"{rounded(score):f}".partition(".")
    return f"{whole}.{fraction.rstrip('0') or 0}"


def _fqan_agrees(job: Values) -> bool:
    """A centre takes VO, group and role from the FQAN if there is one, whatever else is sent."""
    first = job["fqan"].partition(";")[0]
    if "//" in first or first.endswith("/"):
        return False  # APEL would drop the empty part from the group
    return membership(first) == (job["vo"], job["vo_group"], job["vo_role"])
