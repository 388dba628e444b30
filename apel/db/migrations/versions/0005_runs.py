"""Add the history of runs."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "runs",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("host", sa.Text, nullable=False),
        sa.Column("command", sa.Text, nullable=False),
        sa.Column("started", sa.BigInteger, nullable=False),
        sa.Column("ended", sa.BigInteger),
        sa.Column("status", sa.Integer),
        sa.Column("stored", sa.BigInteger),
        sa.Column("rejected", sa.BigInteger),
        sa.Column("messages", sa.BigInteger),
        sa.Column("held", sa.BigInteger),
        sa.Column("problem", sa.Text, nullable=False),
    )
