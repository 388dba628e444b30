"""Compare the books with a fresh reading of the logs, month by month, and change nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection

from apel.db import audit, clusters, events, logs
from apel.db.clusters import Cluster
from apel.db.events import Stored
from apel.db.interned import identities_by_id, nodes_by_id
from apel.ingest.precedence import certainty, run_of
from apel.ingest.remade import MOST_SHIFT_S, same_run
from apel.model.times import DAY_S, days_of, month_of, month_text, time_text
from apel.sources.log import Checkpoint

AGREES, DIFFERS, SEALED = "agrees", "differs", "sealed"
FAULTS = ("missing", "different", "extra")
COLUMNS = (
    "cluster", "month", "state", "log_jobs", "stored_jobs", *FAULTS, "unread", "log_gone",
    "log_wall_s", "stored_wall_s", "log_cpu_s", "stored_cpu_s",
)  # fmt: skip
JOB_COLUMNS = ("cluster", "job", "ended", "fault", "fields", "file", "line")
MOST_JOBS = 10_000

_USAGE = ("ended", "elapsed", "wall_ms", "cpu_ms", "cores", "gpus")
_WHO = ("user", "group", "queue", "account", "project", "dn", "fqan")
_EVER = 2**62


@dataclass(slots=True)
class Verdict:
    """Rows of COLUMNS, and of JOB_COLUMNS for the first jobs that do not agree."""

    months: list[dict[str, Any]] = field(default_factory=list)
    jobs: list[dict[str, Any]] = field(default_factory=list)


def compare(books: Connection, fresh: Connection) -> Verdict:
    """`fresh` is a database that has just read the logs from their start."""
    verdict = Verdict()
    for read in sorted(clusters.local(fresh).values(), key=lambda cluster: cluster.name):
        kept = clusters.named(books, read.name) or read._replace(id=0)
        _Comparison(books, kept, fresh, read, verdict).run()
    return verdict


class _Side:
    """One database's events of a cluster."""

    def __init__(self, conn: Connection, cluster: Cluster) -> None:
        self.conn, self.id = conn, cluster.id
        self.logs = logs.of_cluster(conn, cluster.id)
        self.lines = Counter[str]()  # by fingerprint: how far it has been read
        for log in self.logs.values():
            line = Checkpoint(*log.checkpoint).line
            self.lines[log.fingerprint] = max(self.lines[log.fingerprint], line + (not line))

    def on(self, day: int, since: int) -> list[Stored]:
        ends = range(max(day * DAY_S, since), (day + 1) * DAY_S)
        return events.matching(self.conn, *events.within(self.id, ends))

    def values(self, found: list[Stored]) -> Iterator[dict[str, Any]]:
        """What a log says of each event. Multipliers and BLAH lines come from elsewhere."""
        who = identities_by_id(self.conn, (event.identity_id for event in found))
        where = nodes_by_id(self.conn, (event.node_id for event in found))
        named = {n: {name: getattr(each, name) for name in _WHO} for n, each in who.items()}
        for event in found:
            usage = {name: getattr(event, name) for name in _USAGE}
            yield usage | named[event.identity_id] | {"host": where[event.node_id].host}


class _Comparison:
    def __init__(
        self, books: Connection, kept: Cluster, fresh: Connection, read: Cluster, verdict: Verdict
    ) -> None:
        self._books, self._fresh = _Side(books, kept), _Side(fresh, read)
        self._cluster, self._verdict = kept, verdict
        self._newest = events.last_end(books, kept.id) or 0
        self._counts: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self._run_of = run_of(kept)

    def run(self) -> None:
        cluster, fresh = self._cluster, self._fresh
        first = events.first_end(fresh.conn, fresh.id, range(cluster.cutover, _EVER))
        if first is None:
            return
        start = days_of(month_of(first // DAY_S)).start * DAY_S
        while ends := [
            ended
            for side in (self._books, fresh)
            if (ended := events.first_end(side.conn, side.id, range(start, _EVER))) is not None
        ]:
            self._compare_day(day := min(ends) // DAY_S)
            start = (day + 1) * DAY_S
        self._verdict.months += [self._row(*each) for each in sorted(self._counts.items())]

    def _compare_day(self, day: int) -> None:
        logged, stored = (
            side.on(day, self._cluster.cutover) for side in (self._fresh, self._books)
        )
        if not (logged or stored):
            return
        counts = self._counts[month_of(day)]
        for name, found in ("log", logged), ("stored", stored):
            counts[f"{name}_jobs"] += sum(not event.part for event in found)
            counts[f"{name}_wall_ms"] += sum(event.wall_ms for event in found)
            counts[f"{name}_cpu_ms"] += sum(event.cpu_ms or 0 for event in found)
        if month_of(day) < self._cluster.sealed_before:
            return
        pairs = zip(stored, self._books.values(stored), strict=True)
        books = {self._run_of(event): (event, values) for event, values in pairs}
        for event, values in zip(logged, self._fresh.values(logged), strict=True):
            if same := books.pop(self._run_of(event._replace(cluster_id=self._books.id)), None):
                if fields := _differing(event, values, *same):
                    self._note(self._fresh, event, "different", fields)
            elif self._is_unread(event):
                counts["unread"] += 1
            else:
                self._note(self._fresh, event, "missing")
        if books:
            self._explain([event for event, _ in books.values()], day)

    def _is_unread(self, event: Stored) -> bool:
        read = self._books.lines.get(self._fresh.logs[event.log_id].fingerprint)
        return event.ended > self._newest or (read is not None and event.line > read)

    def _explain(self, left: list[Stored], day: int) -> None:
        """A job that no log has is extra if its log is still there, or has it at another time."""
        near = range(day * DAY_S - MOST_SHIFT_S, (day + 1) * DAY_S + MOST_SHIFT_S)
        runs = defaultdict(list)
        within = events.within(self._fresh.id, near)
        for run in events.of_jobs(self._fresh.conn, (event.job for event in left), *within):
            runs[run.job].append(run)
        for event in left:
            log_is_there = self._books.logs[event.log_id].fingerprint in self._fresh.lines
            if log_is_there or any(same_run(event, run) for run in runs.get(event.job, ())):
                self._note(self._books, event, "extra")
            else:
                self._counts[month_of(day)]["log_gone"] += 1

    def _note(self, side: _Side, event: Stored, fault: str, fields: str | None = None) -> None:
        self._counts[month_of(event.ended // DAY_S)][fault] += 1
        if len(self._verdict.jobs) < MOST_JOBS:
            self._verdict.jobs.append(
                {
                    "cluster": self._cluster.name,
                    "job": event.job,
                    "ended": time_text(event.ended),
                    "fault": fault,
                    "fields": fields,
                    "file": side.logs[event.log_id].path,
                    "line": event.line,
                }
            )

    def _row(self, month: int, counts: Counter[str]) -> dict[str, Any]:
        row: dict[str, Any] = {name: counts[name] for name in COLUMNS}
        for name in ("log_wall", "stored_wall", "log_cpu", "stored_cpu"):
            row[f"{name}_s"] = counts[f"{name}_ms"] / 1000
        state = AGREES
        if month < self._cluster.sealed_before:  # only the number of its jobs is left
            state, jobs = SEALED, audit.jobs_stored(self._books.conn, self._books.id, month)
            row |= {"stored_jobs": jobs, "stored_wall_s": None, "stored_cpu_s": None}
            row["missing"] = max(0, counts["log_jobs"] - jobs)
        state = DIFFERS if any(row[name] for name in FAULTS) else state
        return row | {"cluster": self._cluster.name, "month": month_text(month), "state": state}


def _differing(
    logged: Stored, values: dict[str, Any], stored: Stored, stored_values: dict[str, Any]
) -> str:
    """The books may know more than the logs that are left, from a fuller one."""
    fuller = certainty(stored) > certainty(logged)
    unsure = ("elapsed", "wall_ms", "cpu_ms") if fuller else ()
    unknown = (None, "", 1) if fuller or stored.merged else ()  # 1 is also a missing count of cores
    return ", ".join(
        name
        for name, value in values.items()
        if value != stored_values[name] and name not in unsure and value not in unknown
    )
