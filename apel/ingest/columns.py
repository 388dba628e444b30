"""Pick rows out of events that are held as columns, and count them."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import compress
from typing import Any

from apel.db.audit import PART, Tally
from apel.db.events import Stored
from apel.model.times import DAY_S, month_of

Columns = dict[str, Sequence[Any]]


def row(columns: Columns, index: int) -> Stored:
    return Stored._make([columns[name][index] for name in Stored._fields])


def rows(columns: Columns) -> list[Stored]:
    return list(map(Stored._make, zip(*(columns[name] for name in Stored._fields), strict=True)))


def without(columns: Columns, dropped: Collection[int]) -> Columns:
    if not dropped:
        return columns
    kept = [index not in dropped for index in range(len(columns["line"]))]
    return {name: list(compress(column, kept)) for name, column in columns.items()}


def looked_up(indexes: Iterable[int], values: Sequence[int]) -> list[int]:
    return list(map(values.__getitem__, indexes))


def months(ends: Sequence[int]) -> Counter[int]:
    if ends and (first := month_of(min(ends) // DAY_S)) == month_of(max(ends) // DAY_S):
        return Counter({first: len(ends)})
    return Counter(month_of(ended // DAY_S) for ended in ends)


def tally(outcome: str, event: Stored) -> Tally:
    return Tally(outcome, PART if event.part else "", month_of(event.ended // DAY_S))


def tallies(outcome: str, columns: Columns) -> Counter[Tally]:
    parts = months(list(compress(columns["ended"], columns["part"])))
    jobs = months(columns["ended"]) - parts
    return Counter(
        {Tally(outcome, "", month): count for month, count in jobs.items()}
        | {Tally(outcome, PART, month): count for month, count in parts.items()}
    )
