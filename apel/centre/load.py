"""Open and read messages, and have each stored whole, or keep it aside with the reason."""

import hashlib
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from sqlalchemy import Connection, Engine

from apel.centre import kinds
from apel.centre.write import Admitted, Loaded, write
from apel.db import clusters, received, rejects, schema
from apel.db.clusters import Cluster
from apel.db.connect import transact
from apel.db.interned import Interned
from apel.messages.kinds import KINDS
from apel.messages.read import Message
from apel.messages.safe import compared
from apel.model.errors import BadMessage
from apel.model.text import storable
from apel.transport.base import Parcel
from apel.transport.label import label_in
from apel.transport.verifying import Opened, Verifier

MAX_SITES = 1000  # in one message; each takes a lock
_NAME_LENGTH = 1000
# A run of messages that share a transaction ends when it reaches any of these.
_RUN_RECORDS = 2000
_RUN_SITES = 100  # counted once for each message
_RUN_BYTES = 4 * 2**20


class Loader:
    """Stores the messages of any kind in the table."""

    def __init__(self, engine: Engine, verifier: Verifier) -> None:
        self._engine, self._verifier = engine, verifier
        self._interned = Interned()
        self._clusters: dict[str, Cluster] = {}
        self._stored_until_ms = 0

    def take(self, parcels: Iterable[Parcel]) -> list[Loaded]:
        """Load the first parcel, and go on for as long as they can share a transaction.

        Each that was drawn has an outcome, and may then be acknowledged. An outage raises, and
        refuses nothing.
        """
        run: list[Admitted] = []
        size_bytes = 0
        for parcel in parcels:
            try:
                item = self._read(parcel, None)
            except BadMessage as error:
                return [*self._store(run), self._keep_aside(parcel, error)]
            if not item.kind.shares_transactions or (run and item.kind is not run[0].kind):
                return [*self._store(run), self._store_alone(parcel, item)]
            run.append(item)
            size_bytes += len(parcel.body)
            if _is_full(run, size_bytes):
                break
        return self._store(run)

    def _store_alone(self, parcel: Parcel, item: Admitted) -> Loaded:
        try:
            return self._store([item])[0]
        except BadMessage as error:
            return self._keep_aside(parcel, error)

    def _keep_aside(self, parcel: Parcel, error: BadMessage) -> Loaded:
        reason = storable(str(error))
        head = f"{parcel.revision or 0}{label_in(parcel.name) or ''} ".encode()
        row = parcel._asdict() | {
            "digest": hashlib.sha256(head + parcel.body).hexdigest(),
            "name": storable(parcel.name)[:_NAME_LENGTH],
            "reason": reason,
            "arrived_ms": max(time.time_ns() // 10**6, self._stored_until_ms),
        }
        transact(self._engine, partial(rejects.keep, table=schema.refused, rows=[row]))
        return Loaded(refusal=reason)

    def retry(self, number: int) -> Loaded:
        """A message with no revision keeps its place in time: that of its first arrival."""
        with self._engine.connect() as conn:
            rows = list(received.refusals(conn, [number], bodies=True))
        if not rows:
            return Loaded()  # another process has had it
        row, table = rows[0], schema.refused
        parcel = Parcel(name=row.name, body=row.body, revision=row.revision, signer=row.signer)
        try:
            (loaded,) = self._store([self._read(parcel, row.arrived_ms)])
        except BadMessage as error:
            reason = storable(str(error))
            transact(self._engine, lambda conn: rejects.set_reason(conn, table, number, reason))
            return Loaded(refusal=reason)
        transact(self._engine, lambda conn: rejects.discard(conn, table, [number]))
        return loaded

    def store(self, name: str, opened: Opened, message: Message, revision: int) -> int:
        """Store records that came by another way, and return their number."""
        return self._store([self._admit(name, opened, message, revision)])[0].records

    def _read(self, parcel: Parcel, place: int | None) -> Admitted:
        opened = self._verifier.unwrap(parcel)
        return self._admit(parcel.name, opened, kinds.read(opened.body, int(time.time())), place)

    def _admit(self, name: str, opened: Opened, message: Message, place: int | None) -> Admitted:
        if message.kind.name not in KINDS:  # a label is about a month of jobs
            opened = opened._replace(label=None)
        by_name = _by_site(message, opened)
        if new := {site: by_name[site][0].site for site in by_name if site not in self._clusters}:
            self._clusters |= transact(self._engine, partial(_enrol, spellings=new))
        item = Admitted(
            name=storable(name)[:_NAME_LENGTH],
            opened=opened,
            message=message,
            by_site={self._clusters[site].id: records for site, records in by_name.items()},
            place=place,
        )
        if sites := [self._clusters[site] for site in by_name]:
            item.kind.prepare(self._engine, sites, message.records)
        return item

    def _store(self, items: Sequence[Admitted]) -> list[Loaded]:
        if not any(item.by_site or item.opened.label for item in items):
            return [Loaded() for _ in items]
        loaded = transact(self._engine, partial(write, interned=self._interned, items=items))
        self._interned.committed()
        # Their revisions may be a millisecond apart, and so ahead of the clock.
        self._stored_until_ms = time.time_ns() // 10**6 + len(items) - 1
        return loaded


def _is_full(run: Sequence[Admitted], size_bytes: int) -> bool:
    return (
        size_bytes >= _RUN_BYTES
        or sum(len(item.by_site) or 1 for item in run) >= _RUN_SITES
        or sum(len(item.message.records) for item in run) >= _RUN_RECORDS
    )


def _by_site(message: Message, opened: Opened) -> dict[str, list[Any]]:
    by_spelling = defaultdict(list)
    for record in message.records:
        by_spelling[record.site].append(record)
    by_site: defaultdict[str, list[Any]] = defaultdict(list)
    for site, records in by_spelling.items():
        if opened.sites is not None and site.casefold() not in opened.sites:
            raise BadMessage(f"the signer {opened.signer!r} may not report for the site {site!r}")
        by_site[compared("site", site)] += records
    if len(by_site) > MAX_SITES:
        raise BadMessage(f"the message reports for over {MAX_SITES} sites")
    return by_site


def _enrol(conn: Connection, spellings: dict[str, str]) -> dict[str, Cluster]:
    return {
        site: clusters.ensure(conn, site, storable(spelling), "", remote=True)
        for site, spelling in sorted(spellings.items())
    }
