"""Look up and merge a hundred rows at a time, which is how cloud records come.

At that size building a statement and adapting its values would cost more than running it.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Table

_QUOTED = str.maketrans({"\\": "\\\\", '"': '\\"'})
_STATEMENTS: dict[tuple[Any, ...], str] = {}


def look_up(
    conn: Connection, table: Table, names: Sequence[str], key: str, values: Collection[str]
) -> Sequence[Any]:
    """The named columns of the rows whose key is one of these texts."""
    query = f"SELECT {', '.join(names)} FROM {table.name} WHERE {key}"
    if conn.dialect.name == "postgresql":
        # The subquery hides the values, each of which the planner would weigh.
        hidden = f"{query} = ANY((SELECT %s::text[])::text[])"
        return conn.exec_driver_sql(hidden, (_array(values),)).all()
    listed = (json.dumps(list(values)),)
    return conn.exec_driver_sql(f"{query} IN (SELECT value FROM json_each(?))", listed).all()


def merge(
    conn: Connection, table: Table, rows: Sequence[Sequence[Any]], changes: Mapping[str, str]
) -> None:
    """Insert whole rows. Where the primary key is taken, set columns to SQL of `old` and `new`."""
    if not rows:
        return
    is_postgresql = conn.dialect.name == "postgresql"
    if not (
        statement := _STATEMENTS.get(known_by := (table.name, is_postgresql, *changes.items()))
    ):
        types = (column.type.compile(conn.dialect) for column in table.c)
        arrays = f"SELECT * FROM unnest({', '.join(f'%s::{each}[]' for each in types)})"
        given = arrays if is_postgresql else f"VALUES ({', '.join('?' * len(table.c))})"
        sets = (
            f"{name} = " + sql.format(old=f"{table.name}.{name}", new=f"excluded.{name}")
            for name, sql in changes.items()
        )
        statement = _STATEMENTS[known_by] = (
            f"INSERT INTO {table.name} ({', '.join(table.c.keys())}) {given} ON CONFLICT "
            f"({', '.join(table.primary_key.columns.keys())}) DO UPDATE SET {', '.join(sets)}"
        )
    values = tuple(map(_array, zip(*rows, strict=True))) if is_postgresql else list(rows)
    conn.exec_driver_sql(statement, values)


def _array(values: Collection[Any]) -> str:
    """PostgreSQL's text for an array of one type. It is passed as a parameter."""
    texts = [each for each in values if type(each) is str]
    if not texts:
        return f"{{{json.dumps(list(values))[1:-1]}}}"
    if '"' in (joined := "".join(texts)) or "\\" in joined:
        values = [each and each.translate(_QUOTED) for each in values]
    return "{" + ",".join(["NULL" if each is None else f'"{each}"' for each in values]) + "}"
