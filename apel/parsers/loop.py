"""The loop that gives each record of a text to its parser, and accounts for every one."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple, cast

from apel.model.errors import BadRecord
from apel.model.events import Event, Submission, check_event, check_submission
from apel.model.text import storable
from apel.parsers import added, plausible
from apel.parsers.base import Parser

MAX_REASON_LENGTH = 300


class Rejected(NamedTuple):
    """A record that cannot be read."""

    line: int
    record: str
    reason: str
    state: str  # the parser's, which trying the record again needs


@dataclass(slots=True)
class Parsed:
    """Each record of a text is in one of `kept`, `skipped` and `rejected`."""

    kept: list[Event | Submission] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)  # of those kept
    skipped: list[tuple[int, str]] = field(default_factory=list)  # line, and reason or Skipped
    rejected: list[Rejected] = field(default_factory=list)


def parse_text(parser: Parser, text: str, latest: int, first_line: int = 1) -> Parsed:
    """`latest` is the last Unix time that a record may name."""
    parsed = Parsed()
    parse = added.guarded(parser) if added.is_added(parser) else parser.parse
    kept, lines = parsed.kept, parsed.lines
    for line, record in parser.records(text):
        try:
            outcome = parse(record)
            if isinstance(outcome, Event):
                check_event(outcome, latest, math.inf)  # `screen` judges the CPU time
            elif isinstance(outcome, str):
                parsed.skipped.append((first_line + line, outcome))
                continue
            else:
                check_submission(outcome, latest)
        except (ValueError, OverflowError) as error:
            said = str(error) if isinstance(error, BadRecord) else f"a value is unreadable: {error}"
            reason = storable(said[:MAX_REASON_LENGTH])
            parsed.rejected.append(
                Rejected(first_line + line, record, reason, storable(parser.state))
            )
        else:
            kept.append(outcome)
            lines.append(first_line + line)
    if kept and isinstance(kept[0], Event):
        plausible.screen(cast(list[Event], kept), parser.warnings)
    return parsed
