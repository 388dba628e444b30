"""Who may write what, at once. SQLite has one writer at a time, and needs only `sending`.

Take them in this order: sending, summariser, writers, clusters by id.
"""

import fcntl
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, Engine, func, select

from apel.db.connect import LOCK_WAIT_S, sqlite_path
from apel.model.errors import Unavailable

_SPACE = 0x6170656C  # "apel"
_SCHEMA, _SENDING, _SUMMARISER, _WRITERS = -4, -3, -2, -1


def _take(conn: Connection, number: int, shared: bool = False) -> None:
    if conn.dialect.name == "postgresql":
        lock = func.pg_advisory_xact_lock_shared if shared else func.pg_advisory_xact_lock
        conn.execute(select(lock(_SPACE, number)))


def schema(conn: Connection) -> None:
    """Make this the only transaction that changes tables or indexes."""
    _take(conn, _SCHEMA)


def summariser(conn: Connection) -> None:
    """Make this the only writer of the totals and the policy."""
    _take(conn, _SUMMARISER)


def clusters(conn: Connection, ids: Iterable[int]) -> None:
    """Make this the only writer of these clusters' events."""
    _take(conn, _WRITERS, shared=True)
    for number in sorted(set(ids)):
        _take(conn, number)


def all_clusters(conn: Connection) -> None:
    """Make this the only writer of any events."""
    _take(conn, _WRITERS)


@contextmanager
def sending(engine: Engine) -> Iterator[None]:
    """Held across transactions, so that messages leave in order. It dies with the process."""
    if path := sqlite_path(engine):
        with open(f"{path.resolve()}-lock", "a", opener=_private) as file:
            _wait_for(file.fileno())
            yield
    else:
        with engine.connect() as conn:
            conn.detach()  # so that closing ends the session, and with it the lock
            conn.execute(select(func.pg_advisory_lock(_SPACE, _SENDING)))
            conn.commit()
            yield


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o640)


def _wait_for(descriptor: int) -> None:
    deadline = time.monotonic() + LOCK_WAIT_S
    while time.monotonic() < deadline:
        try:
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.05)
    raise Unavailable("another apel has been sending from this database for an hour")
