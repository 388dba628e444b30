"""Find the parser for a type, or for a file's content."""

from collections.abc import Iterable

from apel.model.errors import ConfigError
from apel.parsers import added
from apel.parsers.base import Parser
from apel.parsers.formats import arc, blah, gridengine, htcondor, htcondor_pipe, lsf, pbs, slurm
from apel.parsers.formats.refused import REFUSED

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
    *slurm.PARSERS,
    lsf.Lsf,
    blah.Blah,
    arc.Arc,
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
    own = of_type(declared) if declared else []
    parser = _earliest([*(each for each in REFUSED if each.type == declared), *own], head)
    parser = parser or _earliest((*REFUSED, *BUILT_IN), head)
    parser = parser or _earliest(added.parsers(), head)
    if not parser:
        return own[0] if own else None
    if declared not in (None, parser.type) and parser not in REFUSED:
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
