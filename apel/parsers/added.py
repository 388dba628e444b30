"""Load the parsers that other packages add, and keep their faults apart from a log's."""

import re
import traceback
from collections.abc import Callable
from functools import cache
from numbers import Real
from typing import Any, TypeVar, cast, get_args, get_type_hints

from apel.model.errors import BadRecord, ConfigError, Unavailable
from apel.model.events import Event, Identity, Node, Submission, is_factor
from apel.parsers.base import Outcome, Parser

ENTRY_POINTS = "apel.parsers"

Record = TypeVar("Record", bound=Event | Submission | Identity | Node)
# The types that each field of a record may have.
_TYPES: dict[type, list[tuple[type, ...]]] = {
    kind: [get_args(hint) or (hint,) for hint in get_type_hints(kind).values()]
    for kind in (Event, Submission, Identity, Node)
}


@cache
def parsers() -> tuple[type[Parser], ...]:
    """Every added parser. One that cannot be used is a ConfigError."""
    from importlib.metadata import entry_points

    found = []
    for entry in entry_points(group=ENTRY_POINTS):
        name = f"the added parser {entry.value}"
        try:
            parser = entry.load()
        except Exception as error:  # whatever its module does when it is imported
            raise ConfigError(f"{name} does not load: {type(error).__name__}: {error}") from error
        if not (isinstance(parser, type) and issubclass(parser, Parser)):
            raise ConfigError(f"{name} is not an apel.parsers.Parser")
        if not isinstance(getattr(parser, "type", None), str):
            raise ConfigError(f"{name} has no `type`")
        if not isinstance(getattr(parser, "signature", None), re.Pattern):
            raise ConfigError(f"{name} needs a compiled pattern as its `signature`")
        found.append(parser)
    return tuple(found)


def is_added(parser: Parser) -> bool:
    return not type(parser).__module__.startswith("apel.")


def guarded(parser: Parser) -> Callable[[str], Outcome]:
    """The parser's `parse`, giving values of the right types, or an error that names the parser."""
    name = f"the added parser {type(parser).__module__}:{type(parser).__name__}"

    def parse(record: str) -> Outcome:
        try:
            outcome = parser.parse(record)
        except BadRecord:
            raise
        except (ValueError, OverflowError) as error:
            raise BadRecord(f"{name} {_failure(error, parser)}") from None
        except Exception as error:  # a bug, which would otherwise show as ours
            raise Unavailable(f"{name} {_failure(error, parser)}") from error
        if isinstance(outcome, str):
            return outcome
        try:
            if isinstance(outcome, Event):
                return _typed(outcome if parser.options.job_names else outcome._replace(name=""))
            if isinstance(outcome, Submission):
                return _typed(outcome)
            raise ValueError(f"{outcome!r:.50}, and not an Event or a reason for skipping")
        except (ValueError, OverflowError) as error:
            raise BadRecord(f"{name} gave {error}") from None

    return parse


def _failure(error: Exception, parser: Parser) -> str:
    lines = [
        line
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__") == type(parser).__module__
    ]
    return f"raised {type(error).__name__}{f' at its line {lines[-1]}' if lines else ''}: {error}"


def _typed(record: Record) -> Record:
    kind = next(kind for kind in _TYPES if isinstance(record, kind))
    return cast(Record, kind(*map(_value, record._fields, _TYPES[kind], record)))


def _value(name: str, allowed: tuple[type, ...], value: Any) -> Any:
    """A time such as `datetime.timestamp()` gives is a float, and is cut to a whole number."""
    if isinstance(value, Identity | Node) and isinstance(value, allowed):
        return _typed(value)
    if float in allowed:
        if is_factor(value):
            return float(value)
    elif type(value) in allowed:
        return value
    elif int in allowed and isinstance(value, Real) and abs(float(value)) < float("inf"):
        return int(float(value))
    elif str in allowed and isinstance(value, str | int):
        return str(value)
    raise ValueError(f"{name}={value!r:.50}, which is no usable {allowed[0].__name__}")
