"""Label and keep sent messages; at a centre, know each row's sender and count what is dropped."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Integer, LargeBinary, Text, text

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    for table, column in (
        ("published", Column("verbatim", Boolean)),
        ("published_jobs", Column("checksum", Text)),
        ("outbox", Column("label", Text)),
        ("outbox", Column("kept", LargeBinary)),
        ("messages", Column("label", Text)),
        ("messages", Column("stream_id", BigInteger)),
        ("messages", Column("follows", BigInteger)),
        ("received_summaries", Column("message_id", BigInteger)),
        ("received_syncs", Column("message_id", BigInteger)),
    ):
        op.add_column(table, column)
    op.create_index("outbox_month", "outbox", ["month", "id"])
    op.create_index("messages_stream_id", "messages", ["stream_id", "revision"])
    op.create_table(
        "streams",
        Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        Column("signer", Text, nullable=False),
        Column("sender", Text, nullable=False),
        Column("month", Integer, nullable=False),
        Column("lifts", Text, nullable=False),
        Column("strays", Text, nullable=False),
        Column("stated", BigInteger, nullable=False),
        Column("awaited", BigInteger, nullable=False),
        Column("parts_missing", Integer, nullable=False),
        Column("disowned", Boolean, nullable=False),
    )
    op.create_index("streams_sender", "streams", ["sender", "month", "signer"], unique=True)
    op.create_table(
        "stream_hosts",
        Column("stream_id", BigInteger, primary_key=True),
        Column("cluster_id", Integer, primary_key=True),
        Column("submit_host", Text, primary_key=True),
        Column("revision", BigInteger, nullable=False),
    )
    op.create_table(
        "heard",
        Column("cluster_id", Integer, primary_key=True),
        Column("kind", Text, primary_key=True),
        Column("heard_at", BigInteger, nullable=False),
        Column("revision", BigInteger, nullable=False),
    )
    op.create_table(
        "dropped",
        Column("cluster_id", Integer, primary_key=True),
        Column("month", Integer, primary_key=True),
        Column("reason", Text, primary_key=True),
        Column("records", BigInteger, nullable=False),
        Column("last_at", BigInteger, nullable=False),
        Column("doubted_at", BigInteger),
    )
    op.execute(text("UPDATE published SET verbatim = TRUE WHERE message_id IS NULL"))
    # No message names its site, but a site's counts come with its jobs.
    op.execute(
        text(
            "INSERT INTO heard (cluster_id, kind, heard_at, revision) "
            "SELECT cluster_id, 'batch', max(updated_at), max(revision) FROM ("
            "SELECT cluster_id, updated_at, revision FROM received_summaries UNION ALL "
            "SELECT cluster_id, updated_at, revision FROM received_syncs"
            ") AS received GROUP BY cluster_id"
        )
    )
