"""Identities and nodes: stored once for each cluster, and referred to by number."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection, Table, select

from apel.db import bulk, erased, state
from apel.db.schema import identities, nodes
from apel.model.events import Identity, Node
from apel.model.text import storable

_MOST_CACHED = 50_000

Values = tuple[Any, ...]

# The defaults of the fields that format 0001 did not have.
_LATER: dict[str, Values] = {
    identities.name: tuple(Identity())[Identity._fields.index("ce_id") + 1 :],
    nodes.name: tuple(Node())[Node._fields.index("scores") + 1 :],
}


class Interned:
    """Remembers ids between transactions. Call `begin` in each, and `committed` after it."""

    def __init__(self) -> None:
        self._ids: dict[tuple[str, int], dict[Values, int]] = {}
        self._generation = 0
        self._open = False

    def begin(self, conn: Connection) -> None:
        generation = state.get(conn, state.GENERATION, 0)
        rolled_back = self._open
        if (
            rolled_back
            or generation != self._generation
            or sum(map(len, self._ids.values())) > _MOST_CACHED
        ):
            self._ids.clear()
        self._generation, self._open = generation, True

    def committed(self) -> None:
        self._open = False

    def identities(self, conn: Connection, cluster_id: int, rows: Sequence[Values]) -> list[int]:
        rows = erased.known(conn).identities(rows)
        return self._numbers(conn, identities, Identity._fields, cluster_id, rows)

    def nodes(self, conn: Connection, cluster_id: int, rows: Sequence[Values]) -> list[int]:
        return self._numbers(conn, nodes, Node._fields, cluster_id, rows)

    def remembered(self, table: Table, cluster_id: int) -> dict[Values, int]:
        """Ids by their rows' values, for the caller to add to. See `spoil_caches`."""
        return self._ids.setdefault((table.name, cluster_id), {})

    def _numbers(
        self, conn: Connection, table: Table, names: Values, cluster_id: int, rows: Sequence[Values]
    ) -> list[int]:
        known = self.remembered(table, cluster_id)
        with suppress(KeyError):
            return list(map(known.__getitem__, rows))
        new = [row for row in rows if row not in known]
        cleaned = [
            (cluster_id, *(storable(each) if each and type(each) is str else each for each in row))
            for row in new
        ]
        ids = bulk.intern(conn, table, ("cluster_id", *names), cleaned, _LATER[table.name])
        known.update(zip(new, ids, strict=True))
        return [known[row] for row in rows]


def spoil_caches(conn: Connection) -> None:
    """Call this in any transaction that changes or deletes rows whose ids may be remembered."""
    state.put(conn, state.GENERATION, state.get(conn, state.GENERATION, 0) + 1)


def identities_by_id(conn: Connection, ids: Iterable[int]) -> dict[int, Identity]:
    return {row[0]: Identity(*row[1:]) for row in _by_id(conn, identities, Identity._fields, ids)}


def nodes_by_id(conn: Connection, ids: Iterable[int]) -> dict[int, Node]:
    return {row[0]: Node(*row[1:]) for row in _by_id(conn, nodes, Node._fields, ids)}


def nodes_of(conn: Connection, cluster_id: int) -> dict[int, Node]:
    """By id: all of a cluster's."""
    return nodes_by_id(
        conn, conn.scalars(select(nodes.c.id).where(nodes.c.cluster_id == cluster_id))
    )


def _by_id(conn: Connection, table: Table, names: Values, ids: Iterable[int]) -> Iterable[Any]:
    wanted = bulk.among(conn, table.c.id, set(ids))
    return conn.execute(select(table.c.id, *table.c[names]).where(wanted))
