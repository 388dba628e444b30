"""A finding, and what findings are drawn from."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

from sqlalchemy import Connection

from apel.db.runs import Run
from apel.settings.model import Settings


class Level(IntEnum):
    """The values are Nagios's exit codes."""

    OK = 0
    WARNING = 1
    CRITICAL = 2
    UNKNOWN = 3


class Finding(NamedTuple):
    """One at the level OK is a note."""

    level: Level
    topic: str
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Books:
    """What several findings need, read once."""

    conn: Connection
    settings: Settings
    usage: Sequence[Any]  # monthly totals
    counts: dict[str, int]
    runs: Sequence[Run]  # the newest first
    now: int


class Doubt(NamedTuple):
    """Something in the settings that is valid, but that the jobs suggest is not meant."""

    topic: str
    subject: str  # stays the same while the counts in the text grow
    text: str
    mend: str = ""
    rule: str = ""  # a section to paste into the settings

    @property
    def line(self) -> str:
        return "; ".join(filter(None, (self.text, self.mend)))
