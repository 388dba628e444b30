"""Read bytes through ingest's own steps, short of the database."""

import csv
import io
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from unittest import mock

from apel.model.text import decode
from apel.parsers import loop, registry
from apel.parsers.base import Options
from apel.sources import log as logs
from apel.sources.files import Content

LATEST = 1_900_000_000  # fixed, so that no result depends on today's date


@dataclass
class Reading:
    kept: list = field(default_factory=list)
    skipped: Counter = field(default_factory=Counter)
    rejected: list = field(default_factory=list)
    warnings: Counter = field(default_factory=Counter)
    lines: list = field(
        default_factory=list, compare=False
    )  # where each record starts, whatever became of it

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
    content, settings = Content(io.BufferedReader(io.BytesIO(data))), Options(**options)
    if isinstance(kind, type):
        with mock.patch.object(registry, "recognise", return_value=kind):
            opened = logs.Log(content, kind.type, settings, finished=True)
    else:
        opened = logs.Log(content, kind, settings, finished=True)
    reading = Reading()
    with mock.patch.object(logs, "PIECE_BYTES", piece or logs.PIECE_BYTES):
        for each in opened.pieces(logs.Checkpoint()):
            parser = type(opened.parser)(settings, opened.head)
            parser.state = each.start.state
            parsed = loop.parse_text(parser, logs.clean(each.data), LATEST, each.start.line + 1)
            reading.kept += parsed.kept
            reading.skipped.update(reason for _, reason in parsed.skipped)
            reading.rejected += [rejected.reason for rejected in parsed.rejected]
            reading.lines += sorted(
                parsed.lines + [got[0] for got in parsed.skipped + parsed.rejected]
            )
            reading.warnings += parser.warnings
    return reading


def usage(event):
    """Wall and CPU seconds, cores and nodes."""
    return event.wall_ms / 1000, event.cpu_ms and event.cpu_ms / 1000, event.cores, event.nodes


def rows(path, delimiter=","):
    """The rows of a table of expected values."""
    return list(csv.DictReader(path.read_text().splitlines(), delimiter=delimiter))


def seconds(utc_time):
    return int(datetime.fromisoformat(utc_time + "Z").timestamp())


def line_of(path, number=0):
    return decode(path.read_bytes()).splitlines()[number]
