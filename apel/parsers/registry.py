"""Find the parser for a type, or for a file's content."""

import re
from collections.abc import Iterable

from apel.model.errors import ConfigError
from apel.parsers import added
from apel.parsers.base import Parser
from apel.parsers.formats import blah, gridengine, htcondor, htcondor_pipe, lsf, pbs, slurm

# The first of each type is its default.
BUILT_IN: tuple[type[Parser], ...] = (
    gridengine.GridEngineLines,
    gridengine.GridEngineJson,
    htcondor.HistoryAds,
    htcondor.BracketedAds,
    htcondor.JsonAds,
    htcondor.XmlAds,
    htcondor_pipe.PipeLines,
    pbs.Pbs,
    slurm.Slurm,
    lsf.Lsf,
    blah.Blah,
)

# Files that repeat the jobs of another, in a form that would count them wrongly.
_REFUSED = (
    (
        "gridengine",
        re.compile(r'(?m)^\d{9,16}:[a-z_]+:|^\{"time": ?\d+, ?"type":'),
        "this is Grid Engine's reporting file; read `accounting` or `accounting.jsonl` beside it",
    ),
    (
        "htcondor",
        re.compile(r"(?m)^\*\*\* (?:EPOCH |.*RunInstanceId=)|^EpochWriteDate = "),
        "this is HTCondor's epoch history, which has an ad for each attempt; read `history`",
    ),
)


def of_type(name: str) -> list[type[Parser]]:
    """Built-in types are found without the cost of looking for added ones."""
    found = [parser for parser in BUILT_IN if parser.type == name]
    found = found or [parser for parser in added.parsers() if parser.type == name]
    if not found:
        known = ", ".join(dict.fromkeys(parser.type for parser in BUILT_IN + added.parsers()))
        raise ConfigError(f"the type {name!r} is unknown; choose from {known}")
    return found


def format_name(parser: type[Parser]) -> str:
    """How logs and rejects name their parser in the database. Never rename a parser's class."""
    return f"{parser.type}/{parser.__name__}"


def named(name: str) -> type[Parser]:
    """The parser that has this `format_name`."""
    parsers = of_type(name.partition("/")[0])
    return next((parser for parser in parsers if format_name(parser) == name), parsers[0])


def recognise(head: str, declared: str | None) -> type[Parser] | None:
    """Choose by a file's first lines. A declared type holds unless the file is plainly another."""
    for kind, signature, reason in _REFUSED:
        if declared in (None, kind) and signature.search(head):
            raise ConfigError(reason)
    parser = _earliest(of_type(declared), head) if declared else None
    if not parser:
        parser = _earliest(BUILT_IN, head) or _earliest(added.parsers(), head)
    if not parser:
        return of_type(declared)[0] if declared else None
    if declared not in (None, parser.type):
        raise ConfigError(f"the type is {declared}, but this is a {parser.type} log; mend the type")
    parser.refuse(head)
    return parser


def _earliest(parsers: Iterable[type[Parser]], head: str) -> type[Parser] | None:
    """A job's name can imitate another format, but not before the file's first record."""
    best, stop = None, len(head)
    for parser in parsers:
        found = parser.signature.search(head, 0, head.find("\n", stop + 1000) + 1 or len(head))
        if found and found.start() < stop:
            best, stop = parser, found.start()
    return best
