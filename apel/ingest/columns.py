"""Pick rows out of events that are held as columns, and count them."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import compress
from operator import attrgetter
from typing import Any

from apel.db import events
from apel.db.audit import PART, Tally
from apel.db.events import Stored
from apel.model.times import DAY_S, month_of

Columns = dict[str, Sequence[Any]]


def only(columns: Columns, indexes: Sequence[int]) -> Columns:
    return {name: looked_up(indexes, column) for name, column in columns.items()}


def extended(columns: Columns, rows: Sequence[Stored]) -> Columns:
    if not rows:
        return columns
    more = events.as_columns(sorted(rows, key=attrgetter("log_id")))
    return {name: [*column, *more[name]] for name, column in columns.items()}


def without(columns: Columns, dropped: Collection[int]) -> Columns:
    if not dropped:
        return columns
    kept = [index not in dropped for index in range(len(columns["line"]))]
    return {name: list(compress(column, kept)) for name, column in columns.items()}


def looked_up(indexes: Iterable[int], values: Sequence[Any]) -> list[Any]:
    return list(map(values.__getitem__, indexes))


def months(ends: Sequence[int]) -> Counter[int]:
    """How many of these times lie in each month."""
    if ends and (first := month_of(min(ends) // DAY_S)) == month_of(max(ends) // DAY_S):
        return Counter({first: len(ends)})
    return Counter(month_of(ended // DAY_S) for ended in ends)


def tally(outcome: str, event: Stored, reason: str = "") -> Tally:
    return Tally(outcome, PART if event.part else reason, month_of(event.ended // DAY_S))


def tallies(outcome: str, columns: Columns) -> Counter[Tally]:
    parts = months(list(compress(columns["ended"], columns["part"])))
    jobs = months(columns["ended"]) - parts
    return Counter(
        {Tally(outcome, "", month): count for month, count in jobs.items()}
        | {Tally(outcome, PART, month): count for month, count in parts.items()}
    )
