"""The interface that every parser has."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import lru_cache
from types import MethodType
from typing import ClassVar, NamedTuple, Self, cast

from apel.model.events import Event, Identity, Node, Submission

# An event, a submission, or the reason why the record is skipped.
Outcome = Event | Submission | str

# Sharing these between events saves building, sending and looking up each one again.
identity_of = lru_cache(maxsize=16_384)(Identity)
node_of = lru_cache(maxsize=32_768)(Node)
# `Event(...)` in a third of the time, for hot loops. Arguments by position count 1 and those by
# keyword 2: past 30, Python passes them in a dictionary, and the gain is lost.
new_event = cast(type[Event], MethodType(Event.__new__, Event))

_NOT_RECORD = re.compile(r"\s*+(#|$)")


class Skipped(str):
    """The reason for skipping a job, with what a person needs to look the job up."""

    job: str
    ended: int  # Unix seconds, or 0 if the record does not say

    def __new__(cls, reason: str, job: str = "", ended: int = 0) -> Self:
        self = super().__new__(cls, reason)
        self.job, self.ended = job, ended
        return self


class Ending(NamedTuple):
    """How a job ended, as the fields of an Event."""

    outcome: str = ""
    exit_code: int | None = None
    signal: int | None = None


def whole(text: str) -> int | None:
    """Read a fact. One that is no whole number is missing, and does not cost the job."""
    return int(text) if text.isdecimal() and len(text) < 19 else None


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    """A source's settings that bear on parsing. Each parser names its own in `option_keys`."""

    job_names: bool = False
    time_unit: str = "auto"
    multipliers: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # CPU, wall
    charge_requeues: bool = True
    timezone: tzinfo | None = None  # None is the zone of this machine
    scale_host_factor: bool = False
    constraint: str = ""
    cores: str = ""
    scaling: str = ""
    attributes: Mapping[str, str] = field(default_factory=dict)


class Parser:
    """Reads one format. For one record a line, `type`, `signature` and `parse` are enough."""

    type: ClassVar[str]
    signature: ClassVar[re.Pattern[str]]  # found in the head of every file of this format
    end = re.compile(rb"\n")  # what ends a record
    lines_per_record: ClassVar[int] = 1  # roughly; it sizes the pieces that are parsed at once
    option_keys: ClassVar[frozenset[str]] = frozenset()  # the keys of a source that it heeds

    def __init__(self, options: Options | None = None, head: str = "") -> None:
        self.options = options or Options()
        self.warnings: Counter[str] = Counter()
        self.state = ""  # what earlier records say about later ones; kept with the checkpoint

    @classmethod
    def refuse(cls, head: str) -> None:
        """Raise ConfigError, with advice, for a file of this format that cannot be used."""

    def parse(self, record: str) -> Outcome:
        """Raise BadRecord, or any other ValueError, for a record that cannot be read."""
        raise NotImplementedError

    def records(self, text: str) -> Iterable[tuple[int, str]]:
        """Yield each record with the number of lines before it. Comments are not records."""
        return [
            numbered
            for numbered in enumerate(text.split("\n"))
            # Most lines sort after "#" and white space, which spares them the pattern.
            if (line := numbered[1]) > "$" or line[:1] == '"' or not _NOT_RECORD.match(line)
        ]

    def first_record(self, text: str) -> str | None:
        """The record by which a log is known."""
        return next((record for _, record in self.records(text)), None)

    def cut(self, data: bytes, at_end: bool) -> int:
        """How many of these bytes are complete records. `at_end` says that no more are there."""
        return data.rfind(b"\n") + 1

    def state_after(self, data: bytes, state: str) -> str:
        """The state that parsing these bytes would leave, found without parsing them."""
        return state
