"""Queue a day's jobs, one record each, where they differ from those sent."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice
from operator import attrgetter

from apel.db import clusters, erased, outbox, queries, totals
from apel.db.outbox import PublishedDay
from apel.db.queries import Selection
from apel.db.rows import RatedEvent
from apel.messages.checksum import Checksum
from apel.messages.kinds import KINDS
from apel.messages.records import Job
from apel.messages.rules import fitting_memory
from apel.messages.safe import centre_key
from apel.model.benchmarks import exact
from apel.model.digests import digest
from apel.model.times import month_of
from apel.totals.merge import origin
from apel.totals.summaries import WITHHELD
from apel.totals.usage import Usage
from apel.unloader import parts
from apel.unloader.choice import is_wanted, why_held
from apel.unloader.writer import Writer

DIGEST_BYTES = 8
_PAGE = 5000


def queue_day(
    writer: Writer, day: int, cluster_ids: Sequence[int], has_parts: bool, again: bool
) -> None:
    """With `again`, those that have not changed go too."""
    kind, month = KINDS[writer.options.messages], month_of(day)
    before = outbox.jobs_published(writer.conn, day)
    blob = before.digests if before and not again else b""
    sent = {blob[at : at + DIGEST_BYTES] for at in range(0, len(blob), DIGEST_BYTES)}
    left = set(map(tuple, erased.left_in(writer.conn, month).jobs))  # sent under another id
    digests = bytearray()
    usage: list[Checksum] = []

    def changed() -> Iterator[Job]:
        for job in _distinct(_jobs(writer, day, cluster_ids, has_parts)):
            own = digest(ascii(tuple(job)).encode(), DIGEST_BYTES)
            if own in sent or writer.accepts(kind, job, month, f"the job {job.job}", 1):
                digests.extend(own)
                usage.append(Checksum.of_record(job))
                if len(usage) > _PAGE:
                    usage[:] = [Checksum.total(usage)]
                if own not in sent and (job.ended, job.job) not in left:
                    yield job

    queued = writer.queue(kind, month, changed())
    told = PublishedDay(
        day=day,
        digests=bytes(digests),
        message_id=queued[-1][0] if queued else before.message_id if before else None,
        checksum=json.dumps(Checksum.total(usage)),
    )
    if queued or (before and told != before):
        outbox.note_jobs_published(writer.conn, told)


def _jobs(writer: Writer, day: int, cluster_ids: Sequence[int], has_parts: bool) -> Iterator[Job]:
    selection = Selection(range(day, day + 1), {"cluster_id": cluster_ids, "part": [""]})
    rows = queries.single_events(writer.conn, selection)
    if writer.options.forward_received:  # what is read here takes the place of what was received
        local = clusters.local(writer.conn)
        read_here = set(map(origin, totals.usage(writer.conn, month_of(day), local)))
        rows = (row for row in rows if row.cluster_id in local or origin(row) not in read_here)
    while page := list(islice(rows, _PAGE)):
        own = parts.of_jobs(writer.conn, page) if has_parts else {}
        for row in page:
            if is_wanted(row, writer.options) and not why_held(row):
                yield _record(row, own.get(parts.key(row), ()), writer.options.withhold_dns)


def _record(row: RatedEvent, parts: Sequence[RatedEvent], withhold_dns: bool) -> Job:
    usage = Usage([row, *parts])
    return Job(
        site=row.site,
        submit_host=row.submit_host,
        cluster=row.cluster,
        queue=row.queue,
        job=row.job,
        user=row.user,
        dn=WITHHELD if withhold_dns else row.dn,
        fqan=row.fqan or row.ce_fqan,
        vo=row.vo,
        vo_group=row.vo_group,
        vo_role=row.vo_role,
        infrastructure=row.infrastructure,
        description=row.description,
        benchmark=row.benchmark,
        score=None if row.score is None else exact(row.score),
        nodes=row.nodes if row.parallel else 0,
        cores=row.cores if row.parallel else 0,
        started=row.ended - row.elapsed,
        ended=row.ended,
        wall_s=usage.whole("scaled_wall_s") or 0,
        cpu_s=usage.whole("scaled_cpu_s") or 0,
        rss_kib=fitting_memory(row.rss_kib),
        vmem_kib=fitting_memory(row.vmem_kib),
    )


def _distinct(jobs: Iterable[Job]) -> Iterator[Job]:
    """The centre's key is site, id and end, which two clusters of a site can share.

    A number tells them apart. A cluster's name would leave a stale record when it changed.
    """
    for _, together in groupby(jobs, attrgetter("ended")):
        taken: set[object] = set()
        for job in together:
            number, name = 1, job.job
            while (key := centre_key(job)) in taken:
                number += 1
                job = job._replace(job=f"{name}@{number}")
            taken.add(key)
            yield job
