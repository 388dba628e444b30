"""Copy an SQLite database while it is in use."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import URL, Engine

from apel.db import connect, migrate
from apel.model.errors import ConfigError, Unavailable

_HEADER = b"SQLite format 3\0"
_SIDE_FILES = "-wal", "-shm", "-journal"


def write(url: URL, target: Path) -> None:
    """Put a copy of one moment at `target`, for this user alone, or leave `target` as it is.

    Writers are not held up. Any release's schema will do.
    """
    if url.drivername != "sqlite":
        raise ConfigError(
            "only SQLite is backed up this way; for PostgreSQL, run "
            "`pg_dump --format=custom --file=FILE DATABASE`"
        )
    target = Path(os.path.realpath(target))
    try:
        _check_target(target, Path(os.path.realpath(url.database or "")))
        with TemporaryDirectory(prefix=".apel-backup-", dir=target.parent) as folder:
            copy = Path(folder, "copy")
            copy.touch(0o600)
            with connect.opened(url, looking=True) as engine:
                _copy(engine, copy, target)
            _flush(copy)
            copy.replace(target)
        _flush(target.parent)
    except OSError as error:
        raise Unavailable(f"cannot write the backup {target}: {error.strerror}") from None


def _check_target(target: Path, database: Path) -> None:
    own = [Path(f"{database}{ending}") for ending in ("", *_SIDE_FILES)]
    if target in own or (target.exists() and any(e.exists() and e.samefile(target) for e in own)):
        raise ConfigError(f"{target} is the database's own file; name another for the backup")
    # SQLite would play another database's log into the copy.
    if any(os.path.exists(f"{target}{ending}") for ending in _SIDE_FILES):
        raise ConfigError(f"{target} is a database in use; name another file for the backup")
    if target.exists() and not (target.is_file() and _start_of(target) in (b"", _HEADER)):
        raise ConfigError(f"{target} exists, and is no earlier backup; name another file")


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(len(_HEADER))


def _copy(engine: Engine, copy: Path, target: Path) -> None:
    name = connect.label(engine)
    if migrate.revision(engine) is None:
        raise Unavailable(f"there is no database at {name}; mend the name")
    try:
        with closing(engine.raw_connection()) as source, closing(sqlite3.connect(copy)) as to:
            to.execute("PRAGMA journal_mode = OFF")
            source.backup(to)  # in one step: in several, each write would start it again
        with closing(sqlite3.connect(f"{copy.as_uri()}?immutable=1", uri=True)) as written:
            is_sound = written.execute("PRAGMA quick_check(1)").fetchall() == [("ok",)]
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_CORRUPT:
            raise Unavailable(f"cannot copy {name} to {target}: {error}") from None
        is_sound = False
    if not is_sound:
        raise Unavailable(f"the database {name} is damaged, so no backup was written; restore one")


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
