"""Who may write what, at once. SQLite has one writer at a time, and needs only `sending`.

Take them in this order: sending, summariser, writers, clusters by id.
"""

import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from sqlalchemy import Connection, Engine

from apel.db.connect import LOCK_WAIT_S, sqlite_path
from apel.db.sqlite_file import wait_for_lock
from apel.model.errors import Unavailable

_SPACE = 0x6170656C  # "apel"
_SCHEMA, _SENDING, _SUMMARISER, _WRITERS = -4, -3, -2, -1


def _take(conn: Connection, *numbers: int, shared: int | None = None) -> None:
    """In one round trip: the shared one first, and then the others in the order given."""
    if conn.dialect.name == "postgresql":
        calls = [f"pg_advisory_xact_lock_shared({_SPACE}, {shared:d})"] if shared else []
        calls += [f"pg_advisory_xact_lock({_SPACE}, {number:d})" for number in numbers]
        conn.exec_driver_sql("; ".join(f"SELECT {call}" for call in calls))


def schema(conn: Connection) -> None:
    """Make this the only transaction that changes tables or indexes."""
    _take(conn, _SCHEMA)


def summariser(conn: Connection) -> None:
    """Make this the only writer of the totals and the policy."""
    _take(conn, _SUMMARISER)


def clusters(conn: Connection, ids: Iterable[int]) -> None:
    """Make this the only writer of these clusters' events."""
    _take(conn, *sorted(set(ids)), shared=_WRITERS)


def all_clusters(conn: Connection) -> None:
    """Make this the only writer of any events."""
    _take(conn, _WRITERS)


@contextmanager
def sending(engine: Engine) -> Iterator[None]:
    """Held across transactions, so that messages leave in order. It dies with the process."""
    if path := sqlite_path(engine):
        with open(f"{path.resolve()}-lock", "a", opener=_private) as file:
            if os.geteuid() == 0:  # or the owner's next run could not open it
                with suppress(PermissionError):
                    os.fchown(file.fileno(), path.stat().st_uid, path.stat().st_gid)
            take = partial(fcntl.flock, file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not wait_for_lock(take, LOCK_WAIT_S):
                raise Unavailable("another apel has been sending from this database for an hour")
            yield
    else:
        # A transaction that stays open holds it. A pooler's sessions outlive their clients, and
        # so would a session's lock.
        with engine.connect() as conn:
            conn.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            _take(conn, _SENDING)
            yield


def _private(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW, 0o640)
