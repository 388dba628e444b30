"""Put a sender's batches in order, and let a statement replace all else that it gave for a month.

A sender that has been restored from a backup cannot know how far it had got. So a statement that
the centre has not heard of is lifted above everything before it, with the batches that follow it.
One that is only late has been named by those that overtook it, and stays below them.

A restored sender may have forgotten whole months too. So a label names the sender's next month
with usage, which disowns those between, and a statement that asks for it empties them.
"""

import json
from collections import Counter
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import Connection

from apel.centre.kinds.batch import withdraw_jobs
from apel.db import clusters, events, received, schema, state, streams
from apel.db.streams import Host, Stream
from apel.messages.kinds import KINDS
from apel.messages.records import Job, Summary
from apel.messages.safe import compared
from apel.model.errors import BadMessage
from apel.model.times import DAY_S, days_of, first_day
from apel.transport.label import Label, label_in

WITHDRAWN = "withdrawn"  # stored before, and not in a later statement
_MOST_KEPT = 200
_LAST_REVISION = 2**62


class Batch:
    """A labelled message's place in its stream. Making one takes the streams' locks."""

    def __init__(
        self, conn: Connection, label: Label, signer: str, sites: frozenset[str] | None
    ) -> None:
        self._conn, self._label = conn, label
        self.stream = streams.locked(conn, signer, label.sender, label.month)
        self.revision = 0
        self.earlier_sites: set[int] = set()  # which a statement may change without naming them
        self._gap = (
            [
                streams.locked(conn, signer, label.sender, month)
                for month in streams.later_months(conn, self.stream, label.next_month)
            ]
            if label.next_month
            else []
        )
        if label.is_statement:
            own = [self.stream, *(self._gap if label.states_gap else ())]
            ids = {host.cluster_id for host in streams.hosts(conn, [each.id for each in own])}
            known = clusters.by_id(conn, ids).values()
            self.earlier_sites = {
                each.id for each in known if sites is None or each.site.casefold() in sites
            }

    def place(self, cluster_ids: Collection[int]) -> int:
        """Return its revision. The caller holds the locks of these sites."""
        lifts, named, lift = dict(self.stream.lifts), self._label.statements, 0
        for statement in reversed(named):
            if statement not in lifts and statement == named[0]:
                last = max(received.latest(self._conn, cluster_ids).revisions.values(), default=0)
                lift = max(lift, last + 1 - statement)
            lift = lifts.setdefault(statement, lift)
        if lifts != self.stream.lifts:
            self._change(lifts=dict(list(lifts.items())[-_MOST_KEPT:]))
        self.revision = self._label.order + lift
        if self.revision > _LAST_REVISION:
            raise BadMessage("the order in its label is impossibly high")
        if self.stream.disowned:
            self._change(disowned=False)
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

    def finish(self, cluster_ids: Collection[int], now: int) -> Counter[tuple[int, int]]:
        """If it completes a statement, withdraw the rest. Count those, by site and month."""
        label, withdrawn = self._label, Counter[tuple[int, int]]()
        if kinds := self._completes_statement():
            self._change(stated=self.revision)
            by_jobs = any(name in KINDS and KINDS[name].family == "jobs" for name in kinds)
            withdrawn += _withdraw(self._conn, self.stream, cluster_ids, label.first_day, by_jobs)
        for stream in self._gap:
            newest = label_in(streams.newest_label(self._conn, stream.id))
            order = newest.order if newest else 0
            # Otherwise this batch was only overtaken by the first of a new month.
            forgotten = order < label.order
            if forgotten and kinds and label.states_gap:
                stated = max(label.order, order + max(stream.lifts.values(), default=0) + 1)
                emptied = stream._replace(stated=stated, strays=[], disowned=False)
                streams.save(self._conn, emptied)
                withdrawn += _withdraw(self._conn, emptied, cluster_ids, 1, by_jobs=False)
            elif not stream.disowned and (forgotten or order > (now + DAY_S) * 1000):
                streams.save(self._conn, stream._replace(disowned=True))
        return withdrawn

    def _completes_statement(self) -> set[str]:
        """If it does, return the kinds of the statement's messages."""
        if not self._label.is_statement or self.revision <= self.stream.stated:
            return set()
        arrived, kinds = streams.parts_of(self._conn, self.stream.id, self.revision)
        missing = max(self._label.parts - arrived, 0)
        if self.revision >= self.stream.awaited:
            self._change(awaited=self.revision, parts_missing=missing)
        return set() if missing else kinds

    def _change(self, **values: Any) -> None:
        self.stream = self.stream._replace(**values)
        streams.save(self._conn, self.stream)


def _withdraw(
    conn: Connection, stream: Stream, cluster_ids: Collection[int], from_day: int, by_jobs: bool
) -> Counter[tuple[int, int]]:
    """Remove what is older than the stream's last statement. Count that, by site and month."""
    month, withdrawn = stream.month, Counter[tuple[int, int]]()
    forgotten = state.get(conn, state.FORGOTTEN_BEFORE, 0)
    hosts, beside = streams.hosts(conn, [stream.id]), streams.active_beside(conn, stream)
    for site in clusters.by_id(conn, cluster_ids).values():
        # Where its own records were skipped, it replaces nothing.
        if month >= max(forgotten, site.sealed_before if by_jobs else 0):
            stated = {
                host.submit_host
                for host in hosts
                if host.cluster_id == site.id and host.revision >= stream.stated
            }
            claim = _Claim(stream=stream, hosts=stated, beside=beside)
            withdrawn[site.id, month] = _withdraw_summaries(conn, site.id, claim)
            if month >= site.sealed_before:
                withdrawn[site.id, month] += _withdraw_jobs(conn, site.id, claim, from_day)
    return withdrawn


class _Claim(NamedTuple):
    """What a statement takes the place of, at one site."""

    stream: Stream
    hosts: set[str]  # the submit hosts that it has usage for
    beside: set[str]  # senders that are still at work, and so no earlier selves of this one

    def covers(self, signer: str | None, sender: str | None, host: str) -> bool:
        """A row is the sender's by its label, or by its submit host unless it is another's."""
        own = self.stream
        anothers = sender in self.beside or (signer and own.signer and signer != own.signer)
        return sender == own.sender or (host in self.hosts and not anothers)


def _withdraw_summaries(conn: Connection, site_id: int, claim: _Claim) -> int:
    """Counts go with them."""
    month, count = claim.stream.month, 0
    in_use = {row.id for row in received.summaries_in_use(conn, site_id, month)}
    for table in schema.received_summaries, schema.received_syncs:
        rows = received.given_before(conn, table, site_id, month, claim.stream.stated)
        ids = {
            row.id for row in rows if claim.covers(row.signer, row.sender, _host(row.submit_host))
        }
        received.remove(conn, table, ids)
        if table is schema.received_summaries and (count := len(ids & in_use)):
            events.note_dirty(conn, [(site_id, first_day(month))])
    return count


def _withdraw_jobs(conn: Connection, site_id: int, claim: _Claim, from_day: int) -> int:
    count = 0
    for day in days_of(claim.stream.month)[from_day - 1 :]:
        if keys := {
            (row.ended, row.job)
            for row in received.jobs_given_before(conn, site_id, day, claim.stream.stated)
            if claim.covers(row.signer, row.sender, _host_in(row.attributes))
        }:
            withdraw_jobs(conn, site_id, keys)
            count += len(keys)
    return count


def _host(submit_host: str) -> str:
    return compared("submit_host", submit_host)


@lru_cache(maxsize=4096)
def _host_in(attributes: str) -> str:
    return _host(json.loads(attributes)["submit_host"])
