"""Partitions and an index that are made when first needed, each in a transaction of its own."""

from collections.abc import Iterable

from sqlalchemy import Connection, Engine, text

from apel.db import connect, locks
from apel.model.times import DAY_S, days_of

JOB_INDEX = "events_job"


def partitions(conn: Connection) -> set[int]:
    """The months that have one."""
    names = conn.scalars(
        text(
            "SELECT relname FROM pg_inherits JOIN pg_class ON pg_class.oid = inhrelid "
            "WHERE inhparent = 'events'::regclass"
        )
    )
    return {int(name.rpartition("_")[2]) for name in names}


def ensure_partitions(engine: Engine, months: Iterable[int]) -> None:
    if engine.name != "postgresql":
        return
    with engine.connect() as conn:
        missing = set(months) - partitions(conn)

    def create(conn: Connection) -> None:
        locks.schema(conn)
        for month in missing - partitions(conn):
            days = days_of(month)
            # CREATE TABLE ... PARTITION OF would wait for every reader, and block the rest.
            conn.exec_driver_sql(
                f"CREATE TABLE events_{month} (LIKE events);"
                f"ALTER TABLE events ATTACH PARTITION events_{month} "
                f"FOR VALUES FROM ({days.start * DAY_S}) TO ({days.stop * DAY_S})"
            )

    if missing:
        connect.transact(engine, create)


def has_job_index(conn: Connection) -> bool:
    if conn.dialect.name == "postgresql":
        return bool(conn.scalar(text(f"SELECT to_regclass('{JOB_INDEX}')")))
    return bool(conn.scalar(text(f"SELECT 1 FROM sqlite_master WHERE name = '{JOB_INDEX}'")))


def ensure_job_index(engine: Engine) -> None:
    """Only sites that look events up by job id pay for it, in time and disk."""
    with engine.connect() as conn:
        if has_job_index(conn):
            return

    def create(conn: Connection) -> None:
        locks.schema(conn)
        conn.exec_driver_sql(f"CREATE INDEX IF NOT EXISTS {JOB_INDEX} ON events (job)")

    connect.transact(engine, create)
