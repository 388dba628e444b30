"""Rebuild daily and monthly totals. The caller holds the summariser's lock."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Integer,
    Table,
    and_,
    bindparam,
    delete,
    exists,
    func,
    insert,
    select,
)

from apel.db import bulk, sums
from apel.db.measures import PUBLISHED, quantities
from apel.db.rows import Total
from apel.db.schema import (
    bucket_rates,
    daily_totals,
    dirty_days,
    events,
    identities,
    monthly_totals,
    nodes,
    owners,
    rates,
    summary_rows,
)
from apel.db.sums import summed
from apel.messages.records import Summary
from apel.model.times import DAY_S, days_of
from apel.policy.normalisation import Normalisation

KEY = ("owner_id", "rate_id", "cores", "nodes")
SUMS = sums.STORED
USAGE = (*SUMS, "first_end", "last_end")
GIVEN = ("normalised_wall_s", "normalised_cpu_s")

_MOST = 2**63 - 1
_SORT_KIB = 1000


def _span(bucket_id: Any, scope: Any, day: Any) -> ColumnElement[bool]:
    span = bucket_rates.c
    return and_(
        span.bucket_id == bucket_id, span.scope == scope, span.since <= day, span.until > day
    )


RATED_EVENTS = (
    events.join(identities, identities.c.id == events.c.identity_id)
    .join(nodes, nodes.c.id == events.c.node_id)
    .join(bucket_rates, _span(nodes.c.bucket_id, identities.c.scope, events.c.ended // DAY_S))
)


def figures_of(usage: sums.Sums, figures: Iterable[str]) -> list[ColumnElement[float]]:
    """The sums that a grouped query selects, for `Usage` to make these figures of."""
    return [summed(each).label(name) for name, each in quantities(figures, usage).items()]


def any_dirty_days(conn: Connection) -> bool:
    return conn.scalar(select(dirty_days.c.id).limit(1)) is not None


def take_dirty_days(conn: Connection) -> set[tuple[int, int]]:
    """Only those that were seen are removed: a writer may commit more at any moment."""
    rows = conn.execute(select(dirty_days)).all()
    if rows:
        conn.execute(
            delete(dirty_days).where(bulk.among(conn, dirty_days.c.id, (row.id for row in rows)))
        )
    return {(row.cluster_id, row.day) for row in rows}


def rebuild_days(conn: Connection, days: Collection[tuple[int, int]]) -> None:
    if not days:
        return
    cluster, day, start, stop = (bindparam(name, type_=Integer) for name in ("c", "d", "s", "e"))

    def own(table: Table) -> list[ColumnElement[bool]]:
        """PostgreSQL would hash every cluster's rows. SQLite looks each up by its id."""
        return [table.c.cluster_id == cluster] if conn.dialect.name == "postgresql" else []

    # Events are grouped before their owners and rates are looked up, which leaves few to look up.
    by = events.c.identity_id, nodes.c.bucket_id, events.c.cores, events.c.nodes
    figures = (
        *(func.sum(getattr(sums.of_event(), name)) for name in SUMS),
        func.min(events.c.ended),
        func.max(events.c.ended),
    )
    usage = (
        select(*by, *(figure.label(name) for figure, name in zip(figures, USAGE, strict=True)))
        .join_from(events, nodes, nodes.c.id == events.c.node_id)
        .where(events.c.cluster_id == cluster, events.c.ended >= start, events.c.ended < stop)
        .where(*own(nodes))
        .group_by(*by)
        .subquery()
    )
    # Two identities may share an owner, and two buckets a rate. Their rows stay apart, which
    # spares a second sort.
    key = identities.c.owner_id, bucket_rates.c.rate_id, usage.c.cores, usage.c.nodes
    rated = (
        select(cluster, day, *key, *usage.c[USAGE])
        .join_from(usage, identities, identities.c.id == usage.c.identity_id)
        .join(bucket_rates, _span(usage.c.bucket_id, identities.c.scope, day))
        .where(*own(identities))
    )
    each = [{"c": c, "d": d, "s": d * DAY_S, "e": (d + 1) * DAY_S} for c, d in sorted(days)]
    old = daily_totals.c.cluster_id == cluster, daily_totals.c.day == day
    conn.execute(delete(daily_totals).where(*old), each)
    with _grouping_days(conn):
        conn.execute(insert(daily_totals).from_select(daily_totals.c.keys(), rated), each)


@contextmanager
def _grouping_days(conn: Connection) -> Iterator[None]:
    if conn.dialect.name == "postgresql":
        # Its statistics know nothing of a day just loaded, and it would plan for few rows.
        conn.exec_driver_sql("SET LOCAL enable_nestloop = off; SET LOCAL enable_sort = off")
        yield
        conn.exec_driver_sql("RESET enable_nestloop; RESET enable_sort")
        return
    # Each event's node is looked up, so the cache must hold the nodes too.
    with _sorting(conn, spare_kib=(conn.scalar(select(func.max(nodes.c.id))) or 0) // 3):
        yield


@contextmanager
def _sorting(conn: Connection, spare_kib: int = 0) -> Iterator[None]:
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


def _of_month(cluster_id: int, month: int) -> tuple[ColumnElement[bool], ...]:
    return daily_totals.c.cluster_id == cluster_id, daily_totals.c.day.in_(days_of(month))


def rebuild_month(
    conn: Connection, cluster_id: int, month: int, left_out: Sequence[int] = ()
) -> None:
    """From the daily totals, apart from some owners'."""
    columns = daily_totals.c
    grouped = (
        select(bindparam("m", month), columns.cluster_id, *columns[KEY])
        .add_columns(*(func.sum(columns[name]) for name in SUMS))
        .add_columns(func.min(columns.first_end), func.max(columns.last_end))
        .where(*_of_month(cluster_id, month))
        .group_by(columns.cluster_id, *columns[KEY])
    )
    if left_out:
        grouped = grouped.where(~bulk.among(conn, columns.owner_id, left_out).self_group())
    old = monthly_totals.c.month == month, monthly_totals.c.cluster_id == cluster_id
    conn.execute(delete(monthly_totals).where(*old))
    names = "month", "cluster_id", *KEY, *USAGE
    with _sorting(conn):
        conn.execute(insert(monthly_totals).from_select(names, grouped))


def add_to_month(
    conn: Connection, cluster_id: int, month: int, rows: Iterable[Sequence[Any]]
) -> None:
    """Each row has the values of KEY, USAGE and GIVEN."""
    names = "month", "cluster_id", *KEY, *USAGE, *GIVEN
    bulk.insert_rows(conn, monthly_totals, names, [(month, cluster_id, *row) for row in rows])


def submit_hosts_by_owner(conn: Connection, cluster_id: int, month: int) -> dict[int, str]:
    used = select(daily_totals.c.owner_id).where(*_of_month(cluster_id, month))
    query = select(owners.c.id, owners.c.submit_host).where(owners.c.id.in_(used))
    return dict(conn.execute(query).all())


def days_with(
    conn: Connection, owner_ids: set[int], spans: set[tuple[int, int, int]]
) -> set[tuple[int, int]]:
    """The clusters' days that have one of these owners, or a rate between two days."""
    columns = daily_totals.c

    def using(column: Any, ids: set[int], *when: ColumnElement[bool]) -> set[tuple[int, int]]:
        """A day's first matching row settles it, so the rest need not be read."""
        known = select(columns.day, columns.cluster_id).where(*when).distinct().subquery()
        same = columns.day == known.c.day, columns.cluster_id == known.c.cluster_id
        query = select(known).where(exists().where(*same, bulk.among(conn, column, ids)))
        return {(cluster, day) for day, cluster in conn.execute(query)}

    found = using(columns.owner_id, owner_ids) if owner_ids else set()
    for since, until in {span[1:] for span in spans}:
        rate_ids = {rate_id for rate_id, *days in spans if days == [since, until]}
        found |= using(columns.rate_id, rate_ids, columns.day.between(since, until - 1))
    return found


def days(conn: Connection, first: int, last: int) -> set[int]:
    """Those that have totals."""
    query = select(daily_totals.c.day).where(daily_totals.c.day.between(first, last)).distinct()
    return set(conn.scalars(query))


def months(conn: Connection) -> set[tuple[int, int]]:
    """The clusters' months that have totals."""
    query = select(monthly_totals.c.cluster_id, monthly_totals.c.month).distinct()
    return {(cluster, month) for cluster, month in conn.execute(query)}


def usage(conn: Connection, month: int, cluster_ids: Iterable[int]) -> list[Total]:
    """A month's totals, by everything that a summary is keyed or filtered by."""
    totals = monthly_totals.c
    key = (
        *owners.c["site", "dn", "vo", "vo_group", "vo_role", "submit_host", "infrastructure"],
        *owners.c["description", "publish", "parallel", "cluster"],
        *totals["cluster_id", "cores", "nodes"],
        *rates.c[Normalisation._fields],
    )
    query = (
        select(*key, *figures_of(sums.of_total(monthly_totals), PUBLISHED))
        .add_columns(func.min(totals.first_end).label("first_end"))
        .add_columns(func.max(totals.last_end).label("last_end"))
        .select_from(monthly_totals)
        .join(owners, owners.c.id == totals.owner_id)
        .join(rates, rates.c.id == totals.rate_id)
        .where(totals.month == month, bulk.among(conn, totals.cluster_id, cluster_ids))
        .group_by(*key)
    )
    return list(bulk.named_tuples(conn.execute(query)))


def replace_summaries(
    conn: Connection, cluster_id: int, month: int, rows: Iterable[tuple[Summary, bool]], now: int
) -> None:
    """Each summary comes with whether it is a normalised one."""
    old = summary_rows.c.month == month, summary_rows.c.cluster_id == cluster_id
    conn.execute(delete(summary_rows).where(*old))
    new = [(*stored_summary(summary), now, normalised, cluster_id) for summary, normalised in rows]
    bulk.insert_rows(conn, summary_rows, summary_rows.c.keys(), new)


def stored_summary(summary: Summary) -> Summary:
    """As a table can hold it. Only a sender's absurd figures can make a sum too large."""
    fitted: dict[str, Any] = {
        name: value and min(value, _MOST)
        for name in (*GIVEN, "wall_s", "cpu_s")
        for value in [getattr(summary, name)]
    }
    fitted["score"] = None if summary.score is None else float(summary.score)
    return summary._replace(**fitted)
