"""More facts about each job, a CPU time that may be missing, checksums of logs, and skipped jobs.

BLAH lines are kept under the spelling by which they join their jobs.
"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.execute("DROP INDEX IF EXISTS events_job")  # it is made again where it is still needed
    with op.batch_alter_table("events", table_kwargs={"sqlite_with_rowid": False}) as events:
        events.alter_column("cpu_ms", existing_type=sa.BigInteger, nullable=True)
        for name, kind in (
            ("submitted", sa.BigInteger),
            ("eligible", sa.BigInteger),
            ("requested_kib", sa.BigInteger),
            ("energy_j", sa.BigInteger),
            ("requested_wall_s", sa.Integer),
            ("exit_code", sa.Integer),
            ("signal", sa.Integer),
            ("outcome", sa.SmallInteger),
        ):
            events.add_column(sa.Column(name, kind))
        for name in ("partial", "merged"):
            events.add_column(
                sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())
            )
        events.add_column(sa.Column("name", sa.Text))
    with op.batch_alter_table("conflicts") as conflicts:
        for name in ("cpu_ms", "stored_cpu_ms"):
            conflicts.alter_column(name, existing_type=sa.BigInteger, nullable=True)
    for table, name in ("identities", "qos"), ("identities", "gpu_model"), ("logs", "sums"):
        op.add_column(table, sa.Column(name, sa.Text, nullable=False, server_default=""))
    op.create_index("logs_path", "logs", ["path"])
    op.create_table(
        "skips",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("job", sa.Text, nullable=False),
        sa.Column("ended", sa.BigInteger),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("log_id", sa.Integer, nullable=False),
        sa.Column("line", sa.BigInteger, nullable=False),
    )
    op.add_column("submissions", sa.Column("logged_job", sa.Text))
    _respell_submissions()


def _respell_submissions() -> None:
    if op.get_bind().dialect.name == "postgresql":
        lower, has_date = 'lower(job COLLATE "C")', "job ~ '#.*#'"
    else:
        lower, has_date = "lower(job)", "job GLOB '*#*#*'"
    spelling = f"CASE WHEN {has_date} THEN rtrim({lower}, '0123456789') ELSE {lower} END"
    others = "time, cluster_id, identity_id, log_id, line, read_day"
    op.execute(
        f"INSERT INTO submissions (job, logged_job, {others}) SELECT {spelling}, job, {others} "
        f"FROM submissions WHERE job <> {spelling} ON CONFLICT DO NOTHING"
    )
    op.execute(f"DELETE FROM submissions WHERE job <> {spelling}")
