"""Take dirty days, and build months from days. The caller holds the summariser's lock."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Label,
    Select,
    Table,
    case,
    delete,
    exists,
    func,
    insert,
    literal,
    select,
    update,
)

from apel.db import bulk, state, sums
from apel.db.days import sorting
from apel.db.measures import PUBLISHED, quantities
from apel.db.rows import Total
from apel.db.schema import (
    daily_spread,
    daily_totals,
    dirty_days,
    monthly_spread,
    monthly_totals,
    overview,
    owners,
    rates,
    summary_rows,
)
from apel.db.sums import summed as summed
from apel.messages.records import Summary
from apel.model.times import add_months, days_of, first_day, month_of
from apel.policy.normalisation import Normalisation

DAILY = daily_totals, daily_spread
MONTHLY = monthly_totals, monthly_spread
KEY = ("cluster_id", "owner_id", "rate_id", "cores", "nodes", "outcome")

_MOST = 2**63 - 1
_VERSION = "version of the totals"


def version(conn: Connection) -> int:
    """A number that changes whenever the totals do."""
    return int(state.get(conn, _VERSION, 0))


def note_change(conn: Connection) -> None:
    """Raise the version."""
    state.put(conn, _VERSION, version(conn) + 1)


def figures_of(usage: sums.Sums, figures: Iterable[str]) -> list[Label[float]]:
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


def _of_month(table: Table, cluster_id: int, month: int) -> tuple[ColumnElement[bool], ...]:
    return table.c.cluster_id == cluster_id, table.c.day.in_(days_of(month))


def merged(table: Table, *also: ColumnElement[Any]) -> Select[Any]:
    """A table's rows added up by KEY, and by these columns."""
    names = tuple(name for name in sums.STORED if name in table.c)
    query = select(*table.c[KEY], *also, *(func.sum(table.c[name]).label(name) for name in names))
    if "first_end" in table.c:
        query = query.add_columns(
            func.min(table.c.first_end).label("first_end"),
            func.max(table.c.last_end).label("last_end"),
        )
    return query.group_by(*table.c[KEY], *also, sums.known(sums.of_total(table), names))


def rebuild_month(
    conn: Connection, cluster_id: int, month: int, left_out: Sequence[int] = ()
) -> None:
    """From its days, apart from some attributions'."""
    earlier = *_of_month(daily_spread, cluster_id, month), daily_spread.c.ran < first_day(month)
    queries = [merged(daily_totals).where(*_of_month(daily_totals, cluster_id, month))]
    if (first := conn.scalar(select(func.min(daily_spread.c.ran)).where(*earlier))) is not None:
        ran = [month_of(first)]
        while (following := add_months(ran[-1], 1)) < month:
            ran.append(following)
        its_month = case(*((daily_spread.c.ran < days_of(each).stop, each) for each in ran))
        queries.append(merged(daily_spread, its_month.label("ran_in")).where(*earlier))
    for table in MONTHLY:
        conn.execute(delete(table).where(table.c.month == month, table.c.cluster_id == cluster_id))
    for table, query in zip(MONTHLY, queries, strict=False):
        if left_out:
            query = query.where(
                ~bulk.among(conn, query.selected_columns.owner_id, left_out).self_group()
            )
        names = [name.removesuffix("_in") for name in query.selected_columns.keys()]  # noqa: SIM118
        with sorting(conn):
            conn.execute(
                insert(table).from_select([*names, "month"], query.add_columns(literal(month)))
            )


def add_to_month(
    conn: Connection, cluster_id: int, month: int, rows: Iterable[Mapping[str, Any]]
) -> None:
    """Each row has the same columns of `monthly_totals`."""
    if given := [{"month": month, "cluster_id": cluster_id, **row} for row in rows]:
        bulk.insert(conn, monthly_totals, {name: [row[name] for row in given] for name in given[0]})


def move(conn: Connection, old: int, new: int) -> None:
    """Give a cluster's days to another. The caller notes them all as dirty."""
    for table in DAILY:
        conn.execute(update(table).where(table.c.cluster_id == old).values(cluster_id=new))
    for table in (*MONTHLY, overview):
        conn.execute(delete(table).where(table.c.cluster_id == old))


def submit_hosts_by_owner(conn: Connection, cluster_id: int, month: int) -> dict[int, str]:
    used = select(daily_totals.c.owner_id).where(*_of_month(daily_totals, cluster_id, month))
    query = select(owners.c.id, owners.c.submit_host).where(owners.c.id.in_(used))
    return dict(conn.execute(query).all())


def days_with(
    conn: Connection, cluster_id: int, span: range, column: str, ids: Collection[int]
) -> set[tuple[int, int]]:
    """A cluster's days that have one of these ids. A day's first such row settles it."""
    if not ids:
        return set()
    within = overview.c.cluster_id == cluster_id, overview.c.day.between(span[0], span[-1])
    known = select(overview.c.day).where(*within).distinct().subquery()
    same = daily_totals.c.day == known.c.day, daily_totals.c.cluster_id == cluster_id
    using = exists().where(*same, bulk.among(conn, daily_totals.c[column], ids))
    return {(cluster_id, day) for day in conn.scalars(select(known).where(using))}


def days(conn: Connection, first: int, last: int) -> set[int]:
    """Those that have totals."""
    query = select(daily_totals.c.day).where(daily_totals.c.day.between(first, last)).distinct()
    return set(conn.scalars(query))


def months(conn: Connection) -> set[tuple[int, int]]:
    """The clusters' months that have totals."""
    query = select(monthly_totals.c.cluster_id, monthly_totals.c.month).distinct()
    return {(cluster, month) for cluster, month in conn.execute(query)}


def usage(conn: Connection, month: int, cluster_ids: Iterable[int]) -> list[Total]:
    """A month's totals, by everything that a summary is keyed or filtered by.

    Jobs with no CPU time have rows of their own.
    """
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
        .group_by(*key, totals.cpu_ms.is_(None), totals.normalised_wall_s.is_(None))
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
        for name in ("normalised_wall_s", "normalised_cpu_s", "wall_s", "cpu_s")
        for value in [getattr(summary, name)]
    }
    fitted["score"] = None if summary.score is None else float(summary.score)
    return summary._replace(**fitted)
