"""What one run leaves for the next."""

from sqlalchemy import BigInteger, Column, Integer, Table, Text

from apel.db.schema.base import metadata, serial

state = Table(
    "memos",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
)

# The newest few of each command on each host; see `apel.db.runs.Run`.
runs = Table(
    "runs",
    metadata,
    serial(),
    Column("host", Text, nullable=False),
    Column("command", Text, nullable=False),
    Column("started", BigInteger, nullable=False),
    Column("ended", BigInteger),
    Column("status", Integer),
    Column("stored", BigInteger),
    Column("rejected", BigInteger),
    Column("messages", BigInteger),
    Column("held", BigInteger),
    Column("problem", Text, nullable=False),
)
