"""Move many rows at once through the driver, in each database's fastest way."""

import json
import re
from collections import namedtuple
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, islice
from types import SimpleNamespace
from typing import Any

from sqlalchemy import ColumnElement, Connection, Result, Table, any_, bindparam, func, select
from sqlalchemy.types import ARRAY

from apel.model import digests

_ROWS_A_STATEMENT = 250
_VARIES = "?"
_SPECIAL = re.compile(r"[\\\t\n\r]")  # in the text format of COPY
_ESCAPES = str.maketrans({"\\": r"\\", "\t": r"\t", "\n": r"\n", "\r": r"\r"})

Columns = Mapping[str, Sequence[Any]]


def digest(*values: object) -> str:
    """A key for a value too long to index. It is stored, so never change how it is made."""
    return digests.digest(json.dumps(values).encode()).hex()


def among(
    conn: Connection, column: ColumnElement[Any], values: Iterable[Any]
) -> ColumnElement[bool]:
    """IN, with one parameter however many the values."""
    if conn.dialect.name == "postgresql":
        return column == any_(bindparam(None, list(values), type_=ARRAY(column.type)))
    return column.in_(select(func.json_each(json.dumps(list(values))).table_valued("value")))


def named_tuples(result: Result[Any]) -> Iterator[Any]:
    """A Row is several times slower to read by name."""
    return map(_named_tuple(*result.keys())._make, result)


@cache
def _named_tuple(*names: str) -> Any:
    return namedtuple("Row", names)


def insert_rows(
    conn: Connection, table: Table, names: Sequence[str], rows: Collection[Sequence[Any]]
) -> None:
    if rows:
        insert(conn, table, dict(zip(names, zip(*rows, strict=True), strict=True)))


def insert(conn: Connection, table: Table, columns: Columns) -> None:
    """Insert numbers and text, given as columns of equal length."""
    if not next(iter(columns.values())):
        return
    cursor = conn.connection.cursor()
    try:
        (_copy if conn.dialect.name == "postgresql" else _insert_values)(cursor, table, columns)
    finally:
        cursor.close()


def _copy(cursor: Any, table: Table, columns: Columns) -> None:
    """The server takes in each block while the next is written. `csv` would be twice as slow."""
    marks = [_constant(column, r"\N", "") for column in columns.values()]
    varying = [
        _escaped(each)
        for each, mark in zip(columns.values(), marks, strict=True)
        if mark == _VARIES
    ]
    template = "\t".join("%s" if mark == _VARIES else mark for mark in marks) + "\n"
    count = len(next(iter(columns.values())))
    lines = map(template.__mod__, zip(*varying, strict=True) if varying else [()] * count)
    blocks = SimpleNamespace(read=lambda _: "".join(islice(lines, 500)), readline=None)
    cursor.copy_expert(f"COPY {table.name} ({_listed(columns)}) FROM STDIN", blocks)


def _escaped(column: Sequence[Any]) -> Sequence[Any]:
    if None in column:
        present = iter(_escaped([each for each in column if each is not None]))
        return [r"\N" if each is None else next(present) for each in column]
    if column and isinstance(column[0], str) and _SPECIAL.search("".join(column)):
        return [each.translate(_ESCAPES) for each in column]
    return column


def _insert_values(cursor: Any, table: Table, columns: Columns) -> None:
    """Binding is most of the cost, so a column with one value throughout is not bound."""
    count = len(next(iter(columns.values())))
    marks = [_constant(column, "NULL", "''") for column in columns.values()]
    bound = [
        column for column, mark in zip(columns.values(), marks, strict=True) if mark == _VARIES
    ]
    values = chain.from_iterable(zip(*bound, strict=True))
    row = f"({','.join(marks)})"
    for size, times in (
        (_ROWS_A_STATEMENT, count // _ROWS_A_STATEMENT),
        (1, count % _ROWS_A_STATEMENT),
    ):
        if times:
            cursor.executemany(
                f"INSERT INTO {table.name} ({_listed(columns)}) VALUES {','.join([row] * size)}",
                (tuple(islice(values, size * len(bound))) for _ in range(times)),
            )


def _constant(column: Sequence[Any], null: str, empty: str) -> str:
    """The literal for a long column with one value throughout. Users' text is never one."""
    first = column[0]
    literal = null if first is None else empty if first == "" else str(first)
    plain = first in (None, "") or type(first) in (int, bool)
    same = (
        plain
        and len(column) > _ROWS_A_STATEMENT
        and first == column[-1] == column[len(column) // 2]
    )
    return literal if same and column.count(first) == len(column) else _VARIES


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def update_rows(
    conn: Connection,
    table: Table,
    names: Sequence[str],
    key: Sequence[str],
    rows: Sequence[Sequence[Any]],
) -> None:
    """Each row holds the new values, and then the key."""
    changes = ", ".join(f'"{name}" = {{}}' for name in names)
    _for_each(conn, table, f"UPDATE {table.name} SET {changes}", "FROM", names, key, rows)


def delete_rows(
    conn: Connection, table: Table, key: Sequence[str], rows: Sequence[Sequence[Any]]
) -> None:
    _for_each(conn, table, f"DELETE FROM {table.name}", "USING", (), key, rows)


def _for_each(
    conn: Connection,
    table: Table,
    action: str,
    joiner: str,
    names: Sequence[str],
    key: Sequence[str],
    rows: Sequence[Sequence[Any]],
) -> None:
    """psycopg2 would send a statement a row, so PostgreSQL gets the columns as arrays."""
    if not rows:
        return
    where = " AND ".join(f'{table.name}."{name}" = {{}}' for name in key)
    given = [*names, *key]
    if conn.dialect.name == "postgresql":
        arrays = ", ".join(f"%s::{table.c[name].type.compile(conn.dialect)}[]" for name in given)
        source = f"{joiner} unnest({arrays}) AS given ({_listed(given)})"
        statement = f"{action} {source} WHERE {where}".format(
            *(f'given."{name}"' for name in given)
        )
        conn.exec_driver_sql(statement, tuple(map(list, zip(*rows, strict=True))))
    else:
        conn.exec_driver_sql(
            f"{action} WHERE {where}".format(*"?" * len(given)), list(map(tuple, rows))
        )


def upsert(conn: Connection, table: Table) -> Any:
    """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
    if conn.dialect.name == "postgresql":
        from sqlalchemy.dialects import postgresql

        return postgresql.insert(table)
    from sqlalchemy.dialects import sqlite

    return sqlite.insert(table)


def put(
    conn: Connection, table: Table, rows: list[dict[str, Any]], key: Sequence[str] = ()
) -> None:
    """Insert rows, replacing those with the same key: by default, the primary one."""
    if rows:
        key = key or table.primary_key.columns.keys()
        statement = upsert(conn, table)
        changed = {name: statement.excluded[name] for name in rows[0] if name not in key}
        if changed:
            conn.execute(statement.on_conflict_do_update(index_elements=key, set_=changed), rows)
        else:
            conn.execute(statement.on_conflict_do_nothing(), rows)


def intern(
    conn: Connection,
    table: Table,
    names: Sequence[str],
    rows: Sequence[Sequence[Any]],
    later: Sequence[object] = (),
) -> list[int]:
    """Store each distinct row once, and return the rows' ids. The caller holds the lock.

    `later` are the defaults of the last columns, which were added after format 0001. A row that
    ends in them has the digest that it had before they were there.
    """
    keys = [digest(*_without_defaults(row, later)) for row in rows]
    ids = ids_of(conn, table, keys)
    if new := {key: (key, *row) for key, row in zip(keys, rows, strict=True) if key not in ids}:
        insert_rows(conn, table, ("digest", *names), new.values())
        ids |= ids_of(conn, table, new)
    return [ids[key] for key in keys]


def _without_defaults(row: Sequence[Any], later: Sequence[object]) -> Sequence[Any]:
    for default in reversed(later):
        if row[-1] != default:
            break
        row = row[:-1]
    return row


def ids_of(conn: Connection, table: Table, keys: Collection[str]) -> dict[str, int]:
    """By digest: the ids of the rows that are there."""
    if not keys:
        return {}
    query = select(table.c.digest, table.c.id).where(among(conn, table.c.digest, keys))
    return dict(conn.execute(query).all())
