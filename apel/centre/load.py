"""Load one message in one transaction, or keep it aside with the reason."""

import hashlib
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import Connection, Engine

from apel.centre.jobs import store_jobs
from apel.db import audit, bulk, clusters, events, layout, locks, received, rejects, schema, state
from apel.db.clusters import Cluster
from apel.db.connect import transact
from apel.db.interned import Interned
from apel.db.totals import stored_summary
from apel.ingest.columns import months
from apel.messages.kinds import KINDS
from apel.messages.read import Message, read
from apel.messages.safe import centre_key, compared
from apel.model.errors import BadMessage
from apel.model.text import storable
from apel.model.times import first_day
from apel.transport.base import Parcel
from apel.transport.verifying import Opened, Verifier

MAX_SITES = 1000  # in one message; each takes a lock
RECEIVED = "(received)"  # the source of a centre's jobs
_NAME_LENGTH = 1000


class Loaded(NamedTuple):
    records: int = 0
    refusal: str = ""


class _Arrival(NamedTuple):
    digest: str | None
    name: str
    signer: str
    kind: str
    records: int
    revision: int
    received_at: int


class Loader:
    def __init__(self, engine: Engine, verifier: Verifier) -> None:
        self._engine, self._verifier = engine, verifier
        self._interned = Interned()
        self._clusters: dict[str, Cluster] = {}
        self._months: set[int] = set()  # that have a partition, unless sealed since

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
        return self.store(parcel.name, opened, read(opened.body, int(time.time())), arrived_ms)

    def store(self, name: str, opened: Opened, message: Message, arrived_ms: int) -> int:
        if not (by_site := _by_site(message, opened)):
            return 0
        if new := {site: by_site[site][0].site for site in by_site.keys() - self._clusters.keys()}:
            self._clusters |= transact(self._engine, partial(_enrol, spellings=new))
        known = {site: self._clusters[site] for site in by_site}
        if message.kind.family == "jobs":
            sealed = min(cluster.sealed_before for cluster in known.values())
            ends = [job.ended for jobs in by_site.values() for job in jobs]
            if needed := {month for month in months(ends) if month >= sealed} - self._months:
                layout.ensure_partitions(self._engine, needed)
                self._months |= needed
        arrival = _Arrival(
            digest=_digest(opened),
            name=storable(name)[:_NAME_LENGTH],
            signer=storable(opened.signer),
            kind=message.kind.name,
            records=len(message.records),
            revision=arrived_ms if opened.revision is None else opened.revision,
            received_at=int(time.time()),
        )
        by_cluster = {known[site].id: records for site, records in by_site.items()}
        transact(self._engine, partial(self._store, arrival=arrival, by_cluster=by_cluster))
        self._interned.committed()
        return arrival.records

    def _store(self, conn: Connection, arrival: _Arrival, by_cluster: dict[int, list[Any]]) -> None:
        locks.clusters(conn, by_cluster)
        self._interned.begin(conn)
        if not (message_id := received.add_message(conn, **arrival._asdict())):
            return
        family, revision, now = KINDS[arrival.kind].family, arrival.revision, arrival.received_at
        for cluster_id, records in by_cluster.items():
            cluster = clusters.get(conn, cluster_id)
            clusters.change(conn, cluster_id, heard_at=now)
            if family == "jobs":
                counts = store_jobs(conn, self._interned, cluster, records, message_id, revision)
                source_id = audit.source_id(conn, "", RECEIVED, now, False, 0)
                audit.add_counts(conn, source_id, cluster_id, counts)
            else:
                _store_monthly(conn, cluster, family, records, revision, now)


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


def _store_monthly(
    conn: Connection, cluster: Cluster, family: str, records: Sequence[Any], revision: int, now: int
) -> None:
    """Summaries or sync records. Of two with one key, the later counts, as at an APEL centre."""
    forgotten = state.get(conn, state.FORGOTTEN_BEFORE, 0)
    common = {"cluster_id": cluster.id, "revision": revision, "updated_at": now}
    rows = [
        _row(family, record) | common | {"digest": bulk.digest(family, *centre_key(record))}
        for record in records
        if record.month >= forgotten
    ]
    if family == "sync":
        received.keep_newest(conn, schema.received_syncs, rows)
    else:
        kept = received.keep_newest(conn, schema.received_summaries, rows)
        events.note_dirty(conn, {(cluster.id, first_day(row["month"])) for row in kept})


def _row(family: str, record: Any) -> dict[str, Any]:
    values = record._asdict()
    if family != "sync":
        values = stored_summary(record)._asdict() | {"family": family}
    return {name: storable(each) if type(each) is str else each for name, each in values.items()}
