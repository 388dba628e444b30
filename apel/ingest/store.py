"""The one writer of events: store a cluster's batch, and account for every record in it."""

from collections.abc import Sequence
from itertools import groupby

from sqlalchemy import Connection, Engine

from apel.db import audit, bulk, clusters, events, layout, locks, rejects, schema, skips, state
from apel.db.audit import LATE, WITHDRAWN, Tally
from apel.db.clusters import Cluster
from apel.db.events import Stored
from apel.db.interned import Interned
from apel.db.skips import Skip
from apel.ingest import columns, join, repeats, resized
from apel.ingest.batch import Batch
from apel.ingest.columns import Columns, looked_up
from apel.ingest.nameless import nameless
from apel.ingest.outcome import Outcome
from apel.ingest.precedence import Precedence, ends_vary
from apel.ingest.repeats import Conflict
from apel.model.times import DAY_S, first_day, month_of

SEALED = "sealed"  # why a record of a pruned month is skipped


def prepare(engine: Engine, cluster_id: int, batch: Batch, formats: set[str]) -> None:
    """Make what the batch's transaction will need, before it begins."""
    with engine.connect() as conn:
        cluster = clusters.get(conn, cluster_id)
        late_lines = batch.submissions and join.may_have_jobs(conn, batch.submissions["time"])
    months = columns.months(batch.events.get("ended", ()))
    layout.ensure_partitions(engine, (month for month in months if month >= cluster.sealed_before))
    if late_lines:
        layout.ensure_spelling_index(engine)
    if ends_vary(formats | set(cluster.formats.split())):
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
    rule: Precedence | None = None,
) -> Outcome:
    """Write a batch, and add it to its source's counts. The caller keeps the rejects."""
    outcome = write(rule or Precedence(conn, interned, cluster), batch, log_ids, now)
    audit.add_counts(conn, source_id, cluster.id, outcome.counts)
    if outcome.total("stored"):
        audit.change_source(conn, source_id, last_job_at=now)
    return outcome


def write(rule: Precedence, batch: Batch, log_ids: Sequence[int], now: int) -> Outcome:
    """Write a batch to the rule's cluster, in the rule's transaction."""
    batch = nameless(rule.conn, batch)
    outcome = Outcome(warnings=batch.warnings.copy())
    outcome.counts.update({Tally("skipped", why): count for why, count in batch.skipped.items()})
    outcome.counts[Tally("rejected")] += len(batch.rejects)
    skips.keep(rule.conn, [each._replace(log_id=log_ids[each.log_id]) for each in batch.skips])
    if batch.submissions:
        _write_submissions(rule, batch, log_ids, now, outcome)
    else:
        _write_events(rule, batch, log_ids, now, outcome)
    return outcome


def _write_submissions(
    rule: Precedence, batch: Batch, log_ids: Sequence[int], now: int, outcome: Outcome
) -> None:
    new = batch.submissions
    if month := state.get(rule.conn, state.FORGOTTEN_BEFORE, 0):
        since = first_day(month) * DAY_S
        old = {index for index, time in enumerate(new["time"]) if time < since}
        outcome.counts[Tally("skipped", "a BLAH line of a month with no identities")] += len(old)
        new = columns.without(new, old)
    new = _with_ids(rule, batch, new, log_ids)
    outcome.counts.update(
        join.store_lines(rule.conn, rule.interned, rule.cluster.id, new, now, rule.overrules_lines)
    )


def _write_events(
    rule: Precedence, batch: Batch, log_ids: Sequence[int], now: int, outcome: Outcome
) -> None:
    conn, interned, cluster = rule.conn, rule.interned, rule.cluster
    new = _without_closed(rule, batch.events or dict(events.as_columns([])), log_ids, outcome)
    new = _with_ids(rule, batch, new, log_ids)
    new["node_id"] = looked_up(new["node_id"], interned.nodes(conn, cluster.id, batch.nodes))
    new["cluster_id"] = [cluster.id] * len(new["job"])
    hidden: list[Stored] = []
    if cluster.type == "slurm":
        places, hidden = resized.covered(conn, cluster, new)
        outcome.counts[Tally("skipped", resized.COVERED)] += len(places)
        new = columns.without(new, set(places))
    changes = repeats.settle(new, batch.repeated, rule)
    hidden = [event for event in hidden if event not in changes.removed]
    outcome.counts.update(columns.tally(WITHDRAWN, event) for event in hidden)
    outcome.counts.update(changes.counts)
    outcome.conflicts += len(changes.conflicts)
    outcome.no_cpu += changes.added["cpu_ms"].count(None)
    outcome.no_cpu -= sum(event.cpu_ms is None for event in changes.removed)
    _keep_conflicts(conn, changes.conflicts, now)
    events.withdraw(conn, changes.removed + hidden)
    if cluster.remote:  # its logs are messages, which are never read again
        events.insert(conn, changes.added)
    else:
        events.insert(conn, join.join_events(conn, interned, cluster.id, changes.added))
        _note_spans(conn, changes.added)


def _with_ids(rule: Precedence, batch: Batch, kept: Columns, log_ids: Sequence[int]) -> Columns:
    """Records that were left out must not bring back the names that were pruned."""
    used = sorted(set(kept["identity_id"]))
    numbers = rule.interned.identities(
        rule.conn, rule.cluster.id, looked_up(used, batch.identities)
    )
    identity_ids = dict(zip(used, numbers, strict=True))
    return kept | {
        "identity_id": list(map(identity_ids.__getitem__, kept["identity_id"])),
        "log_id": looked_up(kept["log_id"], log_ids),
    }


def _without_closed(
    rule: Precedence, new: Columns, log_ids: Sequence[int], outcome: Outcome
) -> Columns:
    cluster, since = rule.cluster, rule.cluster.open_from
    if min(new["ended"], default=since) >= since:
        return new
    early = [index for index, ended in enumerate(new["ended"]) if ended < since]
    left_out = []
    for index in early:
        ended, log_id, line = new["ended"][index], log_ids[new["log_id"][index]], new["line"][index]
        month = month_of(ended // DAY_S)
        reason = SEALED if month < cluster.sealed_before else "before the cut-over"
        outcome.counts[Tally("skipped", reason, month)] += 1
        if not cluster.remote:
            left_out.append(Skip(new["job"][index], ended, reason, log_id, line))
            if reason == SEALED and ended >= cluster.cutover and not rule.has_read(log_id, line):
                outcome.counts[Tally(LATE, "", month)] += 1
    skips.keep(rule.conn, left_out)
    return columns.without(new, set(early))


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
