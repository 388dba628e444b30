"""Compare each site's own counts with what has arrived."""

from typing import Any

from sqlalchemy import Connection

from apel.db import clusters, queries, received
from apel.db.clusters import Cluster
from apel.db.queries import Selection
from apel.messages.safe import compared
from apel.model.times import DAY_S, days_of, month_of, month_text, time_text

COLUMNS = ("site", "month", "submit_host", "counted", "arrived", "state")
AGREES = "agrees"
NO_COUNT = "no count sent"


def compare(conn: Connection, days: range) -> list[dict[str, Any]]:
    days = range(days_of(month_of(days[0])).start, days_of(month_of(days[-1])).stop)
    sites = {
        cluster.name: cluster.site for cluster in clusters.by_id(conn).values() if cluster.remote
    }
    rows: dict[tuple[str, int, str], dict[str, Any]] = {}

    def row_of(record: Any) -> dict[str, Any]:
        key = (
            compared("site", record.site),
            record.month,
            compared("submit_host", record.submit_host),
        )
        new: dict[str, Any] = {"site": sites.get(key[0]), "month": month_text(record.month)}
        new |= {"submit_host": record.submit_host or None, "counted": None, "arrived": 0}
        return rows.setdefault(key, new)

    for total in queries.totals(conn, ("site", "month", "submit_host"), Selection(days)):
        row_of(total)["arrived"] += int(total.jobs)
    for sync in received.syncs(conn):
        if month_of(days[0]) <= sync.month <= month_of(days[-1]):
            row_of(sync)["counted"] = sync.jobs
    return [
        row | {"state": _state(row["counted"], row["arrived"])}
        for _, row in sorted(rows.items())
        if row["site"] and (row["counted"] or row["arrived"])
    ]


def _state(counted: int | None, arrived: int) -> str:
    if counted is None:
        return NO_COUNT
    if counted == arrived:
        return AGREES
    return f"{abs(counted - arrived):,} {'missing' if counted > arrived else 'too many'}"


def quiet_sites(conn: Connection, now: int, after_days: float) -> list[Cluster]:
    return [
        cluster
        for cluster in clusters.by_id(conn).values()
        if cluster.heard_at and now - cluster.heard_at > after_days * DAY_S
    ]


def quiet_text(site: Cluster) -> str:
    return f"{site.site} has gone quiet: it has sent nothing since {time_text(site.heard_at)}"
