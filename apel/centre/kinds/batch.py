"""Batch jobs, their summaries and their counts.

They share the site's own totals, which `apel prune` and `apel send` already serve.
"""

import time
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import Connection, Engine, Table

from apel.centre.jobs import store_jobs
from apel.centre.kinds.base import OLDER, SEALED, Arrival, Dropped, RecordKind
from apel.db import audit, bulk, erased, events, layout, received, schema, state
from apel.db.clusters import Cluster
from apel.db.totals import stored_summary
from apel.ingest import columns
from apel.messages.body import Body
from apel.messages.read import Message, kind_of, read_as
from apel.messages.records import Job, Summary, Sync
from apel.messages.safe import centre_key
from apel.model.text import storable
from apel.model.times import DAY_S, first_day, month_of

RECEIVED = "(received)"  # the source of a centre's jobs


class _Batch(RecordKind):
    name = "batch"

    def read(self, body: Body, now: int) -> Message | None:
        kind = kind_of(body)
        return read_as(kind, body, now) if kind and kind.family in self.families else None


class Jobs(_Batch):
    families = ("jobs",)

    def prepare(self, engine: Engine, sites: Sequence[Cluster], records: Sequence[Job]) -> None:
        sealed = min(site.sealed_before for site in sites)
        months = set(map(month_of, {job.ended // DAY_S for job in records}))
        layout.ensure_partitions(engine, {month for month in months if month >= sealed})

    def store(
        self, conn: Connection, site: Cluster, records: Sequence[Job], arrival: Arrival
    ) -> Dropped:
        counts = store_jobs(
            conn, arrival.interned, site, records, arrival.message_id, arrival.revision
        )
        _tally(conn, site.id, counts)
        return Dropped(
            {(t.month, t.reason): n for t, n in counts.items() if t.reason in (OLDER, SEALED)}
        )


def withdraw_jobs(conn: Connection, site_id: int, keys: Collection[tuple[int, str]]) -> None:
    """Each key is a job's end and id."""
    alike = events.ending_at(conn, site_id, [ended for ended, _ in keys])
    gone = [event for event in alike if (event.ended, event.job) in keys]
    events.withdraw(conn, gone)
    _tally(conn, site_id, Counter(columns.tally(audit.WITHDRAWN, event) for event in gone))


def _tally(conn: Connection, site_id: int, counts: Counter[audit.Tally]) -> None:
    source_id = audit.source_id(conn, "", RECEIVED, int(time.time()), False, 0)
    audit.add_counts(conn, source_id, site_id, counts)


class Summaries(_Batch):
    families = ("plain", "normalised-v0.3", "normalised-v0.4")

    def store(
        self, conn: Connection, site: Cluster, records: Sequence[Summary], arrival: Arrival
    ) -> Dropped:
        family = {"family": arrival.kind.family}
        rows = [
            _row(site, each, arrival, stored_summary(each)._asdict() | family) for each in records
        ]
        events.note_dirty(conn, {(site.id, first_day(each.month)) for each in records})
        # Each keeps the digest of its real key, by which the next one replaces it.
        return _keep(conn, schema.received_summaries, list(map(erased.known(conn).fields, rows)))


class Counts(_Batch):
    families = ("sync",)

    def store(
        self, conn: Connection, site: Cluster, records: Sequence[Sync], arrival: Arrival
    ) -> Dropped:
        rows = [_row(site, each, arrival, each._asdict()) for each in records]
        # Counts come again every week, and one for a month that is closed here costs no usage.
        dropped = _keep(conn, schema.received_syncs, rows)
        return Dropped({key: count for key, count in dropped.items() if key[1] != SEALED})


def _row(
    site: Cluster, record: Summary | Sync, arrival: Arrival, values: dict[str, Any]
) -> dict[str, Any]:
    return {
        name: storable(each) if type(each) is str else each for name, each in values.items()
    } | {
        "cluster_id": site.id,
        "digest": bulk.digest(arrival.kind.family, *centre_key(record)),
        "revision": arrival.revision,
        "message_id": arrival.message_id,
        "updated_at": arrival.received_at,
    }


def _keep(conn: Connection, table: Table, rows: list[dict[str, Any]]) -> Dropped:
    """Of two rows with one key, the later counts, as at an APEL centre."""
    forgotten = state.get(conn, state.FORGOTTEN_BEFORE, 0)
    dropped = Dropped((row["month"], SEALED) for row in rows if row["month"] < forgotten)
    older = received.keep_newest(conn, table, [row for row in rows if row["month"] >= forgotten])
    return dropped + Dropped((row["month"], OLDER) for row in older)
