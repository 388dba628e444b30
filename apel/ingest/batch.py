"""Parse pieces of logs into columns, which cross between processes cheaply."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from operator import itemgetter, sub
from typing import Any, NamedTuple

from apel.db.skips import Skip
from apel.model.events import (
    FACTS,
    JOB_OUTCOMES,
    MAX_AHEAD_S,
    MAX_ID_LENGTH,
    Event,
    Identity,
    Submission,
)
from apel.model.text import all_storable, encode, storable
from apel.parsers.base import Options, Parser, Skipped
from apel.parsers.loop import MAX_REASON_LENGTH, parse_text
from apel.sources.log import MAX_RECORD_BYTES, clean

_TEXT_FACTS = [name for name in FACTS if Event._field_defaults[name] == ""]
_OUTCOME_NUMBERS = {name: number for number, name in enumerate(JOB_OUTCOMES, 1)}
# Identity's fields, and those of Submission that fill them.
_SUBMITTER = {"ce_dn": "dn", "ce_fqan": "fqan"} | {
    name: name for name in ("ce_id", "issuer", "subject", "token_groups")
}
_HOLE = r"\x00\x00"  # as `clean` spells it


class Task(NamedTuple):
    """A piece of a log, with all that a process needs to parse it."""

    parser: type[Parser]
    options: Options
    head: str
    data: bytes
    line: int  # how many lie before the data
    state: str
    oversized: bool = False


class Reject(NamedTuple):
    task: int
    line: int
    record: bytes
    whole: bool
    reason: str
    state: str


@dataclass(slots=True)
class Batch:
    """`identity_id`, `node_id` and `log_id` hold indexes: of the two lists here, and of tasks."""

    events: dict[str, Sequence[Any]] = field(default_factory=dict)
    submissions: dict[str, Sequence[Any]] = field(default_factory=dict)
    identities: list[tuple[Any, ...]] = field(default_factory=list)
    nodes: list[tuple[Any, ...]] = field(default_factory=list)
    repeated: set[str] = field(default_factory=set)  # job ids that several events here have
    skipped: Counter[str] = field(default_factory=Counter)
    skips: list[Skip] = field(default_factory=list)  # the skipped records that are jobs
    warnings: Counter[str] = field(default_factory=Counter)
    rejects: list[Reject] = field(default_factory=list)


def parse(tasks: Sequence[Task], submit_host: str = "", parallel: bool = True) -> Batch:
    """The tasks are of one type, so they give either events or submissions."""
    batch = Batch()
    found: list[Any] = []
    lines: list[int] = []
    logs: list[int] = []
    for number, task in enumerate(tasks):
        if task.oversized:
            reason = f"the record is over {MAX_RECORD_BYTES >> 20} MiB; only its start is kept"
            batch.rejects.append(Reject(number, task.line + 1, task.data, False, reason, ""))
        else:
            _parse(task, number, batch, found, lines)
        logs += [number] * (len(lines) - len(logs))
    if found and isinstance(found[0], Submission):
        add_submissions(batch, found, lines, logs)
    elif found:
        add_events(batch, found, lines, logs)
        if submit_host or not parallel:
            batch.identities = [
                tuple(Identity(*each)._replace(submit_host=submit_host, parallel=parallel))
                for each in batch.identities
            ]
    return batch


def _parse(task: Task, number: int, batch: Batch, found: list[Any], lines: list[int]) -> None:
    parser = task.parser(task.options, task.head)
    parser.state = task.state
    latest = int(time.time()) + MAX_AHEAD_S
    parsed = parse_text(parser, clean(task.data), latest, first_line=task.line + 1)
    if b"\0" in task.data and (holed := _holed(task)):
        reason = "part of the record is NULs, as after a crash or before NFS has caught up"
        kept = [(line, each) for line, each in zip(parsed.lines, parsed.kept, strict=True)]
        batch.rejects += [
            Reject(number, line, encode(holed[line]), False, reason, "")
            for line, _ in kept
            if line in holed
        ]
        parsed.lines = [line for line, _ in kept if line not in holed]
        parsed.kept = [each for line, each in kept if line not in holed]
    found += parsed.kept
    lines += parsed.lines
    batch.rejects += [
        Reject(number, each.line, encode(each.record), True, each.reason, each.state)
        for each in parsed.rejected
    ]
    batch.skips += [
        Skip(
            storable(why.job[:MAX_ID_LENGTH]),
            _time(why.ended, latest),
            storable(why[:MAX_REASON_LENGTH]),
            number,
            line,
        )
        for line, why in parsed.skipped
        if type(why) is Skipped and why.job
    ]
    for reason, count in Counter(map(itemgetter(1), parsed.skipped)).items():
        batch.skipped[storable(reason[:MAX_REASON_LENGTH])] += count
    batch.warnings += parser.warnings


def _time(seconds: int, latest: int) -> int | None:
    return int(seconds) if 0 < seconds <= latest else None


def _holed(task: Task) -> dict[int, str]:
    """By line: the records with a run of NULs inside. What follows it may be another job's."""
    parser = task.parser(task.options, task.head)
    parser.state = task.state
    rows = task.data.split(b"\n")
    inside = {n for n, row in enumerate(rows) if b"\0\0" in row.lstrip(b"\0")}
    leading = {n for n, row in enumerate(rows) if row.startswith(b"\0\0")}
    found = {}
    for line, record in parser.records(clean(task.data)):
        lines = range(line, line + record.count("\n") + 1)
        cut = _HOLE in record and not inside.isdisjoint(lines)
        if cut or (parser.lines_per_record > 1 and not leading.isdisjoint(lines[1:])):
            found[task.line + 1 + line] = record
    return found


def add_events(
    batch: Batch, events: Sequence[Event], lines: Sequence[int], logs: Sequence[int]
) -> None:
    columns: dict[str, Sequence[Any]] = dict(
        zip(Event._fields, zip(*events, strict=True), strict=True)
    )
    add_columns(batch, columns, lines, logs)


def add_columns(
    batch: Batch, given: Mapping[str, Sequence[Any]], lines: Sequence[int], logs: Sequence[int]
) -> None:
    """Add events as columns, named after Event's fields. One left out takes its default."""
    columns: dict[str, Sequence[Any]] = {
        name: given[name] if name in given else [Event._field_defaults[name]] * len(lines)
        for name in Event._fields
    }
    batch.identities, columns["identity_id"] = _numbered(columns.pop("identity"))
    batch.nodes, columns["node_id"] = _numbered(columns.pop("node"))
    columns["elapsed"] = list(map(sub, columns["ended"], columns.pop("started")))
    columns["job"], columns["part"] = all_storable(columns["job"]), all_storable(columns["part"])
    if len(set(columns["job"])) < len(lines):
        batch.repeated = {job for job, count in Counter(columns["job"]).items() if count > 1}
    for name in _TEXT_FACTS:
        columns[name] = _as_stored(name, columns[name])
    batch.events = columns | {"line": lines, "log_id": logs, "merged": [False] * len(lines)}


def _as_stored(name: str, texts: Sequence[str]) -> Sequence[Any]:
    """Missing text is NULL, and an outcome is a number."""
    if not any(texts):
        return [None] * len(texts)
    if name == "outcome":
        return list(map(_OUTCOME_NUMBERS.get, texts))
    return [text or None for text in all_storable(texts)]


def add_submissions(
    batch: Batch, submissions: Sequence[Submission], lines: list[int], logs: list[int]
) -> None:
    given = dict(zip(Submission._fields, zip(*submissions, strict=True), strict=True))
    who = zip(*(given[name] for name in _SUBMITTER.values()), strict=True)
    numbers: dict[tuple[Any, ...], int] = {}
    indexes = [numbers.setdefault(each, len(numbers)) for each in who]
    batch.identities = [
        tuple(Identity(**dict(zip(_SUBMITTER, each, strict=True)))) for each in numbers
    ]
    jobs = all_storable(given["job"])
    batch.submissions = {"job": jobs, "time": given["time"], "identity_id": indexes}
    batch.submissions |= {"line": lines, "log_id": logs}


def _numbered(values: Sequence[tuple[Any, ...]]) -> tuple[list[tuple[Any, ...]], list[int]]:
    """Parsers share equal values, so most need not even be hashed."""
    addresses = list(map(id, values))
    distinct = dict(zip(addresses, values, strict=True))
    numbers = dict(zip(distinct, range(len(distinct)), strict=True))
    return list(map(tuple, distinct.values())), list(map(numbers.__getitem__, addresses))
