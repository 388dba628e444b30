"""Load one message in one transaction, or keep it aside with the reason."""

import hashlib
import time
from collections import defaultdict
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import Connection, Engine

from apel.centre import kinds
from apel.centre.kinds.base import Arrival
from apel.db import clusters, locks, received, rejects, schema
from apel.db.clusters import Cluster
from apel.db.connect import transact
from apel.db.interned import Interned
from apel.messages.read import Message
from apel.messages.safe import compared
from apel.model.errors import BadMessage
from apel.model.text import storable
from apel.transport.base import Parcel
from apel.transport.verifying import Opened, Verifier

MAX_SITES = 1000  # in one message; each takes a lock
_NAME_LENGTH = 1000


class Loaded(NamedTuple):
    records: int = 0
    refusal: str = ""


class Loader:
    def __init__(self, engine: Engine, verifier: Verifier) -> None:
        self._engine, self._verifier = engine, verifier
        self._interned = Interned()
        self._clusters: dict[str, Cluster] = {}

    def take(self, parcel: Parcel) -> Loaded:
        """After this the parcel may be acknowledged. An outage raises, and refuses nothing."""
        arrived_ms = time.time_ns() // 10**6
        try:
            return Loaded(self._load(parcel, arrived_ms))
        except BadMessage as error:
            reason = storable(str(error))
        row = parcel._asdict() | {
            "digest": hashlib.sha256(b"%d %b" % (parcel.revision or 0, parcel.body)).hexdigest(),
            "name": storable(parcel.name)[:_NAME_LENGTH],
            "reason": reason,
            "arrived_ms": arrived_ms,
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
        parcel = Parcel(row.name, row.body, row.revision, row.signer)
        try:
            records = self._load(parcel, row.arrived_ms)
        except BadMessage as error:
            reason = storable(str(error))
            transact(self._engine, lambda conn: rejects.set_reason(conn, table, number, reason))
            return Loaded(refusal=reason)
        transact(self._engine, lambda conn: rejects.discard(conn, table, [number]))
        return Loaded(records)

    def _load(self, parcel: Parcel, arrived_ms: int) -> int:
        opened = self._verifier.unwrap(parcel)
        return self.store(
            parcel.name, opened, kinds.read(opened.body, int(time.time())), arrived_ms
        )

    def store(self, name: str, opened: Opened, message: Message, arrived_ms: int) -> int:
        if not (by_site := _by_site(message, opened)):
            return 0
        if new := {site: by_site[site][0].site for site in by_site.keys() - self._clusters.keys()}:
            self._clusters |= transact(self._engine, partial(_enrol, spellings=new))
        known = {site: self._clusters[site] for site in by_site}
        kind = kinds.BY_FAMILY[message.kind.family]
        kind.prepare(self._engine, list(known.values()), message.records)
        revision, now = arrived_ms if opened.revision is None else opened.revision, int(time.time())

        def work(conn: Connection) -> None:
            locks.clusters(conn, (cluster.id for cluster in known.values()))
            self._interned.begin(conn)
            message_id = received.add_message(
                conn,
                digest=_digest(opened),
                name=storable(name)[:_NAME_LENGTH],
                signer=storable(opened.signer),
                kind=message.kind.name,
                records=len(message.records),
                revision=revision,
                received_at=now,
            )
            if not message_id:
                return
            arrival = Arrival(
                message_id=message_id,
                kind=message.kind,
                revision=revision,
                received_at=now,
                interned=self._interned,
            )
            for site, records in by_site.items():
                clusters.change(conn, known[site].id, heard_at=now)
                kind.store(conn, clusters.get(conn, known[site].id), records, arrival)

        transact(self._engine, work)
        self._interned.committed()
        return len(message.records)


def _digest(opened: Opened) -> str | None:
    """Without a revision, a message that comes again may be a correction taken back."""
    if opened.revision is None:
        return None
    content = b"%d %b" % (opened.revision, opened.wrapping or opened.body)
    return hashlib.blake2b(content, digest_size=16).hexdigest()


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
