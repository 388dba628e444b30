"""The usage that a send could not publish, which is stored so that `apel status` can tell."""

from collections import Counter
from collections.abc import Iterator

from sqlalchemy import Connection

from apel.db import state
from apel.model.text import counted
from apel.model.times import month_text

Held = Counter[tuple[int, str]]  # jobs, by month and reason

_STATE = "held back"
_MOST_STORED = 1000


def store(conn: Connection, held: Held) -> None:
    rows = [[*key, jobs] for key, jobs in sorted(held.items())]
    state.put(conn, _STATE, rows[-_MOST_STORED:])


def stored(conn: Connection) -> Held:
    """What can still be mended."""
    sealed_before = state.get(conn, state.SEALED_BEFORE, 0)
    rows = state.get(conn, _STATE, [])
    return Held({(month, reason): jobs for month, reason, jobs in rows if month >= sealed_before})


def described(held: Held, most: int) -> Iterator[str]:
    for (month, reason), jobs in sorted(held.items())[:most]:
        yield f"held back {counted(jobs, 'job')} of {month_text(month)}: {reason}"
    if len(held) > most:
        yield f"held back usage for {counted(len(held) - most, 'more reason')}"
