"""Lay usage out over days, months or years, with none of them left out."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from typing import Any, NamedTuple

from apel.model.times import add_months, date_of, day_of, first_day, parse_month

MOST_DAILY_MONTHS = 2
_MOST_MONTHS = 60


class Timeline(NamedTuple):
    unit: str  # "day", "month" or "year"
    periods: list[str]  # each is the start of an ISO date
    labels: list[str]

    @property
    def key(self) -> str:
        """What the rows must be grouped by."""
        return "day" if self.unit == "day" else "month"

    def sums(self, rows: Sequence[dict[str, Any]], figure: str) -> list[float | None]:
        found: defaultdict[str, float] = defaultdict(float)
        for row in rows:
            found[row[self.key][: len(self.periods[0])]] += row[figure]
        return [found.get(period) for period in self.periods]


def of_days(first: str, last: str) -> Timeline:
    start, end = (day_of(date.fromisoformat(each)) for each in (first, last))
    days = [date_of(day) for day in range(start, end + 1)]
    return Timeline("day", list(map(str, days)), [f"{day.day} {day:%b}" for day in days])


def of_months(first: str, last: str) -> Timeline:
    months = [parse_month(first)]
    while months[-1] < parse_month(last):
        months.append(add_months(months[-1], 1))
    starts = [date_of(first_day(month)) for month in months]
    if len(months) > _MOST_MONTHS:
        years = list(dict.fromkeys(str(start.year) for start in starts))
        return Timeline("year", years, years)
    periods, labels = ([f"{start:{form}}" for start in starts] for form in ("%Y-%m", "%b %Y"))
    return Timeline("month", periods, labels)
