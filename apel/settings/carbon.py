"""Read a series of carbon intensities, such as a grid operator publishes."""

import re
from collections import defaultdict
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from statistics import fmean

from apel.model.times import add_months, first_day
from apel.settings import spreadsheet

MOST_G_PER_KWH = 5000
MOST_YEARS = 50
_HOUR_S = 3600
_TIME = re.compile(r"(date|time|day|month|hour|from|start).*")
_VALUE = re.compile(r"intensity|g ?co2|g per kwh|g/kwh")


def read(path: Path, column: str) -> tuple[tuple[int, int, float], ...]:
    """From and until which hour, and g/kWh. `column` is part of a heading, to choose by."""

    def choices(headings: list[str]) -> list[int]:
        wanted = re.escape(column.lower().replace("_", " ")) if column else _VALUE
        return [n for n, heading in enumerate(headings) if re.search(wanted, heading)]

    sheet = spreadsheet.read(
        path,
        lambda headings: (
            len(headings) > 1 and any(map(_TIME.fullmatch, headings)) and bool(choices(headings))
        ),
        f"`date`, and `{column or 'g_per_kwh'}`",
    )
    place, *others = choices(sheet.headings)
    if others:
        names = " and ".join(repr(sheet.headings[n]) for n in (place, *others))
        raise ValueError(f"it has {names}; choose one with `column`, which may be a part of that")
    time = next(n for n, heading in enumerate(sheet.headings) if _TIME.fullmatch(heading))
    times, values = sheet.times(time), dict[datetime, float]()
    for line, cells in sheet.rows:
        if cells[place]:
            value = _number(cells[place], line)
            if not cells[time] or values.setdefault(times[cells[time]], value) != value:
                raise ValueError(f"line {line} has no time, or that of an earlier line")
    if not values:
        raise ValueError("it has no values")
    if max(values).year - min(values).year > MOST_YEARS:
        raise ValueError(f"it spans over {MOST_YEARS} years")
    return _by_hours(dict(sorted(values.items())), sorted(set(times.values())))


def _number(text: str, line: int) -> float:
    if not re.fullmatch(r"\d+([.,]\d*)?", text) or float(text.replace(",", ".")) > MOST_G_PER_KWH:
        raise ValueError(f"line {line}: {text!r} is no number of grams from 0 to {MOST_G_PER_KWH}")
    return float(text.replace(",", "."))


def _by_hours(
    values: dict[datetime, float], times: list[datetime]
) -> tuple[tuple[int, int, float], ...]:
    """A row holds for one step of the series from its time on, so a missing row stays missing."""
    step_s = min((int((b - a).total_seconds()) for a, b in pairwise(times)), default=86_400)
    months = 0
    if step_s >= 28 * 86_400 and all(time.day == 1 for time in times):
        months = round(step_s / (30.44 * 86_400))
    spans = defaultdict(list)
    for time, value in values.items():
        since = int(time.timestamp()) // _HOUR_S
        until = since + max(step_s // _HOUR_S, 1)
        if months:
            month = time.year * 100 + time.month
            since, until = (first_day(each) * 24 for each in (month, add_months(month, months)))
        spans[since, until].append(value)
    return tuple((since, until, fmean(found)) for (since, until), found in spans.items())
