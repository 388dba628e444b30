"""Records that were set aside, and repeats that disagreed with what is stored."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, Table, delete, func, select, update

from apel.db import bulk, erased
from apel.db.schema import clusters, conflicts, logs, rejects, skips, sources


class Reject(NamedTuple):
    """A record that was set aside, with what trying it again needs."""

    id: int
    log_id: int
    line: int
    record: bytes
    whole: bool
    reason: str
    state: str
    read_at: int
    path: str
    format: str
    source_id: int
    source: str
    cluster: str


class Conflict(NamedTuple):
    """A repeat's durations, beside those that count."""

    id: int
    cluster: str
    job: str
    ended: int
    wall_ms: int
    cpu_ms: int | None
    stored_wall_ms: int
    stored_cpu_ms: int | None
    path: str
    line: int


def keep(conn: Connection, table: Table, rows: list[dict[str, Any]]) -> None:
    """Add to `rejects` or `conflicts`. One that is there, by its digest, stays as it is."""
    if rows:
        conn.execute(bulk.upsert(conn, table).on_conflict_do_nothing(), erased.records(conn, rows))


def clear_lines(conn: Connection, log_id: int, first: int, last: int) -> None:
    """These lines are being read again."""
    for table in (rejects, conflicts, skips):
        conn.execute(
            delete(table).where(table.c.log_id == log_id, table.c.line.between(first, last))
        )


def clear_log(conn: Connection, log_id: int) -> None:
    """Another reading of the file stands in its place."""
    clear_lines(conn, log_id, 0, 2**62)


def count_before(conn: Connection, log_id: int, line: int) -> int:
    """How many rejects are kept of a log's first lines."""
    query = select(func.count()).where(rejects.c.log_id == log_id, rejects.c.line <= line)
    return conn.scalar(query) or 0


def discard(conn: Connection, table: Table, ids: Iterable[int] | None) -> int:
    wanted = [] if ids is None else [bulk.among(conn, table.c.id, ids)]
    return conn.execute(delete(table).where(*wanted)).rowcount


def set_reason(conn: Connection, table: Table, number: int, reason: str) -> None:
    reason = erased.known(conn).text(reason)
    conn.execute(update(table).where(table.c.id == number).values(reason=reason))


def count(conn: Connection, table: Table) -> int:
    return conn.scalar(select(func.count()).select_from(table)) or 0


def kept_records(conn: Connection, ids: Sequence[int] = ()) -> Iterator[Reject]:
    """Those with these ids, or else all."""
    return map(Reject._make, _listed(conn, rejects, Reject._fields, ids))


def kept_conflicts(conn: Connection) -> Iterator[Conflict]:
    return map(Conflict._make, _listed(conn, conflicts, Conflict._fields))


def _listed(
    conn: Connection, table: Table, names: Sequence[str], ids: Sequence[int] = ()
) -> Iterator[Row[Any]]:
    columns = {
        **{column.name: column for column in (*logs.c, *table.c)},
        "source": sources.c.name,
        "cluster": clusters.c.name,
    }
    query = (
        select(*(columns[name] for name in names))
        .select_from(table)
        .join(logs, logs.c.id == table.c.log_id)
        .join(sources, sources.c.id == logs.c.source_id)
        .join(clusters, clusters.c.id == logs.c.cluster_id)
        .order_by(table.c.id)
    )
    if ids:
        query = query.where(bulk.among(conn, table.c.id, ids))
    yield from conn.execute(query.execution_options(yield_per=20))


def ids(conn: Connection, table: Table) -> list[int]:
    return list(conn.scalars(select(table.c.id).order_by(table.c.id)))


def head_of(conn: Connection, log_id: int) -> bytes:
    return conn.scalar(select(logs.c.head).where(logs.c.id == log_id)) or b""
