"""Each month's jobs from read to sent, and the state of everything else, from stored totals."""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection

from apel.db import audit, outbox, queries, rejects, runs, schema
from apel.db.audit import OUTCOMES, WITHDRAWN
from apel.db.queries import Selection
from apel.db.runs import Run
from apel.health.findings import findings
from apel.health.model import Books, Finding, Level
from apel.model.times import month_text
from apel.reports.gauges import Gauge, gauges
from apel.reports.reader import Reader
from apel.settings.model import Settings

STAGES = ("read", "duplicate", "skipped", "stored", "attributed", "benchmarked", "sent")


@dataclass(frozen=True, slots=True, kw_only=True)
class Status:
    """All that `apel status` shows. The findings stand gravest first."""

    findings: list[Finding]
    months: list[dict[str, Any]] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)
    sources: list[audit.SourceRow] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)  # the newest first
    usage: list[Gauge] = field(default_factory=list)

    @property
    def level(self) -> Level:
        return max((finding.level for finding in self.findings), default=Level.OK)


def status(conn: Connection, settings: Settings, *, with_usage: bool = False) -> Status:
    """`with_usage` adds the hours and pledges that only metrics show."""
    usage = queries.totals(
        conn,
        ("month", "cluster_id", "site", "vo", "infrastructure", "publish", "joined"),
        Selection(),
    )
    counts = {
        "rejects": rejects.count(conn, schema.rejects),
        "conflicts": rejects.count(conn, schema.conflicts),
        "refused_messages": rejects.count(conn, schema.refused),
        "waiting_messages": len(outbox.listed(conn, waiting_only=True)),
    }
    lately, now = runs.newest_first(conn), int(time.time())
    books = Books(conn=conn, settings=settings, usage=usage, counts=counts, runs=lately, now=now)
    return Status(
        months=_months(conn, usage),
        findings=sorted(findings(books), key=lambda each: -each.level),
        counts=counts,
        sources=audit.all_sources(conn),
        runs=lately,
        usage=gauges(Reader(conn, settings)) if with_usage else [],
    )


def _months(conn: Connection, usage: Any) -> list[dict[str, Any]]:
    months: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for count in audit.all_counts(conn):
        if count.month and count.reason != audit.PART:
            stages = months[count.month]
            stages["read"] += count.records if count.outcome in OUTCOMES else 0
            if count.outcome != "stored":
                stages["duplicate" if count.outcome == WITHDRAWN else count.outcome] += (
                    count.records
                )
    for row in usage:
        stages, jobs = months[row.month], int(row.jobs)
        stages["stored"] += jobs
        stages["attributed"] += jobs if row.vo else 0
        stages["benchmarked"] += (
            jobs if row.score is not None or row.normalised_wall_s is not None else 0
        )
    for month, jobs in outbox.jobs_sent(conn).items():
        months[month]["sent"] = jobs
    return [
        {"month": month_text(month), **{stage: months[month][stage] for stage in STAGES}}
        for month in sorted(months)
    ]
