"""Deal with the jobs that a file gave before it was rewritten or made again, and gives no more."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlalchemy import Connection

from apel.db import events, logs, rejects
from apel.db.audit import WITHDRAWN
from apel.db.clusters import Cluster
from apel.db.events import Stored
from apel.db.interned import Interned
from apel.db.logs import Extent
from apel.ingest import columns
from apel.ingest.blend import Blender
from apel.ingest.outcome import Outcome
from apel.model.text import counted

MOST_SHIFT_S = 26 * 3600  # between any two time zones
_ZONE_STEP_S = 900
_EVER = 2**62


def same_run(one: Stored, other: Stored) -> bool:
    """Whether two events of one job are one run, whose times were logged or read otherwise."""
    shift = abs(one.ended - other.ended)
    other_zone = one.elapsed == other.elapsed and shift % _ZONE_STEP_S == 0
    alike = not shift or one.started == other.started or (other_zone and shift <= MOST_SHIFT_S)
    return one.part == other.part and alike


class Remade(NamedTuple):
    """A file that has just been read to its end."""

    name: str
    log_id: int
    earlier: frozenset[int]  # logs of this file with the same first record
    filled: frozenset[int]  # those of them that had NULs where it has records
    namesakes: frozenset[int]  # other logs of this name: rotated away, or else made again
    taken: Mapping[int, int]  # by log: the events that this one has taken over


class _Survey(NamedTuple):
    """The events that are left of an old log."""

    twins: int  # those that the file has at other times
    others: int
    covered: range  # the ends that the file covers, by its own times or by the old ones


@dataclass(frozen=True, slots=True, kw_only=True)
class Reconciler:
    """Works in one transaction, under the cluster's lock. The caller adds up the counts."""

    conn: Connection
    interned: Interned
    cluster: Cluster
    replace: bool
    keep_multipliers: bool
    outcome: Outcome = field(default_factory=Outcome)

    def reconcile(self, file: Remade) -> None:
        if not (own := logs.extents(self.conn, [file.log_id])):
            return
        others = logs.extents(self.conn, file.earlier | file.namesakes)
        near = range(own[0].ends.start - MOST_SHIFT_S, own[0].ends.stop + MOST_SHIFT_S)
        if self.replace and own[0].several:
            others += logs.overlapping(self.conn, self.cluster.id, near)
        for other in dict.fromkeys(others):
            if other.log_id in file.earlier:
                self._after_rewriting(file, own[0], other)
            elif other.log_id != file.log_id:
                self._if_made_again(file, own[0], other, near)

    def _after_rewriting(self, file: Remade, own: Extent, old: Extent) -> None:
        """Jobs that ended before any in the file have left a rolling export, and stay."""
        ends = range(0)
        if old.log_id in file.filled:
            ends = range(_EVER)
        elif self.replace:
            ends = range(self._survey(file, own, old).covered.start, _EVER)
        left = self._withdraw(file, old, ends)
        if missing := sum(count for ended, count in left.items() if ended >= own.ends.start):
            self.outcome.warn(
                f"{file.name} has been rewritten without {counted(missing, 'job')} that it had; "
                "they still count, unless you run `apel parse --replace` on it"
            )
        self._finish(file, old, left.total())

    def _if_made_again(self, file: Remade, own: Extent, whole: Extent, near: range) -> None:
        """The file is a log made again if it has most of that log's jobs, and not just its name."""
        ends = range(max(near.start, whole.ends.start), min(near.stop, whole.ends.stop))
        old = whole._replace(ends=ends)
        twins, others, covered = self._survey(file, own, old)
        shared, namesake = twins + file.taken.get(old.log_id, 0), old.log_id in file.namesakes
        if shared <= max(others, 0 if namesake else 1):
            return
        if self.replace and namesake:
            # A rolling export gains jobs as it loses them. This file has lost one, and gained none.
            only_cut = others == 1 and old == whole and own.ends.stop <= whole.ends.stop
            left = self._withdraw(file, old, range(_EVER) if only_cut else covered)
            self._finish(file, old, left.total())
            # Jobs that left it when it was rewritten are still with its earlier versions.
            for version in logs.extents(self.conn, logs.earlier_versions(self.conn, old.log_id)):
                left = self._withdraw(file, version, range(covered.start, _EVER))
                self._finish(file, version, left.total())
        elif self.replace:
            self._withdraw(file, old, range(0))
        elif twins:
            self.outcome.warn(
                f"{file.name} has {counted(twins, 'job')} that an earlier file of that name had "
                "at other times; they count twice until you run `apel parse --replace` on it"
            )

    def _survey(self, file: Remade, own: Extent, old: Extent) -> _Survey:
        twins, others, covered = 0, 0, own.ends
        for day in self._pairs(file, old):
            ends = [event.ended for event, twin in day if twin]
            twins, others = twins + len(ends), others + len(day) - len(ends)
            covered = range(min([covered.start, *ends]), max([covered.stop - 1, *ends]) + 1)
        return _Survey(twins, others, covered)

    def _finish(self, file: Remade, old: Extent, left: int) -> None:
        if left and self.replace:
            self.outcome.warn(
                f"{file.name}: kept {counted(left, 'job')} of an earlier file of that name, "
                "from before or after the time that this one covers"
            )
        if not left and logs.extents(self.conn, [old.log_id]) == [old]:
            logs.forget_extent(self.conn, old.log_id)
            rejects.clear_log(self.conn, old.log_id)

    def _withdraw(self, file: Remade, old: Extent, ends: range) -> Counter[int]:
        """Withdraw events that have a twin or end in the range, and give the ends of the rest."""
        left: Counter[int] = Counter()
        for day in self._pairs(file, old):
            gone = [event for event, twin in day if twin or event.ended in ends]
            left.update(event.ended for event, twin in day if not (twin or event.ended in ends))
            self.outcome.counts.update(columns.tally(WITHDRAWN, event) for event in gone)
            blender = Blender(self.conn, self.interned, self.cluster.id)
            heirs = {
                twin: blender.succeeding(twin, event, self.keep_multipliers)
                for event, twin in day
                if twin
            }
            events.withdraw(self.conn, [*gone, *heirs])
            events.insert(self.conn, events.as_columns(blender.finish(list(heirs.values()))))
        return left

    def _pairs(self, file: Remade, old: Extent) -> Iterator[list[tuple[Stored, Stored | None]]]:
        """A day at a time: the old log's events, each with the same run in the file, if any."""
        ends = range(max(old.ends.start, self.cluster.open_from), old.ends.stop)
        # Under one name, a job that ran as long is the same run however far its times have moved.
        loosely = self.replace and old.log_id in file.earlier | file.namesakes
        for day in events.by_day(self.conn, self.cluster.id, ends, old.log_id):
            times = [event.ended for event in day]
            near = range(min(times) - MOST_SHIFT_S, max(times) + MOST_SHIFT_S + 1)
            jobs = {event.job for event in day}
            runs = defaultdict(list)
            for run in events.of_log(self.conn, self.cluster.id, near, file.log_id, jobs):
                runs[run.job, run.part].append(run)
            loose = loosely and len(runs) > 1
            yield [(event, _twin(event, runs[event.job, event.part], loose)) for event in day]


def _twin(event: Stored, runs: list[Stored], loosely: bool) -> Stored | None:
    alike = (r for r in runs if same_run(event, r) or (loosely and r.elapsed == event.elapsed))
    return next(alike, None)
