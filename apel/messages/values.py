"""Turn the text of a field into its value, and the values of a record into the record.

A conversion raises ValueError with words that follow the key's name.
"""

from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal, InvalidOperation
from functools import lru_cache, partial
from operator import itemgetter
from typing import Any

from apel.messages.kinds import FIELDS, Kind
from apel.messages.records import Job, Record, Summary, Sync
from apel.messages.rules import MAX_SECONDS, fitting_memory
from apel.messages.safe import NULLS, WIDTHS, rounded
from apel.model.benchmarks import BENCHMARKS, BY_LOWER_NAME
from apel.model.errors import BadRecord
from apel.model.fqan import membership

Values = dict[str, Any]


def shown(text: str) -> str:
    """Quote a stranger's text for an error."""
    return repr(text[:60]) + ("..." if len(text) > 60 else "")


def _text(width: int, text: str) -> str:
    if len(text) > width:
        raise ValueError(f"is longer than {width} characters")
    return "" if text.lower() in NULLS else text


def _benchmark(text: str) -> str:
    return BY_LOWER_NAME.get(text.lower()) or _text(WIDTHS["benchmark"], text)


def _whole(text: str) -> int | None:
    try:
        return int(text)
    except ValueError:
        if text.lower() in NULLS:
            return None
        raise ValueError(f"is not a whole number: {shown(text)}") from None


def _time(text: str) -> int | None:
    try:
        return int(text)
    except ValueError:
        return None if text.lower() in NULLS else iso_time(text)


def iso_time(text: str) -> int:
    try:
        moment = datetime.fromisoformat(text)
        return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
    except (ValueError, OverflowError):
        raise ValueError(f"is not a time: {shown(text)}") from None


def _number(text: str) -> Decimal:
    try:
        number = Decimal(text)
    except InvalidOperation:
        raise ValueError(f"is not a number: {shown(text)}") from None
    if not number.is_finite() or number.copy_abs() > MAX_SECONDS:
        raise ValueError(f"is out of range: {shown(text)}")
    return number


def _score(text: str) -> Decimal | None:
    if text.lower() in NULLS:
        return None
    score = _number(text)
    if score < 0:
        raise ValueError("is negative")
    return rounded(score.copy_abs())  # -0 is 0


def labelled(key: str, text: str) -> tuple[str, Decimal | int | None]:
    """Read `{benchmark: number, ...}`, and return the entry that APEL prefers."""
    numbers: dict[str, str] = {}
    for entry in text.strip("{}").split(","):
        name, colon, number = entry.partition(":")
        name = name.strip().lower()
        if not colon or name in numbers:
            raise ValueError(f"is not of the form {{benchmark: number}}: {shown(text)}")
        numbers[name] = number.strip()
    for lower, name in BY_LOWER_NAME.items():
        if lower in numbers:
            number = numbers[lower]
            return name, _score(number) if key == "ServiceLevel" else int(_number(number))
    raise ValueError(f"names none of {', '.join(BENCHMARKS)}: {shown(text)}")


CONVERSIONS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(FIELDS.values(), _whole),
    **{field: partial(_text, width) for field, width in WIDTHS.items()},
    **dict.fromkeys(("started", "ended", "first_end", "last_end"), _time),
    "benchmark": _benchmark,
    "score": _score,
}

# What a reader starts each record from.
ABSENT: Values = {field: "" if field in WIDTHS else None for field in FIELDS.values()}
_JOB, _SUMMARY, _SYNC = (itemgetter(*record._fields) for record in (Job, Summary, Sync))


def assemble(kind: Kind, values: Values) -> Record:
    """Use up the values, and return a record that has yet to pass `check`."""
    for key in kind.labelled:
        if pair := values[FIELDS[key]]:
            name, values[FIELDS[key]] = pair
            if values["benchmark"] not in ("", name):
                raise BadRecord(f"{key} is in {name}, but the record is in {values['benchmark']!r}")
            values["benchmark"] = name
    if kind.family == "jobs":
        if values["started"] is None or values["ended"] is None:
            raise BadRecord("StartTime or EndTime is missing")
        values["cores"] = values["cores"] or 0
        values["nodes"] = values["nodes"] or 0
        values["rss_kib"] = fitting_memory(values["rss_kib"])
        values["vmem_kib"] = fitting_memory(values["vmem_kib"])
        if fqan := values["fqan"]:
            values["vo"], values["vo_group"], values["vo_role"] = _membership(fqan)
        return Job._make(_JOB(values))
    if values["month"] is None or values["year"] is None:
        raise BadRecord("Month or Year is missing")
    if not 1 <= values["month"] <= 12:
        raise BadRecord("Month is not from 1 to 12")
    values["month"] += values["year"] * 100
    return Sync._make(_SYNC(values)) if kind.family == "sync" else Summary._make(_SUMMARY(values))


@lru_cache(maxsize=4096)
def _membership(fqan: str) -> tuple[str, ...]:
    return tuple("" if part.lower() in NULLS else part for part in membership(fqan))
