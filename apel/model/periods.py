"""The one spelling of periods, in commands and addresses. A period is a range of UTC days."""

import re
import time
from datetime import date

from apel.model.times import DAY_S, add_months, date_of, day_of, first_day, month_of, month_text

SPELLINGS = "YYYY, YYYY-Q1, YYYY-MM, YYYY-MM-DD, last-month, this-year, last-30-days or A..B"

_MONTHS = {"year": 12, "quarter": 3, "month": 1}
_FIXED = re.compile(r"(\d{4})(?:[-/. ]?q([1-4])|[-/.](\d\d?)(?:[-/.](\d\d?))?)?", re.ASCII)
_NAMED = re.compile(r"(this|last)-(year|quarter|month)")
_COUNTED = re.compile(r"last-([1-9]\d{0,3})-(day|month)s?", re.ASCII)


def today() -> int:
    return int(time.time()) // DAY_S


def parse_period(text: str) -> range:
    """Raises ValueError. A year comes first: 03/04/2026 is another day in another country."""
    first, dots, last = text.strip().lower().partition("..")
    days = range(_single(first.strip()).start, _single(last.strip() if dots else first).stop)
    if not days:
        raise ValueError("it ends before it starts")
    return days


def _single(text: str) -> range:
    words, now = re.sub(r"[ _]", "-", text), today()
    if words in ("today", "yesterday"):
        day = now - (words == "yesterday")
        return range(day, day + 1)
    if named := _NAMED.fullmatch(words):
        length, month = _MONTHS[named[2]], month_of(now)
        back = (month % 100 - 1) % length + (length if named[1] == "last" else 0)
        return months_from(add_months(month, -back), length)
    if counted := _COUNTED.fullmatch(words):  # whole ones, as with last-month
        count = int(counted[1])
        if counted[2] == "day":
            return range(now - count, now)
        return range(first_day(max(add_months(month_of(now), -count), 197001)), _start(now))
    if not (found := _FIXED.fullmatch(text)) or not 1970 <= int(found[1]) <= 8000:
        raise ValueError(f"write a period as {SPELLINGS}")
    year, quarter, month, day = (int(each or 0) for each in found.groups())
    if quarter or found[3] is None:
        return months_from(year * 100 + (quarter * 3 - 2 if quarter else 1), 3 if quarter else 12)
    start = day_of(date(year, month, 1 if found[4] is None else day))
    return months_from(month_of(start), 1) if found[4] is None else range(start, start + 1)


def _start(day: int) -> int:
    return first_day(month_of(day))


def months_from(month: int, count: int) -> range:
    return range(first_day(month), first_day(add_months(month, count)))


def months_in(days: range) -> list[int]:
    """Each month that has one of the days."""
    months = [month_of(days.start)] if days else []
    while months and months[-1] < month_of(days[-1]):
        months.append(add_months(months[-1], 1))
    return months


def overlap(one: range, other: range) -> range:
    return range(max(one.start, other.start), min(one.stop, other.stop))


def seconds_so_far(days: range, now: float) -> float:
    """The length of a period, or of the part of it that has passed."""
    return max(min(days.stop * DAY_S, now) - days.start * DAY_S, 0)


def is_whole_months(days: range) -> bool:
    return days.start == _start(days.start) and days.stop == _start(days.stop)


def period_text(days: range) -> str:
    """The shortest spelling that `parse_period` reads as these days."""
    if is_whole_months(days):
        first, last = month_of(days[0]), month_of(days[-1])
        if first % 100 == 1 and last == first + 11:
            return str(first // 100)
        if first % 100 % 3 == 1 and last == first + 2:
            return f"{first // 100}-Q{first % 100 // 3 + 1}"
        ends = month_text(first), month_text(last)
    else:
        ends = str(date_of(days[0])), str(date_of(days[-1]))
    return "..".join(dict.fromkeys(ends))


def period_in_words(days: range) -> str:
    """Such as "March 2026 to June 2026", or "12 March 2026"."""
    ends = date_of(days[0]), date_of(days[-1])
    whole = is_whole_months(days)
    return " to ".join(dict.fromkeys(f"{'' if whole else e.day} {e:%B %Y}".strip() for e in ends))
