"""What a row of totals adds up, and what one event gives to each sum.

A row's sum is known for all of its events or for none: events that differ in which of OPTIONAL
they have go into different rows. So a figure can always tell what it covers.
"""

from functools import reduce
from operator import add
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Double, FromClause, case, cast, func, literal, null

from apel.db.schema import events

Number = ColumnElement[Any]


class Sums(NamedTuple):
    """The usage of one row, as SQL. Figures are made from these, for totals and events alike."""

    jobs: Number
    wall_ms: Number
    gpu_ms: Number
    cpu_ms: Number
    wait_s: Number
    requested_wall_s: Number
    requested_kib_ms: Number  # memory times wall time
    used_kib_ms: Number  # likewise the peak, where the request is known too
    energy_j: Number
    series_co2_g: Number  # where the carbon intensity is a series
    core_ms: Number
    cores: Number
    outcome: Number  # 0 where it is not known
    normalised_wall_s: Number  # these three only as a centre was told them
    normalised_cpu_s: Number
    normalised_core_s: Number


OPTIONAL = (
    "cpu_ms", "wait_s", "requested_wall_s", "requested_kib_ms", "used_kib_ms", "energy_j",
    "series_co2_g",
)  # fmt: skip
STORED = ("jobs", "wall_ms", "gpu_ms", *OPTIONAL)
# Those that accrue while a job runs, and so can be spread over its days.
SPREAD = ("wall_ms", "gpu_ms", "cpu_ms", "requested_kib_ms", "energy_j", "series_co2_g")


def of_event() -> Sums:
    """The usage of a row of `events`."""
    event, is_job = events.c, events.c.part == ""
    wall_ms, wait_s = cast(event.wall_ms, Double), event.ended - event.elapsed - event.submitted
    return Sums(
        jobs=case((is_job, 1), else_=0),
        wall_ms=event.wall_ms,
        gpu_ms=wall_ms * func.coalesce(event.gpus, 0),
        cpu_ms=event.cpu_ms,
        wait_s=case(((wait_s >= 0) & is_job, wait_s)),
        requested_wall_s=case((is_job, event.requested_wall_s)),
        requested_kib_ms=wall_ms * event.requested_kib,
        used_kib_ms=case((event.requested_kib.is_not(None), wall_ms * event.rss_kib)),
        energy_j=event.energy_j,
        series_co2_g=null(),
        core_ms=wall_ms * event.cores,
        cores=event.cores,
        outcome=func.coalesce(event.outcome, 0),
        normalised_wall_s=null(),
        normalised_cpu_s=null(),
        normalised_core_s=null(),
    )


def of_total(table: FromClause) -> Sums:
    """The usage of a row of totals. What the table has no column for is missing."""
    derived: dict[str, Number] = {
        "jobs": literal(0),
        "core_ms": cast(table.c.wall_ms, Double) * table.c.cores,
    }
    if "normalised_wall_s" in table.c:
        derived["normalised_core_s"] = cast(table.c.normalised_wall_s, Double) * table.c.cores
    return Sums(**{name: table.c.get(name, derived.get(name, null())) for name in Sums._fields})


def known(usage: Sums, names: tuple[str, ...] = OPTIONAL) -> Number:
    """One number that tells which of the optional sums a row has, to group by."""
    columns = (getattr(usage, name) for name in OPTIONAL if name in names)
    bits = [case((each.is_(None), 0), else_=2**bit) for bit, each in enumerate(columns)]
    return reduce(add, bits)


def summed(column: Number) -> ColumnElement[float]:
    """Exact up to 285,000 years of milliseconds, and no sender's figures can overflow it."""
    return func.sum(cast(column, Double))
