"""Partitions and indexes that are made when first needed, each in a transaction of its own."""

from collections.abc import Callable, Iterable
from functools import partial

from sqlalchemy import Connection, Engine, text

from apel.db import connect, locks, submissions
from apel.model.times import DAY_S, days_of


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


def ensure_job_index(engine: Engine) -> None:
    """Only sites that look events up by job id pay for it, in time and disk."""
    _ensure_index(engine, "events_job", lambda _: "job")


def ensure_spelling_index(engine: Engine) -> None:
    """The same for the spelling by which a late BLAH line finds its job."""
    _ensure_index(engine, "events_spelling", partial(submissions.spelling_sql, job="job"))


def _has_index(conn: Connection, name: str) -> bool:
    if conn.dialect.name == "postgresql":
        return bool(conn.scalar(text(f"SELECT to_regclass('{name}')")))
    return bool(conn.scalar(text(f"SELECT 1 FROM sqlite_master WHERE name = '{name}'")))


def _ensure_index(engine: Engine, name: str, key: Callable[[Connection], str]) -> None:
    with engine.connect() as conn:
        if _has_index(conn, name):
            return

    def create(conn: Connection) -> None:
        locks.schema(conn)
        conn.exec_driver_sql(f"CREATE INDEX IF NOT EXISTS {name} ON events ({key(conn)})")

    connect.transact(engine, create)
