"""Give rows of totals other attributions or rates, without reading their events."""

from collections.abc import Mapping

from sqlalchemy import ColumnElement, Connection, Integer, Table, column, update, values


def relabel(
    conn: Connection, table: Table, name: str, new: Mapping[int, int], *where: ColumnElement[bool]
) -> None:
    """Change the ids in the column `name`, all at once."""
    if new:
        pairs = values(column("was", Integer), column("becomes", Integer), literal_binds=True)
        given = pairs.data(list(new.items())).cte("relabelled")
        conn.execute(
            update(table)
            .where(table.c[name] == given.c.was, *where)
            .values({name: given.c.becomes})
        )
