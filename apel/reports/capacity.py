"""Utilisation: spread usage over the capacity of a row's place and period."""

import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from apel.db.queries import Selection
from apel.model.periods import overlap, parse_period, seconds_so_far
from apel.model.text import listed
from apel.reports.kinds import UTILISATIONS, Row
from apel.reports.reader import Reader
from apel.reports.selecting import ALWAYS, PERIOD_KEYS, narrowed
from apel.settings.targets import Capacity

_PLACE_KEYS = ("site", "cluster", "queue")
_HELD = {"core_s": "cores", "gpu_s": "gpus"}  # the field of Capacity that each is compared with

Scope = Mapping[str, frozenset[str]]  # any of a key's values, in lower case


class _Use(NamedTuple):
    """A queue that was in use in a month, or on a day."""

    place: tuple[str, ...]  # a value for each of _PLACE_KEYS
    days: range


class Utilisation:
    """One of UTILISATIONS, for the rows of one selection.

    Sections with one scope add up, and a section within a wider one is a part of that.
    """

    def __init__(self, reader: Reader, selection: Selection, name: str) -> None:
        self.figure = UTILISATIONS[name]
        self.uncovered: set[str] = set()  # clusters whose usage left a row without a figure
        self._selection, self._now = selection, time.time()
        self._held = _HELD[self.figure]
        self._all = [each for each in reader.settings.capacities if getattr(each, self._held)]
        everybody = reader.unlimited()  # which queues make up a place is the same for all
        uses = _uses(everybody, self._all) if self._all else {}
        self._places = {use.place for use in uses}
        self._uses = [use for use, row in uses.items() if row[self.figure]]
        span = everybody.span(Selection(), spread=True) if self._all else range(0)
        days = selection.days
        self._days = range(
            days.start or span.start, span.stop if days.stop == ALWAYS.stop else days.stop
        )
        self._seconds: dict[Any, float | None] = {}

    def of(self, row: Row, keys: Sequence[str]) -> float | None:
        """None where some of the place's usage has no capacity, as the share would be too high."""
        if not self._all or row[self.figure] is None:
            return None
        own = {key: row[key] for key in keys if key in (*_PLACE_KEYS, *PERIOD_KEYS)}
        if (question := tuple(own.items())) not in self._seconds:
            found = narrowed(self._selection, own)
            where = {key: found.where[key] for key in _PLACE_KEYS if key in found.where}
            days = overlap(found.days, self._days)
            self._seconds[question] = self._capacity_s(_scope(where), days)
        capacity_s = self._seconds[question]
        return round(row[self.figure] / capacity_s, 4) if capacity_s else None

    def note(self) -> str | None:
        if not self.uncovered:
            return None
        return (
            f"there is no utilisation where usage of {listed(sorted(self.uncovered))} has no "
            f"[capacity:NAME] with `{self._held}` for its place and time"
        )

    def _capacity_s(self, place: Scope, days: range) -> float | None:
        own = [each for each in self._all if self._lies_in(_scope_of(each), place)]
        for use in self._uses:
            if _has(place, use.place) and (used := overlap(use.days, days)):
                spans = [each.days for each in own if _has(_scope_of(each), use.place)]
                if not all(any(day in span for span in spans) for day in used):
                    self.uncovered.add(use.place[1] or use.place[0])
                    return None
        changes = {day for each in own for day in (each.days.start, each.days.stop) if day in days}
        starts = sorted({days.start, *changes})
        return sum(
            self._on(start, own) * seconds_so_far(range(start, stop), self._now)
            for start, stop in zip(starts, [*starts[1:], days.stop], strict=True)
        )

    def _on(self, day: int, capacities: Sequence[Capacity]) -> float:
        active = [(each, _scope_of(each)) for each in capacities if day in each.days]
        return sum(
            float(getattr(each, self._held))
            for each, scope in active
            if not any(scope != wider and self._is_part(scope, wider) for _, wider in active)
        )

    def _is_part(self, scope: Scope, wider: Scope) -> bool:
        is_finer = _depth(scope) > _depth(wider)
        return _is_written_within(scope, wider) or (is_finer and self._lies_in(scope, wider))

    def _lies_in(self, scope: Scope, place: Scope) -> bool:
        """By its settings, or in fact: a capacity that names no cluster is that of the only one."""
        used = self._where(scope)
        return _is_written_within(scope, place) or (bool(used) and used <= self._where(place))

    def _where(self, scope: Scope) -> set[tuple[str, ...]]:
        return {place for place in self._places if _has(scope, place)}


def _uses(reader: Reader, capacities: Sequence[Capacity]) -> dict[_Use, Row]:
    """By month, which is quicker; but by day in a month within which a capacity starts or ends."""

    def by(key: str, days: range) -> dict[_Use, Row]:
        rows = reader.usage((key, *_PLACE_KEYS), Selection(days), tuple(_HELD), spread=True)
        return {_Use(_place(row), parse_period(row[key])): row for row in rows}

    uses = by("month", ALWAYS)
    changes = {day for each in capacities for day in (each.days.start, each.days.stop)}
    for month in {use.days for use in uses if not changes.isdisjoint(use.days[1:])}:
        daily = by("day", month)
        for place in {use.place for use in daily}:  # summaries that sites sent have no days
            uses.pop(_Use(place, month), None)
        uses |= daily
    return uses


def _place(row: Row) -> tuple[str, ...]:
    return tuple(row[key] or "" for key in _PLACE_KEYS)


def _scope(where: Mapping[str, Sequence[str]]) -> Scope:
    return {key: frozenset(map(str.lower, values)) for key, values in where.items() if values}


def _scope_of(capacity: Capacity) -> Scope:
    site, cluster = ([name] if name else [] for name in (capacity.site, capacity.cluster))
    return _scope({"site": site, "cluster": cluster, "queue": capacity.queues})


def _depth(scope: Scope) -> int:
    return max(map(_PLACE_KEYS.index, scope), default=-1)


def _has(scope: Scope, place: tuple[str, ...]) -> bool:
    pairs = zip(_PLACE_KEYS, place, strict=True)
    return all(value.lower() in scope[key] for key, value in pairs if key in scope)


def _is_written_within(scope: Scope, wider: Scope) -> bool:
    return all(key in scope and scope[key] <= values for key, values in wider.items())
