"""Hosts, in buckets of equal score and multipliers."""

from collections import defaultdict
from typing import Any

from sqlalchemy import Connection

from apel.db import queries
from apel.db.queries import Selection
from apel.policy.normalisation import Normalisation
from apel.totals.usage import Usage

_FIGURES = ("jobs", "core_s", "cpu_s")
COLUMNS = (*Normalisation._fields, "host_count", *_FIGURES, "hosts")


def buckets(conn: Connection, selection: Selection) -> list[dict[str, Any]]:
    """Those with no benchmark come first. A host whose rate has changed is in several."""
    groups = defaultdict(list)
    for row in queries.by_host(conn, selection, _FIGURES):
        groups[Normalisation(row.benchmark, row.score, row.cpu_factor, row.wall_factor)].append(row)
    return [
        rate._asdict()
        | {
            "benchmark": rate.benchmark or None,
            "host_count": len(rows),
            **{name: Usage(rows)[name] for name in _FIGURES},
            "hosts": sorted(row.host or "(not logged)" for row in rows),
        }
        for rate, rows in sorted(
            groups.items(), key=lambda item: item[0]._replace(score=item[0].score or 0)
        )
    ]
