"""What the tables share."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    Integer,
    MetaData,
    Text,
)

metadata = MetaData()


def serial() -> Column[int]:
    """A key that counts up by itself."""
    return Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)


def summary_columns() -> list[Column[Any]]:
    """The fields of a Summary, and when it last changed."""
    return [
        Column("site", Text, nullable=False),
        Column("month", Integer, nullable=False),
        Column("dn", Text, nullable=False),
        Column("vo", Text, nullable=False),
        Column("vo_group", Text, nullable=False),
        Column("vo_role", Text, nullable=False),
        Column("submit_host", Text, nullable=False),
        Column("infrastructure", Text, nullable=False),
        Column("description", Text, nullable=False),
        Column("benchmark", Text, nullable=False),
        Column("score", Double),
        Column("nodes", Integer, nullable=False),
        Column("cores", Integer, nullable=False),
        Column("first_end", BigInteger),
        Column("last_end", BigInteger),
        Column("jobs", BigInteger, nullable=False),
        Column("wall_s", BigInteger, nullable=False),
        Column("cpu_s", BigInteger, nullable=False),
        Column("normalised_wall_s", BigInteger),
        Column("normalised_cpu_s", BigInteger),
        Column("updated_at", BigInteger, nullable=False),
    ]
