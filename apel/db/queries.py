"""Select totals and single events by the keys that users know."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    or_,
    select,
)

from apel.db import bulk, schema, sums
from apel.db.measures import PUBLISHED, quantities
from apel.db.rows import HostTotal, RatedEvent, Total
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
from apel.db.totals import RATED_EVENTS, figures_of
from apel.model.times import DAY_S, days_of, month_of
from apel.policy.attribution import Attribution
from apel.policy.normalisation import Normalisation

LAST_DAY = 2_500_000


@dataclass(frozen=True, slots=True)
class Selection:
    """The usage that is wanted: some days, and some values of keys."""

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


def totals(
    conn: Connection, keys: Sequence[str], selection: Selection, figures: Sequence[str] = PUBLISHED
) -> list[Total]:
    """Grouped by the keys and by rate. Daily rows have `day` in place of `month`."""
    daily = "day" in keys or not selection.is_whole_months
    table = daily_totals if daily else monthly_totals
    names = dict.fromkeys(
        "day" if daily and key == "month" else key for key in (*keys, *Normalisation._fields)
    )
    grouped = [_column(table, name) for name in names]
    first, last = selection.days[0], selection.days[-1]
    query = (
        select(*grouped, *figures_of(sums.of_total(table), figures))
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
    figures: Sequence[str] = (),
) -> Iterator[RatedEvent]:
    """In order of ending. `job` also finds its array tasks, and its id with the server's name."""
    query = _of_events(
        conn,
        selection,
        events,
        *owners.c[Attribution._fields],
        *rates.c[Normalisation._fields],
        *identities.c["fqan", "ce_fqan"],
        nodes.c.host,
        *(
            each.label(name)
            for name, each in quantities(figures, sums.of_event()).items()
            if name not in events.c
        ),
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


def by_host(conn: Connection, selection: Selection, figures: Sequence[str]) -> list[HostTotal]:
    """Usage for each host and normalisation. Totals keep no hosts, so this reads the events."""
    key = nodes.c.host, *rates.c[Normalisation._fields]
    query = _of_events(conn, selection, *key, *figures_of(sums.of_event(), figures))
    return list(bulk.named_tuples(conn.execute(query.group_by(*key))))
