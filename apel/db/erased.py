"""What is kept of erasures: how to recognise the names, and what the centre has under them."""

import json
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import Connection, Engine

from apel.db import state
from apel.model.erased import Erased, Name

NAMES = "erased names"
LEFT = "left at the centre"
_IN_RECORDS = ("record", "body", "reason", "name")


class Left(NamedTuple):
    """What the centre has of a month under keys that held an erased name."""

    summaries: list[dict[str, Any]]  # each has `record`, with stand-ins, and the sent `checksum`
    jobs: list[list[Any]]  # each is an end, and an id with its stand-in


def known(conn: Connection) -> Erased:
    """Whatever stores names asks this, under its lock."""
    return _parsed(state.get(conn, NAMES, ""))


@lru_cache(maxsize=2)
def _parsed(text: str) -> Erased:
    salt, erasures = json.loads(text) if text else ("", [])
    return Erased(salt, [list(map(Name._make, names)) for names in erasures])


def add(conn: Connection, new: Erased) -> None:
    """It has the salt of those that are known."""
    state.put(conn, NAMES, json.dumps([new.salt, [*known(conn).erasures, *new.erasures]]))


def copy(source: Engine, target: Engine) -> None:
    """So that an empty database reads logs as the source does."""
    with source.connect() as old, target.begin() as new:
        state.put(new, NAMES, state.get(old, NAMES, ""))


def records(conn: Connection, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Rows of records or messages that are set aside, without the names."""
    if not (rows and (erased := known(conn))):
        return rows

    def clean(value: Any) -> Any:
        return erased.data(value) if isinstance(value, bytes) else value and erased.text(value)

    return [row | {name: clean(row[name]) for name in _IN_RECORDS if name in row} for row in rows]


def left(conn: Connection) -> dict[int, Left]:
    """By month."""
    return {int(month): Left(*each) for month, each in state.get(conn, LEFT, {}).items()}


def left_in(conn: Connection, month: int) -> Left:
    return left(conn).get(month) or Left([], [])


def set_left(conn: Connection, months: dict[int, Left]) -> None:
    state.put(conn, LEFT, {month: each for month, each in months.items() if any(each)})
