"""Accelerator records: each is a month so far, so the longest under its key counts."""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Connection

from apel.centre.kinds import cloud_forwarding as forwarding
from apel.centre.kinds.base import SEALED, Arrival, Dropped, RecordKind
from apel.db import bulk, cloud_exchange, cloud_retention, schema
from apel.db.clusters import Cluster
from apel.messages import accelerators
from apel.messages.accelerators import ACCELERATORS, Accelerator
from apel.messages.body import Body
from apel.messages.read import Message
from apel.settings.links import Publishing
from apel.unloader.writer import Outgoing


class Accelerators(RecordKind):
    name = "accelerator"
    families = (ACCELERATORS.family,)

    def read(self, body: Body, now: int) -> Message | None:
        return accelerators.read(body, now)

    def store(
        self, conn: Connection, site: Cluster, records: Sequence[Accelerator], arrival: Arrival
    ) -> Dropped:
        records = cloud_retention.without_erased(conn, records)
        by_length = sorted(records, key=lambda each: each.available_s)
        new = {_digest(site, e): e for e in by_length if e.month >= site.sealed_before}
        stored = cloud_exchange.stored_accelerators(conn, list(new))
        rows = [
            _row(site, each, arrival) | {"digest": digest}
            for digest, each in new.items()
            if (each.available_s, arrival.revision) >= stored.get(digest, (0, 0))
        ]
        bulk.put(conn, schema.accelerators, rows, key=["digest"])
        return Dropped((e.month, SEALED) for e in records if e.month < site.sealed_before)

    def prune(self, conn: Connection, before: int, identities_before: int) -> None:
        if identities_before:
            cloud_retention.forget_accelerators(conn, identities_before)

    def pass_on(
        self, conn: Connection, options: Publishing, again: range | None
    ) -> Iterable[Outgoing]:
        if "accelerators" not in options.kinds:
            return ()
        table, query = schema.accelerators, cloud_exchange.full_accelerators()
        query = query.where(table.c.month >= forwarding.first_month(conn, options))
        records = (
            each._replace(dn=forwarding.shown_dn(each.dn, options))
            for each in map(Accelerator._make, forwarding.news(conn, options, table, query, again))
            if forwarding.is_wanted(each.vo, options)
        )
        bodies = accelerators.write(records, options.records_per_message)
        return forwarding.outgoing(ACCELERATORS, bodies)


def _digest(site: Cluster, record: Accelerator) -> str:
    texts = record.used_by, record.holder, record.type, record.model
    return bulk.digest(site.id, record.month, *map(str.lower, texts))


def _row(site: Cluster, record: Accelerator, arrival: Arrival) -> dict[str, Any]:
    return {name: value for name, value in record._asdict().items() if name != "site"} | {
        "cluster_id": site.id,
        "revision": arrival.revision,
        "message_id": arrival.message_id,
    }
