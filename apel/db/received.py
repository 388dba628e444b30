"""What has reached a centre."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, Row, Table, func, insert, or_, select

from apel.db import bulk
from apel.db.schema import messages, received_summaries, received_syncs, refused


def add_message(conn: Connection, digest: str | None, **values: Any) -> int | None:
    """None if one with this digest has been loaded."""
    if digest and bulk.ids_of(conn, messages, [digest]):
        return None
    added: Any = conn.execute(insert(messages), values | {"digest": digest}).inserted_primary_key
    return int(added[0])


def message(conn: Connection, message_id: int) -> Row[Any]:
    return conn.execute(select(messages).where(messages.c.id == message_id)).one()


def revisions(conn: Connection, message_ids: Iterable[int]) -> dict[int, int]:
    wanted = bulk.among(conn, messages.c.id, set(message_ids))
    return dict(conn.execute(select(messages.c.id, messages.c.revision).where(wanted)).all())


def keep_newest(conn: Connection, table: Table, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Replace summaries or sync records by digest. Return those older than what is stored."""
    by_digest = {row["digest"]: row for row in rows}
    query = select(table.c.digest, table.c.revision).where(
        bulk.among(conn, table.c.digest, by_digest)
    )
    stored = dict(conn.execute(query).all())
    newer = [row for key, row in by_digest.items() if row["revision"] >= stored.get(key, 0)]
    bulk.delete_rows(
        conn, table, ["digest"], [[row["digest"]] for row in newer if row["digest"] in stored]
    )
    if newer:
        bulk.insert_rows(conn, table, list(newer[0]), [list(row.values()) for row in newer])
    return [row for key, row in by_digest.items() if row["revision"] < stored.get(key, 0)]


def summaries_in_use(conn: Connection, cluster_id: int, month: int) -> Sequence[Row[Any]]:
    """One that is all zeros has been cancelled."""
    columns = received_summaries.c
    used = or_(columns.jobs > 0, columns.wall_s > 0, columns.cpu_s > 0)
    query = select(received_summaries).where(
        columns.cluster_id == cluster_id, columns.month == month
    )
    return conn.execute(query.where(used).order_by(columns.id)).all()


def has_summaries(conn: Connection) -> bool:
    return conn.scalar(select(received_summaries.c.id).limit(1)) is not None


def syncs(conn: Connection) -> Sequence[Row[Any]]:
    return conn.execute(select(received_syncs)).all()


def refusals(
    conn: Connection, ids: Sequence[int] = (), *, bodies: bool = False
) -> Iterator[Row[Any]]:
    columns = [column for column in refused.c if bodies or column.name != "body"]
    query: Any = select(*columns, func.length(refused.c.body).label("bytes")).order_by(refused.c.id)
    yield from conn.execute(query.where(bulk.among(conn, refused.c.id, ids)) if ids else query)
