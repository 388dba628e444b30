"""Drop old events, and what names the people behind them."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, Engine, delete, func, insert, or_, select, union, update

from apel.db import bulk, erased, locks, outbox, schema
from apel.db.relabel import relabel
from apel.db.schema import daily_totals, events, identities, logs, owners
from apel.db.totals import DAILY, MONTHLY, merged
from apel.model.times import DAY_S, days_of, first_day

PERSONAL = ("user", "group", "dn", "account")  # the fields of an owner that can name a person


def latest_sign_of_life(conn: Connection) -> int | None:
    """When the newest job ended, or this database was first used: times that no later clock set."""
    times = (
        func.max(schema.monthly_totals.c.last_end),
        func.min(schema.sources.c.first_run),
        func.min(schema.messages.c.received_at),
    )
    ended, *begun = (conn.scalar(select(each)) for each in times)
    return max(filter(None, [ended, min(filter(None, begun), default=None)]), default=None)


def drop_events(conn: Connection, cluster_ids: list[int], month: int) -> None:
    """The month is sealed, so no writer touches it."""
    if conn.dialect.name == "postgresql":
        locks.schema(conn)
        conn.exec_driver_sql(f"DROP TABLE IF EXISTS events_{month}")
    else:
        days = days_of(month)
        within = events.c.ended >= days.start * DAY_S, events.c.ended < days.stop * DAY_S
        conn.execute(
            delete(events).where(bulk.among(conn, events.c.cluster_id, cluster_ids), *within)
        )


def drop_traces(conn: Connection, before: int) -> None:
    """What only served the events before a month."""
    conn.execute(delete(schema.spans).where(schema.spans.c.last_end < first_day(before) * DAY_S))
    conn.execute(
        delete(schema.conflicts).where(schema.conflicts.c.ended < first_day(before) * DAY_S)
    )


def days_with_people(conn: Connection, before: int) -> list[tuple[int, int]]:
    """The clusters' days, before a month, whose totals still name somebody."""
    named = select(owners.c.id).where(or_(*(owners.c[name] != "" for name in PERSONAL)))
    query = select(daily_totals.c.cluster_id, daily_totals.c.day).where(
        daily_totals.c.day < first_day(before), daily_totals.c.owner_id.in_(named)
    )
    return [(cluster_id, day) for cluster_id, day in conn.execute(query.distinct())]


def owners_in(conn: Connection, cluster_id: int, day: int) -> list[int]:
    query = select(daily_totals.c.owner_id).where(
        daily_totals.c.cluster_id == cluster_id, daily_totals.c.day == day
    )
    return list(conn.scalars(query.distinct()))


def replace_owners(conn: Connection, cluster_id: int, day: int, new: Mapping[int, int]) -> None:
    """Rows that come to have one key are added up."""
    for table in DAILY:
        where = table.c.cluster_id == cluster_id, table.c.day == day
        relabel(conn, table, "owner_id", new, *where)
        kept = (table.c[name] for name in ("day", "ran", "is_spread") if name in table.c)
        rows = conn.execute(merged(table, *kept).where(*where)).mappings().all()
        conn.execute(delete(table).where(*where))
        if rows:
            conn.execute(insert(table), list(map(dict, rows)))


def remove_personal_records(conn: Connection, before: int) -> None:
    day = first_day(before)
    outbox.drop_kept(conn, before_month=before)
    erased.set_left(conn, {m: left for m, left in erased.left(conn).items() if m >= before})
    summaries = schema.received_summaries
    conn.execute(update(summaries).where(summaries.c.month < before).values(dn="", digest=None))
    for table, old in (
        (schema.published, schema.published.c.month < before),
        (schema.published_jobs, schema.published_jobs.c.day < day),
        (schema.outbox, (schema.outbox.c.month < before) & schema.outbox.c.sent_at.is_(None)),
        (schema.submissions, schema.submissions.c.time < day * DAY_S),
        (schema.rejects, schema.rejects.c.read_at < day * DAY_S),
        (schema.refused, schema.refused.c.arrived_ms < day * DAY_S * 1000),
    ):
        conn.execute(delete(table).where(old))
    needed = logs.c.id.in_(select(schema.rejects.c.log_id))
    conn.execute(update(logs).where(logs.c.head.is_not(None), ~needed).values(head=None))


def remove_unused_identities(conn: Connection) -> None:
    spans = schema.owner_spans
    for column, users in (
        (identities.c.id, (events.c.identity_id, schema.submissions.c.identity_id)),
        (spans.c.identity_id, (identities.c.id,)),
        (owners.c.id, [each.c.owner_id for each in (identities, spans, *DAILY, *MONTHLY)]),
    ):
        used = set(conn.scalars(union(*(select(each).distinct() for each in users))))
        unused = set(conn.scalars(select(column))) - used
        conn.execute(delete(column.table).where(bulk.among(conn, column, unused)))


def overwrite_free_space(engine: Engine) -> bool:
    """SQLite leaves deleted rows in its files, and PostgreSQL leaves values in its statistics.

    Return False if a reader still holds SQLite's old pages.
    """
    with engine.connect() as conn:
        if engine.name != "sqlite":
            conn.exec_driver_sql(f"ANALYZE {', '.join(schema.metadata.tables)}")
            conn.commit()
            return True
        cursor: Any = conn.connection.cursor()
        cursor.executescript("VACUUM")
        busy, *_ = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        return not busy
