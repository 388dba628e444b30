"""What leaves a site, and what reaches a centre."""

from sqlalchemy import BigInteger, Column, Index, Integer, LargeBinary, Table, Text

from apel.db.schema.base import metadata, serial, summary_columns

unsent_days = Table(
    "unsent_days",
    metadata,
    Column("day", Integer, primary_key=True, autoincrement=False),
)

published = Table(
    "published",
    metadata,
    Column("month", Integer, primary_key=True),
    Column("digest", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("record", Text, nullable=False),
    Column("message_id", BigInteger),
)

published_jobs = Table(
    "published_jobs",
    metadata,
    Column("day", Integer, primary_key=True, autoincrement=False),
    Column("digests", LargeBinary, nullable=False),
    Column("message_id", BigInteger),
)

outbox = Table(
    "outbox",
    metadata,
    serial(),
    Column("kind", Text, nullable=False),
    Column("month", Integer, nullable=False),
    Column("records", Integer, nullable=False),
    Column("revision", BigInteger, nullable=False),
    Column("body", LargeBinary),  # gone once it is sent
    Column("queued_at", BigInteger, nullable=False),
    Column("sent_at", BigInteger),
    Column("problem", Text, nullable=False),
    Column("month_jobs", BigInteger),  # on a month's last: the jobs that the centre then has
    Index("outbox_sent_at", "sent_at"),
)

messages = Table(
    "messages",
    metadata,
    serial(),
    Column("digest", Text),
    Column("name", Text, nullable=False),
    Column("signer", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("records", Integer, nullable=False),
    Column("revision", BigInteger, nullable=False),
    Column("received_at", BigInteger, nullable=False),
    Index("messages_digest", "digest", unique=True),
)

received_summaries = Table(
    "received_summaries",
    metadata,
    serial(),
    Column("cluster_id", Integer, nullable=False),
    Column("family", Text, nullable=False),
    Column("digest", Text),
    Column("revision", BigInteger, nullable=False),
    *summary_columns(),
    Index("received_summaries_cluster_id_month", "cluster_id", "month"),
    Index("received_summaries_digest", "digest", unique=True),
)

received_syncs = Table(
    "received_syncs",
    metadata,
    serial(),
    Column("cluster_id", Integer, nullable=False),
    Column("digest", Text, nullable=False),
    Column("revision", BigInteger, nullable=False),
    Column("site", Text, nullable=False),
    Column("submit_host", Text, nullable=False),
    Column("month", Integer, nullable=False),
    Column("jobs", BigInteger, nullable=False),
    Column("updated_at", BigInteger, nullable=False),
    Index("received_syncs_digest", "digest", unique=True),
)

refused = Table(
    "refused",
    metadata,
    serial(),
    Column("digest", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("body", LargeBinary, nullable=False),
    Column("revision", BigInteger),
    Column("signer", Text),
    Column("reason", Text, nullable=False),
    Column("arrived_ms", BigInteger, nullable=False),
    Index("refused_digest", "digest", unique=True),
)
