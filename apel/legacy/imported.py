"""What only an import from APEL does to the tables. The caller holds every lock."""

from collections.abc import Iterator, Sequence

from sqlalchemy import Connection, delete, func, insert, select

from apel.db import logs
from apel.db.events import Stored, matching
from apel.db.schema import daily_totals, events, heard
from apel.model.times import DAY_S


def log_id(conn: Connection, cluster_id: int, source_id: int, origin: str, now: int) -> int:
    """Imported events refer to a log that stands for APEL's database."""
    for known in logs.like(conn, "APEL"):
        if known.cluster_id == cluster_id:
            return known.id
    return logs.add(
        conn,
        (0, 0, "", 0, ""),
        fingerprint="APEL",
        cluster_id=cluster_id,
        source_id=source_id,
        path=origin,
        format="",
        read_at=now,
    )


def read_from_logs(
    conn: Connection, cluster_id: int, import_log: int, ends: range
) -> Iterator[list[Stored]]:
    """A day's worth at a time: the events that ended in the range, and were not imported."""
    wanted = events.c.cluster_id == cluster_id, events.c.log_id != import_log
    start = ends.start
    while True:
        left = events.c.ended >= start, events.c.ended < ends.stop
        first = conn.scalar(select(func.min(events.c.ended)).where(*wanted, *left))
        if first is None:
            return
        start = first + DAY_S
        yield matching(conn, *wanted, *left, events.c.ended < start)


def add_totals(conn: Connection, rows: Sequence[dict[str, int | None]]) -> None:
    """For sealed days, which have no events. A figure that is not given is missing, or else 0."""
    blank = {column.name: None if column.nullable else 0 for column in daily_totals.c}
    conn.execute(insert(daily_totals), [blank | row for row in rows])


def forget_heard(conn: Connection, revision: int) -> None:
    """Of the kinds of record that have come from a site by import alone."""
    conn.execute(delete(heard).where(heard.c.revision == revision))
