"""Cloud summaries: each is a month's figure under its key, and stands in for missing records."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, select

from apel.centre.kinds import cloud_forwarding as forwarding
from apel.centre.kinds.base import OLDER, SEALED, Arrival, Dropped, RecordKind
from apel.db import bulk, cloud_retention, cloud_summaries, cloud_vms, received, schema, state
from apel.db.cloud_batches import merge
from apel.db.cloud_summaries import SUMS, SiteMonth
from apel.db.clusters import Cluster
from apel.messages import cloud
from apel.messages.body import Body
from apel.messages.cloud import COMPLETED, SUMMARIES, CloudSummary
from apel.messages.read import Message
from apel.settings.links import Publishing
from apel.unloader.writer import Outgoing


class Summaries(RecordKind):
    name = "cloud"
    families = (SUMMARIES.family,)

    def read(self, body: Body, now: int) -> Message | None:
        return cloud.read(SUMMARIES, body, now)

    def store(
        self, conn: Connection, site: Cluster, records: Sequence[CloudSummary], arrival: Arrival
    ) -> Dropped:
        forgotten = state.get(conn, state.FORGOTTEN_BEFORE, 0)
        dropped = Dropped((each.month, SEALED) for each in records if each.month < forgotten)
        records = [each for each in records if each.month >= forgotten]
        rows = [
            _row(site, each, arrival) | {"dn": cleaned.dn}
            for each, cleaned in zip(
                records, cloud_retention.without_erased(conn, records), strict=True
            )
        ]
        erased = cloud_summaries.erased_digests(conn, site.id)
        rows = [row | {"erased": row["digest"] in erased} for row in rows]
        older = received.keep_newest(conn, schema.cloud_summaries, rows)
        change = cloud_vms.Changed(measured=False, message_id=arrival.message_id)
        changed = {(site.id, each.month, each.service): change for each in records}
        merge(conn, cloud_vms.changed_months(changed))
        for month in {each.month for each in records}:
            stored = cloud_summaries.received(conn, site.id, month)
            void = _void(stored)
            cloud_summaries.set_void(conn, site.id, month, void)
            services = {each.service for number, each in stored.items() if number not in void}
            cloud_vms.set_summarised(conn, site.id, month, services)
        return dropped + Dropped((row["month"], OLDER) for row in older)

    def prune(self, conn: Connection, before: int, identities_before: int) -> None:
        if identities_before:
            cloud_retention.forget_summaries(conn, identities_before)

    def pass_on(
        self, conn: Connection, options: Publishing, again: range | None
    ) -> Iterable[Outgoing]:
        if {"cloud", "cloud-summaries"}.isdisjoint(options.kinds):
            return ()
        bodies = cloud.write(SUMMARIES, _news(conn, options, again), options.records_per_message)
        return forwarding.outgoing(SUMMARIES, bodies)


def _row(site: Cluster, summary: CloudSummary, arrival: Arrival) -> dict[str, Any]:
    return {name: value for name, value in summary._asdict().items() if name != "site"} | {
        "digest": bulk.digest(site.id, summary.month, *summary.key),
        "cluster_id": site.id,
        "void": False,
        "revision": arrival.revision,
        "message_id": arrival.message_id,
    }


def _void(stored: dict[int, CloudSummary]) -> set[int]:
    """Those that are all zeros, and those that APEL left behind when their VMs completed."""

    def vms(each: CloudSummary) -> tuple[Any, ...]:
        return each._replace(status="").key, each.first_start, each.last_start, each.vms

    completed = {vms(e): e.wall_s or 0 for e in stored.values() if e.status.lower() == COMPLETED}

    def is_left_behind(each: CloudSummary) -> bool:
        running = each.status.lower() == "started" and each.first_start is not None
        return running and 0 < (each.wall_s or 0) <= completed.get(vms(each), 0)

    return {
        number
        for number, each in stored.items()
        if is_left_behind(each) or not (each.vms or each.wall_s or each.cpu_s)
    }


def _changed(conn: Connection, options: Publishing, again: range | None) -> list[SiteMonth]:
    """Each way has its own record, as one of APEL's unloaders may send each from one database."""
    table, made = schema.cloud_months, "cloud-summaries" in options.kinds
    query = select(table.c.cluster_id, table.c.month).distinct()
    query = query.where(table.c.month >= forwarding.first_month(conn, options))
    rows = forwarding.news(conn, options, table, query, again, way=" as made here" if made else "")
    return sorted(SiteMonth(row.cluster_id, row.month, made) for row in rows)


def _news(conn: Connection, options: Publishing, again: range | None) -> Iterator[CloudSummary]:
    """A key that has vanished leaves with zeros, as a centre never deletes one."""
    zeros: dict[str, Any] = dict.fromkeys((*SUMS, "vms"), 0)
    for place in _changed(conn, options, again):
        told = cloud_summaries.published(conn, place)
        wanted = _merged(cloud_summaries.of_month(conn, place, options.withhold_dns), options)
        now = {key: each._replace(**zeros) for key, each in told.items()} | wanted
        asked = place.month in forwarding.months_of(again)
        yield from (each for key, each in now.items() if asked or told.get(key) != each)
        if now != told:
            cloud_summaries.set_published(conn, place, now)


def note_passed_on(conn: Connection, options: Publishing) -> None:
    """The next centre has the stored summaries from APEL, and keeps them until a month changes."""
    for place in _changed(conn, options, None):
        stored = cloud_summaries.received(conn, place.cluster_id, place.month).values()
        cloud_summaries.set_published(conn, place, _merged(stored, options))


def _merged(summaries: Iterable[CloudSummary], options: Publishing) -> dict[str, CloudSummary]:
    """By digest. Two with one key would replace each other at the next centre."""
    merged: dict[str, CloudSummary] = {}
    for each in summaries:
        if not forwarding.is_wanted(each.vo, options):
            continue
        each = each._replace(dn=forwarding.shown_dn(each.dn, options))
        if other := merged.get(key := bulk.digest(*each.key)):
            ways = dict.fromkeys((*SUMS, "vms"), sum) | {"first_start": min, "last_start": max}
            both = {name: (getattr(each, name), getattr(other, name)) for name in ways}
            known = {name: [n for n in pair if n is not None] for name, pair in both.items()}
            joined: dict[str, Any] = {name: ways[name](n) for name, n in known.items() if n}
            each = other._replace(**joined)
        merged[key] = each
    return merged
