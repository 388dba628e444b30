"""Outcomes, waits, requests, energy, prices, departments and spread usage in the totals.

Days that still have their events are noted as dirty, and gain all this when next summarised.
"""

from functools import partial
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_column: partial[sa.Column[Any]] = partial(sa.Column, nullable=False)


def upgrade() -> None:
    _widen_policy()
    _widen_totals()
    for table, time in ("daily_spread", "day"), ("monthly_spread", "month"):
        numbers = time, "ran", "cluster_id", "owner_id", "rate_id", "cores", "nodes"
        columns = (_column(name, sa.Integer) for name in numbers)
        op.create_table(table, *columns, _outcome(), *_spread_sums())
        op.create_index(f"{table}_{time}_cluster_id", table, [time, "cluster_id"])
    _add_overview()
    _note_open_days()


def _outcome() -> sa.Column[Any]:
    return _column("outcome", sa.SmallInteger, server_default="0")


def _spread_sums() -> list[sa.Column[Any]]:
    return [
        _column("wall_ms", sa.BigInteger),
        _column("gpu_ms", sa.Double),
        sa.Column("cpu_ms", sa.BigInteger),
        *(sa.Column(name, sa.Double) for name in ("requested_kib_ms", "energy_j", "series_co2_g")),
    ]


def _other_sums() -> list[sa.Column[Any]]:
    return [
        sa.Column("wait_s", sa.BigInteger),
        sa.Column("requested_wall_s", sa.BigInteger),
        sa.Column("used_kib_ms", sa.Double),
    ]


def _widen_policy() -> None:
    for name in "qos", "gpu_model", "issuer", "department":
        op.add_column("owners", _column(name, sa.Text, server_default=""))
    for name in "core_price", "gpu_price", "gib_price", "core_watts", "gpu_watts", "g_per_kwh":
        op.add_column("rates", sa.Column(name, sa.Double))
    op.add_column("rates", _column("pue", sa.Double, server_default="1"))
    op.add_column("rates", _column("carbon_series", sa.Text, server_default=""))
    op.create_table(
        "owner_spans",
        *(_column(name, sa.Integer) for name in ("identity_id", "since", "until", "owner_id")),
        sa.PrimaryKeyConstraint("identity_id", "since"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "carbon_hours",
        _column("series", sa.Text),
        *(_column(name, sa.Integer) for name in ("hour", "place")),
        *(_column(name, sa.Double) for name in ("earlier", "g_per_kwh")),
        sa.PrimaryKeyConstraint("series", "hour"),
        sqlite_with_rowid=False,
    )


def _widen_totals() -> None:
    for name in "daily_totals", "monthly_totals":
        with op.batch_alter_table(name) as table:
            table.alter_column("cpu_ms", existing_type=sa.BigInteger, nullable=True)
            table.alter_column("jobs", existing_type=sa.BigInteger, server_default="0")
            for column in _outcome(), *_spread_sums()[3:], *_other_sums():
                table.add_column(column)
    op.add_column("daily_totals", _column("is_spread", sa.Boolean, server_default=sa.false()))


def _add_overview() -> None:
    op.create_table(
        "overview",
        *(_column(name, sa.Integer) for name in ("day", "cluster_id", "rate_id", "cores")),
        sa.Column("ran", sa.Integer),
        *(_column(name, sa.Text) for name in ("site", "cluster", "vo", "infrastructure")),
        _column("publish", sa.Boolean),
        _column("department", sa.Text),
        _column("outcome", sa.SmallInteger),
        sa.Column("is_spread", sa.Boolean),
        _column("core_ms", sa.Double),
        *_spread_sums(),
        _column("jobs", sa.BigInteger, server_default="0"),
        *_other_sums(),
    )
    op.create_index("overview_day_cluster_id", "overview", ["day", "cluster_id"])
    key = "day, cluster_id, site, cluster, vo, infrastructure, publish, department, rate_id"
    key += ", outcome, is_spread"
    any_cores = "CASE WHEN cores > 0 THEN 1 ELSE 0 END"
    op.execute(
        f"INSERT INTO overview ({key}, cores, jobs, wall_ms, cpu_ms, gpu_ms, core_ms) "
        f"SELECT {key}, {any_cores}, sum(jobs), sum(wall_ms), sum(cpu_ms), sum(gpu_ms), "
        "sum(CAST(wall_ms AS DOUBLE PRECISION) * cores) "
        f"FROM daily_totals JOIN owners ON owners.id = owner_id GROUP BY {key}, {any_cores}"
    )


def _note_open_days() -> None:
    op.execute("UPDATE identities SET owner_id = NULL WHERE issuer <> '' OR orig_issuer <> ''")
    op.execute(
        "INSERT INTO marks (cluster_id, day) SELECT DISTINCT cluster_id, day FROM overview "
        "WHERE EXISTS (SELECT 1 FROM events WHERE events.cluster_id = overview.cluster_id "
        "AND ended >= day * CAST(86400 AS BIGINT) AND ended < (day + 1) * CAST(86400 AS BIGINT))"
    )
