"""Join events with what the policy makes of them on the day when they ended."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, Double, FromClause, and_, case, cast, func, select

from apel.db import sums
from apel.db.measures import ENERGY, in_sql
from apel.db.schema import (
    bucket_rates,
    carbon_hours,
    events,
    identities,
    nodes,
    owner_spans,
    owners,
    rates,
)
from apel.db.sums import Sums
from apel.model.times import DAY_S

HOUR_S = 3600

# An identity whose department changes has another attribution on some days.
OWNER_ID = func.coalesce(owner_spans.c.owner_id, identities.c.owner_id)


def with_policy(source: FromClause, identity_id: Any, bucket_id: Any, day: Any) -> FromClause:
    """Usage joined with what OWNER_ID and `bucket_rates.c.rate_id` need."""

    def holds(span: FromClause) -> ColumnElement[bool]:
        return and_(span.c.since <= day, span.c.until > day)

    in_scope = bucket_rates.c.bucket_id == bucket_id, bucket_rates.c.scope == identities.c.scope
    return (
        source.join(identities, identities.c.id == identity_id)
        .join(bucket_rates, and_(*in_scope, holds(bucket_rates)))
        .outerjoin(owner_spans, (owner_spans.c.identity_id == identity_id) & holds(owner_spans))
    )


ON_NODES = events.join(nodes, nodes.c.id == events.c.node_id)
RATED_EVENTS: FromClause = (
    with_policy(ON_NODES, events.c.identity_id, nodes.c.bucket_id, events.c.ended // DAY_S)
    .join(owners, owners.c.id == OWNER_ID)
    .join(rates, rates.c.id == bucket_rates.c.rate_id)
)


def has_series(conn: Connection) -> bool:
    """Whether the policy in force has a carbon series."""
    return conn.scalar(select(carbon_hours.c.hour).limit(1)) is not None


def with_series() -> tuple[FromClause, Sums]:
    """RATED_EVENTS, and their usage with the CO2 of the hours in which each ran.

    Each hour holds the sum of those before it, so a job of any length needs only two.
    """
    usage, started = sums.of_event(), events.c.ended - events.c.elapsed
    last_second = case((events.c.elapsed > 0, events.c.ended - 1), else_=started)
    first, last = carbon_hours.alias("first_hour"), carbon_hours.alias("last_hour")
    source = RATED_EVENTS
    for hour, time in (first, started), (last, last_second):
        source = source.outerjoin(
            hour, (hour.c.series == rates.c.carbon_series) & (hour.c.hour == time // HOUR_S)
        )

    def so_far(hour: FromClause, time: Any) -> Any:
        return hour.c.earlier * HOUR_S + hour.c.g_per_kwh * (time - hour.c.hour * HOUR_S)

    seconds = cast(last_second + 1 - started, Double)
    intensity = (so_far(last, last_second + 1) - so_far(first, started)) / seconds
    no_gap = last.c.place - first.c.place == last.c.hour - first.c.hour
    return source, usage._replace(series_co2_g=case((no_gap, in_sql(ENERGY, usage) * intensity)))
