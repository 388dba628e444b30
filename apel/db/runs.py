"""The history of runs: the newest few of each command on each host."""

from typing import Any, NamedTuple

from sqlalchemy import Connection, delete, insert, select, update

from apel.db.schema import runs

KEPT = 100


class Run(NamedTuple):
    """One `apel run`, `parse` or `send`. A count is None where it did not come to that step."""

    host: str
    command: str
    started: int
    ended: int | None = None  # None while it runs, and for good if it was killed
    status: int | None = None  # the exit status
    stored: int | None = None
    rejected: int | None = None
    messages: int | None = None  # that were sent
    held: int | None = None  # jobs that were held back from sending
    problem: str = ""  # the error that ended it early. Sources and messages keep their own.


def begin(conn: Connection, run: Run) -> int:
    """Return the number by which `end` finds it."""
    added: Any = conn.execute(insert(runs), run._asdict()).inserted_primary_key
    alike = runs.c.host == run.host, runs.c.command == run.command
    kept = select(runs.c.id).where(*alike).order_by(runs.c.id.desc()).limit(KEPT)
    conn.execute(delete(runs).where(*alike, runs.c.id.not_in(kept)))
    return int(added[0])


def end(conn: Connection, number: int, run: Run) -> None:
    """Replace what `begin` noted."""
    conn.execute(update(runs).where(runs.c.id == number).values(run._asdict()))


def newest_first(conn: Connection) -> list[Run]:
    """In the order in which they were noted, whatever the hosts' clocks said."""
    query = select(*runs.c[Run._fields]).order_by(runs.c.id.desc())
    return list(map(Run._make, conn.execute(query)))
