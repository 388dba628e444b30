"""Apply a proposal, and say what difference it made. A plan is this, rolled back."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection

from apel.db import clusters, outbox, policies, totals
from apel.db.queries import Selection
from apel.model.times import month_of, month_text
from apel.policy.model import Policy
from apel.reports.usage import grouped, hours, usage
from apel.settings.model import Settings
from apel.totals.apply import apply, proposed
from apel.totals.summariser import summarise
from apel.totals.usage import Usage

_KEYS = ("month", "site", "vo")
_MEASURES = (
    "jobs",
    "published_jobs",
    "wall_hours",
    "core_hours",
    "normalised_wall_hours",
    "normalised_cpu_hours",
)
USAGE_COLUMNS = (*_KEYS, *(f"{name}_{when}" for name in _MEASURES for when in ("before", "after")))
RULE_COLUMNS = ("rule", "matches", "decides", "alone", "core_hours")
COST_KEYS = ("department", "vo")
COSTS = ("cost", "energy_kwh", "co2_kg")
NO_RULE = "(no rule)"


@dataclass(slots=True)
class Correction:
    changes: list[str]
    months: list[str] = field(default_factory=list)  # those that were rebuilt
    usage: list[dict[str, Any]] = field(default_factory=list)  # the rows that differ
    rules: list[dict[str, Any]] = field(default_factory=list)
    sealed: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    costs: list[dict[str, Any]] = field(default_factory=list)  # who pays or emits otherwise


def correct(conn: Connection, settings: Settings) -> Correction:
    summarise(conn)
    proposal = proposed(conn, settings)
    correction = Correction(proposal.changes)
    local = clusters.local(conn)
    if proposal.changes:
        in_force = policies.in_force(conn)
        published = proposal.changes_messages(in_force)
        costed = any(each != each.for_messages for each in (in_force, proposal.policy))
        before, spent = _usage(conn, list(local)), _costs(conn, list(local)) if costed else {}
        days = apply(conn, proposal)
        correction.months = sorted({month_text(month_of(day)) for day in days})
        correction.usage = _differences(before, _usage(conn, list(local)))
        if costed:
            correction.costs = _cost_differences(spent, _costs(conn, list(local)))
        correction.sealed = sorted(
            {
                month_text(month)
                for n, month in totals.months(conn)
                if n in local and month < local[n].sealed_before
            }
        )
        if published and (one_by_one := days & outbox.digest_bytes_by_day(conn).keys()):
            months = ", ".join(sorted({month_text(month_of(day)) for day in one_by_one}))
            correction.warnings.append(
                f"jobs of {months} were sent one by one. An APEL centre cannot withdraw a job "
                "record: one that is left out or moves to another site stays there, and after any "
                "other change its summaries count the job twice until they are rebuilt. "
                "For an apel centre, run `apel send --month` for each"
            )
    correction.rules = _rules(conn, proposal.policy)
    return correction


def _usage(conn: Connection, cluster_ids: list[int]) -> dict[tuple[Any, ...], dict[str, Any]]:
    figures = [name.replace("_hours", "_s") for name in _MEASURES if name != "published_jobs"]
    selection = Selection(where={"cluster_id": cluster_ids})
    parts: defaultdict[tuple[Any, ...], dict[bool, Usage]] = defaultdict(dict)
    for (*key, publish), found in grouped(conn, (*_KEYS, "publish"), selection, figures).items():
        parts[tuple(key)][publish] = found
    return {
        key: {name: Usage.of(found.values())[name] for name in figures}
        | {"published_jobs": found[True]["jobs"] if True in found else 0}
        for key, found in parts.items()
    }


def _costs(conn: Connection, cluster_ids: list[int]) -> dict[tuple[Any, ...], Usage]:
    return grouped(conn, COST_KEYS, Selection(where={"cluster_id": cluster_ids}), COSTS)


def _cost_differences(before: dict[Any, Usage], after: dict[Any, Usage]) -> list[dict[str, Any]]:
    rows = []
    for key in sorted(before.keys() | after.keys()):
        was, now = before.get(key, Usage([])), after.get(key, Usage([]))
        if any(was[name] != now[name] for name in ("jobs", *COSTS)):
            row: dict[str, Any] = {
                name: value or None for name, value in zip(COST_KEYS, key, strict=True)
            }
            for name in "jobs", *COSTS:
                row |= {f"{name}_before": was[name], f"{name}_after": now[name]}
            rows.append(row)
    return rows


def _differences(
    before: dict[Any, dict[str, Any]], after: dict[Any, dict[str, Any]]
) -> list[dict[str, Any]]:
    rows = []
    for key in sorted(before.keys() | after.keys()):
        if before.get(key) != after.get(key):
            row: dict[str, Any] = {
                name: value or None for name, value in zip(_KEYS, key, strict=True)
            }
            for name in _MEASURES:
                for when, figures in ("before", before.get(key, {})), ("after", after.get(key, {})):
                    is_time = name.endswith("hours")
                    value = figures.get(name.replace("_hours", "_s"), 0)
                    row[f"{name}_{when}"] = hours(value) if is_time else value
            rows.append(row)
    return rows


def _rules(conn: Connection, policy: Policy) -> list[dict[str, Any]]:
    """Jobs that each rule matches, matches first, and matches alone, in months that are open."""
    counts: dict[str, defaultdict[str, int]] = {
        name: defaultdict(int) for name in (*(rule.name for rule in policy.rules), NO_RULE)
    }
    local = clusters.local(conn)
    for row in usage(
        conn,
        ("cluster_id", "month", "rules"),
        Selection(where={"cluster_id": list(local)}),
        ("jobs", "core_s"),
    ):
        if row["month"] >= month_text(local[row["cluster_id"]].sealed_before):
            names = (row["rules"] or NO_RULE).split("\n")
            for name in names:
                counts[name]["matches"] += row["jobs"]
            counts[names[0]]["decides"] += row["jobs"]
            counts[names[0]]["core_s"] += row["core_s"]
            counts[names[0]]["alone"] += row["jobs"] if len(names) == 1 else 0
    return [
        {
            "rule": name,
            **{key: count[key] for key in RULE_COLUMNS[1:4]},
            "core_hours": hours(count["core_s"]),
        }
        for name, count in counts.items()
    ]
