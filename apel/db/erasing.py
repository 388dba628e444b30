"""Find names in any table, and rewrite the columns that hold them."""

import re
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    LargeBinary,
    Table,
    Text,
    bindparam,
    delete,
    func,
    or_,
    select,
    true,
    update,
)

from apel.db import bulk, schema
from apel.db.schema import events, identities, owners
from apel.model.erased import PERSON
from apel.model.text import decode
from apel.model.times import DAY_S


def people(conn: Connection) -> set[tuple[str, tuple[str, ...]]]:
    """Each user name, with the DNs and subjects that one of its jobs had."""
    queries = (
        select(*identities.c[PERSON]),
        select(owners.c.user, owners.c.dn),
        select(bindparam(None, "", Text), schema.received_summaries.c.dn),
    )
    rows = (row for query in queries for row in conn.execute(query.distinct()))
    return {(user, tuple(filter(None, others))) for user, *others in rows}


def users_at_several_sites(conn: Connection) -> set[str]:
    """Each site gives out its own user names, so these may be several people."""
    query = select(owners.c.user).where(owners.c.user != "").group_by(owners.c.user)
    return set(conn.scalars(query.having(func.count(owners.c.site.distinct()) > 1)))


def places(conn: Connection, own: Collection[str]) -> set[str]:
    """The names of sites, queues and the like, and of grid VOs.

    A VO that is only the Unix group of the names `own` is none of them.
    """
    columns = owners.c["site", "cluster", "submit_host", "queue", "qos", "infrastructure"]
    vos = select(owners.c.vo).where(
        func.lower(owners.c.infrastructure) == "grid",
        (owners.c.vo != owners.c.group)
        | (owners.c.vo_group != "")
        | (~bulk.among(conn, owners.c.user, own) & ~bulk.among(conn, owners.c.dn, own)),
    )
    queries = *map(select, columns), vos
    return {value for query in queries for value in conn.scalars(query.distinct())}


def _may_hold(column: Column[Any], names: Collection[str]) -> ColumnElement[bool]:
    """SQLite folds the case of ASCII alone, and JSON escapes the rest."""
    if not isinstance(column.type, Text):
        return column.is_not(None)
    words = [max(re.findall("[a-z0-9]+", name.lower()), key=len, default="") for name in names]
    return or_(*(func.lower(column).contains(word) for word in words)) if words else true()


def rewrite(
    conn: Connection, column: Column[Any], names: Collection[str], new: Callable[[Any], Any]
) -> list[tuple[Any, ...]]:
    """Pass the values that may hold a name through `new`.

    Return, for each that changed, its row's primary key and the new value.
    """
    table = column.table
    key = list(table.primary_key) or [column]
    query = select(*key, column.label("old")).where(_may_hold(column, names))
    rows = conn.execute(
        query.execution_options(yield_per=100) if table.primary_key else query.distinct()
    )
    changed = [(*row[:-1], value) for row in rows if (value := new(row.old)) != row.old]
    if changed:
        marks = [f"was_{each.name}" for each in key]
        found = (each == bindparam(mark) for each, mark in zip(key, marks, strict=True))
        statement = update(table).where(*found).values({column: bindparam("new")})
        conn.execute(statement, [dict(zip((*marks, "new"), row, strict=True)) for row in changed])
    return changed


def set_digests(
    conn: Connection, table: Table, names: Sequence[str], later: Sequence[Any], ids: Collection[int]
) -> None:
    """As `bulk.intern` makes them. Of rows that have become equal, one is found, and all stay."""
    query = select(table.c.id, *table.c[tuple(names)]).where(bulk.among(conn, table.c.id, ids))
    digests = {
        row.id: bulk.digest(*bulk._without_defaults(row[1:], later)) for row in conn.execute(query)
    }
    taken = set(bulk.ids_of(conn, table, digests.values()))
    rows = []
    for number, digest in digests.items():
        rows.append((bulk.digest(digest, number) if digest in taken else digest, number))
        taken.add(digest)
    bulk.update_rows(conn, table, ("digest",), ("id",), rows)


def drop_job_names(conn: Connection, identity_ids: Collection[int]) -> int:
    own = bulk.among(conn, events.c.identity_id, identity_ids), events.c.name.is_not(None)
    return conn.execute(update(events).where(*own).values(name=None)).rowcount


def days_of_jobs(conn: Connection, identity_ids: Collection[int]) -> set[int]:
    query = select(events.c.ended // DAY_S).distinct()
    return set(conn.scalars(query.where(bulk.among(conn, events.c.identity_id, identity_ids))))


def dns_and_vos_of_stand_ins(conn: Connection, month: int) -> set[tuple[str, str]]:
    """Under which a month has usage that names a stand-in."""
    totals = schema.monthly_totals
    named = (column.contains("erased-") for column in owners.c["user", "dn", "group", "vo"])
    query = select(owners.c.dn, owners.c.vo).join(totals, totals.c.owner_id == owners.c.id)
    rows = conn.execute(query.where(totals.c.month == month, or_(*named)).distinct())
    return {(dn, vo) for dn, vo in rows}


def unpublish(conn: Connection, month: int, digest: str) -> None:
    row = schema.published.c
    conn.execute(delete(schema.published).where(row.month == month, row.digest == digest))


def holding(conn: Connection, names: Collection[str], holds: Callable[[str], bool]) -> Counter[str]:
    """By TABLE.COLUMN, for every table: how many different values hold a name."""
    found: Counter[str] = Counter()
    for table in schema.metadata.sorted_tables:
        for column in table.c:
            if isinstance(column.type, Text | LargeBinary) and "digest" not in column.name:
                found[f"{table.name}.{column.name}"] = sum(map(holds, _texts(conn, column, names)))
    return +found


def _texts(conn: Connection, column: Column[Any], names: Collection[str]) -> Iterator[str]:
    query = select(column).where(_may_hold(column, names))
    query = query.distinct() if isinstance(column.type, Text) else query
    for value in conn.scalars(query.execution_options(yield_per=100)):
        value = zlib.decompress(value) if column is schema.outbox.c.kept else value
        yield value if isinstance(value, str) else decode(value)
