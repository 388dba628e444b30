"""What waits to be sent, and what the centre has been told."""

import json
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from sqlalchemy import Connection, delete, func, insert, select, update

from apel.db import bulk
from apel.db.schema import (
    monthly_totals,
    outbox,
    owners,
    published,
    published_jobs,
    unsent_days,
)
from apel.messages.checksum import Checksum
from apel.model.times import DAY_S, days_of

_WAITING = outbox.c.sent_at.is_(None)


class Entry(NamedTuple):
    """A message in the outbox, without its text."""

    id: int
    kind: str
    month: int
    records: int
    revision: int
    queued_at: int
    sent_at: int | None
    problem: str
    month_jobs: int | None
    label: str | None
    has_text: bool


class Published(NamedTuple):
    """A summary or a count, as the centre was last told it."""

    month: int
    digest: str
    kind: str
    record: str  # JSON
    message_id: int | None  # None if APEL sent it
    verbatim: bool | None  # APEL once sent it, and so the centre has its text unescaped


class PublishedDay(NamedTuple):
    """A day whose jobs were sent one by one."""

    day: int
    digests: bytes
    message_id: int | None
    checksum: str | None  # JSON


_ENTRIES = select(*outbox.c[Entry._fields[:-1]], _WAITING | outbox.c.kept.is_not(None))


def note_unsent(conn: Connection, days: Iterable[int]) -> None:
    """These days have changed since they were last queued."""
    bulk.put(conn, unsent_days, [{"day": day} for day in sorted(days)])


def unsent(conn: Connection) -> set[int]:
    return set(conn.scalars(select(unsent_days.c.day)))


def set_unsent(conn: Connection, days: Iterable[int]) -> None:
    conn.execute(delete(unsent_days))
    note_unsent(conn, days)


def add(conn: Connection, **values: Any) -> int:
    added: Any = conn.execute(insert(outbox), values | {"problem": ""}).inserted_primary_key
    return int(added[0])


def change(conn: Connection, message_id: int, **values: Any) -> None:
    conn.execute(update(outbox).where(outbox.c.id == message_id).values(values))


def note_sent(conn: Connection, message_id: int, body: bytes, now: int) -> None:
    change(conn, message_id, sent_at=now, problem="", body=None, kept=zlib.compress(body, 1))


def text_of(conn: Connection, message_id: int) -> bytes | None:
    """None once it is no longer kept."""
    query = select(outbox.c.body, outbox.c.kept).where(outbox.c.id == message_id)
    body, kept = conn.execute(query).one()
    return zlib.decompress(kept) if kept else body


def drop_kept(conn: Connection, before_month: int | None = None) -> None:
    """Forget the text of sent messages, which names people: all, or those about earlier months."""
    old = [outbox.c.month < before_month] if before_month else []
    conn.execute(update(outbox).where(outbox.c.kept.is_not(None), *old).values(kept=None))


def expire(conn: Connection, sent_before: int) -> None:
    """Forget the text of old messages, and counts that only repeated others altogether."""
    old = outbox.c.sent_at < sent_before
    conn.execute(update(outbox).where(old, outbox.c.kept.is_not(None)).values(kept=None))
    needed = select(func.max(outbox.c.id)).where(outbox.c.label.is_not(None))
    repeated = outbox.c.kind == "sync", outbox.c.month_jobs.is_(None), outbox.c.label.is_not(None)
    told = select(published.c.message_id).where(published.c.message_id.is_not(None))
    conn.execute(
        delete(outbox)
        .where(old, *repeated, outbox.c.id.not_in(told))
        .where(outbox.c.id.not_in(needed.group_by(outbox.c.month)))
    )


def waiting(conn: Connection) -> Iterator[tuple[Entry, bytes]]:
    """In order, with their bodies, one in memory at a time."""
    after = 0
    query = _ENTRIES.add_columns(outbox.c.body).where(_WAITING).order_by(outbox.c.id).limit(1)
    while row := conn.execute(query.where(outbox.c.id > after)).first():
        yield Entry._make(row[:-1]), row.body
        after = row.id


def listed(
    conn: Connection, *, waiting_only: bool = False, months: tuple[int, int] | None = None
) -> list[Entry]:
    """`months` are the first and the last."""
    query = _ENTRIES.order_by(outbox.c.id)
    query = query.where(_WAITING) if waiting_only else query
    query = query.where(outbox.c.month.between(*months)) if months else query
    return list(map(Entry._make, conn.execute(query)))


def get(conn: Connection, message_id: int | None) -> Entry | None:
    row = conn.execute(_ENTRIES.where(outbox.c.id == message_id)).first()
    return Entry._make(row) if row else None


def last_revision(conn: Connection, below: int | None = None) -> int:
    query = select(outbox.c.revision).order_by(outbox.c.id.desc()).limit(1)
    return conn.scalar(query.where(outbox.c.revision < below) if below else query) or 0


def last_label(conn: Connection, month: int) -> str | None:
    query = select(outbox.c.label).where(outbox.c.month == month, outbox.c.label.is_not(None))
    label: str | None = conn.scalar(query.order_by(outbox.c.id.desc()).limit(1))
    return label


def months(conn: Connection) -> set[int]:
    """Those that any message has been about."""
    return set(conn.scalars(select(outbox.c.month).distinct()))


def newest_end(conn: Connection) -> int:
    """When the last job ended. The time is at least that, whatever a clock says."""
    month = select(func.max(monthly_totals.c.month)).scalar_subquery()
    query = select(func.max(monthly_totals.c.last_end)).where(monthly_totals.c.month == month)
    return conn.scalar(query) or 0


def first_days(conn: Connection) -> list[int]:
    """The day on which each cluster's usage begins."""
    query = select(func.min(monthly_totals.c.first_end)).group_by(monthly_totals.c.cluster_id)
    return [end // DAY_S for end in conn.scalars(query) if end]


def known_vos(conn: Connection) -> set[str]:
    return set(conn.scalars(select(owners.c.vo).distinct()))


def jobs_sent(conn: Connection) -> dict[int, int]:
    """By month: how many jobs the messages that have left add up to at the centre."""
    last = select(func.max(outbox.c.id)).where(~_WAITING, outbox.c.month_jobs.is_not(None))
    query = select(outbox.c.month, outbox.c.month_jobs)
    sent = dict(conn.execute(query.where(outbox.c.id.in_(last.group_by(outbox.c.month)))).all())
    by_apel: Counter[int] = Counter()
    imported = published.c.kind == "sync", published.c.message_id.is_(None)
    for row in conn.execute(select(published).where(*imported)):
        by_apel[row.month] += json.loads(row.record)["jobs"]
    return dict(by_apel) | sent


def any_published(conn: Connection) -> bool:
    return any(
        conn.execute(select(table).limit(1)).first() for table in (published, published_jobs)
    )


def published_months(conn: Connection) -> set[int]:
    return set(conn.scalars(select(published.c.month).distinct()))


def published_in(conn: Connection, month: int) -> dict[str, Published]:
    """Summaries and sync records, by the digest of their key."""
    query = select(*published.c[Published._fields]).where(published.c.month == month)
    return {row.digest: Published._make(row) for row in conn.execute(query)}


def note_published(conn: Connection, rows: list[dict[str, Any]]) -> None:
    bulk.put(conn, published, rows)


def jobs_published(conn: Connection, day: int) -> PublishedDay | None:
    query = select(*published_jobs.c[PublishedDay._fields]).where(published_jobs.c.day == day)
    row = conn.execute(query).first()
    return PublishedDay._make(row) if row else None


def note_jobs_published(conn: Connection, day: PublishedDay) -> None:
    bulk.put(conn, published_jobs, [day._asdict()])


def checksums_of_days(conn: Connection, month: int) -> list[Checksum]:
    """A day that release 3.0 sent has none."""
    query = select(published_jobs.c.checksum).where(published_jobs.c.day.in_(days_of(month)))
    return [Checksum(*json.loads(text)) for text in conn.scalars(query) if text]


def digest_bytes_by_day(conn: Connection, days: range | None = None) -> dict[int, int]:
    """The days whose jobs were sent one by one."""
    query = select(published_jobs.c.day, func.length(published_jobs.c.digests))
    query = query.where(published_jobs.c.day.between(days[0], days[-1])) if days else query
    return dict(conn.execute(query).all())
