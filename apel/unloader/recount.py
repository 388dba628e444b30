"""Send counts again from time to time, so that a centre notices what it lacks or has too much."""

from sqlalchemy import Connection

from apel.db import outbox, state
from apel.model.times import DAY_S
from apel.settings.links import Publishing

_STATE = "counts sent again"
_LATEST_MONTHS = 3
# A little short of the period, or a daily cron line would miss every other turn.
_EVERY_S = {"latest": DAY_S - 3600, "all": 7 * DAY_S - 3600}


def _due(conn: Connection, now: int) -> list[str]:
    """A clock that has jumped either way makes it due, and so cannot put it off."""
    last = state.get(conn, _STATE, {})
    return [turn for turn, every_s in _EVERY_S.items() if abs(now - last.get(turn, 0)) >= every_s]


def is_due(conn: Connection, now: int) -> bool:
    return bool(_due(conn, now))


def take_months(conn: Connection, options: Publishing, now: int) -> set[int]:
    """The months whose turn it is. There are none at first, or while messages pile up."""
    due, last = _due(conn, now), state.get(conn, _STATE, {})
    if not due or next(outbox.waiting(conn), None):
        return set()
    state.put(conn, _STATE, last | dict.fromkeys(due, now))
    if not (last and options.sync):
        return set()
    months = sorted(outbox.months(conn) & outbox.published_months(conn))
    return set(months if "all" in due else months[-_LATEST_MONTHS:])
