"""Load one message in one transaction, or keep it aside with the reason."""

import hashlib
import time
from collections import defaultdict
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import Connection, Engine

from apel.centre import kinds
from apel.centre.kinds.base import OLDER, SEALED, Arrival, Dropped
from apel.centre.statements import WITHDRAWN, Batch
from apel.db import clusters, locks, received, rejects, schema
from apel.db.clusters import Cluster
from apel.db.connect import transact
from apel.db.interned import Interned
from apel.messages.kinds import KINDS
from apel.messages.read import Message
from apel.messages.safe import compared
from apel.model.digests import digest
from apel.model.errors import BadMessage
from apel.model.text import storable
from apel.model.times import DAY_S
from apel.transport.base import Parcel
from apel.transport.label import label_in
from apel.transport.verifying import Opened, Verifier

MAX_SITES = 1000  # in one message; each takes a lock
_NAME_LENGTH = 1000


class Loaded(NamedTuple):
    """What became of a message."""

    records: int = 0
    refusal: str = ""
    dropped: Dropped | None = None  # its records that do not count, and those that it withdrew
    doubt: bool = False  # whether that may have cost usage


class _Parcelled(NamedTuple):
    """A message that has been opened and read."""

    name: str
    opened: Opened
    message: Message
    by_site: dict[int, list[Any]]
    place: int | None  # its revision if it has none; None puts it after all that is here


class Loader:
    """Stores the messages of any kind in the table."""

    def __init__(self, engine: Engine, verifier: Verifier) -> None:
        self._engine, self._verifier = engine, verifier
        self._interned = Interned()
        self._clusters: dict[str, Cluster] = {}

    def take(self, parcel: Parcel) -> Loaded:
        """After this the parcel may be acknowledged. An outage raises, and refuses nothing."""
        try:
            return self._load(parcel, None)
        except BadMessage as error:
            reason = storable(str(error))
        head = f"{parcel.revision or 0}{label_in(parcel.name) or ''} ".encode()
        row = parcel._asdict() | {
            "digest": hashlib.sha256(head + parcel.body).hexdigest(),
            "name": storable(parcel.name)[:_NAME_LENGTH],
            "reason": reason,
            "arrived_ms": time.time_ns() // 10**6,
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
            loaded = self._load(parcel, row.arrived_ms)
        except BadMessage as error:
            reason = storable(str(error))
            transact(self._engine, lambda conn: rejects.set_reason(conn, table, number, reason))
            return Loaded(refusal=reason)
        transact(self._engine, lambda conn: rejects.discard(conn, table, [number]))
        return loaded

    def store(self, name: str, opened: Opened, message: Message, revision: int) -> int:
        """Store records that came by another way, and return their number."""
        return self._store(name, opened, message, revision).records

    def _load(self, parcel: Parcel, place: int | None) -> Loaded:
        opened = self._verifier.unwrap(parcel)
        return self._store(parcel.name, opened, kinds.read(opened.body, int(time.time())), place)

    def _store(self, name: str, opened: Opened, message: Message, place: int | None) -> Loaded:
        if message.kind.name not in KINDS:  # a label is about a month of jobs
            opened = opened._replace(label=None)
        by_name = _by_site(message, opened)
        if not (by_name or opened.label):
            return Loaded()
        if new := {site: by_name[site][0].site for site in by_name.keys() - self._clusters.keys()}:
            self._clusters |= transact(self._engine, partial(_enrol, spellings=new))
        if sites := [self._clusters[site] for site in by_name]:
            kinds.BY_FAMILY[message.kind.family].prepare(self._engine, sites, message.records)
        by_site = {self._clusters[site].id: records for site, records in by_name.items()}
        item = _Parcelled(name=name, opened=opened, message=message, by_site=by_site, place=place)
        loaded = transact(self._engine, partial(self._write, item=item))
        self._interned.committed()
        return loaded

    def _write(self, conn: Connection, item: _Parcelled) -> Loaded:
        opened, message, now = item.opened, item.message, int(time.time())
        label, signer, key = opened.label, storable(opened.signer), _digest(opened)
        batch = Batch(conn, label, signer, opened.sites) if label else None
        sites = item.by_site.keys() | (batch.earlier_sites if batch else set())
        locks.clusters(conn, sites)
        self._interned.begin(conn)
        if received.has_message(conn, key):
            return Loaded(len(message.records))
        revision = batch.place(sites) if batch else _revision(conn, item, now)
        message_id = received.add_message(
            conn,
            digest=key,
            name=storable(item.name)[:_NAME_LENGTH],
            signer=signer,
            kind=message.kind.name,
            records=len(message.records),
            revision=revision,
            received_at=now,
            label=label and str(label),
            follows=label and label.follows,
            stream_id=batch and batch.stream.id,
        )
        arrival = Arrival(
            message_id=message_id,
            kind=message.kind,
            revision=revision,
            received_at=now,
            interned=self._interned,
        )
        dropped, doubt = Dropped(), False
        for site_id, records in item.by_site.items():
            lost = _store_site(conn, site_id, records, arrival, batch)
            doubt |= _note_dropped(conn, site_id, lost, now, batch)
            dropped += lost
        if batch:
            dropped += _finish(conn, batch, sites, all_newest=not dropped, now=now)
        return Loaded(records=len(message.records), dropped=dropped, doubt=doubt)


def _store_site(
    conn: Connection, site_id: int, records: list[Any], arrival: Arrival, batch: Batch | None
) -> Dropped:
    kind = kinds.BY_FAMILY[arrival.kind.family]
    received.note_heard(conn, site_id, kind.name, arrival.received_at, arrival.revision)
    if batch and batch.is_superseded:
        return Dropped({(batch.stream.month, OLDER): len(records)})
    if batch:
        batch.note_hosts(site_id, records)
    return kind.store(conn, clusters.get(conn, site_id), records, arrival)


def _note_dropped(
    conn: Connection, site_id: int, lost: Dropped, now: int, batch: Batch | None
) -> bool:
    """Return whether usage may have been lost. A batch that was only overtaken has lost none."""
    older = Dropped({key: count for key, count in lost.items() if key[1] == OLDER})
    sealed = Dropped({key: count for key, count in lost.items() if key[1] == SEALED})
    doubt = bool(older) and (not batch or batch.note_older())
    received.note_dropped(conn, site_id, older, now, doubt)
    received.note_dropped(conn, site_id, sealed, now, doubt=True)
    return doubt or bool(sealed)


def _finish(conn: Connection, batch: Batch, sites: set[int], all_newest: bool, now: int) -> Dropped:
    """Return what a statement withdrew, if this was the last of it."""
    total = Dropped()
    if cleared := batch.clear_doubts(all_newest, sites):
        received.clear_doubt(conn, cleared, batch.stream.month, OLDER)
    for (site_id, month), count in batch.finish(sites, now).items():
        withdrawn = Dropped({(month, WITHDRAWN): count})
        received.note_dropped(conn, site_id, withdrawn, now, doubt=False)
        total += withdrawn
    return total


def _revision(conn: Connection, item: _Parcelled, now: int) -> int:
    """For a message with no label. Where it has no revision to believe, arrival decides."""
    own = item.opened.revision
    if own is not None and own <= (now + DAY_S) * 1000:
        return own
    if own is None and item.place is not None:
        return item.place
    last, refused_ms = received.latest(conn, item.by_site)
    if own is not None:  # believed, it would shut out the sender once its clock is put right
        return last + 1
    return max(time.time_ns() // 10**6, last + 1, refused_ms + 1)


def _digest(opened: Opened) -> str | None:
    """Without a label or a revision, a message that comes again may be a correction taken back."""
    if opened.label:
        return digest(f"{opened.signer!a} {opened.label} ".encode() + opened.body).hex()
    if opened.revision is None:
        return None
    return digest(b"%d %b" % (opened.revision, opened.wrapping or opened.body)).hex()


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
