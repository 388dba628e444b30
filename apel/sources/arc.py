"""Read the finished jobs in an ARC CE's accounting database, without writing or holding it up."""

import json
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Any

from apel.model.errors import Unavailable
from apel.model.text import decode
from apel.model.times import DAY_S, day_of
from apel.parsers.base import Options
from apel.sources.live import Fetched, Live

FILE_NAMES = ("accounting.db", "accounting_v2.db")
OVERLAP_S = 6 * 3600  # ARC can write a row well after the end that it gives it
EXTRAS_DUE_S = 600  # how long a row waits for the rows that follow it
ROWS_AT_ONCE = 500  # ARC cannot write while a statement reads
_ROWS_IN_A_FILE = 50_000
_SCHEMAS = ("1", "2")

# A row is made when its job is accepted and is given its end later, so only the end is a cursor.
_ROWS = """
    SELECT a.JobID AS ARCJobID, a.RecordID, a.LocalJobID, a.SubmitTime, a.EndTime,
        u.Name AS User, v.Name AS VO, e.Interface, e.URL,
        (SELECT InfoValue FROM JobExtraInfo WHERE RecordID = a.RecordID AND +InfoKey = 'lrms')
            AS LRMS
    FROM AAR a
    LEFT JOIN Users u ON u.ID = a.UserID
    LEFT JOIN WLCGVOs v ON v.ID = a.VOID
    LEFT JOIN Endpoints e ON e.ID = a.EndpointID
    WHERE a.EndTime >= :end AND (a.EndTime > :end OR a.RecordID > :record)
    ORDER BY a.EndTime, a.RecordID LIMIT :most
"""
# Names and mail addresses stay where they are.
_ATTRIBUTES = """
    SELECT RecordID, AttrKey, AttrValue FROM AuthTokenAttributes
    WHERE RecordID IN ({}) AND +AttrKey IN ('mainfqan', 'vomsfqan', 'group') ORDER BY rowid
"""


def is_database(path: str) -> bool:
    """Whether a path is an ARC CE's accounting database, or the folder that holds it."""
    return any(os.path.isfile(each) and _has_arc_tables(each) for each in _databases([path]))


def _has_arc_tables(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            if file.read(16) != b"SQLite format 3\0":
                return False
        with closing(_connect(path, timeout=10)) as db:
            return bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = 'AAR'").fetchall())
    except (OSError, sqlite3.Error):
        return False


def _connect(path: Path, timeout: float) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, timeout=timeout)


def fetch(
    live: Live, options: Options, resume: Mapping[str, str], folder: Path
) -> Iterator[Fetched]:
    """Each database resumes on its own, from the newest end that it has shown."""
    for path in _databases(live.arc):
        origin = str(path)
        mark = resume.get(origin, "")
        try:
            for file, reached in _exports(path, live, mark, folder / "arc"):
                mark = reached
                yield Fetched(origin=origin, path=file, resume=mark, gap="", failure="")
        except Unavailable as error:
            yield Fetched(origin=origin, path=None, resume=mark, gap="", failure=str(error))


def probe(live: Live) -> list[str]:
    """What would keep a reading from being whole."""
    failures = []
    for path in _databases(live.arc):
        try:
            list(_rows(path, int(time.time()), live.timeout))
        except Unavailable as error:
            failures.append(f"{path}: {error}")
    return failures


def _databases(paths: Iterable[str]) -> Iterator[Path]:
    """A folder is ARC's `accounting`, or its control directory."""
    for path in map(Path, paths):
        inside = [folder / name for folder in (path, path / "accounting") for name in FILE_NAMES]
        yield from list(filter(os.path.isfile, inside)) or [path]


def _exports(path: Path, live: Live, mark: str, file: Path) -> Iterator[tuple[Path, str]]:
    """The mark is the earliest end that has been asked for, and the newest seen."""
    now = int(time.time())
    since = day_of(live.since) * DAY_S if live.since else 1  # an unfinished job's end is 0
    first, newest = map(int, mark.split()) if mark else (since, 0)
    if since < first:
        first, newest = since, 0
    rows = (
        row
        for row in _rows(path, max(since, min(newest, now) - OVERLAP_S), live.timeout)
        if row["LRMS"] or abs(now - row["EndTime"]) > EXTRAS_DUE_S
    )
    for next_row in rows:
        with file.open("w", encoding="ascii") as lines:
            for row in chain([next_row], islice(rows, _ROWS_IN_A_FILE - 1)):
                lines.write(json.dumps(row) + "\n")
                # An end that lies ahead must not make later readings pass over others.
                newest = max(newest, row["EndTime"] if row["EndTime"] <= now else 0)
        yield file, f"{first} {newest}"


def _rows(path: Path, start: int, timeout: float) -> Iterator[dict[str, Any]]:
    """The jobs that have ended since a time, in order."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        raise Unavailable(
            f"there is no {' or '.join(FILE_NAMES)} here, or no permission to read it"
        )
    try:
        with closing(_connect(path, timeout)) as db:
            db.row_factory, db.text_factory = sqlite3.Row, decode
            _check_schema(db)
            after = {"end": start, "record": -1, "most": ROWS_AT_ONCE}
            while found := db.execute(_ROWS, after).fetchall():
                rows = {row["RecordID"]: {**row, "Attributes": []} for row in found}
                query = _ATTRIBUTES.format(",".join("?" * len(rows)))
                for record, *attribute in db.execute(query, list(rows)).fetchall():
                    rows[record]["Attributes"].append(attribute)
                yield from (row for row in rows.values() if isinstance(row["EndTime"], int))
                after |= {"end": found[-1]["EndTime"], "record": found[-1]["RecordID"]}
    except sqlite3.Error as error:
        advice = ""
        if not os.access(path.parent, os.W_OK):
            advice = "; in WAL mode, SQLite needs the right to write its folder even to read"
        raise Unavailable(f"it cannot be read as ARC's database: {error}{advice}") from None


def _check_schema(db: sqlite3.Connection) -> None:
    query = "SELECT KeyValue FROM DBConfig WHERE KeyName = 'DBSCHEMA_VERSION'"
    versions = [str(row[0]) for row in db.execute(query)]
    if not set(versions) & set(_SCHEMAS):
        raise Unavailable(
            f"its schema is {' '.join(versions) or 'unknown'}, and apel reads "
            f"{' and '.join(_SCHEMAS)}; a newer apel may read it"
        )
