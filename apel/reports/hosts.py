"""Hosts, in buckets of equal score and multipliers."""

from collections import defaultdict
from typing import Any

from sqlalchemy import Connection

from apel.db import queries
from apel.db.queries import Selection
from apel.policy.normalisation import Normalisation

COLUMNS = (*Normalisation._fields, "host_count", "jobs", "core_s", "cpu_s", "hosts")


def buckets(conn: Connection, selection: Selection) -> list[dict[str, Any]]:
    """Those with no benchmark come first. A host whose rate has changed is in several."""
    groups = defaultdict(list)
    for row in queries.by_host(conn, selection):
        groups[Normalisation(row.benchmark, row.score, row.cpu_factor, row.wall_factor)].append(row)
    return [
        rate._asdict()
        | {
            "benchmark": rate.benchmark or None,
            "host_count": len(rows),
            "jobs": sum(row.jobs for row in rows),
            "core_s": round(sum(row.core_ms for row in rows) / 1000),
            "cpu_s": round(sum(row.cpu_ms for row in rows) / 1000),
            "hosts": sorted(row.host or "(not logged)" for row in rows),
        }
        for rate, rows in sorted(
            groups.items(), key=lambda item: item[0]._replace(score=item[0].score or 0)
        )
    ]
