"""Read bytes with a parser as ingest does, without files or a database."""

import csv
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime

from apel.model.events import Event, check_event
from apel.model.text import decode
from apel.parsers import registry
from apel.parsers.base import Options

LATEST = 1_900_000_000  # fixed, so that no result depends on today's date
HEAD_BYTES = 65_536


@dataclass
class Reading:
    kept: list = field(default_factory=list)
    skipped: Counter = field(default_factory=Counter)
    rejected: list = field(default_factory=list)
    warnings: Counter = field(default_factory=Counter)

    @property
    def by_job(self):
        return {kept.job: kept for kept in self.kept}

    @property
    def only(self):
        assert (len(self.kept), self.rejected) == (1, [])
        return self.kept[0]


def read(log, kind=None, *, piece=None, **options):
    """`log` is a path, bytes or text. `kind` is a type or a parser. `piece` bytes come at once."""
    if isinstance(log, str):
        log = (log + "\n").encode(errors="surrogateescape")
    data = log if isinstance(log, bytes) else log.read_bytes()
    head = decode(data[:HEAD_BYTES])
    chosen = kind if isinstance(kind, type) else registry.recognise(head, kind)
    assert chosen, "the format is not recognised"
    cutter, reading = chosen(Options(**options), head), Reading()
    waiting, state, piece = b"", "", piece or len(data) or 1
    for start in range(0, len(data) + piece, piece):
        waiting += data[start : start + piece]
        at_end = start + piece >= len(data)
        cut = cutter.cut(waiting, at_end) if start < len(data) else len(waiting)
        if cut:
            # Each piece goes to a worker of its own.
            parser = chosen(cutter.options, head)
            parser.state = state
            _parse(parser, waiting[:cut], reading)
            reading.warnings += parser.warnings
            state, waiting = cutter.state_after(waiting[:cut], state), waiting[cut:]
    return reading


def _parse(parser, data, reading):
    for _, record in parser.records(decode(data)):
        try:
            outcome = parser.parse(record)
            if isinstance(outcome, Event):
                check_event(outcome, LATEST)
        except (ValueError, OverflowError) as error:
            reading.rejected.append(str(error))
            continue
        if isinstance(outcome, str):
            reading.skipped[outcome] += 1
        else:
            reading.kept.append(outcome)


def usage(event):
    """Wall and CPU seconds, cores and nodes."""
    return event.wall_ms / 1000, event.cpu_ms / 1000, event.cores, event.nodes


def rows(path, delimiter=","):
    """The rows of a table of expected values."""
    return list(csv.DictReader(path.read_text().splitlines(), delimiter=delimiter))


def seconds(utc_time):
    return int(datetime.fromisoformat(utc_time + "Z").timestamp())


def line_of(path, number=0):
    return decode(path.read_bytes()).splitlines()[number]
