"""Totals, grouped by any keys."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import Any

from sqlalchemy import Connection

from apel.db import clusters, policies, queries, received
from apel.db.measures import MEASURES, SECONDS
from apel.db.queries import Selection
from apel.db.rows import Total
from apel.model.events import JOB_OUTCOMES
from apel.model.text import counted
from apel.model.times import date_of, month_of, month_text
from apel.policy.departments import LEVEL
from apel.totals.usage import Usage

DEPTHS = {f"department{depth}": depth for depth in range(1, 7)}
NUMBER_KEYS = ("cores", "nodes")
TIME_KEYS = ("year", "month", "day")
KEYS = (
    "site", *TIME_KEYS, "vo", "vo_group", "vo_role", "user", "group", "dn", "cluster",
    "submit_host", "queue", "account", "project", "infrastructure", "benchmark", *NUMBER_KEYS,
    "glidein_site", "glidein_entry", "glidein_factory", "outcome", "qos", "gpu_model", "issuer",
    "department", *DEPTHS,
)  # fmt: skip
# The columns of CSV and JSON, unless others are chosen.
FIGURES = tuple(MEASURES)[: list(MEASURES).index("mean_wait_s")]
FIGURES_IN_HOURS = (
    "jobs", "wall_hours", "cpu_hours", "core_hours", "efficiency", "gpu_hours",
    "normalised_wall_hours",
)  # fmt: skip

Key = tuple[Any, ...]


def usage(
    conn: Connection,
    keys: Sequence[str],
    selection: Selection,
    figures: Sequence[str] = FIGURES,
    spread: bool = False,
) -> list[dict[str, Any]]:
    """Each row has the keys and the figures, each rounded once. What is missing is None."""
    sums = [name for name in figures if not MEASURES[name].percentile]
    ranked = {name: _percentiles(conn, keys, selection, name, figures) for name in _firsts(figures)}
    percentiles = {name: found for each in ranked.values() for name, found in each.items()}
    return [
        {key: None if value == "" else value for key, value in zip(keys, values, strict=True)}
        | {
            name: percentiles[name].get(values) if name in percentiles else found[name]
            for name in figures
        }
        for values, found in grouped(conn, keys, selection, sums, spread).items()
    ]


def grouped(
    conn: Connection,
    keys: Sequence[str],
    selection: Selection,
    figures: Collection[str],
    spread: bool = False,
) -> dict[Key, Usage]:
    """In order of the keys' values, and not yet rounded. A missing value of a key is ""."""
    columns = dict.fromkeys(map(_column, keys))
    readers = [(_column(key), _reader(key)) for key in keys]
    groups: defaultdict[Key, list[Total]] = defaultdict(list)
    for row in queries.totals(conn, list(columns), selection, {"jobs", *figures}, spread):
        groups[tuple(read(_stored(row, column)) for column, read in readers)].append(row)
    return {values: Usage(groups[values]) for values in sorted(groups)}


def _column(key: str) -> str:
    return "month" if key == "year" else "department" if key in DEPTHS else key


def _stored(row: Total, column: str) -> Any:
    """Daily rows have no month."""
    return month_of(row.day) if column == "month" and hasattr(row, "day") else getattr(row, column)


def _reader(key: str) -> Callable[[Any], Any]:
    """What turns a column's value into the key's."""
    readers: dict[str, Callable[[Any], Any]] = {
        "year": lambda month: str(month // 100),
        "month": month_text,
        "day": lambda day: date_of(day).isoformat(),
        "outcome": ("", *JOB_OUTCOMES).__getitem__,
    }
    if key in DEPTHS:
        return cache(lambda path: LEVEL.join(path.split(LEVEL)[: DEPTHS[key]]))
    return cache(readers[key]) if key in readers else lambda value: value


def _firsts(figures: Sequence[str]) -> list[str]:
    """One percentile for each quantity, whose values need be read only once."""
    return list({MEASURES[n].terms: n for n in figures if MEASURES[n].percentile}.values())


def _percentiles(
    conn: Connection, keys: Sequence[str], selection: Selection, first: str, figures: Sequence[str]
) -> dict[str, dict[Key, int]]:
    """By nearest rank, so each is some job's own value. They come from the events."""
    columns, readers = list(map(_column, keys)), list(map(_reader, keys))

    @cache
    def key_of(*stored: Any) -> Key:
        parts = zip(columns, readers, stored, strict=True)
        return tuple(
            read(month_of(each) if name == "month" else each) for name, read, each in parts
        )

    groups: defaultdict[Key, array[int]] = defaultdict(lambda: array("q"))
    for *stored, value in queries.values(conn, columns, selection, first):
        groups[key_of(*stored)].append(value)
    alike = [MEASURES[name] for name in figures if MEASURES[name].terms == MEASURES[first].terms]
    found: dict[str, dict[Key, int]] = {each.name: {} for each in alike if each.percentile}
    for key, values in groups.items():
        seen = 0
        for value, count in sorted(Counter(values).items()):
            seen += count
            for name, by_key in found.items():
                if 100 * seen >= MEASURES[name].percentile * len(values):
                    by_key.setdefault(key, value)
    return found


def notes(
    conn: Connection,
    keys: Sequence[str],
    selection: Selection,
    figures: Sequence[str] = FIGURES,
    spread: bool = False,
) -> list[str]:
    """What these figures leave out, or rest on."""
    said = []
    if spread and (months := queries.unspread_months(conn, selection.days)):
        said.append(f"usage of {_listed(months)} has no single jobs, and stays on its last day")
    if spread and received.has_summaries(conn):
        said.append("summaries that sites sent cannot be spread, and stay in their month")
    if _firsts(figures):
        known = clusters.by_id(conn)
        rows = queries.totals(conn, ("cluster_id", "month"), selection, ["jobs"])
        sealed = {
            month
            for row in rows
            if (month := _stored(row, "month")) < known[row.cluster_id].sealed_before
        }
        if sealed:
            said.append(f"percentiles leave out {_listed(sealed)}, whose jobs have been pruned")
    return said + _coverage(conn, keys, selection, figures, spread)


def _coverage(
    conn: Connection,
    keys: Sequence[str],
    selection: Selection,
    figures: Sequence[str],
    spread: bool,
) -> list[str]:
    """Nothing is said of a figure that is wholly missing: that shows."""
    lacking = {"cost": "price", "energy_kwh": "watts", "co2_kg": "watts or carbon intensity"}
    wanted = [name for name in lacking if name in figures]
    by_department = "department" in map(_column, keys)
    if not (by_department or (wanted and queries.any_cost_or_energy(conn))):
        return []
    parts = "measured_kwh", "estimated_kwh"
    groups = grouped(conn, ["department"], selection, [*wanted, *parts], spread)
    total = Usage.of(groups.values())
    said = [
        f"{name} leaves out usage that has no {lacking[name]} in the policy"
        for name in wanted
        if total[name] is not None and total.lacks(name)
    ]
    if {"energy_kwh", "co2_kg"} & set(wanted) and any(total[name] for name in parts):
        measured, estimated = (total[name] or 0 for name in parts)
        said.append(f"energy: {measured:,.1f} kWh measured, and {estimated:,.1f} kWh estimated")
    if by_department and ("",) in groups and (jobs := groups["",].whole("jobs")):
        said.append(f"{counted(jobs, 'job belongs', 'jobs belong')} to no department")
    return said


def _listed(months: Collection[int]) -> str:
    return " to ".join(dict.fromkeys(map(month_text, (min(months), max(months)))))


def currency(conn: Connection) -> str:
    """That of the prices in force, or "" if they name none."""
    return policies.in_force(conn).currency


def hours(seconds: float | None) -> float | None:
    """To two places."""
    return None if seconds is None else round(seconds / 3600, 2)


def in_hours(row: dict[str, Any]) -> dict[str, Any]:
    """The same row, with each time also as NAME_hours."""
    times = (name for name in row if name in MEASURES and MEASURES[name].unit == SECONDS)
    return row | {f"{name[:-2]}_hours": hours(row[name]) for name in times}
