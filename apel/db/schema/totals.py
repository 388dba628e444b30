"""The policy, and the totals that it gives."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, Table, Text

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
    Index("owners_digest", "digest", unique=True),
)

# Each distinct Normalisation.
rates = Table(
    "rates",
    metadata,
    serial(),
    Column("digest", Text, nullable=False),
    Column("benchmark", Text, nullable=False),
    Column("score", Double),
    Column("cpu_factor", Double, nullable=False),
    Column("wall_factor", Double, nullable=False),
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

daily_totals = Table(
    "daily_totals",
    metadata,
    Column("cluster_id", Integer, nullable=False),
    Column("day", Integer, nullable=False),
    Column("owner_id", Integer, nullable=False),
    Column("rate_id", Integer, nullable=False),
    Column("cores", Integer, nullable=False),
    Column("nodes", Integer, nullable=False),
    Column("jobs", BigInteger, nullable=False),
    Column("wall_ms", BigInteger, nullable=False),
    Column("cpu_ms", BigInteger, nullable=False),
    Column("gpu_ms", Double, nullable=False),
    Column("first_end", BigInteger),
    Column("last_end", BigInteger),
    Index("daily_totals_day_cluster_id", "day", "cluster_id"),
)

monthly_totals = Table(
    "monthly_totals",
    metadata,
    Column("month", Integer, nullable=False),
    Column("cluster_id", Integer, nullable=False),
    Column("owner_id", Integer, nullable=False),
    Column("rate_id", Integer, nullable=False),
    Column("cores", Integer, nullable=False),
    Column("nodes", Integer, nullable=False),
    Column("jobs", BigInteger, nullable=False),
    Column("wall_ms", BigInteger, nullable=False),
    Column("cpu_ms", BigInteger, nullable=False),
    Column("gpu_ms", Double, nullable=False),
    Column("first_end", BigInteger),
    Column("last_end", BigInteger),
    Column("normalised_wall_s", BigInteger),  # these two only as a centre was told them
    Column("normalised_cpu_s", BigInteger),
    Index("monthly_totals_month_cluster_id", "month", "cluster_id"),
)

summary_rows = Table(
    "summary_rows",
    metadata,
    *summary_columns(),
    Column("normalised", Boolean, nullable=False),
    Column("cluster_id", Integer, nullable=False),  # 0 for all local ones
    Index("summary_rows_month_cluster_id", "month", "cluster_id"),
)
