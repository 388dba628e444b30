"""The policy, and the totals that it gives."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    SmallInteger,
    Table,
    Text,
    false,
)

from apel.db.schema.base import metadata, serial, summary_columns

policies = Table(
    "policies",
    metadata,
    serial(),
    Column("policy", Text, nullable=False),
    Column("applied_at", BigInteger, nullable=False),
    Column("applied_by", Text, nullable=False),
    Column("changes", Text, nullable=False),
)

# Each distinct Attribution.
owners = Table(
    "owners",
    metadata,
    serial(),
    Column("digest", Text, nullable=False),
    Column("site", Text, nullable=False),
    Column("cluster", Text, nullable=False),
    Column("submit_host", Text, nullable=False),
    Column("user", Text, nullable=False),
    Column("group", Text, nullable=False),
    Column("queue", Text, nullable=False),
    Column("account", Text, nullable=False),
    Column("project", Text, nullable=False),
    Column("dn", Text, nullable=False),
    Column("vo", Text, nullable=False),
    Column("vo_group", Text, nullable=False),
    Column("vo_role", Text, nullable=False),
    Column("infrastructure", Text, nullable=False),
    Column("description", Text, nullable=False),
    Column("glidein_site", Text, nullable=False),
    Column("glidein_entry", Text, nullable=False),
    Column("glidein_factory", Text, nullable=False),
    Column("publish", Boolean, nullable=False),
    Column("parallel", Boolean, nullable=False),
    Column("joined", Boolean, nullable=False),
    Column("rules", Text, nullable=False),
    Column("qos", Text, nullable=False, server_default=""),
    Column("gpu_model", Text, nullable=False, server_default=""),
    Column("issuer", Text, nullable=False, server_default=""),
    Column("department", Text, nullable=False, server_default=""),
    Index("owners_digest", "digest", unique=True),
)

# The attributions that an identity has on some days, in place of its own.
owner_spans = Table(
    "owner_spans",
    metadata,
    Column("identity_id", Integer, primary_key=True),
    Column("since", Integer, primary_key=True),
    Column("until", Integer, nullable=False),
    Column("owner_id", Integer, nullable=False),
    sqlite_with_rowid=False,
)

# Each distinct Normalisation with its Tariff.
rates = Table(
    "rates",
    metadata,
    serial(),
    Column("digest", Text, nullable=False),
    Column("benchmark", Text, nullable=False),
    Column("score", Double),
    Column("cpu_factor", Double, nullable=False),
    Column("wall_factor", Double, nullable=False),
    Column("core_price", Double),
    Column("gpu_price", Double),
    Column("gib_price", Double),
    Column("core_watts", Double),
    Column("gpu_watts", Double),
    Column("pue", Double, nullable=False, server_default="1"),
    Column("g_per_kwh", Double),
    Column("carbon_series", Text, nullable=False, server_default=""),
    Index("rates_digest", "digest", unique=True),
)

buckets = Table(
    "buckets",
    metadata,
    serial(),
    Column("digest", Text, nullable=False),
    Index("buckets_digest", "digest", unique=True),
)

bucket_rates = Table(
    "bucket_rates",
    metadata,
    Column("bucket_id", Integer, primary_key=True),
    Column("scope", Text, primary_key=True),
    Column("since", Integer, primary_key=True),
    Column("until", Integer, nullable=False),
    Column("rate_id", Integer, nullable=False),
    sqlite_with_rowid=False,
)

# Days whose totals must be rebuilt.
dirty_days = Table(
    "marks",
    metadata,
    serial(),
    Column("cluster_id", Integer, nullable=False),
    Column("day", Integer, nullable=False),
)

# The carbon series of the policy in force.
carbon_hours = Table(
    "carbon_hours",
    metadata,
    Column("series", Text, primary_key=True),
    Column("hour", Integer, primary_key=True),  # counted from 1970
    Column("place", Integer, nullable=False),  # how many hours the series has before it
    Column("earlier", Double, nullable=False),  # the sum of their intensities
    Column("g_per_kwh", Double, nullable=False),
    sqlite_with_rowid=False,
)


def _key() -> list[Column[Any]]:
    return [
        Column("cluster_id", Integer, nullable=False),
        Column("owner_id", Integer, nullable=False),
        Column("rate_id", Integer, nullable=False),
        Column("cores", Integer, nullable=False),
        Column("nodes", Integer, nullable=False),
        Column("outcome", SmallInteger, nullable=False, server_default="0"),
    ]


def _spread_sums() -> list[Column[Any]]:
    return [
        Column("wall_ms", BigInteger, nullable=False),
        Column("gpu_ms", Double, nullable=False),
        Column("cpu_ms", BigInteger),
        Column("requested_kib_ms", Double),
        Column("energy_j", Double),
        Column("series_co2_g", Double),
    ]


def _other_sums() -> list[Column[Any]]:
    return [
        Column("jobs", BigInteger, nullable=False, server_default="0"),
        Column("wait_s", BigInteger),
        Column("requested_wall_s", BigInteger),
        Column("used_kib_ms", Double),
    ]


# Usage by the day on which its job ended. Several rows may share a key.
daily_totals = Table(
    "daily_totals",
    metadata,
    Column("day", Integer, nullable=False),
    *_key(),
    *_spread_sums(),
    *_other_sums(),
    Column("first_end", BigInteger),
    Column("last_end", BigInteger),
    Column(
        "is_spread", Boolean, nullable=False, server_default=false()
    ),  # it was built from events
    Index("daily_totals_day_cluster_id", "day", "cluster_id"),
)

# The part of a day's totals that ran on an earlier day.
daily_spread = Table(
    "daily_spread",
    metadata,
    Column("day", Integer, nullable=False),
    Column("ran", Integer, nullable=False),
    *_key(),
    *_spread_sums(),
    Index("daily_spread_day_cluster_id", "day", "cluster_id"),
)

# Those two tables by few keys, so that years of days are quick to read.
overview = Table(
    "overview",
    metadata,
    Column("day", Integer, nullable=False),
    Column("ran", Integer),  # NULL in the rows from daily_totals
    Column("cluster_id", Integer, nullable=False),
    Column("site", Text, nullable=False),
    Column("cluster", Text, nullable=False),
    Column("vo", Text, nullable=False),
    Column("infrastructure", Text, nullable=False),
    Column("publish", Boolean, nullable=False),
    Column("department", Text, nullable=False),
    Column("rate_id", Integer, nullable=False),
    Column("cores", Integer, nullable=False),  # 1 stands for any
    Column("outcome", SmallInteger, nullable=False),
    Column("is_spread", Boolean),
    Column("core_ms", Double, nullable=False),
    *_spread_sums(),
    *_other_sums(),
    Index("overview_day_cluster_id", "day", "cluster_id"),
)

# Usage by the month in which its job ended, with the summaries that a centre received.
monthly_totals = Table(
    "monthly_totals",
    metadata,
    Column("month", Integer, nullable=False),
    *_key(),
    *_spread_sums(),
    *_other_sums(),
    Column("first_end", BigInteger),
    Column("last_end", BigInteger),
    Column("normalised_wall_s", BigInteger),  # these two only as a centre was told them
    Column("normalised_cpu_s", BigInteger),
    Index("monthly_totals_month_cluster_id", "month", "cluster_id"),
)

# The part of a month's totals that ran in an earlier month.
monthly_spread = Table(
    "monthly_spread",
    metadata,
    Column("month", Integer, nullable=False),
    Column("ran", Integer, nullable=False),
    *_key(),
    *_spread_sums(),
    Index("monthly_spread_month_cluster_id", "month", "cluster_id"),
)

summary_rows = Table(
    "summary_rows",
    metadata,
    *summary_columns(),
    Column("normalised", Boolean, nullable=False),
    Column("cluster_id", Integer, nullable=False),  # 0 for all local ones
    Index("summary_rows_month_cluster_id", "month", "cluster_id"),
)
