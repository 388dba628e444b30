"""Record what APEL has sent, so that only what differs from it leaves."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from itertools import repeat
from math import inf
from types import SimpleNamespace
from typing import Any

from sqlalchemy import Connection

from apel.db import clusters, outbox, totals
from apel.legacy.mariadb import JobKey
from apel.messages.kinds import KINDS, Kind
from apel.messages.records import Job, Record, Summary, Sync
from apel.model.times import DAY_S
from apel.settings.links import Publishing
from apel.totals.summaries import summaries
from apel.unloader import jobs
from apel.unloader.choice import is_wanted, why_held
from apel.unloader.summaries import Records, keyed, note_published, sync_counts
from apel.unloader.writer import Writer


def _publishers(conn: Connection, options: Publishing) -> list[int]:
    return list(clusters.by_id(conn) if options.forward_received else clusters.local(conn))


def own_summaries(conn: Connection, options: Publishing, month: int) -> list[Summary]:
    """Those that would be published from here."""
    usage = totals.usage(conn, month, _publishers(conn, options))
    wanted = (row for row in usage if is_wanted(row, options) and not why_held(row))
    return summaries(wanted, month, KINDS[options.messages].family, options.withhold_dns)


def note_summaries(conn: Connection, options: Publishing, theirs: Iterable[Summary]) -> None:
    """What has been published from here since stays as it is noted."""
    by_month = defaultdict(list)
    for summary in theirs:
        if is_wanted(SimpleNamespace(publish=True, **summary._asdict()), options):
            by_month[summary.month].append(summary)
    for month, found in by_month.items():
        ours = _records(options, own_summaries(conn, options, month))
        known = outbox.published_in(conn, month)
        noted = {
            # Ours may differ in what a centre does not keep, such as case.
            digest: ours[digest]
            if digest in ours and _figures(ours[digest][1]) == _figures(record)
            else (kind, record)
            for digest, (kind, record) in _records(options, found).items()
            if digest not in known or known[digest].message_id is None
        }
        note_published(Writer(conn, options), month, noted, repeat(None))


def _records(options: Publishing, found: list[Summary]) -> Records:
    kind = KINDS[options.messages]
    # With withhold_dns, APEL refuses to unload summaries.
    records = {} if kind.family == "jobs" or options.withhold_dns else keyed(kind, found)
    return records | (keyed(KINDS["sync"], sync_counts(found)) if options.sync else {})


def _figures(record: Summary | Sync) -> tuple[int, ...]:
    return (
        (record.jobs,) if isinstance(record, Sync) else (record.jobs, record.wall_s, record.cpu_s)
    )


class _AlreadySent(Writer):
    """Takes only the jobs that APEL has sent, and queues nothing."""

    was_sent: Callable[[Job], bool]

    def accepts(self, kind: Kind, record: Record, month: int, what: str, jobs: int) -> bool:
        return isinstance(record, Job) and self.was_sent(record)

    def queue(self, kind: Kind, month: int, records: Iterable[Record]) -> list[tuple[Any, int]]:
        count = sum(1 for _ in records)
        return [(None, count)] if count else []


def note_jobs(
    conn: Connection, options: Publishing, days: Collection[int], unsent: Collection[JobKey]
) -> None:
    """The unsent jobs leave under APEL's ids, and so replace whatever a centre has of them."""
    if KINDS[options.messages].family != "jobs":
        return
    known = clusters.by_id(conn, _publishers(conn, options)).values()
    # The day of a cut-over may also hold jobs from the logs, which APEL never saw.
    cutovers = {each.name: each.cutover for each in known if each.cutover and not each.remote}
    writer = _AlreadySent(conn, options)
    writer.was_sent = lambda job: (
        job.ended < cutovers.get(job.cluster, inf) and (job.job, job.ended) not in unsent
    )
    for day in sorted(days):
        imported = [each.id for each in known if each.remote or day * DAY_S < each.cutover]
        if imported and not outbox.jobs_published(conn, day):
            jobs.queue_day(writer, day, imported, has_parts=False, again=False)
