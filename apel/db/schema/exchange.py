"""What leaves a site, and what reaches a centre."""

from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, LargeBinary, Table, Text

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
    Column("verbatim", Boolean),  # APEL sent it first, with its text unescaped
)

published_jobs = Table(
    "published_jobs",
    metadata,
    Column("day", Integer, primary_key=True, autoincrement=False),
    Column("digests", LargeBinary, nullable=False),
    Column("message_id", BigInteger),
    Column("checksum", Text),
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
    Column("label", Text),
    Column("kept", LargeBinary),  # the body, compressed, for a while after it is sent
    Index("outbox_month", "month", "id"),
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
    Column("label", Text),
    Column("stream_id", BigInteger),
    Column("follows", BigInteger),  # from the label
    Index("messages_stream_id", "stream_id", "revision"),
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
    Column("message_id", BigInteger),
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
    Column("message_id", BigInteger),
    Index("received_syncs_digest", "digest", unique=True),
)

# The labelled messages of one sender about one month.
streams = Table(
    "streams",
    metadata,
    serial(),
    Column("signer", Text, nullable=False),
    Column("sender", Text, nullable=False),
    Column("month", Integer, nullable=False),
    Column("lifts", Text, nullable=False),
    Column("strays", Text, nullable=False),
    Column("stated", BigInteger, nullable=False),
    Column("awaited", BigInteger, nullable=False),
    Column("parts_missing", Integer, nullable=False),
    Column("disowned", Boolean, nullable=False),
    Index("streams_sender", "sender", "month", "signer", unique=True),
)

stream_hosts = Table(
    "stream_hosts",
    metadata,
    Column("stream_id", BigInteger, primary_key=True),
    Column("cluster_id", Integer, primary_key=True),
    Column("submit_host", Text, primary_key=True),
    Column("revision", BigInteger, nullable=False),
)

# When each site last sent each kind of record, and its highest revision.
heard = Table(
    "heard",
    metadata,
    Column("cluster_id", Integer, primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("heard_at", BigInteger, nullable=False),
    Column("revision", BigInteger, nullable=False),
)

dropped = Table(
    "dropped",
    metadata,
    Column("cluster_id", Integer, primary_key=True),
    Column("month", Integer, primary_key=True),
    Column("reason", Text, primary_key=True),
    Column("records", BigInteger, nullable=False),
    Column("last_at", BigInteger, nullable=False),
    Column("doubted_at", BigInteger),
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
