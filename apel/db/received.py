"""What has reached a centre."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import (
    Connection,
    Row,
    Table,
    bindparam,
    delete,
    func,
    insert,
    or_,
    select,
    update,
)

from apel.db import bulk
from apel.db.cloud_batches import Merge, merge
from apel.db.schema import (
    clusters,
    dropped,
    events,
    heard,
    identities,
    messages,
    monthly_totals,
    owners,
    rates,
    received_summaries,
    received_syncs,
    refused,
    streams,
)
from apel.db.sums import summed
from apel.model.times import DAY_S

# These run for each message, and building one costs more than running it.
_ADD_MESSAGE = insert(messages)
_KNOWN = select(messages.c.digest).where(messages.c.digest.in_(bindparam("keys", expanding=True)))
_THESE_SITES = clusters.c.id.in_(bindparam("ids", expanding=True))
_SITES_HEARD = update(clusters).where(_THESE_SITES)
_KIND_HEARD = {"heard_at": "{new}", "revision": "CASE WHEN {old} < {new} THEN {new} ELSE {old} END"}
_LATEST = select(
    clusters.c.id,
    select(func.max(heard.c.revision)).where(heard.c.cluster_id == clusters.c.id).scalar_subquery(),
    select(func.max(refused.c.arrived_ms)).scalar_subquery(),
).where(_THESE_SITES)


class Count(NamedTuple):
    """A site's count of a month's jobs, with the message that it came in."""

    site: str
    submit_host: str
    month: int
    jobs: int
    revision: int
    message_id: int | None
    stream_id: int | None
    label: str | None


class Given(NamedTuple):
    """Who gave a stored row. Signer and sender are None where that is not known."""

    id: int
    submit_host: str
    signer: str | None
    sender: str | None


class GivenJob(NamedTuple):
    """Who gave a stored job."""

    ended: int
    job: str
    attributes: str  # of its identity, as JSON
    signer: str
    sender: str | None


class ReceivedSummary(NamedTuple):
    """A summary as a site sent it."""

    id: int
    family: str
    revision: int
    site: str
    submit_host: str
    dn: str
    vo: str
    vo_group: str
    vo_role: str
    infrastructure: str
    description: str
    benchmark: str
    score: float | None
    cores: int
    nodes: int
    jobs: int
    first_end: int | None
    last_end: int | None
    wall_s: int
    cpu_s: int
    normalised_wall_s: int | None
    normalised_cpu_s: int | None


class Usage(NamedTuple):
    """Monthly totals, by what a checksum tells apart."""

    cluster_id: int
    site: str
    month: int
    submit_host: str
    vo: str
    score: float | None
    cores: int
    jobs: float
    wall_ms: float
    cpu_ms: float | None
    normalised_wall_s: float | None


class Heard(NamedTuple):
    cluster_id: int
    kind: str
    heard_at: int


class Latest(NamedTuple):
    """What a message that has no revision must come after."""

    revisions: dict[int, int]  # by site: the highest that has been loaded about it
    refused_ms: int  # when a message was last kept aside


class Drop(NamedTuple):
    """Records of a site's month that were received and do not count."""

    cluster_id: int
    month: int
    reason: str
    records: int
    last_at: int
    doubted_at: int | None  # when that last may have cost usage


def known_messages(conn: Connection, digests: Sequence[str]) -> set[str]:
    return set(conn.scalars(_KNOWN, {"keys": digests})) if digests else set()


def add_message(conn: Connection, **values: Any) -> int:
    added: Any = conn.execute(_ADD_MESSAGE, values).inserted_primary_key
    return int(added[0])


def message(conn: Connection, message_id: int) -> Row[Any]:
    return conn.execute(select(messages).where(messages.c.id == message_id)).one()


def revisions(conn: Connection, message_ids: Iterable[int]) -> dict[int, int]:
    wanted = bulk.among(conn, messages.c.id, set(message_ids))
    return dict(conn.execute(select(messages.c.id, messages.c.revision).where(wanted)).all())


def note_heard(conn: Connection, kind: str, now: int, revisions: Mapping[int, int]) -> None:
    """Both for each site and for this kind of its records. The revisions are by site."""
    if revisions:
        conn.execute(_SITES_HEARD, {"ids": list(revisions), "heard_at": now})
        rows = [(cluster_id, kind, now, revision) for cluster_id, revision in revisions.items()]
        merge(conn, Merge(heard, rows, _KIND_HEARD))


def last_heard(conn: Connection) -> list[Heard]:
    query = select(*heard.c[Heard._fields]).order_by(heard.c.cluster_id, heard.c.kind)
    return list(map(Heard._make, conn.execute(query)))


def latest(conn: Connection, cluster_ids: Iterable[int]) -> Latest:
    rows = conn.execute(_LATEST, {"ids": list(cluster_ids)}).all()
    return Latest(
        revisions={cluster_id: revision or 0 for cluster_id, revision, _ in rows},
        refused_ms=max((refused_ms or 0 for *_, refused_ms in rows), default=0),
    )


def note_dropped(
    conn: Connection, cluster_id: int, counts: Counter[tuple[int, str]], now: int, doubt: bool
) -> None:
    """The counts are by month and reason."""
    if not counts:
        return
    statement = bulk.upsert(conn, dropped)
    common = {"last_at": now} | ({"doubted_at": now} if doubt else {})
    added = common | {"records": dropped.c.records + statement.excluded.records}
    for (month, reason), records in counts.items():
        row = common | {
            "cluster_id": cluster_id,
            "month": month,
            "reason": reason,
            "records": records,
        }
        conn.execute(statement.on_conflict_do_update(dropped.primary_key, set_=added), row)


def clear_doubt(conn: Connection, cluster_ids: Iterable[int], month: int, reason: str) -> None:
    row = dropped.c
    wanted = bulk.among(conn, row.cluster_id, cluster_ids), row.month == month, row.reason == reason
    conn.execute(
        update(dropped).where(*wanted, row.doubted_at.is_not(None)).values(doubted_at=None)
    )


def drops(conn: Connection) -> list[Drop]:
    query = select(*dropped.c[Drop._fields]).order_by(*dropped.primary_key)
    return list(map(Drop._make, conn.execute(query)))


def keep_newest(conn: Connection, table: Table, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Replace summaries or sync records by digest. Return those older than what is stored."""
    by_digest = {row["digest"]: row for row in rows}
    query = select(table.c.digest, table.c.revision).where(
        bulk.among(conn, table.c.digest, by_digest)
    )
    stored = dict(conn.execute(query).all())
    newer = [row for key, row in by_digest.items() if row["revision"] >= stored.get(key, 0)]
    bulk.delete_rows(
        conn, table, ["digest"], [[row["digest"]] for row in newer if row["digest"] in stored]
    )
    if newer:
        bulk.insert_rows(conn, table, list(newer[0]), [list(row.values()) for row in newer])
    return [row for key, row in by_digest.items() if row["revision"] < stored.get(key, 0)]


def given_before(
    conn: Connection, table: Table, cluster_id: int, month: int, revision: int
) -> list[Given]:
    """A month's summaries or counts that are older than a revision."""
    query = (
        select(table.c.id, table.c.submit_host, messages.c.signer, streams.c.sender)
        .outerjoin(messages, messages.c.id == table.c.message_id)
        .outerjoin(streams, streams.c.id == messages.c.stream_id)
        .where(table.c.cluster_id == cluster_id, table.c.month == month)
        .where(table.c.revision < revision)
    )
    return list(map(Given._make, conn.execute(query)))


def remove(conn: Connection, table: Table, ids: Iterable[int]) -> None:
    conn.execute(delete(table).where(bulk.among(conn, table.c.id, ids)))


def jobs_given_before(conn: Connection, cluster_id: int, day: int, revision: int) -> list[GivenJob]:
    """A day's jobs that are older than a revision."""
    query = (
        select(*events.c["ended", "job"], identities.c.attributes)
        .add_columns(messages.c.signer, streams.c.sender)
        .join_from(events, messages, messages.c.id == events.c.log_id)
        .join(identities, identities.c.id == events.c.identity_id)
        .outerjoin(streams, streams.c.id == messages.c.stream_id)
        .where(events.c.cluster_id == cluster_id, messages.c.revision < revision)
        .where(events.c.ended >= day * DAY_S, events.c.ended < (day + 1) * DAY_S)
    )
    return list(map(GivenJob._make, conn.execute(query)))


def summaries_in_use(conn: Connection, cluster_id: int, month: int) -> list[ReceivedSummary]:
    """One that is all zeros has been cancelled."""
    columns = received_summaries.c
    used = or_(columns.jobs > 0, columns.wall_s > 0, columns.cpu_s > 0)
    query = select(*columns[ReceivedSummary._fields]).where(
        columns.cluster_id == cluster_id, columns.month == month
    )
    return list(map(ReceivedSummary._make, conn.execute(query.where(used).order_by(columns.id))))


def has_summaries(conn: Connection) -> bool:
    return conn.scalar(select(received_summaries.c.id).limit(1)) is not None


def counts(conn: Connection, first_month: int, last_month: int) -> list[Count]:
    table = received_syncs
    query = (
        select(*table.c[Count._fields[:-2]], messages.c.stream_id, messages.c.label)
        .outerjoin(messages, messages.c.id == table.c.message_id)
        .where(table.c.month.between(first_month, last_month))
    )
    return list(map(Count._make, conn.execute(query)))


def usage(conn: Connection, first_month: int, last_month: int) -> list[Usage]:
    totals = monthly_totals.c
    key = (
        totals.cluster_id, owners.c.site, totals.month, owners.c.submit_host, owners.c.vo,
        rates.c.score, totals.cores,
    )  # fmt: skip
    query = (
        select(*key, *(summed(totals[name]) for name in Usage._fields[len(key) :]))
        .join_from(monthly_totals, owners, owners.c.id == totals.owner_id)
        .join(rates, rates.c.id == totals.rate_id)
        .where(totals.month.between(first_month, last_month))
        .group_by(*key)
    )
    return list(map(Usage._make, conn.execute(query)))


def refusals(
    conn: Connection, ids: Sequence[int] = (), *, bodies: bool = False
) -> Iterator[Row[Any]]:
    """The messages kept aside, with their sizes as `bytes`."""
    columns = [column for column in refused.c if bodies or column.name != "body"]
    query: Any = select(*columns, func.length(refused.c.body).label("bytes")).order_by(refused.c.id)
    yield from conn.execute(query.where(bulk.among(conn, refused.c.id, ids)) if ids else query)
