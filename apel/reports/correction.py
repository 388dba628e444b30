"""Apply a proposal, and say what difference it made. A plan is this, rolled back."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection

from apel.db import clusters, outbox, totals
from apel.db.queries import Selection
from apel.model.times import month_of, month_text
from apel.policy.model import Policy
from apel.reports.usage import hours, usage
from apel.settings.model import Settings
from apel.totals.apply import apply, proposed
from apel.totals.summariser import summarise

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
NO_RULE = "(no rule)"


@dataclass(slots=True)
class Correction:
    changes: list[str]
    months: list[str] = field(default_factory=list)  # those that were rebuilt
    usage: list[dict[str, Any]] = field(default_factory=list)  # the rows that differ
    rules: list[dict[str, Any]] = field(default_factory=list)
    sealed: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def correct(conn: Connection, settings: Settings) -> Correction:
    summarise(conn)
    proposal = proposed(conn, settings)
    correction = Correction(proposal.changes)
    local = clusters.local(conn)
    if proposal.changes:
        before = _usage(conn, list(local))
        days = apply(conn, proposal)
        correction.months = sorted({month_text(month_of(day)) for day in days})
        correction.usage = _differences(before, _usage(conn, list(local)))
        correction.sealed = sorted(
            {
                month_text(month)
                for n, month in totals.months(conn)
                if n in local and month < local[n].sealed_before
            }
        )
        if one_by_one := days & outbox.digest_bytes_by_day(conn).keys():
            months = ", ".join(sorted({month_text(month_of(day)) for day in one_by_one}))
            correction.warnings.append(
                f"jobs of {months} were sent one by one. An APEL centre cannot withdraw a job "
                "record: one that is left out or moves to another site stays there, and after any "
                "other change its summaries count the job twice until they are rebuilt"
            )
    correction.rules = _rules(conn, proposal.policy)
    return correction


def _usage(conn: Connection, cluster_ids: list[int]) -> dict[tuple[Any, ...], dict[str, Any]]:
    def rows(**where: Any) -> dict[tuple[Any, ...], dict[str, Any]]:
        found = usage(conn, _KEYS, Selection(where={"cluster_id": cluster_ids, **where}))
        return {tuple(row[key] or "" for key in _KEYS): row for row in found}

    published = rows(publish=[True])
    return {
        key: row | {"published_jobs": published[key]["jobs"] if key in published else 0}
        for key, row in rows().items()
    }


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
        conn, ("cluster_id", "month", "rules"), Selection(where={"cluster_id": list(local)})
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
