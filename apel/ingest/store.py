"""Store one cluster's batch, and account for every record in it."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from sqlalchemy import Connection, Engine

from apel.db import audit, bulk, clusters, events, layout, locks, rejects, schema
from apel.db.audit import WITHDRAWN, Tally
from apel.db.clusters import Cluster
from apel.db.interned import Interned
from apel.ingest import columns, join, repeats, reread
from apel.ingest.batch import Batch
from apel.ingest.columns import Columns, looked_up
from apel.ingest.outcome import Outcome
from apel.ingest.reread import Rereading
from apel.model.events import Identity
from apel.model.times import DAY_S, month_of

_PIPE_LINES = "htcondor/PipeLines"


def prepare(engine: Engine, cluster_id: int, batch: Batch, formats: set[str]) -> None:
    """Make what the batch's transaction will need, before it begins."""
    with engine.connect() as conn:
        cluster = clusters.get(conn, cluster_id)
        late_lines = batch.submissions and join.may_have_jobs(conn, batch.submissions["time"])
    months = columns.months(batch.events.get("ended", ()))
    layout.ensure_partitions(engine, (month for month in months if month >= cluster.sealed_before))
    if late_lines or _ends_vary(formats | set(cluster.formats.split())):
        layout.ensure_job_index(engine)


def lock(conn: Connection, cluster_id: int, batch: Batch, formats: set[str]) -> Cluster:
    """Take the lock that `store` needs, and give the cluster as it then is."""
    if batch.submissions:
        locks.all_clusters(conn)
    else:
        locks.clusters(conn, [cluster_id])
    cluster = clusters.get(conn, cluster_id)
    known = " ".join(sorted(formats | set(cluster.formats.split())))
    if known != cluster.formats:
        clusters.change(conn, cluster_id, formats=known)
    return cluster._replace(formats=known)


def _ends_vary(formats: set[str]) -> bool:
    """Pipe lines end a job at EnteredCurrentStatus, and ads at CompletionDate."""
    return _PIPE_LINES in formats and sum(name.startswith("htcondor/") for name in formats) > 1


def store(
    conn: Connection,
    interned: Interned,
    source_id: int,
    cluster: Cluster,
    batch: Batch,
    log_ids: Sequence[int],
    now: int,
    rereading: Rereading = Rereading(),  # noqa: B008
) -> Outcome:
    """Count the batch's rejects too, but leave keeping them to the caller."""
    outcome = Outcome(warnings=batch.warnings.copy())
    outcome.counts.update({Tally("skipped", why): count for why, count in batch.skipped.items()})
    outcome.counts[Tally("rejected")] += len(batch.rejects)
    identity_ids = interned.identities(conn, cluster.id, _unsealed_identities(batch, cluster))

    def with_ids(given: Columns) -> Columns:
        return given | {
            "identity_id": looked_up(given["identity_id"], identity_ids),
            "log_id": looked_up(given["log_id"], log_ids),
        }

    new = with_ids(batch.events or dict(events.as_columns([])))
    new["node_id"] = looked_up(new["node_id"], interned.nodes(conn, cluster.id, batch.nodes))
    new["cluster_id"] = [cluster.id] * len(new["job"])
    since = max(cluster.unsealed_from, cluster.cutover)
    new = _without_closed(new, cluster, since, outcome)
    if rereading.lines:
        new, gone = reread.withdraw(conn, interned, cluster.id, new, rereading, since)
        outcome.counts.update(columns.tally(WITHDRAWN, event) for event in gone)
    new = _without_repeats(conn, new, cluster, batch.repeated, now, outcome)
    events.insert(conn, join.join_events(conn, interned, cluster.id, new))
    _note_spans(conn, new)
    outcome.counts.update(columns.tallies("stored", new))
    if batch.submissions:
        lines = with_ids(batch.submissions)
        outcome.counts.update(join.store_lines(conn, interned, cluster.id, lines, now))
    audit.add_counts(conn, source_id, cluster.id, outcome.counts)
    if outcome.total("stored"):
        audit.change_source(conn, source_id, last_job_at=now)
    return outcome


def _unsealed_identities(batch: Batch, cluster: Cluster) -> Sequence[tuple[object, ...]]:
    """An old log that is read again must not bring back the names that were pruned."""
    since, ends = cluster.unsealed_from, batch.events.get("ended")
    if not (since and ends) or min(ends) >= since:
        return batch.identities
    used = {n for n, end in zip(batch.events["identity_id"], ends, strict=True) if end >= since}
    return [each if n in used else Identity() for n, each in enumerate(batch.identities)]


def _without_closed(new: Columns, cluster: Cluster, since: int, outcome: Outcome) -> Columns:
    if min(new["ended"], default=since) >= since:
        return new
    early = {index: month_of(end // DAY_S) for index, end in enumerate(new["ended"]) if end < since}
    for month, count in Counter(early.values()).items():
        reason = "sealed" if month < cluster.sealed_before else "before the cut-over"
        outcome.counts[Tally("skipped", reason, month)] += count
    return columns.without(new, early)


def _without_repeats(
    conn: Connection, new: Columns, cluster: Cluster, repeated: set[str], now: int, outcome: Outcome
) -> Columns:
    ends_vary = _ends_vary(set(cluster.formats.split()))
    found = repeats.find(conn, cluster.id, new, repeated, ends_vary)
    outcome.counts.update(columns.tally("duplicate", repeat.event) for repeat in found)
    conflicts = [
        {
            "digest": bulk.digest(*event[:5], event.wall_ms, event.cpu_ms),
            **{
                name: getattr(event, name)
                for name in ("cluster_id", "job", "ended", "log_id", "line")
            },
            "wall_ms": event.wall_ms,
            "cpu_ms": event.cpu_ms,
            "stored_wall_ms": stored.wall_ms,
            "stored_cpu_ms": stored.cpu_ms,
            "read_at": now,
        }
        for _, event, stored in (repeat for repeat in found if repeat.conflicts)
    ]
    rejects.keep(conn, schema.conflicts, conflicts)
    outcome.conflicts += len(conflicts)
    return columns.without(new, {repeat.position for repeat in found})


def _note_spans(conn: Connection, new: Columns) -> None:
    start = 0
    for log_id, group in groupby(new["log_id"]):
        stop = start + len(list(group))
        events.note_span(conn, log_id, new["line"][start:stop], new["ended"][start:stop])
        start = stop
