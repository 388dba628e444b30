"""The one writer of events: store a cluster's batch, and account for every record in it."""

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
from apel.ingest.precedence import Precedence, ends_vary
from apel.ingest.repeats import Conflict
from apel.ingest.reread import Rereading
from apel.model.events import Identity
from apel.model.times import DAY_S, month_of


def prepare(engine: Engine, cluster_id: int, batch: Batch, formats: set[str]) -> None:
    """Make what the batch's transaction will need, before it begins."""
    with engine.connect() as conn:
        cluster = clusters.get(conn, cluster_id)
        late_lines = batch.submissions and join.may_have_jobs(conn, batch.submissions["time"])
    months = columns.months(batch.events.get("ended", ()))
    layout.ensure_partitions(engine, (month for month in months if month >= cluster.sealed_before))
    if late_lines or ends_vary(formats | set(cluster.formats.split())):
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
    """Write a batch, and add it to its source's counts. The caller keeps the rejects."""
    outcome = write(Precedence(conn, interned, cluster), batch, log_ids, now, rereading)
    audit.add_counts(conn, source_id, cluster.id, outcome.counts)
    if outcome.total("stored"):
        audit.change_source(conn, source_id, last_job_at=now)
    return outcome


def write(
    rule: Precedence,
    batch: Batch,
    log_ids: Sequence[int],
    now: int,
    rereading: Rereading = Rereading(),  # noqa: B008
) -> Outcome:
    """Write a batch to the rule's cluster, in the rule's transaction."""
    conn, interned, cluster = rule.conn, rule.interned, rule.cluster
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
    changes = repeats.settle(new, batch.repeated, rule)
    outcome.counts.update(changes.counts)
    outcome.conflicts += len(changes.conflicts)
    _keep_conflicts(conn, changes.conflicts, now)
    events.withdraw(conn, changes.removed)
    if cluster.remote:  # its logs are messages, which are never read again
        events.insert(conn, changes.added)
    else:
        events.insert(conn, join.join_events(conn, interned, cluster.id, changes.added))
        _note_spans(conn, changes.added)
    if batch.submissions:
        lines = with_ids(batch.submissions)
        outcome.counts.update(join.store_lines(conn, interned, cluster.id, lines, now))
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


def _keep_conflicts(conn: Connection, conflicts: Sequence[Conflict], now: int) -> None:
    rows = [
        {
            "digest": bulk.digest(*event.key, event.wall_ms, event.cpu_ms),
            "cluster_id": event.cluster_id,
            "job": event.job,
            "ended": event.ended,
            "log_id": event.log_id,
            "line": event.line,
            "wall_ms": event.wall_ms,
            "cpu_ms": event.cpu_ms,
            "stored_wall_ms": stored.wall_ms,
            "stored_cpu_ms": stored.cpu_ms,
            "read_at": now,
        }
        for event, stored in conflicts
    ]
    rejects.keep(conn, schema.conflicts, rows)


def _note_spans(conn: Connection, new: Columns) -> None:
    start = 0
    for log_id, group in groupby(new["log_id"]):
        stop = start + len(list(group))
        events.note_span(conn, log_id, new["line"][start:stop], new["ended"][start:stop])
        start = stop
