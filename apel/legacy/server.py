"""Copy an APEL server's records, as if each had arrived here before anything else."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from sqlalchemy import Connection, Engine

from apel.centre.kinds.cloud_summaries import note_passed_on
from apel.centre.load import MAX_SITES, Loader
from apel.db import clusters, locks, totals
from apel.db.connect import transact
from apel.legacy import cloud, imported, sent
from apel.legacy.history import Imported, Progress, batches
from apel.legacy.mariadb import JobKey, Snapshot
from apel.legacy.shortfall import Shortfall
from apel.messages.kinds import KINDS, Kind
from apel.messages.read import Message
from apel.messages.records import Job, Summary
from apel.messages.rules import INT32
from apel.messages.safe import compared
from apel.model.endpoint import Endpoint
from apel.model.times import DAY_S, add_months, month_of
from apel.settings.links import Publishing
from apel.totals.summariser import summarise
from apel.transport.verifying import Opened, Verifier

_OLDEST_REVISION = 1  # so that whatever a site sends here wins, whenever it was signed
_NO_PARCEL = Opened(body=b"", signer="", revision=None, sites=None)

Load = Callable[[str, Iterable[Any], Callable[[Any], Kind]], None]


def copy_server(
    engine: Engine, apel: Snapshot, forwarding: Publishing | None, progress: Progress
) -> Imported:
    """Each batch commits by itself. A run that is cut off is finished by running it again."""
    done, today = Imported(), int(time.time()) // DAY_S
    loader = Loader(engine, Verifier(Endpoint(addresses=(), allow_unsigned=True)))
    with engine.connect() as conn:
        heard = {each.id: each.heard_at for each in clusters.by_id(conn).values()}

    def load(what: str, records: Iterable[Any], kind_of: Callable[[Any], Kind]) -> None:
        for some in batches(records, progress):
            sites = {site: n for n, site in enumerate({record.site for record in some})}
            messages = defaultdict(list)
            for record in some:
                messages[kind_of(record), sites[record.site] // MAX_SITES].append(record)
            for (kind, _), found in messages.items():
                name, message = f"APEL's database {apel.name}", Message(kind, found)
                done.counts[what] += loader.store(name, _NO_PARCEL, message, _OLDEST_REVISION)

    for history in cloud.histories(apel, done.impossible):
        load(f"{history.what} copied", history.records, _always(history.kind))
    has_jobs = "vjobrecords" in apel.tables
    if has_jobs:
        _copy_jobs(apel, load, done, today)
    if forwarding and "cloud-summaries" in forwarding.kinds and not any(heard.values()):
        transact(engine, partial(note_passed_on, options=forwarding))
    options = forwarding if has_jobs else None
    unsent = apel.unsent() if options else None
    transact(engine, partial(_finish, heard=heard, options=options, unsent=unsent, today=today))
    return done


def _always(kind: Kind) -> Callable[[Any], Kind]:
    return lambda _: kind


def _copy_jobs(apel: Snapshot, load: Load, done: Imported, today: int) -> None:
    def normalised_kind(summary: Summary) -> Kind:
        return KINDS[f"normalised-v0.{4 if summary.benchmark else 3}"]

    shortfall = Shortfall(apel.super_summaries())
    load("jobs copied", _possible(apel.jobs(), shortfall, done), _always(KINDS["jobs-v0.3"]))
    plain, normalised = list(apel.received_summaries()), list(apel.normalised_summaries())
    # Summaries hide the jobs of their place, so a place with deleted jobs is taken whole.
    deleted = {_place(each) for each in shortfall.remainders() if each.month < month_of(today)}
    deleted -= set(map(_place, plain + normalised))
    kept = (each for each in shortfall.summaries if _place(each) in deleted)
    load("summaries of deleted jobs kept", kept, _always(KINDS["summaries-v0.2"]))
    load("summaries copied", plain, _always(KINDS["summaries-v0.2"]))
    load("summaries copied", normalised, normalised_kind)
    load("sync records copied", apel.syncs(), _always(KINDS["sync"]))


def _possible(jobs: Iterable[Job], shortfall: Shortfall, done: Imported) -> Iterator[Job]:
    for job in jobs:
        if job.ended is None or not 0 <= job.ended <= INT32 * 2:
            done.impossible["jobs"] += 1
        else:
            shortfall.count(job)
            yield job._replace(started=min(job.started or 0, job.ended))


def _place(summary: Summary) -> tuple[str, int, str]:
    site, host = compared("site", summary.site), compared("submit_host", summary.submit_host)
    return site, summary.month, host


def _finish(
    conn: Connection,
    heard: dict[int, int | None],
    options: Publishing | None,
    unsent: set[JobKey] | None,
    today: int,
) -> None:
    locks.summariser(conn)
    for cluster_id in clusters.by_id(conn):  # an import is no sign of life from a site
        clusters.change(conn, cluster_id, heard_at=heard.get(cluster_id))
    imported.forget_heard(conn, _OLDEST_REVISION)
    summarise(conn)
    if options and not any(heard.values()):  # or else some of the totals are news
        # APEL sent this month and the last at every run, and then let a month be.
        closed = {m for _, m in totals.months(conn) if m < add_months(month_of(today), -1)}
        for month in closed:
            sent.note_summaries(conn, options, sent.own_summaries(conn, options, month))
        if unsent is not None:
            sent.note_jobs(conn, options, totals.days(conn, 0, today), unsent)
