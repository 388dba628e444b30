"""Where each record went, as rows."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from sqlalchemy import Connection

from apel.db import audit, clusters, logs, received, rejects, submissions
from apel.db.audit import OUTCOMES, WITHDRAWN
from apel.ingest.multipliers import owed_since
from apel.model.text import counted, decode, storable
from apel.model.times import month_text, time_text

SOURCE_COLUMNS = (
    "source", "host", "clusters", "read", *OUTCOMES, WITHDRAWN, "skipped_by_reason", "last_run",
    "last_job", "problem", "last_end",
)  # fmt: skip
REJECT_COLUMNS = ("id", "source", "file", "line", "reason", "since", "record")
CONFLICT_COLUMNS = (
    "id", "cluster", "job", "ended", "stored_wall_s", "wall_s", "stored_cpu_s", "cpu_s",
    "file", "line",
)  # fmt: skip
UNMATCHED_COLUMNS = ("job", "time", "dn", "fqan", "ce", "file", "line")
MESSAGE_MARK = "m"  # before the id of a refused message
_SHOWN_BYTES = 2000


def sources(conn: Connection) -> Iterator[dict[str, Any]]:
    by_source = defaultdict(list)
    for count in audit.all_counts(conn):
        by_source[count.source_id].append(count)
    last_ends = logs.last_ends(conn)
    for source in audit.all_sources(conn):
        totals: Counter[str] = Counter()
        skipped: Counter[str] = Counter()
        for count in by_source[source.id]:
            totals[count.outcome] += count.records
            skipped[count.reason] += count.records if count.outcome == "skipped" else 0
        yield {
            "source": source.name,
            "host": source.host or None,
            "clusters": ", ".join(sorted({count.cluster for count in by_source[source.id]}))
            or None,
            "read": sum(totals[outcome] for outcome in OUTCOMES),
            **{outcome: totals[outcome] for outcome in (*OUTCOMES, WITHDRAWN)},
            "skipped_by_reason": dict((+skipped).most_common()),
            "last_run": time_text(source.last_run),
            "last_job": time_text(source.last_job_at),
            "problem": source.problem or None,
            "last_end": time_text(last_ends.get(source.id)),
        }


def warnings(conn: Connection) -> Iterator[tuple[str, str]]:
    """What reading has left in doubt until someone acts: each a topic and a text."""
    if late := audit.late_records(conn):
        records = counted(sum(each.records for each in late), "record")
        months = ", ".join(map(month_text, sorted({each.month for each in late})))
        yield (
            "sealed_records",
            f"{records} of {months} came after the month was sealed, and could not be counted; "
            "see `apel verify`, then run `apel sources --dismiss-sealed`",
        )
    for cluster in clusters.local(conn).values():
        if owed_since(conn, cluster.id) is not None:
            yield (
                "qhost",
                f"qhost has never answered for {cluster.name}, so its jobs are not scaled yet; "
                "see `apel check`, or set `qhost = off`",
            )


def set_aside(conn: Connection) -> Iterator[dict[str, Any]]:
    """Rejected records, and then refused messages."""
    values: tuple[Any, ...]
    for row in rejects.kept_records(conn):
        record = storable(decode(row.record[:_SHOWN_BYTES]))
        values = (
            str(row.id),
            row.source,
            row.path,
            row.line,
            row.reason,
            time_text(row.read_at),
            record,
        )
        yield dict(zip(REJECT_COLUMNS, values, strict=True))
    for message in received.refusals(conn):
        since = time_text(message.arrived_ms // 1000)
        values = (
            f"{MESSAGE_MARK}{message.id}",
            "(received)",
            message.name,
            None,
            message.reason,
            since,
            None,
        )
        yield dict(zip(REJECT_COLUMNS, values, strict=True))


def conflicts(conn: Connection) -> Iterator[dict[str, Any]]:
    for row in rejects.kept_conflicts(conn):
        times = row.stored_wall_ms, row.wall_ms, row.stored_cpu_ms, row.cpu_ms
        values = (
            row.id,
            row.cluster,
            row.job,
            time_text(row.ended),
            *(ms and ms / 1000 for ms in times),
        )
        yield dict(zip(CONFLICT_COLUMNS, (*values, row.path, row.line), strict=True))


def unmatched(conn: Connection) -> Iterator[dict[str, Any]]:
    for row in submissions.unmatched(conn):
        who = row.ce_dn or None, row.ce_fqan or None, row.ce_id or None
        values = row.job, time_text(row.time), *who, row.path, row.line
        yield dict(zip(UNMATCHED_COLUMNS, values, strict=True))
