"""Put messages in their order, and store their records, in the caller's transaction."""

import time
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from sqlalchemy import Connection

from apel.centre import kinds
from apel.centre.kinds.base import OLDER, SEALED, Arrival, Delivery, Dropped, RecordKind
from apel.centre.statements import WITHDRAWN, Batch
from apel.db import clusters, locks, received
from apel.db.interned import Interned
from apel.messages.read import Message
from apel.model.digests import digest
from apel.model.text import storable
from apel.model.times import DAY_S
from apel.transport.verifying import Opened


class Loaded(NamedTuple):
    """What became of a message."""

    records: int = 0
    refusal: str = ""
    dropped: Dropped | None = None  # its records that do not count, and those that it withdrew
    doubt: bool = False  # whether that may have cost usage


class Admitted(NamedTuple):
    """A message that has been opened and read, and whose sites are enrolled."""

    name: str
    opened: Opened
    message: Message
    by_site: dict[int, list[Any]]
    place: int | None  # its revision if it has none; None puts it after all that is here

    @property
    def kind(self) -> RecordKind:
        return kinds.BY_FAMILY[self.message.kind.family]


def write(conn: Connection, interned: Interned, items: Sequence[Admitted]) -> list[Loaded]:
    """The messages are of one kind, and one with a label comes alone."""
    kind, first, now = items[0].kind, items[0].opened, int(time.time())
    batch = Batch(conn, first.label, storable(first.signer), first.sites) if first.label else None
    sites = {site_id for item in items for site_id in item.by_site}
    sites |= batch.earlier_sites if batch else set()
    locks.clusters(conn, sites)
    interned.begin(conn)
    loaded = [Loaded(len(item.message.records)) for item in items]
    if not (arrivals := _register(conn, interned, items, sites, batch, now)):
        return loaded
    by_id, numbers, deliveries = clusters.by_id(conn, sites), [], []
    for number, arrival in arrivals.items():
        for site_id, records in items[number].by_site.items():
            site = by_id.get(site_id) or clusters.get(conn, site_id)
            numbers.append(number)
            deliveries.append(Delivery(site=site, records=records, arrival=arrival))
    for number, each, lost in zip(
        numbers, deliveries, _store(conn, kind, deliveries, batch), strict=True
    ):
        doubt = _note_dropped(conn, each.site.id, lost, now, batch)
        loaded[number] = _adding(loaded[number], lost, doubt)
    if batch:
        withdrawn = _finish(conn, batch, sites, all_newest=not loaded[0].dropped, now=now)
        loaded[0] = _adding(loaded[0], withdrawn, doubt=False)
    return loaded


def _adding(loaded: Loaded, lost: Dropped, doubt: bool) -> Loaded:
    dropped = (loaded.dropped or Dropped()) + lost
    return loaded._replace(dropped=dropped, doubt=loaded.doubt or doubt)


def _register(
    conn: Connection,
    interned: Interned,
    items: Sequence[Admitted],
    sites: set[int],
    batch: Batch | None,
    now: int,
) -> dict[int, Arrival]:
    """Note the messages that are no repeats, and return them by their place among the items."""
    keys = [_digest(item.opened) for item in items]
    known = received.known_messages(conn, [key for key in keys if key])
    order, arrivals = _Order(conn, sites, now), {}
    for number, (item, key) in enumerate(zip(items, keys, strict=True)):
        if key in known or not (item.by_site or batch):
            continue
        if key:
            known.add(key)
        revision = batch.place(sites) if batch else order.revision_of(item)
        order.note(item, revision)
        label, message = item.opened.label, item.message
        message_id = received.add_message(
            conn,
            digest=key,
            name=item.name,
            signer=storable(item.opened.signer),
            kind=message.kind.name,
            records=len(message.records),
            revision=revision,
            received_at=now,
            label=label and str(label),
            follows=label and label.follows,
            stream_id=batch and batch.stream.id,
        )
        arrivals[number] = Arrival(
            message_id=message_id,
            kind=message.kind,
            revision=revision,
            received_at=now,
            interned=interned,
        )
    received.note_heard(conn, items[0].kind.name, now, order.heard)
    return arrivals


class _Order:
    """The revisions of one transaction's messages."""

    def __init__(self, conn: Connection, sites: set[int], now: int) -> None:
        self._conn, self._sites, self._now = conn, sites, now
        self.heard: dict[int, int] = {}  # the highest so far, by site

    @cached_property
    def _stored(self) -> received.Latest:
        return received.latest(self._conn, self._sites)

    def note(self, item: Admitted, revision: int) -> None:
        for site_id in item.by_site:
            self.heard[site_id] = max(revision, self.heard.get(site_id, revision))

    def revision_of(self, item: Admitted) -> int:
        """For a message with no label. Where it has no revision to believe, arrival decides."""
        own = item.opened.revision
        if own is not None and own <= (self._now + DAY_S) * 1000:
            return own
        if own is None and item.place is not None:
            return item.place
        stored, refused_ms = self._stored
        last = max(each.get(site, 0) for each in (stored, self.heard) for site in item.by_site)
        if own is not None:  # believed, it would shut out the sender once its clock is put right
            return last + 1
        return max(time.time_ns() // 10**6, last + 1, refused_ms + 1)


def _store(
    conn: Connection, kind: RecordKind, deliveries: Sequence[Delivery], batch: Batch | None
) -> list[Dropped]:
    if batch and batch.is_superseded:
        return [Dropped({(batch.stream.month, OLDER): len(each.records)}) for each in deliveries]
    if batch:
        for each in deliveries:
            batch.note_hosts(each.site.id, each.records)
    return kind.store_all(conn, deliveries)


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


def _digest(opened: Opened) -> str | None:
    """Without a label or a revision, a message that comes again may be a correction taken back."""
    if opened.label:
        return digest(f"{opened.signer!a} {opened.label} ".encode() + opened.body).hex()
    if opened.revision is None:
        return None
    return digest(b"%d %b" % (opened.revision, opened.wrapping or opened.body)).hex()
