"""Show whose jobs a send would publish, from the books or from a trial reading of the logs."""

import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from glob import escape
from itertools import chain, count
from socket import gethostname

from sqlalchemy import Connection, Engine

from apel.admin.verdicts import Verdict, warning
from apel.db import audit, migrate, outbox, policies, seen, submissions
from apel.health import vos
from apel.health.doubts import doubts
from apel.health.model import Doubt
from apel.health.unmatched import unmatched
from apel.ingest.reading import Request
from apel.ingest.run import ingest
from apel.model.errors import ApelError
from apel.model.text import counted, listed
from apel.policy.model import Policy
from apel.settings.model import Settings
from apel.settings.sources import Source
from apel.sources import files
from apel.totals.apply import refresh
from apel.unloader.choice import idle_filters

TRIAL_S = 20  # shared among the sources

_MOST_VOS = 20


class _OutOfTime(Exception):
    pass


def preview(settings: Settings, conn: Connection | None) -> Iterator[Verdict]:
    """`conn` is the database, if there is one yet. Nothing in it is changed."""
    in_force = policies.in_force(conn) if conn else Policy()
    unread = list(settings.sources)
    has_books = False
    if conn and seen.attribution_values(conn, "vo"):
        # A first policy is applied by the next run, and the books do not show it yet.
        has_books = in_force != Policy() or not settings.policy or outbox.any_published(conn)
    if conn and has_books:
        if settings.send:
            yield from _published(conn, settings, "a send publishes")
        yield from map(_verdict, doubts(conn, settings))
        yield from _filters(conn, settings)
        read = {row.name for row in audit.all_sources(conn) if row.host == gethostname()}
        unread = [source for source in unread if source.name not in read]
    if any(source.type not in submissions.TYPES for source in unread):
        policy = in_force if has_books or in_force != Policy() else settings.policy
        yield from _trial(replace(settings, policy=policy), unread, is_first=not has_books)


def _trial(settings: Settings, sources: Sequence[Source], is_first: bool) -> Iterator[Verdict]:
    with (
        tempfile.TemporaryDirectory(prefix="apel-") as folder,
        migrate.database(os.path.join(folder, "trial.db")) as engine,
    ):
        whole = [_read(engine, settings, source, TRIAL_S / len(sources)) for source in sources]
        refresh(engine, settings)
        start = "a first send would publish" if is_first else "the new sources would publish"
        part = "" if all(whole) else f"in as much of the logs as {TRIAL_S} seconds gave, "
        with engine.connect() as conn:
            yield from _published(conn, settings, part + start)
            yield from map(_verdict, vos.doubts(conn, settings))
            if is_first:
                idle = chain(map(_verdict, unmatched(conn)), _filters(conn, settings))
                yield from (each._replace(text=part + each.text) for each in idle)


def _read(engine: Engine, settings: Settings, source: Source, seconds: float) -> bool:
    """The newest files first. Return whether there was time for all. Other checks tell faults."""
    deadline = time.monotonic() + seconds

    pieces = count()

    def watch(_name: str, _share: float) -> None:
        if next(pieces) and time.monotonic() > deadline:
            raise _OutOfTime

    request = Request(site=settings.site, finished=True, progress=watch)
    paths = [escape(file.path) for file in files.find(source.paths, source.recursive, [])]
    live = source.live and replace(source.live, timeout=min(source.live.timeout, seconds))
    size = 1
    with suppress(_OutOfTime, ApelError):
        while paths:
            newest, paths, size = tuple(paths[-size:]), paths[:-size], size * 4
            ingest(engine, [replace(source, paths=newest, live=None, qhost="off")], request)
        asked = [replace(source, paths=(), live=live)] if live else []
        return not ingest(engine, asked, request).problems
    return False


def _published(conn: Connection, settings: Settings, start: str) -> Iterator[Verdict]:
    rows = vos.published(conn, settings.publishing)
    by_vo = [f"{vo} ({counted(jobs, 'job')})" for vo, jobs in vos.jobs_by_vo(rows).most_common()]
    if by_vo:
        noun = "the VO" if len(by_vo) == 1 else "the VOs"
        yield Verdict(subject="publishing", text=f"{start} {noun} {listed(by_vo, _MOST_VOS)}")
    elif seen.attribution_values(conn, "vo"):
        why = "all are sealed, or left out by `first_month`, a list of VOs, `local_jobs` or a rule"
        yield Verdict(subject="publishing", text=f"{start} no job: {why}")


def _filters(conn: Connection, settings: Settings) -> Iterator[Verdict]:
    return (warning("publishing", idle.text) for idle in idle_filters(conn, settings.publishing))


def _verdict(doubt: Doubt) -> Verdict:
    mend = f"{doubt.mend}:\n{doubt.rule}" if doubt.rule else doubt.mend
    return warning("policy", doubt.text, mend)
