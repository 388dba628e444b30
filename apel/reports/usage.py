"""Totals, grouped by any keys."""

from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from sqlalchemy import Connection

from apel.db import queries
from apel.db.queries import Selection
from apel.model.benchmarks import whole
from apel.model.times import date_of, month_of, month_text
from apel.totals.amounts import Amounts

NUMBER_KEYS = ("cores", "nodes")
TIME_KEYS = ("month", "day")
KEYS = (
    "site", *TIME_KEYS, "vo", "vo_group", "vo_role", "user", "group", "dn", "cluster",
    "submit_host", "queue", "account", "project", "infrastructure", "benchmark", *NUMBER_KEYS,
    "glidein_site", "glidein_entry", "glidein_factory",
)  # fmt: skip
FIGURES = (
    "jobs", "wall_s", "cpu_s", "core_s", "scaled_wall_s", "scaled_cpu_s", "normalised_wall_s",
    "normalised_cpu_s", "gpu_s", "efficiency",
)  # fmt: skip
FIGURES_IN_HOURS = (
    "jobs", "wall_hours", "cpu_hours", "core_hours", "efficiency", "gpu_hours",
    "normalised_wall_hours",
)  # fmt: skip


def usage(conn: Connection, keys: Sequence[str], selection: Selection) -> list[dict[str, Any]]:
    """Each row has the keys and FIGURES. Times are whole seconds, and what is missing is None."""
    groups: defaultdict[tuple[Any, ...], list[Any]] = defaultdict(list)
    for row in queries.totals(conn, keys, selection):
        groups[tuple(_value(row, key) for key in keys)].append(row)
    return [
        {key: None if value == "" else value for key, value in zip(keys, values, strict=True)}
        | _figures(groups[values])
        for values in sorted(groups)
    ]


def _value(row: Any, key: str) -> Any:
    if key == "month":
        return month_text(month_of(row.day) if "day" in row._fields else row.month)
    return date_of(row.day).isoformat() if key == "day" else getattr(row, key)


def _figures(rows: Sequence[Any]) -> dict[str, Any]:
    amounts = Amounts()
    for row in rows:
        amounts.add(row)
    wall, cpu, core, gpu = (
        whole(sum(Decimal(getattr(row, name)) for row in rows) / Decimal(1000))
        for name in ("wall_ms", "cpu_ms", "core_ms", "gpu_ms")
    )
    # A site may report 0 cores, which says nothing of how well they were used.
    cpu_on_cores = sum(row.cpu_on_cores_ms or 0 for row in rows) / 1000
    efficiency = round(cpu_on_cores / core, 4) if core else None
    values = amounts.jobs, wall, cpu, core, *amounts.scaled_s(), *amounts.normalised_s(), gpu
    return dict(zip(FIGURES, (*values, efficiency), strict=True))


def hours(seconds: float | None) -> float | None:
    return None if seconds is None else round(seconds / 3600, 2)


def in_hours(row: dict[str, Any]) -> dict[str, Any]:
    """The same row as a person reads it: with FIGURES_IN_HOURS."""
    times = {f"{name[:-2]}_hours": hours(row[name]) for name in FIGURES if name.endswith("_s")}
    return row | times
