"""Read sources: their files, standard input, and live schedulers."""

import os
import shutil
import socket
import stat
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from sqlalchemy import Connection, Engine

from apel.db import audit, logs, state, submissions
from apel.db.connect import transact
from apel.ingest.outcome import Outcome
from apel.ingest.reading import Reading, Request
from apel.model.errors import ApelError, BadRecord, Unavailable
from apel.model.text import storable
from apel.model.times import DAY_S
from apel.settings.sources import COMMAND_LINE, Source
from apel.sources import files
from apel.sources.files import File
from apel.sources.live import Fetched, Live


def ingest(engine: Engine, sources: Iterable[Source], request: Request) -> Outcome:
    """Store what is new in the sources. What cannot be read is a problem, and stops nothing."""
    outcome = Outcome()
    # Lines that are there first spare their jobs an update.
    for source in sorted(sources, key=lambda source: source.type not in submissions.TYPES):
        outcome.add(_ingest(engine, source, request))
    if not outcome.problems:  # what could not be read may hold the jobs of old lines
        transact(engine, partial(submissions.expire, today=int(time.time()) // DAY_S))
    return outcome


def _enrol(conn: Connection, source: Source, follows_site: bool) -> int:
    watched_s = 0 if source.name == COMMAND_LINE else round(source.quiet_after_days * DAY_S)
    host, now = socket.gethostname(), int(time.time())
    return audit.source_id(conn, host, source.name, now, follows_site, watched_s)


def _ingest(engine: Engine, source: Source, request: Request) -> Outcome:
    follows_site = not (source.site or request.site_is_given)
    source_id = transact(engine, partial(_enrol, source=source, follows_site=follows_site))
    reading = Reading(engine, source, source_id, request)
    outcome = reading.outcome
    streams = list(filter(_is_stream, source.paths))
    patterns = [path for path in source.paths if path not in streams]
    found = files.find(patterns, source.recursive, outcome.problems)
    unlisted = _read_changed(engine, source, source_id, reading, found)
    if streams or source.live:
        with tempfile.TemporaryDirectory(prefix="apel-") as folder:
            reading.read(_spooled(path, Path(folder, str(n))) for n, path in enumerate(streams))
            if source.live:
                _ask(engine, source, source.live, source_id, reading, Path(folder))

    def finish(conn: Connection) -> None:
        now = int(time.time())
        logs.forget_files(conn, source_id, [path for path in unlisted if not os.path.lexists(path)])
        problem = storable(str(outcome.problems[0])) if outcome.problems else ""
        audit.change_source(conn, source_id, last_run=now, problem=problem)

    transact(engine, finish)
    if source.name != COMMAND_LINE:
        outcome.notes += [str(each) for each in outcome.problems if isinstance(each, files.NoMatch)]
        outcome.problems = [
            each for each in outcome.problems if not isinstance(each, files.NoMatch)
        ]
    return outcome


def _read_changed(
    engine: Engine, source: Source, source_id: int, reading: Reading, found: list[File]
) -> set[str]:
    """Return the paths that the source once had, and has not now."""
    with engine.connect() as conn:
        known = logs.files_of(conn, source_id)
    signed = [_signed(file, source) for file in found]
    again = reading.request.replace
    reading.read([file for file in signed if _has_changed(file, known) or again])
    if found and source.type in (None, "gridengine"):
        reading.ask_again(found[-1])
    return known.keys() - {storable(file.path) for file in found}


def _signed(file: File, source: Source) -> File:
    """A file counts as read only for the cluster and the type that it was read as."""
    return file._replace(signature=f"{file.signature} {source.type} {source.cluster}")


def _has_changed(file: File, known: dict[str, str]) -> bool:
    return known.get(storable(file.path)) != file.signature


def unread(conn: Connection, sources: Iterable[Source]) -> list[str]:
    """Name the input that may hold jobs which are not stored yet. Live sources are not asked."""
    host, names = socket.gethostname(), []
    rows = {row.name: row for row in audit.all_sources(conn) if row.host == host}
    for source in sources:
        row, problems = rows.get(source.name), list[ApelError]()
        known = logs.files_of(conn, row.id) if row else {}
        patterns = [path for path in source.paths if not _is_stream(path)]
        found = files.find(patterns, source.recursive, problems)
        names += [file.name for file in found if _has_changed(_signed(file, source), known)]
        names += [str(each) for each in problems if not isinstance(each, files.NoMatch)]
        if source.live and (not row or row.problem):
            names.append(f"[source:{source.name}]: {row.problem if row else 'never asked'}")
    return names


def _is_stream(path: str) -> bool:
    try:
        return path == "-" or stat.S_ISFIFO(mode := os.stat(path).st_mode) or stat.S_ISCHR(mode)
    except OSError:
        return False


def _spooled(path: str, copy: Path) -> File:
    """A log is known by its content, which means going back in it."""
    try:
        stream = nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb")  # noqa: SIM115
        with stream as source, copy.open("wb") as target:
            shutil.copyfileobj(source, target)
    except OSError as error:
        raise files.unreadable(path, error) from None
    return _temporary(copy, "standard input" if path == "-" else path)


def _temporary(path: Path, name: str) -> File:
    return File(str(path), name, "", path.stat().st_size, finished=True)


def _ask(
    engine: Engine, source: Source, live: Live, source_id: int, reading: Reading, folder: Path
) -> None:
    name = f"live positions of source {source_id}"
    with engine.connect() as conn:
        positions = state.get(conn, name, {})
    problems = reading.outcome.problems
    failed = set()
    for fetched in _fetch(source, live, {} if reading.request.replace else dict(positions), folder):
        before = len(problems)
        if fetched.path:
            reading.read([_temporary(fetched.path, fetched.origin)])
            fetched.path.unlink()
        if len(problems) > before:
            failed.add(fetched.origin)
        if fetched.failure:
            problems.append(Unavailable(f"{fetched.origin}: {fetched.failure}"))
        if fetched.gap:
            problems.append(BadRecord(f"{fetched.origin}: {fetched.gap}"))
        if fetched.resume and fetched.origin not in failed:
            positions[fetched.origin] = fetched.resume
            transact(engine, partial(state.put, name=name, value=positions))


def _fetch(
    source: Source, live: Live, positions: dict[str, str], folder: Path
) -> Iterator[Fetched]:
    from apel.sources import arc, sacct, schedds

    fetch = arc.fetch if live.arc else sacct.fetch if live.sacct else schedds.fetch
    return fetch(live, source.options, positions, folder)
