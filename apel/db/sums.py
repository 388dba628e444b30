"""What a row of totals adds up, and what one event gives to each sum."""

from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Double, FromClause, case, cast, func, null

from apel.db.schema import events

Number = ColumnElement[Any]


class Sums(NamedTuple):
    """The usage of one row, as SQL. Figures are made from these, for totals and events alike."""

    jobs: Number
    wall_ms: Number
    cpu_ms: Number
    gpu_ms: Number
    core_ms: Number
    cores: Number
    normalised_wall_s: Number  # these two only as a centre was told them
    normalised_cpu_s: Number


STORED = ("jobs", "wall_ms", "cpu_ms", "gpu_ms")  # the columns that every table of totals adds up


def of_event() -> Sums:
    """The usage of a row of `events`."""
    wall_ms = cast(events.c.wall_ms, Double)
    return Sums(
        jobs=case((events.c.part == "", 1), else_=0),
        wall_ms=events.c.wall_ms,
        cpu_ms=events.c.cpu_ms,
        gpu_ms=wall_ms * func.coalesce(events.c.gpus, 0),
        core_ms=wall_ms * events.c.cores,
        cores=events.c.cores,
        normalised_wall_s=null(),
        normalised_cpu_s=null(),
    )


def of_total(table: FromClause) -> Sums:
    """The usage of a row of totals. What the table has no column for is missing."""
    derived = {"core_ms": cast(table.c.wall_ms, Double) * table.c.cores}
    return Sums(**{name: table.c.get(name, derived.get(name, null())) for name in Sums._fields})


def summed(column: Number) -> ColumnElement[float]:
    """Exact up to 285,000 years of milliseconds, and no sender's figures can overflow it."""
    return func.sum(cast(column, Double))
