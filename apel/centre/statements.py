"""Put a sender's batches in order, and let a statement replace all else that it gave for a month.

A sender that has been restored from a backup cannot know how far it had got. So a statement that
the centre has not heard of is lifted above everything before it, with the batches that follow it.
One that is only late has been named by those that overtook it, and stays below them.
"""

import json
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any

from sqlalchemy import Connection

from apel.centre.kinds.batch import withdraw_jobs
from apel.db import clusters, events, received, schema, state, streams
from apel.db.clusters import Cluster
from apel.db.streams import Host, Stream
from apel.messages.kinds import KINDS
from apel.messages.records import Job, Summary
from apel.messages.safe import compared
from apel.model.errors import BadMessage
from apel.model.times import days_of, first_day
from apel.transport.label import Label

WITHDRAWN = "withdrawn"  # stored before, and not in a later statement
_MOST_KEPT = 200
_LAST_REVISION = 2**62


class Batch:
    """A labelled message's place in its stream. Making one takes the stream's lock."""

    def __init__(
        self, conn: Connection, label: Label, signer: str, sites: frozenset[str] | None
    ) -> None:
        self._conn, self._label = conn, label
        self.stream = streams.locked(conn, signer, label.sender, label.month)
        self.revision = 0
        self.earlier_sites: set[int] = set()  # which a statement may change without naming them
        if label.is_statement:
            ids = {host.cluster_id for host in streams.hosts(conn, [self.stream.id])}
            known = clusters.by_id(conn, ids).values()
            self.earlier_sites = {
                each.id for each in known if sites is None or each.site.casefold() in sites
            }

    def place(self, cluster_ids: Collection[int]) -> int:
        """Return its revision. The caller holds the locks of these sites."""
        lifts, named, lift = dict(self.stream.lifts), self._label.statements, 0
        for statement in reversed(named):
            if statement not in lifts and statement == named[0]:
                lift = max(lift, received.highest_revision(self._conn, cluster_ids) + 1 - statement)
            lift = lifts.setdefault(statement, lift)
        if lifts != self.stream.lifts:
            self._change(lifts=dict(list(lifts.items())[-_MOST_KEPT:]))
        self.revision = self._label.order + lift
        if self.revision > _LAST_REVISION:
            raise BadMessage("the order in its label is impossibly high")
        return self.revision

    @property
    def is_superseded(self) -> bool:
        """A whole statement has come since, so not even its new keys count."""
        return self.revision < self.stream.stated

    def note_older(self) -> bool:
        """Some of it was dropped as older. Return whether that may be the sender's last word.

        It is not if the sender's next batch is here. A sender that has been restored to before
        what the centre has is shut out, and its last batch is never followed.
        """
        order, strays = self._label.order, self.stream.strays
        if streams.is_followed(self._conn, self.stream.id, order):
            return False
        if order not in strays:
            self._change(strays=[*strays, order][-_MOST_KEPT:])
        return True

    def clear_doubts(self, all_newest: bool, sites: set[int]) -> set[int]:
        """Return the sites for which what was dropped has proved harmless, or is made up for."""
        tells_all = all_newest and (self._label.all_counts or self._label.is_statement)
        strays = self.stream.strays
        left = [] if tells_all else [order for order in strays if order != self._label.follows]
        if left != strays:
            self._change(strays=left)
        if strays and not left:
            return sites | {host.cluster_id for host in streams.hosts(self._conn, [self.stream.id])}
        return sites if tells_all else set()

    def note_hosts(self, cluster_id: int, records: Iterable[Any]) -> None:
        used = {
            each.submit_host
            for each in records
            if isinstance(each, Job)
            or (isinstance(each, Summary) and (each.jobs or each.cpu_s or each.wall_s))
        }
        streams.note_hosts(
            self._conn,
            (
                Host(self.stream.id, cluster_id, host, self.revision)
                for host in set(map(_host, used))
            ),
        )

    def finish(self, cluster_ids: Collection[int]) -> dict[int, int]:
        """If it completes a statement, withdraw the rest. Return those records' number, by site."""
        if not self._label.is_statement or self.revision <= self.stream.stated:
            return {}
        arrived, kinds = streams.parts_of(self._conn, self.stream.id, self.revision)
        missing = max(self._label.parts - arrived, 0)
        if self.revision >= self.stream.awaited:
            self._change(awaited=self.revision, parts_missing=missing)
        if missing:
            return {}
        self._change(stated=self.revision)
        by_jobs = any(name in KINDS and KINDS[name].family == "jobs" for name in kinds)
        forgotten = state.get(self._conn, state.FORGOTTEN_BEFORE, 0)
        hosts = streams.hosts(self._conn, [self.stream.id])
        return {
            site.id: self._withdraw(site, hosts)
            for site in clusters.by_id(self._conn, cluster_ids).values()
            # Where its own records were skipped, it replaces nothing.
            if self.stream.month >= max(forgotten, site.sealed_before if by_jobs else 0)
        }

    def _withdraw(self, site: Cluster, hosts: list[Host]) -> int:
        conn, month = self._conn, self.stream.month
        stated = {
            host.submit_host
            for host in hosts
            if host.cluster_id == site.id and host.revision >= self.revision
        }
        in_use = {row.id for row in received.summaries_in_use(conn, site.id, month)}
        count = 0
        for table in schema.received_summaries, schema.received_syncs:
            rows = received.given_before(conn, table, site.id, month, self.revision)
            ids = {
                row.id
                for row in rows
                if _replaces(self.stream, row.signer, row.sender, _host(row.submit_host) in stated)
            }
            received.remove(conn, table, ids)
            if table is schema.received_summaries and ids & in_use:
                count += len(ids & in_use)
                events.note_dirty(conn, [(site.id, first_day(month))])
        for day in days_of(month)[self._label.first_day - 1 :]:
            keys = {
                (row.ended, row.job)
                for row in received.jobs_given_before(conn, site.id, day, self.revision)
                if _replaces(
                    self.stream, row.signer, row.sender, _host_in(row.attributes) in stated
                )
            }
            if keys and month >= site.sealed_before:
                withdraw_jobs(conn, site.id, keys)
                count += len(keys)
        return count

    def _change(self, **values: Any) -> None:
        self.stream = self.stream._replace(**values)
        streams.save(self._conn, self.stream)


def _replaces(stream: Stream, signer: str | None, sender: str | None, host_stated: bool) -> bool:
    """A row is the sender's by its label, or by its submit host unless somebody else signed it."""
    signed_by_another = signer and stream.signer and signer != stream.signer
    return sender == stream.sender or (host_stated and not signed_by_another)


def _host(submit_host: str) -> str:
    return compared("submit_host", submit_host)


@lru_cache(maxsize=4096)
def _host_in(attributes: str) -> str:
    return _host(json.loads(attributes)["submit_host"])
