"""Totals, grouped by any keys."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection

from apel.db import queries
from apel.db.measures import MEASURES, SECONDS
from apel.db.queries import Selection
from apel.db.rows import Total
from apel.model.times import date_of, month_of, month_text
from apel.totals.usage import Usage

NUMBER_KEYS = ("cores", "nodes")
TIME_KEYS = ("month", "day")
KEYS = (
    "site", *TIME_KEYS, "vo", "vo_group", "vo_role", "user", "group", "dn", "cluster",
    "submit_host", "queue", "account", "project", "infrastructure", "benchmark", *NUMBER_KEYS,
    "glidein_site", "glidein_entry", "glidein_factory",
)  # fmt: skip
FIGURES = tuple(MEASURES)
FIGURES_IN_HOURS = (
    "jobs", "wall_hours", "cpu_hours", "core_hours", "efficiency", "gpu_hours",
    "normalised_wall_hours",
)  # fmt: skip


def usage(conn: Connection, keys: Sequence[str], selection: Selection) -> list[dict[str, Any]]:
    """Each row has the keys and FIGURES. Times are whole seconds, and what is missing is None."""
    groups: defaultdict[tuple[Any, ...], list[Total]] = defaultdict(list)
    for row in queries.totals(conn, keys, selection, FIGURES):
        groups[tuple(_value(row, key) for key in keys)].append(row)
    return [
        {key: None if value == "" else value for key, value in zip(keys, values, strict=True)}
        | _figures(Usage(groups[values]))
        for values in sorted(groups)
    ]


def _value(row: Any, key: str) -> Any:
    if key == "month":
        return month_text(month_of(row.day) if "day" in row._fields else row.month)
    return date_of(row.day).isoformat() if key == "day" else getattr(row, key)


def _figures(found: Usage) -> dict[str, Any]:
    return {name: found[name] for name in FIGURES}


def hours(seconds: float | None) -> float | None:
    return None if seconds is None else round(seconds / 3600, 2)


def in_hours(row: dict[str, Any]) -> dict[str, Any]:
    """The same row as a person reads it: with FIGURES_IN_HOURS."""
    times = {
        f"{name[:-2]}_hours": hours(row[name]) for name in FIGURES if MEASURES[name].unit == SECONDS
    }
    return row | times
