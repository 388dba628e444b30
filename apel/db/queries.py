"""Select totals and single events by the keys that users know."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Double,
    Row,
    Select,
    case,
    cast,
    func,
    null,
    or_,
    select,
)

from apel.db import bulk, schema
from apel.db.schema import (
    bucket_rates,
    daily_totals,
    events,
    identities,
    monthly_totals,
    nodes,
    owners,
    rates,
)
from apel.db.totals import GIVEN, RATED_EVENTS, SUMS, summed
from apel.model.times import DAY_S, days_of, month_of
from apel.policy.attribution import Attribution
from apel.policy.normalisation import Normalisation

LAST_DAY = 2_500_000


@dataclass(frozen=True, slots=True)
class Selection:
    days: range = range(LAST_DAY)
    where: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # any of a key's values

    @property
    def is_whole_months(self) -> bool:
        first, last = self.days[0], self.days[-1]
        ends_a_month = last == LAST_DAY - 1 or last == days_of(month_of(last))[-1]
        return first == days_of(month_of(first))[0] and ends_a_month


def _column(table: Any, key: str) -> ColumnElement[Any]:
    source = (
        owners if key in Attribution._fields else rates if key in Normalisation._fields else table
    )
    return source.c[key]


def _filtered(query: Select[Any], table: Any, selection: Selection) -> Select[Any]:
    return query.where(
        *(_column(table, key).in_(values) for key, values in selection.where.items())
    )


def totals(conn: Connection, keys: Sequence[str], selection: Selection) -> list[Any]:
    """Grouped by the keys and by rate. Daily rows have `day` in place of `month`."""
    daily = "day" in keys or not selection.is_whole_months
    table = daily_totals if daily else monthly_totals
    names = dict.fromkeys(
        "day" if daily and key == "month" else key for key in (*keys, *Normalisation._fields)
    )
    grouped = [_column(table, name) for name in names]
    first, last = selection.days[0], selection.days[-1]
    query = (
        select(*grouped, *(summed(table.c[name]).label(name) for name in SUMS))
        .add_columns(func.sum(cast(table.c.wall_ms, Double) * table.c.cores).label("core_ms"))
        .add_columns(summed(case((table.c.cores > 0, table.c.cpu_ms))).label("cpu_on_cores_ms"))
        .add_columns(*((null() if daily else summed(table.c[name])).label(name) for name in GIVEN))
        .select_from(table)
        .join(owners, owners.c.id == table.c.owner_id)
        .join(rates, rates.c.id == table.c.rate_id)
        .where(
            table.c.day.between(first, last)
            if daily
            else table.c.month.between(month_of(first), month_of(last))
        )
        .group_by(*grouped)
    )
    return list(bulk.named_tuples(conn.execute(_filtered(query, table, selection))))


def _of_events(conn: Connection, selection: Selection, *columns: Any) -> Select[Any]:
    # Naming every cluster lets the key be used for the range of times.
    cluster_ids = (
        selection.where.get("cluster_id") or conn.scalars(select(schema.clusters.c.id)).all()
    )
    query = (
        select(*columns)
        .select_from(RATED_EVENTS)
        .join(owners, owners.c.id == identities.c.owner_id)
        .join(rates, rates.c.id == bucket_rates.c.rate_id)
        .where(bulk.among(conn, events.c.cluster_id, cluster_ids))
        .where(
            events.c.ended >= selection.days.start * DAY_S,
            events.c.ended < selection.days.stop * DAY_S,
        )
    )
    return _filtered(query, events, selection)


def single_events(
    conn: Connection,
    selection: Selection,
    job: str = "",
    hosts: Sequence[str] = (),
    limit: int | None = None,
) -> Iterator[Any]:
    """In order of ending. `job` also finds its array tasks, and its id with the server's name."""
    query = _of_events(
        conn,
        selection,
        events,
        *owners.c[Attribution._fields],
        *rates.c[Normalisation._fields],
        *identities.c["fqan", "ce_fqan"],
        nodes.c.host,
    )
    if job:
        starts = (events.c.job.startswith(job + mark, autoescape=True) for mark in ".[_")
        within = (events.c.job.contains(f"#{job}{mark}", autoescape=True) for mark in "#.")
        query = query.where(or_(events.c.job == job, *starts, *within))
    if hosts:
        query = query.where(nodes.c.host.in_(hosts))
    query = query.order_by(
        events.c.ended, events.c.cluster_id, events.c.job, events.c.elapsed
    ).limit(limit)
    yield from bulk.named_tuples(conn.execute(query.execution_options(yield_per=2000)))


def by_host(conn: Connection, selection: Selection) -> Sequence[Row[Any]]:
    """Usage for each host and rate. Totals do not keep hosts, so this reads the events."""
    key = nodes.c.host, *rates.c[Normalisation._fields]
    query = _of_events(
        conn,
        selection,
        *key,
        cast(func.count(case((events.c.part == "", 1))), BigInteger).label("jobs"),
        func.sum(cast(events.c.wall_ms, Double) * events.c.cores).label("core_ms"),
        summed(events.c.cpu_ms).label("cpu_ms"),
    )
    return conn.execute(query.group_by(*key)).all()
