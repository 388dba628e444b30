"""UTC days and months. A day is counted from 1970; a month is a number such as 202603."""

from datetime import UTC, date, datetime, timedelta
from functools import cache

DAY_S = 86_400
_EPOCH = date(1970, 1, 1)


def day_of(when: date) -> int:
    return (when - _EPOCH).days


def date_of(day: int) -> date:
    return _EPOCH + timedelta(day)


@cache
def month_of(day: int) -> int:
    when = date_of(day)
    return when.year * 100 + when.month


def first_day(month: int) -> int:
    return day_of(date(month // 100, month % 100, 1))


def add_months(month: int, count: int) -> int:
    year, index = divmod(month // 100 * 12 + month % 100 - 1 + count, 12)
    return year * 100 + index + 1


def days_of(month: int) -> range:
    return range(first_day(month), first_day(add_months(month, 1)))


def parse_month(text: str) -> int:
    year, _, month = text.partition("-")
    if not (len(year) == 4 and year.isdecimal() and month.isdecimal() and 1 <= int(month) <= 12):
        raise ValueError("write a month as YYYY-MM")
    if not 1970 <= int(year) <= 9000:
        raise ValueError("the year is out of range")
    return int(year) * 100 + int(month)


def month_text(month: int) -> str:
    return f"{month // 100}-{month % 100:02}"


def time_text(time: int | None) -> str | None:
    return None if time is None else f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%SZ}"
