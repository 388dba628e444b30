"""What cloud, accelerator and storage messages share: their fields' limits, and their packing.

A conversion raises ValueError with words that follow the key's name.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, TypeVar

from apel.messages.rules import MAX_SECONDS
from apel.messages.safe import NULLS, WIDTHS, safe
from apel.messages.values import iso_time, shown
from apel.messages.write import BODY_BUDGET_BYTES
from apel.model.errors import BadMessage, BadRecord
from apel.model.events import MAX_AHEAD_S
from apel.model.fqan import membership
from apel.model.times import DAY_S, first_day

T = TypeVar("T")

_DECIMAL_BELOW = 9_999_999.9995  # which rounds to one more than APEL's column holds


def text(given: str, width: int = WIDTHS["site"]) -> str:
    if len(given) > width:
        raise ValueError(f"is longer than {width} characters")
    return "" if given.lower() in NULLS else given


def benchmark(given: str) -> str:
    """Any name will do: nothing is normalised."""
    return text(given, WIDTHS["benchmark"])


def whole(given: str, most: int = MAX_SECONDS) -> int | None:
    """One that is negative is kept: APEL takes it, and it must not cost the other records."""
    try:
        number = int(given)
    except ValueError:
        if given.lower() in NULLS:
            return None
        raise ValueError(f"is not a whole number: {shown(given)}") from None
    if abs(number) > most:
        raise ValueError(f"is over {most}")
    return number


def decimal(given: str) -> float | None:
    """To three places, as APEL stores it."""
    if given.lower() in NULLS:
        return None
    try:
        number = float(given)
    except ValueError:
        number = math.nan
    if not 0 <= number < _DECIMAL_BELOW:
        raise ValueError(f"is not a number from 0 to 9999999: {shown(given)}")
    return round(abs(number), 3)  # -0 is 0


def moment(given: str) -> int | None:
    """Unix seconds, or ISO 8601. 0 is how cASO says that a VM has not ended."""
    if given.lower() in NULLS:
        return None
    try:
        time = int(given)
    except ValueError:
        time = iso_time(given)
    if time < 0:
        raise ValueError("is before 1970")
    return time or None


def check_past(now: int, **times: int | None) -> None:
    for key, time in times.items():
        if time and time > now + MAX_AHEAD_S:
            raise BadRecord(f"{key} is more than two days in the future")


def month_from(year: int | None, number: int | None, now: int) -> int:
    if year is None or number is None:
        raise BadRecord("the month or the year is missing")
    if not (1 <= number <= 12 and 1970 <= year <= 9000):
        raise BadRecord("the month is not from 1 to 12, or the year from 1970 to 9000")
    if first_day(month := year * 100 + number) * DAY_S > now + MAX_AHEAD_S:
        raise BadRecord(f"month {number} of {year} is in the future")
    return month


@lru_cache(maxsize=4096)
def vo_of(fqan: str) -> dict[str, str]:
    """The fields vo, vo_group and vo_role."""
    parts = membership(fqan)._asdict()
    return {field: "" if part.lower() in NULLS else part for field, part in parts.items()}


def every(found: Iterable[Any], make: Callable[[Any], T]) -> list[T]:
    """One bad record refuses the whole message, as at an APEL centre."""
    records: list[T] = []
    try:
        records.extend(map(make, found))
    except BadRecord as error:
        raise BadMessage(f"record {len(records) + 1}: {error}") from None
    return records


def sent(field: str, value: Any) -> Any:
    """A value as it is passed on. None if it is missing."""
    if not isinstance(value, str):
        return value
    return safe("benchmark" if field == "benchmark" else "site", value) or None


def packed(
    pieces: Iterable[tuple[int, bytes]], head: bytes, tail: bytes, most: int, between: bytes = b""
) -> Iterator[tuple[int, bytes, int]]:
    """Of records with their months, give each body with its first month and its count."""
    months: list[int] = []
    batch: list[bytes] = []
    size, room = 0, BODY_BUDGET_BYTES - len(head) - len(tail)
    for month, piece in pieces:
        if batch and (len(batch) >= most or size + len(piece) > room):
            yield min(months), head + between.join(batch) + tail, len(batch)
            months, batch, size = [], [], 0
        months.append(month)
        batch.append(piece)
        size += len(piece) + len(between)
    if batch:
        yield min(months), head + between.join(batch) + tail, len(batch)
