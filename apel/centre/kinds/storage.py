"""Storage records: each is known by its series and its end, whatever id its producer gave it."""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection

from apel.centre.kinds import cloud_forwarding as forwarding
from apel.centre.kinds.base import SEALED, Arrival, Dropped, RecordKind
from apel.db import bulk, cloud_retention, storage
from apel.db.clusters import Cluster
from apel.db.schema import storage_records
from apel.messages import star
from apel.messages.body import Body
from apel.messages.read import Message
from apel.messages.star import STAR, Holding
from apel.model.times import DAY_S, first_day
from apel.settings.links import Publishing
from apel.unloader.writer import Outgoing

_OWN = tuple(name for name in Holding._fields if name in storage_records.c)


class Storage(RecordKind):
    name = "storage"
    families = (STAR.family,)

    def read(self, body: Body, now: int) -> Message | None:
        return star.read(body, now)

    def store(
        self, conn: Connection, site: Cluster, records: Sequence[Holding], arrival: Arrival
    ) -> Dropped:
        """Of two for one series and end, the one created later counts, and then the newer."""
        dropped = Dropped((e.month, SEALED) for e in records if e.month < site.sealed_before)
        unsealed = [each for each in records if each.month >= site.sealed_before]
        if not (records := sorted(unsealed, key=lambda each: each.created)):
            return dropped
        kept = cloud_retention.without_erased(conn, records)
        ids = storage.series_ids(conn, site.id, records, kept)
        by_key = {(number, each.ended): each for number, each in zip(ids, kept, strict=True)}
        stored = storage.made_at(conn, by_key)
        new = {
            k: e for k, e in by_key.items() if (e.created, arrival.revision) >= stored.get(k, ())
        }
        bulk.delete_rows(conn, storage_records, storage.KEY, list(new.keys() & stored.keys()))
        arrived = site.id, arrival.revision, arrival.message_id
        rows = [(key[0], *arrived, *(getattr(e, name) for name in _OWN)) for key, e in new.items()]
        names = "series_id", "cluster_id", "revision", "message_id", *_OWN
        bulk.insert_rows(conn, storage_records, names, rows)
        return dropped

    def prune(self, conn: Connection, before: int, identities_before: int) -> None:
        """A level has no total that could stand for it, so the records stay."""
        if identities_before:
            cloud_retention.forget_storage(conn, identities_before)

    def pass_on(
        self, conn: Connection, options: Publishing, again: range | None
    ) -> Iterable[Outgoing]:
        if "storage" not in options.kinds:
            return ()
        row, floor = storage_records.c, forwarding.first_month(conn, options)
        query = storage.full_records().where(row.record_id != "")  # or its person is erased
        query = query.where(row.ended > first_day(floor) * DAY_S) if floor else query
        rows = forwarding.news(
            conn, options, storage_records, query.order_by(row.ended), again, _in_days
        )
        records = (_holding(e, options) for e in rows if forwarding.is_wanted(e.vo, options))
        return forwarding.outgoing(STAR, star.write(records, options.records_per_message))


def _in_days(days: range) -> ColumnElement[bool]:
    row, start, stop = storage_records.c, days.start * DAY_S, days.stop * DAY_S
    return (row.ended > start) & ((row.started < stop) | (row.ended <= stop))


def _holding(row: Any, options: Publishing) -> Holding:
    """People who all had one name would be one series at the next centre."""
    holding = Holding._make(row[: len(Holding._fields)])
    is_erased = row.personal and not (holding.dn or holding.user)
    if is_erased or (holding.dn and options.withhold_dns):
        return holding._replace(dn=f"{forwarding.WITHHELD} {row.series_id}")
    return holding
