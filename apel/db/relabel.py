"""Give rows of totals other attributions or rates, without reading their events."""

from collections.abc import Mapping, Sequence

from sqlalchemy import ColumnElement, Connection, Table, literal_column, update

from apel.db import bulk


def relabel(
    conn: Connection, table: Table, name: str, new: Mapping[int, int], *where: ColumnElement[bool]
) -> None:
    """Change the ids in the column `name`, all at once."""
    if new:
        becomes: ColumnElement[int] = literal_column(_search(name, sorted(new.items())))
        wanted = bulk.among(conn, table.c[name], new)
        conn.execute(update(table).where(wanted, *where).values({name: becomes}))


def _search(name: str, pairs: Sequence[tuple[int, int]]) -> str:
    """A binary search. Given a list to join with, SQLite reads the table once for each pair."""
    if not (half := len(pairs) // 2):
        return f"{pairs[0][1]:d}"
    lower, upper = _search(name, pairs[:half]), _search(name, pairs[half:])
    return f"CASE WHEN {name} < {pairs[half][0]:d} THEN {lower} ELSE {upper} END"
