"""Copy an APEL client's history. It is one transaction, so no send can see a part of it."""

import json
import socket
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from typing import TypeVar

from sqlalchemy import Connection, Engine

from apel.db import audit, clusters, events, layout, locks, outbox, policies, state
from apel.db.clusters import Cluster
from apel.db.connect import transact
from apel.db.interned import Interned
from apel.db.submissions import ANY_CLUSTER, KEPT_DAYS
from apel.ingest import batch, columns, store
from apel.legacy import imported, sent, specs
from apel.legacy.mariadb import Extent, JobKey, Snapshot
from apel.legacy.shortfall import Shortfall
from apel.legacy.translate import NO_SUBMIT_HOST
from apel.messages.kinds import KINDS
from apel.messages.records import Job, Summary
from apel.messages.rules import INT32
from apel.model.events import Event, Identity, Node
from apel.model.fqan import membership
from apel.model.times import DAY_S, add_months, first_day, month_of
from apel.policy.attribution import Attribution, description
from apel.policy.model import Benchmark
from apel.policy.normalisation import Normalisation
from apel.settings.links import Publishing
from apel.totals.summariser import summarise

T = TypeVar("T")

SOURCE = "(imported from APEL)"
BATCH = 20_000
NEW_IDS = (
    "array tasks that APEL has sent would leave again under new ids, "
    "and a centre cannot withdraw a job"
)
_TASK_MARKS = {"gridengine": ".", "lsf": "["}
_MONTHS = "months imported"
_TYPES = {description(name): name for name in ("gridengine", "pbs", "lsf", "slurm", "htcondor")}

Progress = Callable[[int], object]  # is given how many more records have been read


@dataclass(slots=True)
class Imported:
    """What an import did. `counts` and `impossible` are by the words that are printed."""

    counts: Counter[str] = field(default_factory=Counter)
    impossible: Counter[str] = field(default_factory=Counter)  # left out for a time or a value
    cutovers: dict[str, int] = field(default_factory=dict)
    edited: list[Benchmark] = field(default_factory=list)


def was_imported(conn: Connection) -> bool:
    """Whether a client's history has been copied, even an empty one."""
    return state.get(conn, _MONTHS) is not None


def gives_new_ids(types: Iterable[str | None], options: Publishing) -> bool:
    """To APEL, all the tasks of a Grid Engine or LSF array have the array's id."""
    return KINDS[options.messages].family == "jobs" and any(each in _TASK_MARKS for each in types)


def tasks_would_leave_again(conn: Connection, options: Publishing) -> bool:
    """Whether array tasks wait to be sent that ended before the switch, with no import."""
    days = outbox.unsent(conn)
    if not days or was_imported(conn):
        return False
    switched = min((source.first_run for source in audit.all_sources(conn)), default=0)
    ends = range(min(days) * DAY_S, switched)
    return any(
        events.any_id_holds(conn, cluster.id, _TASK_MARKS[cluster.type], ends)
        for cluster in clusters.local(conn).values()
        if gives_new_ids([cluster.type], options)
    )


def spelt(conn: Connection, name: str) -> str:
    """The cluster's name as it is stored. To APEL, case made no other batch server."""
    known = {each.name.lower(): each.name for each in clusters.local(conn).values()}
    return name if clusters.named(conn, name) else known.get(name.lower(), name)


def batches(records: Iterable[T], progress: Progress) -> Iterator[list[T]]:
    """Cut a stream into lists that are stored one at a time."""
    records = iter(records)
    while some := list(islice(records, BATCH)):
        yield some
        progress(len(some))


def copy_client(
    engine: Engine,
    apel: Snapshot,
    options: Publishing | None,
    configured: Sequence[Benchmark],
    progress: Progress,
) -> Imported:
    """`options` say what APEL published, if it published anything."""
    extents = sorted(apel.extents(), key=lambda extent: -extent.last_end)
    layout.ensure_partitions(engine, {month_of(each.last_end // DAY_S) for each in extents})

    def work(conn: Connection) -> Imported:
        locks.summariser(conn)
        locks.all_clusters(conn)
        copy = _Copy(conn, apel, extents, progress)
        recorded = specs.recorded(apel.specs(), (each.machine for each in extents), configured)
        copy.done.edited = specs.settle_specs(conn, recorded, configured)
        shortfall = Shortfall(apel.super_summaries())
        copy.jobs(apel.jobs(), "jobs", shortfall.count)
        unjoined: set[JobKey] = set()
        copy.jobs(
            apel.unjoined(), "unjoined events", lambda job: unjoined.add((job.job, job.ended))
        )
        copy.lines()
        copy.remainders(shortfall)
        summarise(conn)
        if options:
            sent.note_summaries(conn, options, shortfall.summaries)
            if (unsent := apel.unsent()) is not None:
                sent.note_jobs(conn, options, copy.days, unsent | unjoined)
        return copy.done

    return transact(engine, work)


class _Copy:
    def __init__(
        self, conn: Connection, apel: Snapshot, extents: Sequence[Extent], progress: Progress
    ) -> None:
        """`extents` come newest first."""
        self.done = Imported()
        self.days: set[int] = set()
        self._conn, self._apel, self._progress = conn, apel, progress
        self._now, self._interned = int(time.time()), Interned()
        self._source_id = audit.source_id(conn, socket.gethostname(), SOURCE, self._now, False, 0)
        self._clusters: dict[tuple[str, str], Cluster] = {}
        for extent in extents:
            if (extent.site, extent.machine) not in self._clusters:
                self._clusters[extent.site, extent.machine] = self._cut_over(extent)

    def _log(self, cluster: Cluster) -> int:
        origin = f"APEL's database {self._apel.name}"
        return imported.log_id(self._conn, cluster.id, self._source_id, origin, self._now)

    def _cut_over(self, extent: Extent) -> Cluster:
        """What the logs have given of the time before the cut-over makes way for APEL's rows."""
        conn, name = self._conn, spelt(self._conn, extent.machine)
        if name in self.done.cutovers:  # the site had another name then
            name = f"{name} ({extent.site})"
        cluster = clusters.enrol(conn, name, extent.site, _TYPES.get(extent.description, ""))
        cutover = self.done.cutovers[name] = max(cluster.cutover, extent.last_end + 1)
        clusters.change(conn, cluster.id, cutover=cutover, site=cluster.site or extent.site)
        ends = range(max(cluster.cutover, cluster.unsealed_from), cutover)
        for day in imported.read_from_logs(conn, cluster.id, self._log(cluster), ends):
            events.withdraw(conn, day)
            gone = Counter(columns.tally(audit.WITHDRAWN, event) for event in day)
            audit.add_counts(conn, self._source_id, cluster.id, gone)
            self.done.counts["records from the logs replaced by APEL's"] += len(day)
        return cluster._replace(cutover=cutover)

    def _store(self, cluster: Cluster, records: batch.Batch, what: str) -> None:
        log_ids, open_to_all = [self._log(cluster)], cluster._replace(cutover=0)
        outcome = store.store(
            self._conn, self._interned, self._source_id, open_to_all, records, log_ids, self._now
        )
        self.done.counts[f"{what} copied"] += outcome.total("stored")
        self.done.counts[f"{what} here already"] += outcome.total("duplicate")
        self.done.counts[f"{what} in sealed months, left out"] += outcome.total("skipped")

    def jobs(self, jobs: Iterable[Job], what: str, seen: Callable[[Job], object]) -> None:
        for some in batches(jobs, self._progress):
            by_cluster = defaultdict(list)
            for job in some:
                cluster = self._clusters.get((job.site or "None", job.cluster or "None"))
                if cluster and job.ended is not None and 0 <= job.ended < cluster.cutover:
                    by_cluster[cluster].append(_event(job))
                    self.days.add(job.ended // DAY_S)
                    seen(job)
                else:
                    self.done.impossible[what] += 1
            for cluster, found in by_cluster.items():
                records = batch.Batch()
                batch.add_events(records, found, [0] * len(found), [0] * len(found))
                self._store(cluster, records, what)

    def lines(self) -> None:
        since = max(self.done.cutovers.values(), default=self._now) - KEPT_DAYS * DAY_S
        for some in batches(self._apel.pending(since), self._progress):
            records = batch.Batch()
            batch.add_submissions(records, some, [0] * len(some), [0] * len(some))
            cluster = clusters.ensure(self._conn, ANY_CLUSTER, "", "blah")
            self._store(cluster, records, "waiting BLAH lines")

    def remainders(self, shortfall: Shortfall) -> None:
        """Only for months that are new here: of the others, the jobs were copied in time."""
        conn = self._conn
        before = {tuple(each) for each in state.get(conn, _MONTHS, [])}
        by_site = defaultdict(list)
        for summary in shortfall.remainders():
            if (summary.site, summary.month) not in before:
                by_site[summary.site].append(summary)
                self.done.counts["deleted jobs kept as summaries"] += summary.jobs
        for site, found in by_site.items():
            _keep_sealed(conn, site, found)
        months = before | {(each.site, each.month) for each in shortfall.summaries}
        state.put(conn, _MONTHS, sorted(months))


def _keep_sealed(conn: Connection, site: str, found: Sequence[Summary]) -> None:
    """In a cluster of their own, whose days are sealed so that nothing rebuilds them."""
    cluster = clusters.ensure(conn, f"APEL's summaries of {site}", site, "")
    after = max(add_months(max(each.month for each in found), 1), cluster.sealed_before)
    clusters.change(conn, cluster.id, sealed_before=after, cutover=first_day(after) * DAY_S)
    owners = [
        Attribution(
            site=site,
            cluster=cluster.name,
            submit_host=each.submit_host or NO_SUBMIT_HOST,
            dn=each.dn,
            vo=each.vo,
            vo_group=each.vo_group,
            vo_role=each.vo_role,
            infrastructure=each.infrastructure,
        )
        for each in found
    ]
    rates = [
        Normalisation(benchmark=each.benchmark, score=float(each.score or 0)) for each in found
    ]
    ids = zip(
        found,
        policies.attribution_ids(conn, owners),
        policies.normalisation_ids(conn, rates),
        strict=True,
    )
    rows = [
        {
            "cluster_id": cluster.id,
            "day": first_day(each.month),
            "owner_id": owner_id,
            "rate_id": rate_id,
            "cores": each.cores,
            "nodes": each.nodes,
            "jobs": each.jobs,
            "wall_ms": each.wall_s * 1000,
            "cpu_ms": each.cpu_s * 1000,
            "first_end": each.first_end,
            "last_end": each.last_end,
        }
        for each, owner_id, rate_id in ids
    ]
    imported.add_totals(conn, rows)
    events.note_dirty(conn, {(cluster.id, first_day(each.month)) for each in found})


def _event(job: Job) -> Event:
    """APEL's durations are scaled already, and the job keeps the benchmark that it had."""
    return Event(
        job=job.job,
        started=min(max(job.started or 0, job.ended - INT32), job.ended),
        ended=job.ended,
        wall_ms=job.wall_s * 1000,
        cpu_ms=job.cpu_s * 1000,
        identity=_identity(
            job.user, job.queue, job.submit_host, job.dn, job.fqan, job.vo, job.vo_group,
            job.vo_role, job.infrastructure.lower() == "grid",
        ),
        node=_node(job.benchmark, None if job.score is None else float(job.score)),
        cores=job.cores,
        nodes=job.nodes,
        rss_kib=job.rss_kib,
        vmem_kib=job.vmem_kib,
    )  # fmt: skip


@lru_cache(maxsize=20_000)
def _identity(
    user: str, queue: str, host: str, dn: str, fqan: str, vo: str, group: str, role: str, grid: bool
) -> Identity:
    """Facts from which the policy arrives at APEL's VO, even one that was set in SQL."""
    if not grid:
        return Identity(user=user, group=vo, queue=queue, submit_host=host or NO_SUBMIT_HOST)
    if [each.lower() for each in membership(fqan)] != [vo.lower(), group.lower(), role.lower()]:
        in_vo = membership(group).vo.lower() == vo.lower()
        fqan = "/".join(filter(None, (group, role))) if group and in_vo else vo
    dn = dn if dn or fqan else "None"  # a job that names nobody would be taken for a local one
    return Identity(
        user=user, queue=queue, dn=dn, fqan=fqan, submit_host=NO_SUBMIT_HOST, ce_id=host
    )


@lru_cache(maxsize=1000)
def _node(benchmark: str, score: float | None) -> Node:
    return Node(scores="" if score is None else json.dumps({benchmark: score}))
