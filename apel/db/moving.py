"""Move everything that one cluster has into another."""

from collections import Counter, defaultdict

from sqlalchemy import ColumnElement, Connection, Table, Text, cast, delete, exists, select, update

from apel.db import audit, schema, totals
from apel.db.audit import Tally
from apel.model.times import DAY_S, month_of


def move(conn: Connection, old: int, new: int) -> None:
    """What both have is kept once."""
    _count_withdrawn(conn, old, new)
    for table in (schema.events, schema.submissions):
        conn.execute(delete(table).where(_in_both(table, old, new)))
    for table in (
        schema.events,
        schema.submissions,
        schema.logs,
        schema.conflicts,
    ):
        conn.execute(update(table).where(table.c.cluster_id == old).values(cluster_id=new))
    for table, decided in (schema.identities, "owner_id"), (schema.nodes, "bucket_id"):
        # The digest was made with the old cluster's id, which may be given out again.
        values = {"cluster_id": new, "digest": cast(table.c.id, Text), decided: None}
        conn.execute(update(table).where(table.c.cluster_id == old).values(values))
    for row in conn.execute(select(schema.tallies).where(schema.tallies.c.cluster_id == old)).all():
        count = Counter({Tally(row.outcome, row.reason, row.month): row._mapping["count"]})
        audit.add_counts(conn, row.source_id, new, count)
    conn.execute(delete(schema.tallies).where(schema.tallies.c.cluster_id == old))
    totals.move(conn, old, new)
    conn.execute(delete(schema.clusters).where(schema.clusters.c.id == old))


def _in_both(table: Table, old: int, new: int) -> ColumnElement[bool]:
    twin = table.alias()
    key = (each == twin.c[each.name] for each in table.primary_key if each.name != "cluster_id")
    return (table.c.cluster_id == old) & exists().where(twin.c.cluster_id == new, *key)


def _count_withdrawn(conn: Connection, old: int, new: int) -> None:
    """So that what was stored, less what was withdrawn, is still what the totals hold."""
    events, logs = schema.events, schema.logs
    query = (
        select(logs.c.source_id, events.c.ended, events.c.part)
        .join(logs, logs.c.id == events.c.log_id)
        .where(_in_both(events, old, new))
    )
    counts: defaultdict[int, Counter[Tally]] = defaultdict(Counter)
    for source_id, ended, part in conn.execute(query.execution_options(yield_per=10_000)):
        tally = Tally(audit.WITHDRAWN, audit.PART if part else "", month_of(ended // DAY_S))
        counts[source_id][tally] += 1
    for source_id, count in counts.items():
        audit.add_counts(conn, source_id, new, count)
