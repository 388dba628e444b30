"""The days, months or years along a chart, with none of them left out."""

from typing import NamedTuple

from apel.model.periods import months_in
from apel.model.times import date_of, first_day

_MOST_DAILY_MONTHS = 2
_MOST_DAYS, _MOST_MONTHS = 400, 60
_FORMS = {"month": ("%Y-%m", "%b %Y"), "year": ("%Y", "%Y")}


class Timeline(NamedTuple):
    key: str  # "day", "month" or "year"
    periods: list[str]  # the key's values, as text
    labels: list[str]


def key_for(days: range, wanted: str, has_days: bool) -> str:
    """The one that is wanted, if any is and a chart has room for it."""
    months = len(months_in(days))
    if wanted == "day" and len(days) <= _MOST_DAYS:
        return wanted
    # A chart of one month would be one bar.
    if has_days and months <= {"": _MOST_DAILY_MONTHS, "month": 1}.get(wanted, 0):
        return "day"
    return "year" if wanted == "year" or months > _MOST_MONTHS else "month"


def of(key: str, days: range) -> Timeline:
    if key == "day":
        dates = list(map(date_of, days))
        return Timeline(key, list(map(str, dates)), [f"{day.day} {day:%b}" for day in dates])
    starts = [date_of(first_day(month)) for month in months_in(days)]
    periods, labels = (list(dict.fromkeys(f"{s:{form}}" for s in starts)) for form in _FORMS[key])
    return Timeline(key, periods, labels)
