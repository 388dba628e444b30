"""Look up and merge a hundred rows at a time, which is how cloud records come.

At that size building a statement and adapting its values would cost more than running it.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, Table

_QUOTED = str.maketrans({"\\": "\\\\", '"': '\\"'})
_STATEMENTS: dict[tuple[Any, ...], str] = {}


class Merge(NamedTuple):
    """Whole rows. Where the primary key is taken, columns are set to SQL of `old` and `new`."""

    table: Table
    rows: Sequence[Sequence[Any]]
    changes: Mapping[str, str]


def find_or_add(
    conn: Connection, table: Table, cluster_id: int, key: str, values: Collection[str]
) -> Sequence[Any]:
    """A cluster's whole rows whose key is one of these distinct texts. New ones are stored."""
    names, own = ", ".join(table.c.keys()), f"cluster_id = {cluster_id:d}"
    find = f"SELECT {names} FROM {table.name} WHERE {own} AND {key}"
    add = f"INSERT INTO {table.name} (cluster_id, {key}) SELECT {cluster_id:d}, value FROM"
    if conn.dialect.name == "postgresql":
        # The subquery hides the values, each of which the planner would weigh.
        statement = (
            f"WITH found AS ({find} = ANY((SELECT %(keys)s::text[])::text[])), added AS ({add} "
            f"unnest(%(keys)s::text[]) AS value WHERE value NOT IN (SELECT {key} FROM found) "
            f"RETURNING {names}) SELECT * FROM found UNION ALL SELECT * FROM added"
        )
        return conn.exec_driver_sql(statement, {"keys": _array(values)}).all()
    listed = (json.dumps(list(values)),)
    conn.exec_driver_sql(f"{add} json_each(?) WHERE true ON CONFLICT DO NOTHING", listed)
    return conn.exec_driver_sql(f"{find} IN (SELECT value FROM json_each(?))", listed).all()


def merge(conn: Connection, *merges: Merge) -> None:
    """PostgreSQL gets them all in one round trip."""
    wanted = [each for each in merges if each.rows]
    if conn.dialect.name != "postgresql":
        for each in wanted:
            conn.exec_driver_sql(_statement(conn, each), list(each.rows))
    elif wanted:
        columns = (column for each in wanted for column in zip(*each.rows, strict=True))
        statements = "; ".join(_statement(conn, each) for each in wanted)
        conn.exec_driver_sql(statements, tuple(map(_array, columns)))


def _statement(conn: Connection, merge: Merge) -> str:
    table, is_postgresql = merge.table, conn.dialect.name == "postgresql"
    if (known_by := (table.name, is_postgresql, *merge.changes.items())) not in _STATEMENTS:
        types = (column.type.compile(conn.dialect) for column in table.c)
        arrays = f"SELECT * FROM unnest({', '.join(f'%s::{each}[]' for each in types)})"
        given = arrays if is_postgresql else f"VALUES ({', '.join('?' * len(table.c))})"
        sets = (
            f"{name} = " + sql.format(old=f"{table.name}.{name}", new=f"excluded.{name}")
            for name, sql in merge.changes.items()
        )
        _STATEMENTS[known_by] = (
            f"INSERT INTO {table.name} ({', '.join(table.c.keys())}) {given} ON CONFLICT "
            f"({', '.join(table.primary_key.columns.keys())}) DO UPDATE SET {', '.join(sets)}"
        )
    return _STATEMENTS[known_by]


def _array(values: Collection[Any]) -> str:
    """PostgreSQL's text for an array of one type. It is passed as a parameter."""
    texts = [each for each in values if type(each) is str]
    if not texts:
        return f"{{{json.dumps(list(values))[1:-1]}}}"
    if '"' in (joined := "".join(texts)) or "\\" in joined:
        values = [each and each.translate(_QUOTED) for each in values]
    return "{" + ",".join(["NULL" if each is None else f'"{each}"' for each in values]) + "}"
