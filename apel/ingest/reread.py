"""The rule for a log that is read again: what it says today counts."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from apel.db import events
from apel.db.clusters import Cluster
from apel.db.events import Stored
from apel.db.interned import Interned
from apel.ingest.columns import Columns
from apel.ingest.precedence import Precedence, certainty


class Lines(NamedTuple):
    """Some lines of a log that have been read before."""

    log_id: int
    first: int
    last: int
    within_line: bool = False  # an earlier piece had the start of the first

    @property
    def first_whole(self) -> int:
        return self.first + self.within_line


class Rereading(NamedTuple):
    """What a batch reads again."""

    lines: Sequence[Lines]
    earlier: Mapping[int, frozenset[int]]  # by log: those that its file held until it was rewritten
    known_lines: Mapping[int, int]  # by log: how many its file had when it was last read
    overrule: bool  # whether these records also win against other logs
    keep_multipliers: bool  # today's qhost says nothing about the day when a job ran


def _grew(event: Stored, stored: Stored) -> bool:
    """An export that is made again may rightly know more of a job."""
    return certainty(stored) < 2 and event.wall_ms == stored.wall_ms


class LatestReading(Precedence):
    """What the lines gave before is withdrawn, unless they give it again."""

    overrules_lines = True

    def __init__(
        self, conn: Connection, interned: Interned, cluster: Cluster, how: Rereading
    ) -> None:
        super().__init__(conn, interned, cluster)
        self.taken: Counter[tuple[int, int]] = Counter()  # events, by their new log and their old
        self.changed: Counter[int] = Counter()  # by log: events that its rewriting changed
        self._how = how
        self._first_lines = {lines.log_id: lines.first for lines in reversed(how.lines)}
        self._before = {
            event
            for lines in how.lines
            for event in events.read_from(
                conn, cluster.id, lines.log_id, lines.first_whole, lines.last
            )
            if event.ended >= cluster.open_from
        }
        self._by_place = {(each.log_id, each.line, each.job): each for each in self._before}
        self._overruled: set[events.Key] = set()
        self._shapes_vary = cluster.type == "slurm" or " " in cluster.formats

    def stored(self, new: Columns) -> list[Stored]:
        return [*super().stored(new), *self._before]

    def alone(self, event: Stored) -> Stored:
        old = self._by_place.get((event.log_id, event.line, event.job))
        return self.blender.succeeding(event, old, self._how.keep_multipliers) if old else event

    def against_stored(self, event: Stored, stored: Stored) -> Stored:
        own = stored.log_id in (event.log_id, *self._how.earlier.get(event.log_id, ()))
        if stored.log_id == event.log_id:  # a job may stand twice in one log
            overruled = stored.line >= self._first_lines.get(event.log_id, stored.line + 1)
        else:
            overruled = own or self._how.overrule
        if not overruled:
            return super().against_stored(event, stored)
        self._overruled.add(stored.key)
        self.taken[event.log_id, stored.log_id] += 1
        event = self.blender.succeeding(event, stored, self._how.keep_multipliers)
        if not (stored.merged or (self._shapes_vary and not own)):
            return event
        # What another shape of log said, and this one cannot, stays.
        if certainty(event) < certainty(stored):
            event = event._replace(
                elapsed=event.ended - stored.started,
                wall_ms=stored.wall_ms,
                cpu_ms=stored.cpu_ms,
                partial=stored.partial,
                merged=True,
            )
        return self.blender.filled(event, stored)

    def replaces(self, kept: Stored, stored: Stored) -> bool:
        differs = stored.key in self._overruled and kept.differs_from(stored)
        self.changed[kept.log_id] += (
            differs and kept.log_id != stored.log_id and not _grew(kept, stored)
        )
        return differs

    def has_read(self, log_id: int, line: int) -> bool:
        return line <= self._how.known_lines.get(log_id, 0)

    def is_withdrawn(self, stored: Stored) -> bool:
        return stored in self._before
