"""Queue the summaries and sync records in which a month differs from what the centre has."""

import json
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal
from typing import Any

from apel.db import bulk, outbox
from apel.db.outbox import Published
from apel.db.rows import Total
from apel.messages.checksum import Checksum
from apel.messages.kinds import KINDS, Kind
from apel.messages.records import Summary, Sync
from apel.messages.safe import Verbatim, centre_key
from apel.totals.erase_sent import checksums_left, less_left
from apel.totals.summaries import summaries
from apel.transport.label import Label
from apel.unloader.writer import Writer

Records = dict[str, tuple[Kind, Summary | Sync]]  # by the digest of their key

_SYNC = KINDS["sync"]


def key_digest(kind: Kind, record: Summary | Sync) -> str:
    """What the centre replaces a record by, as `published` holds it."""
    return bulk.digest(kind.family, *centre_key(record))


def keyed(kind: Kind, records: Iterable[Summary | Sync]) -> Records:
    return {key_digest(kind, record): (kind, record) for record in records}


def queue_month(
    writer: Writer, month: int, usage: Sequence[Total], not_ours: Sequence[Total], again: bool
) -> tuple[int, Records]:
    """Queue the summaries. Return the jobs published, and the counts that have to follow.

    The keys of `not_ours` are left as the centre has them.
    """
    wanted, jobs, refused = _records(writer, month, usage)
    untouched = refused | _records(Writer(writer.conn, writer.options), month, not_ours)[0].keys()
    published = outbox.published_in(writer.conn, month)
    for digest, row in published.items():
        if digest not in wanted and (writer.options.sync or row.kind != "sync"):
            wanted[digest] = KINDS[row.kind], _cancelled(_record_of(row))
    changed = {
        digest: (kind, _as_centre_has(record, published.get(digest)))
        for digest, (kind, record) in wanted.items()
        if digest not in untouched
        and (again or digest not in published or published[digest].record != _to_json(record))
    }
    # What cancels another kind goes first.
    for kind in sorted(KINDS.values(), key=lambda kind: kind.name == writer.options.messages):
        if kind is not _SYNC:
            own = {digest: each for digest, each in changed.items() if each[0] is kind}
            _queue(writer, kind, month, own, own)
    return jobs, {digest: each for digest, each in changed.items() if each[0] is _SYNC}


def queue_counts(writer: Writer, batch: Label, changed: Records) -> Label:
    """Queue all of a month's counts, changed or not. Return what the label can say of them."""
    counts = dict(changed)
    usage = outbox.checksums_of_days(writer.conn, batch.month)
    usage += checksums_left(writer.conn, batch.month)
    for digest, row in outbox.published_in(writer.conn, batch.month).items():
        record = _record_of(row)
        if isinstance(record, Summary):
            usage.append(Checksum.of_record(record))
        elif record.jobs:  # a zero goes once, as its submit host may have gone to another sender
            counts.setdefault(digest, (_SYNC, _as_centre_has(record, row)))
    if _queue(writer, _SYNC, batch.month, counts, changed) != 1:
        return batch
    return batch._replace(all_counts=True, checksum=Checksum.total(usage))


def _queue(writer: Writer, kind: Kind, month: int, records: Records, new: Collection[str]) -> int:
    """Return the number of messages."""
    queued = writer.queue(kind, month, (record for _, record in records.values()))
    in_order = (message_id for message_id, count in queued for _ in range(count))
    ids = {digest: each for digest, each in zip(records, in_order, strict=False) if digest in new}
    note_published(writer, month, {digest: records[digest] for digest in ids}, ids.values())
    return len(queued)


def note_published(writer: Writer, month: int, records: Records, ids: Iterable[int | None]) -> None:
    """Each record has the id of its message, or None if APEL sent it."""
    rows = [
        {
            "month": month,
            "digest": digest,
            "kind": kind.name,
            "record": _to_json(record),
            "message_id": number,
            "verbatim": number is None or any(isinstance(each, Verbatim) for each in record),
        }
        for (digest, (kind, record)), number in zip(records.items(), ids, strict=False)
    ]
    outbox.note_published(writer.conn, rows)


def _as_centre_has(record: Summary | Sync, row: Published | None) -> Summary | Sync:
    """APEL sent accents as they are. Escaped, the same name would be a second key."""
    if not (row and row.verbatim):
        return record
    texts: dict[str, Any] = {
        name: Verbatim(value) for name, value in record._asdict().items() if isinstance(value, str)
    }
    return record._replace(**texts)


def _records(writer: Writer, month: int, usage: Sequence[Total]) -> tuple[Records, int, set[str]]:
    """Return the records, their jobs, and the keys of those that a centre would refuse."""
    kind, sync = KINDS[writer.options.messages], KINDS["sync"]
    fit, refused = [], set()
    for summary in summaries(usage, month, kind.family, writer.options.withhold_dns):
        what = f"the summary of VO {summary.vo or None}"
        if kind.family == "jobs" or writer.accepts(kind, summary, month, what, summary.jobs):
            fit.append(summary)
        else:
            refused.add(key_digest(kind, summary))
    records = {} if kind.family == "jobs" else keyed(kind, less_left(writer.conn, month, fit))
    for count in sync_counts(fit) if writer.options.sync else ():
        if writer.accepts(sync, count, month, "a sync record", 0):
            records[key_digest(sync, count)] = sync, count
    return records, sum(summary.jobs for summary in fit), refused


def sync_counts(found: Iterable[Summary]) -> Iterable[Sync]:
    """The jobs of these summaries, by site, submit host and month."""
    counts: dict[object, Sync] = {}
    for summary in found:
        sync = Sync(site=summary.site, submit_host=summary.submit_host, month=summary.month, jobs=0)
        sync = counts.get(key := centre_key(sync), sync)
        counts[key] = sync._replace(jobs=sync.jobs + summary.jobs)
    return counts.values()


def _cancelled(record: Summary | Sync) -> Summary | Sync:
    """A centre never deletes a row, but zeros take its place."""
    if isinstance(record, Sync):
        return record._replace(jobs=0)
    zero = None if record.normalised_wall_s is None else 0
    return record._replace(jobs=0, wall_s=0, cpu_s=0, normalised_wall_s=zero, normalised_cpu_s=zero)


def _to_json(record: Summary | Sync) -> str:
    return json.dumps(record._asdict(), default=str)


def _record_of(row: Published) -> Summary | Sync:
    values = json.loads(row.record)
    if row.kind == "sync":
        return Sync(**values)
    return Summary(**values | {"score": values["score"] and Decimal(values["score"])})
