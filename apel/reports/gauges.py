"""Usage and pledges as numbers for a monitoring system."""

from typing import NamedTuple

from apel.db.queries import Selection
from apel.model.periods import months_from, today
from apel.model.times import add_months, month_of
from apel.reports import pledges
from apel.reports.figures import WORK
from apel.reports.reader import Reader

_MONTHS = 13  # each month is a label's value, and so a series that Prometheus must keep
_KEYS = ("site", "vo", "month")
_HOURS = {
    "core_s": ("core_hours", "Wall hours times cores, of the jobs that ended in a month."),
    "cpu_s": ("cpu_hours", "Their CPU hours."),
    "gpu_s": ("gpu_hours", "Their wall hours times GPUs."),
    WORK: ("work_hours", "Their core hours times the benchmark."),
}


class Gauge(NamedTuple):
    name: str
    about: str
    labels: tuple[str, ...]
    values: dict[tuple[str, ...], float]


def gauges(reader: Reader) -> list[Gauge]:
    """For the last months that have usage. What is missing has no value."""
    last = month_of((reader.span(Selection()) or range(today(), today() + 1))[-1])
    days = months_from(max(add_months(last, 1 - _MONTHS), 197001), _MONTHS)
    rows = reader.usage(_KEYS, Selection(days), tuple(_HOURS))
    found = [
        Gauge(
            name,
            about,
            _KEYS,
            {
                tuple(row[key] or "" for key in _KEYS): row[figure] / 3600
                for row in rows
                if row[figure] is not None
            },
        )
        for figure, (name, about) in _HOURS.items()
    ]
    shares: dict[tuple[str, ...], float] = {
        (row["pledge"], row["vo"]): row["year_fraction"]
        for row in pledges.rows(pledges.years(reader, range(today(), today() + 1)))
        if row["year_fraction"] is not None
    }
    about = "Delivered over pledged, in the pledge year so far."
    return [*found, Gauge("pledge_fraction", about, ("pledge", "vo"), shares)]
