"""What one run leaves for the next."""

from sqlalchemy import Column, Table, Text

from apel.db.schema.base import metadata

state = Table(
    "memos",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
)
