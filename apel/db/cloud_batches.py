"""Look up and merge rows by the hundred, which is how cloud records come.

At that size building a statement and adapting its values would cost more than running it.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from sqlalchemy import Connection, Table

_QUOTED = str.maketrans({"\\": "\\\\", '"': '\\"'})
_STATEMENTS: dict[tuple[Any, ...], str] = {}


class Merge(NamedTuple):
    """Whole rows. Where the primary key is taken, columns are set to SQL of `old` and `new`."""

    table: Table
    rows: Sequence[Sequence[Any]]
    changes: Mapping[str, str]


def find(
    conn: Connection, table: Table, cluster_ids: Iterable[int], key: str, values: Sequence[str]
) -> list[tuple[Any, ...]]:
    """These clusters' whole rows whose key is one of these texts."""
    # The sum makes it a filter, and not a probe for each cluster and key.
    own = f"cluster_id + 0 IN ({', '.join(f'{each:d}' for each in cluster_ids)})"
    query = f"SELECT {', '.join(table.c.keys())} FROM {table.name} WHERE {own} AND {key}"
    with closing(conn.connection.cursor()) as cursor:
        if conn.dialect.name == "postgresql":
            # The subquery hides the values, each of which the planner would weigh.
            cursor.execute(f"{query} = ANY((SELECT %s::text[])::text[])", (_array(values),))
        else:
            cursor.execute(f"{query} IN (SELECT value FROM json_each(?))", (json.dumps(values),))
        return list(cursor.fetchall())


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


def _array(values: Sequence[Any]) -> str:
    """PostgreSQL's text for an array of one type. It is passed as a parameter."""
    written = json.dumps(values, separators=(",", ":"), ensure_ascii=False)
    if "\\" not in written:
        return f"{{{written[1:-1]}}}"  # the two differ only in their escapes
    texts = ["NULL" if each is None else f'"{each.translate(_QUOTED)}"' for each in values]
    return f"{{{','.join(texts)}}}"
