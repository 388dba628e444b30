"""Select totals and single events by the keys that users know."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, Table, exists, func, or_, select

from apel.db import bulk, rated, schema, sums
from apel.db.measures import MEASURES, PUBLISHED, factors, in_sql, quantities
from apel.db.rows import HostTotal, RatedEvent, Total
from apel.db.schema import events, identities, nodes, overview, owners, rates
from apel.db.sums import Sums
from apel.db.totals import DAILY, MONTHLY, figures_of
from apel.model.events import JOB_OUTCOMES
from apel.model.times import DAY_S, days_of, month_of
from apel.policy.attribution import Attribution
from apel.policy.departments import LEVEL, as_stored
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


_TIMES = ("day", "month")
_IN_OVERVIEW = {*overview.c.keys(), *_TIMES, *Normalisation._fields} - {"cores"}


def _column(table: Table, key: str) -> ColumnElement[Any]:
    if (table, key) == (events, "outcome"):
        return sums.of_event().outcome
    return (table if key in table.c else owners if key in Attribution._fields else rates).c[key]


def _conditions(table: Table, selection: Selection) -> Iterator[ColumnElement[bool]]:
    for key, values in selection.where.items():
        if key.startswith("department"):  # which takes in all below it
            column, paths = _column(table, "department"), {*values, *map(as_stored, values)}
            below = (func.substr(column, 1, len(path + LEVEL)) == path + LEVEL for path in paths)
            yield or_(column.in_(paths), *below)
        elif key == "outcome":
            names = "", *JOB_OUTCOMES
            yield _column(table, key).in_([n for n, name in enumerate(names) if name in values])
        else:
            yield _column(table, key).in_(values)


def _rate(figures: Collection[str]) -> list[ColumnElement[Any]]:
    return list(rates.c[tuple(dict.fromkeys((*Normalisation._fields, *factors(figures))))])


def totals(
    conn: Connection,
    keys: Sequence[str],
    selection: Selection,
    figures: Collection[str] = PUBLISHED,
    spread: bool = False,
) -> list[Total]:
    """Grouped by the keys and by rate. Daily rows have `day` in place of `month`.

    With `spread` more rows follow, which take usage from the time when it ended and give it to the
    times when it ran.
    """
    daily = "day" in keys or not selection.is_whole_months
    time, first, last = "day" if daily else "month", selection.days[0], selection.days[-1]
    whole, earlier = DAILY if daily else MONTHLY
    if not daily:
        first, last = month_of(first), month_of(last)
    elif _IN_OVERVIEW.issuperset((*keys, *selection.where)):
        whole = earlier = overview

    def grouped(table: Table, when: ColumnElement[int], sign: int, *also: Any) -> Iterator[Total]:
        named = {key: _column(table, key) for key in keys if key not in _TIMES}
        named |= {time: when.label(time)} if set(keys) & set(_TIMES) else {}
        rate = {column.name: column for column in _rate(figures)}
        amounts = figures_of(sums.of_total(table), figures)
        query = (
            select(*(named | rate).values())
            .add_columns(*(each if sign > 0 else (-each).label(each.name) for each in amounts))
            .join_from(table, rates, rates.c.id == table.c.rate_id)
            .where(when.between(first, last), *_conditions(table, selection), *also)
            .group_by(*named.values(), rates.c.id)
        )
        if table is not overview:
            query = query.join(owners, owners.c.id == table.c.owner_id)
        return bulk.named_tuples(conn.execute(query))

    rows = list(grouped(whole, whole.c[time], 1, *[overview.c.ran.is_(None)] * (whole is overview)))
    if spread:
        rows += grouped(earlier, earlier.c[time], -1, earlier.c.ran.is_not(None))
        rows += grouped(earlier, earlier.c.ran, 1, *_ending(conn, earlier.c[time], first, last))
    return rows


def _ending(
    conn: Connection, time: ColumnElement[int], first: int, last: int
) -> Iterator[ColumnElement[bool]]:
    """When the jobs ended that ran in this time. Only that is indexed."""
    yield time > first
    if time is schema.daily_spread.c.day:
        ran = overview.c.day > first, overview.c.ran.between(first, last)
        yield time <= (conn.scalar(select(func.max(overview.c.day)).where(*ran)) or 0)


def unspread_months(conn: Connection, days: range) -> list[int]:
    """Those with daily totals whose events were gone before they could be spread."""
    unspread = ~overview.c.is_spread, overview.c.day.between(days[0], days[-1])
    return sorted(
        set(map(month_of, conn.scalars(select(overview.c.day).where(*unspread).distinct())))
    )


def any_cost_or_energy(conn: Connection) -> bool:
    """Whether any usage can have a price or an energy. This is quick to tell."""
    columns = rates.c.core_price, rates.c.core_watts, rates.c.gpu_watts, overview.c.energy_j
    return any(conn.scalar(select(exists().where(each.is_not(None)))) for each in columns)


def _of_events(
    conn: Connection, selection: Selection, figures: Collection[str] = ()
) -> tuple[Select[Any], Sums]:
    """A query with no columns yet, and the usage of its rows."""
    # Naming every cluster lets the key be used for the range of times.
    cluster_ids = (
        selection.where.get("cluster_id") or conn.scalars(select(schema.clusters.c.id)).all()
    )
    source, usage = rated.RATED_EVENTS, sums.of_event()
    if "series_co2_g" in quantities(figures, usage) and rated.has_series(conn):
        source, usage = rated.with_series()
    query = (
        select()
        .select_from(source)
        .where(bulk.among(conn, events.c.cluster_id, cluster_ids), *_conditions(events, selection))
        .where(
            events.c.ended >= selection.days.start * DAY_S,
            events.c.ended < selection.days.stop * DAY_S,
        )
    )
    return query, usage


def values(
    conn: Connection, keys: Sequence[str], selection: Selection, figure: str
) -> Iterator[Sequence[Any]]:
    """For each event that has this figure's one quantity: its keys, and then that."""
    query, usage = _of_events(conn, selection)
    value = MEASURES[figure].terms[0].of(usage)
    columns = (events.c.ended // DAY_S if key in _TIMES else _column(events, key) for key in keys)
    labelled = (column.label(f"key{number}") for number, column in enumerate(columns))
    query = query.add_columns(*labelled, value).where(value.is_not(None))
    return iter(conn.execute(query.execution_options(yield_per=10_000)))


def single_events(
    conn: Connection,
    selection: Selection,
    job: str = "",
    hosts: Sequence[str] = (),
    limit: int | None = None,
    figures: Collection[str] = (),
    order: str = "",
    offset: int = 0,
) -> Iterator[RatedEvent]:
    """In order of ending, or of the figure `order` with the largest first.

    `job` also finds its array tasks, and its id with the server's name.
    """
    query, usage = _of_events(conn, selection, [*figures, order] if order else figures)
    query = query.add_columns(
        *events.c,
        *owners.c[Attribution._fields],
        *_rate(figures),
        *identities.c["fqan", "ce_fqan"],
        nodes.c.host,
        *(
            each.label(name)
            for name, each in quantities(figures, usage).items()
            if name not in events.c
        ),
    )
    if order:
        query = query.order_by(in_sql(MEASURES[order].terms, usage).desc().nulls_last())
    if job:
        starts = (events.c.job.startswith(job + mark, autoescape=True) for mark in ".[_")
        within = (events.c.job.contains(f"#{job}{mark}", autoescape=True) for mark in "#.")
        query = query.where(or_(events.c.job == job, *starts, *within))
    if hosts:
        query = query.where(nodes.c.host.in_(hosts))
    query = (
        query.order_by(events.c.ended, events.c.cluster_id, events.c.job, events.c.elapsed)
        .limit(limit)
        .offset(offset or None)
    )
    yield from bulk.named_tuples(conn.execute(query.execution_options(yield_per=2000)))


def by_host(conn: Connection, selection: Selection, figures: Sequence[str]) -> list[HostTotal]:
    """Usage for each host and normalisation. Totals keep no hosts, so this reads the events."""
    key = nodes.c.host, *_rate(figures)
    query, usage = _of_events(conn, selection, figures)
    query = query.add_columns(*key, *figures_of(usage, figures))
    return list(bulk.named_tuples(conn.execute(query.group_by(*key))))
