"""What the cloud, accelerator and storage kinds share when they pass their records on."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, Table

from apel.db import bulk, cloud_exchange, state
from apel.messages.kinds import Kind
from apel.model.times import month_of
from apel.settings.links import Publishing
from apel.unloader.writer import Outgoing

WITHHELD = "withheld"

Asked = Callable[[range], ColumnElement[bool]]


def news(
    conn: Connection,
    options: Publishing,
    table: Table,
    query: Select[Any],
    again: range | None,
    asked: Asked | None = None,
    way: str = "",
) -> Iterator[Row[Any]]:
    """The table's rows that have changed since the last call, and those of the days `again`.

    Other options make every row news. `asked` picks the rows of some days, unless it is by month.
    Each `way` of sending the table has its own news.
    """
    name, choice = f"passed on: {table.name}{way}", _choice(options)
    done = state.get(conn, name, {})
    marks = done["marks"] if done.get("choice") == choice else {}
    last = cloud_exchange.last_messages(conn, table)
    wanted = None
    if again:
        months = months_of(again)
        wanted = asked(again) if asked else table.c.month.between(months[0], months[-1])
    for cluster_id, message_id in last.items():
        new = range(marks.get(str(cluster_id), 0) + 1, message_id + 1)
        if new or again:
            yield from cloud_exchange.changed(conn, query, table, cluster_id, new, wanted)
    if (now := {str(key): value for key, value in last.items()}) != marks:
        state.put(conn, name, {"choice": choice, "marks": now})


def _choice(options: Publishing) -> str:
    filters = options.include_vos, options.exclude_vos, options.first_month
    return bulk.digest(*filters, options.withhold_dns)


def first_month(conn: Connection, options: Publishing) -> int:
    """Earlier months never leave."""
    return int(max(options.first_month, state.get(conn, state.FORGOTTEN_BEFORE, 0)))


def is_wanted(vo: str, options: Publishing) -> bool:
    vo = (vo or "None").lower()
    return vo not in options.exclude_vos and (not options.include_vos or vo in options.include_vos)


def shown_dn(dn: str, options: Publishing) -> str:
    return WITHHELD if options.withhold_dns else dn


def outgoing(kind: Kind, bodies: Iterable[tuple[int, bytes, int]]) -> Iterator[Outgoing]:
    for month, body, records in bodies:
        yield Outgoing(kind=kind.name, month=month, body=body, records=records)


def months_of(days: range | None) -> range:
    """It holds every month that has one of the days."""
    return range(month_of(days[0]), month_of(days[-1]) + 1) if days else range(0)
