"""Rebuild the totals of single days. The caller holds the summariser's lock."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Double,
    FromClause,
    Integer,
    Select,
    Table,
    bindparam,
    case,
    cast,
    delete,
    func,
    insert,
    select,
    true,
)

from apel.db import bulk, rated, sums
from apel.db.schema import (
    bucket_rates,
    daily_spread,
    daily_totals,
    events,
    identities,
    nodes,
    overview,
    owners,
)
from apel.db.sums import SPREAD, STORED, Sums
from apel.model.times import DAY_S

Days = Collection[tuple[int, int]]  # each is a cluster and a day

_SORT_KIB = 1000
_ALL = true()
_CLUSTER, _DAY = bindparam("c", type_=Integer), bindparam("d", type_=Integer)
_START, _STOP = bindparam("s", type_=BigInteger), bindparam("e", type_=BigInteger)


def rebuild(conn: Connection, days: Days) -> None:
    """From their events."""
    if not days:
        return
    source, usage = (
        rated.with_series() if rated.has_series(conn) else (rated.ON_NODES, sums.of_event())
    )
    wanted = events.c.cluster_id == _CLUSTER, events.c.ended >= _START, events.c.ended < _STOP
    # Events are grouped before the policy is looked up, which leaves few to look up.
    key = events.c.identity_id, nodes.c.bucket_id, events.c.cores, events.c.nodes
    ended = (
        select(*key, usage.outcome.label("outcome"))
        .select_from(source)
        .where(*wanted, *_own(conn, nodes))
    )
    with _grouping(conn):
        for table, grouped in (
            (daily_totals, _whole(ended, usage)),
            (daily_spread, _earlier(ended, usage)),
        ):
            _replace(conn, table, days, _under_policy(conn, grouped.subquery()))


def _whole(ended: Select[Any], usage: Sums) -> Select[Any]:
    return ended.group_by(*ended.selected_columns, sums.known(usage)).add_columns(
        *(func.sum(getattr(usage, name)).label(name) for name in STORED if name != "series_co2_g"),
        sums.summed(usage.series_co2_g).label("series_co2_g"),
        func.min(events.c.ended).label("first_end"),
        func.max(events.c.ended).label("last_end"),
        true().label("is_spread"),
    )


def _earlier(ended: Select[Any], usage: Sums) -> Select[Any]:
    """What ran on each day before the last. The last keeps the rest, so nothing is lost."""
    started = events.c.ended - events.c.elapsed
    runs = (
        ended.add_columns(sums.known(usage, SPREAD).label("known"), (started // DAY_S).label("ran"))
        .add_columns((DAY_S - started % DAY_S).label("seconds"), events.c.elapsed)
        .add_columns(*(cast(getattr(usage, name), Double).label(name) for name in SPREAD))
        .where(started < _START)
        .cte("runs", recursive=True, nesting=True)
    )
    next_day: dict[str, Any] = {"ran": runs.c.ran + 1, "seconds": DAY_S}
    runs = runs.union_all(
        select(*(next_day.get(each.name, each) for each in runs.c)).where(runs.c.ran + 1 < _DAY)
    )
    key = runs.c[(*ended.selected_columns.keys(), "ran")]
    shares = {name: func.sum(runs.c[name] * runs.c.seconds / runs.c.elapsed) for name in SPREAD}
    # Whole milliseconds take less room.
    kept = (
        (func.round(share) if name.endswith("_ms") else share).label(name)
        for name, share in shares.items()
    )
    return select(*key, *kept).group_by(*key, runs.c.known)


def _under_policy(conn: Connection, grouped: FromClause) -> Select[Any]:
    """Two identities may share an attribution. Their rows stay apart, which spares a sort."""
    identity_id, bucket_id, *rest = grouped.c
    return (
        select(rated.OWNER_ID.label("owner_id"), bucket_rates.c.rate_id, *rest)
        .select_from(rated.with_policy(grouped, identity_id, bucket_id, _DAY))
        .where(*_own(conn, identities))
    )


def _own(conn: Connection, table: Table) -> list[ColumnElement[bool]]:
    """PostgreSQL would hash every cluster's rows. SQLite looks each up by its id."""
    return [table.c.cluster_id == _CLUSTER] if conn.dialect.name == "postgresql" else []


def rebuild_overview(conn: Connection, days: Days, vos: Collection[str] | None = None) -> None:
    """From their totals. With `vos`, the rows of all others are known to be right."""

    def wanted(table: Table) -> ColumnElement[bool]:
        return _ALL if vos is None else bulk.among(conn, table.c.vo, vos)

    if days:
        queries = (_in_brief(table).where(wanted(owners)) for table in (daily_totals, daily_spread))
        with sorting(conn):
            _replace(conn, overview, days, *queries, old=wanted(overview))


def _in_brief(table: Table) -> Select[Any]:
    usage = sums.of_total(table)
    key = (
        *(column for column in owners.c if column.name in overview.c),
        *(table.c[name] for name in ("rate_id", "outcome", "is_spread", "ran") if name in table.c),
        case((table.c.cores > 0, 1), else_=0).label("cores"),
    )
    names = tuple(name for name in STORED if name in table.c)
    return (
        select(
            *key, *(sums.summed(getattr(usage, name)).label(name) for name in (*names, "core_ms"))
        )
        .join_from(table, owners, owners.c.id == table.c.owner_id)
        .where(table.c.cluster_id == _CLUSTER, table.c.day == _DAY)
        .group_by(*key, sums.known(usage, names))
    )


def _replace(
    conn: Connection,
    table: Table,
    days: Days,
    *queries: Select[Any],
    old: ColumnElement[bool] = _ALL,
) -> None:
    each = [{"c": c, "d": d, "s": d * DAY_S, "e": (d + 1) * DAY_S} for c, d in sorted(days)]
    conn.execute(
        delete(table).where(table.c.cluster_id == _CLUSTER, table.c.day == _DAY, old), each
    )
    for query in queries:
        names = *query.selected_columns.keys(), "cluster_id", "day"
        conn.execute(insert(table).from_select(names, query.add_columns(_CLUSTER, _DAY)), each)


@contextmanager
def _grouping(conn: Connection) -> Iterator[None]:
    if conn.dialect.name == "postgresql":
        # Its statistics know nothing of a day just loaded, and it would plan for few rows.
        conn.exec_driver_sql("SET LOCAL enable_nestloop = off; SET LOCAL enable_sort = off")
        yield
        conn.exec_driver_sql("RESET enable_nestloop; RESET enable_sort")
        return
    # Each event's node is looked up, so the cache must hold the nodes too.
    with sorting(conn, spare_kib=(conn.scalar(select(func.max(nodes.c.id))) or 0) // 3):
        yield


@contextmanager
def sorting(conn: Connection, spare_kib: int = 0) -> Iterator[None]:
    """SQLite sorts a cache's worth at a time. Short runs, in a second thread, are quicker."""
    if conn.dialect.name != "sqlite":
        yield
        return
    usual_kib = -conn.exec_driver_sql("PRAGMA cache_size").scalar_one()
    conn.exec_driver_sql(f"PRAGMA cache_size = -{min(_SORT_KIB + spare_kib, usual_kib)}")
    try:
        yield
    finally:
        conn.exec_driver_sql(f"PRAGMA cache_size = -{usual_kib}")
