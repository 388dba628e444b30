"""Keep cloud and storage rows under their keys, and find those that are new to the next centre."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, Table, func, select

from apel.db import bulk
from apel.db.schema import accelerators, cloud_months, clusters, storage_records
from apel.messages.accelerators import Accelerator

_PAGE = 2000


def stored_accelerators(conn: Connection, digests: list[str]) -> dict[str, tuple[int, int]]:
    """By digest: the duration and the revision."""
    row = accelerators.c
    query = select(row.digest, row.available_s, row.revision)
    found = conn.execute(query.where(bulk.among(conn, row.digest, digests)))
    return {digest: (available_s, revision) for digest, available_s, revision in found}


def full_accelerators() -> Select[Any]:
    """Rows with the fields of an Accelerator."""
    columns = (accelerators.c.get(name, clusters.c.site) for name in Accelerator._fields)
    return select(*columns).join_from(
        accelerators, clusters, clusters.c.id == accelerators.c.cluster_id
    )


def last_messages(conn: Connection, table: Table) -> dict[int, int]:
    """By site: the newest message that has changed its rows."""
    newest = select(func.max(table.c.message_id)).where(table.c.cluster_id == clusters.c.id)
    found = conn.execute(select(clusters.c.id, newest.scalar_subquery()).where(clusters.c.remote))
    return {cluster_id: last for cluster_id, last in found if last}


def version(conn: Connection) -> int:
    """A number that rises whenever a message changes cloud, accelerator or storage usage."""
    tables = cloud_months, accelerators, storage_records
    return sum(sum(last_messages(conn, table).values()) for table in tables)


def changed(
    conn: Connection,
    query: Select[Any],
    table: Table,
    cluster_id: int,
    messages: range,
    asked: ColumnElement[bool] | None,
) -> Iterator[Row[Any]]:
    """A site's rows that these messages changed, and those asked for, a page at a time."""
    new = table.c.message_id.between(messages.start, messages.stop - 1)
    query = query.where(table.c.cluster_id == cluster_id, new if asked is None else new | asked)
    yield from conn.execute(query.execution_options(yield_per=_PAGE))
