"""Evaluate ClassAd expressions with classad2, and keep its traps away from the rest."""

import os
import re
import warnings
from collections.abc import Iterable
from functools import cache, lru_cache, partial
from typing import Any

from apel.classad import forked
from apel.model.errors import BadRecord, ConfigError
from apel.model.text import encode

Value = bool | int | float | str | None
Attributes = tuple[tuple[str, str], ...]  # names with their expressions, in new ClassAd syntax

MAX_LENGTH = 100_000
MAX_OPERATORS = 2_000  # classad2 parses and evaluates by recursion, on the C stack
MAX_CPU_S = 10

STRING = r'"(?:[^"\\]++|\\.)*+"'
# Were a string without an end no match, a search would start again at each quote inside it.
_ANY_STRING = re.compile(STRING + "?", re.DOTALL)
_WORD = re.compile(rf"{_ANY_STRING.pattern}|([A-Za-z_]\w*+)(\s*+\()?", re.DOTALL)
_OPERATOR = re.compile(r"&&|\|\||[-+*/%(\[{?!~.^&|<>=]")
# Once strings are blanked: what can make a cycle that classad2 does not notice, or hide one.
# Lists and ads of literals cannot, nor can a subscript that is a number.
_LITERAL = r'(?:""|-?[\d.]++(?:e[-+]?\d++)?(?!\w))'
_MAY_LOOP = re.compile(
    rf"\{{(?!(?:[\s,]|{_LITERAL})*\}})|\[(?!\d++\]|(?:[\s;]|\w++\s*+=\s*+{_LITERAL})*\])"
    r"|\b(?:eval\w*+|countmatches)\s*+\(|/[*/]|'",
    re.IGNORECASE,
)
_UNSTEADY = {"time", "random", "currenttime", "daytime", "eval", "timezoneoffset"}
_READ_CLOCK_WHEN_BARE = re.compile(r"\b(formattime|abstime)\s*\(\s*\)", re.IGNORECASE)


@cache
def bindings() -> Any:
    """Return htcondor2. Until it is imported, classad2 lacks stringListMember and others."""
    if not any(os.path.exists(f"{root}/condor_config") for root in _config_folders()):
        os.environ.setdefault("CONDOR_CONFIG", "ONLY_ENV")  # or it complains on stderr
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            import htcondor2
    except (ImportError, OSError) as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "htcondor2":
            cause = "is not installed. It exists only for Linux, and not for every Python"
        else:
            cause = f"does not load: {error}"
        raise ConfigError(
            f"ClassAd expressions and live schedds need the htcondor package, which {cause}"
        ) from error
    return htcondor2


def _config_folders() -> tuple[str, ...]:
    return "/etc/condor", "/usr/local/etc", os.path.expanduser("~condor")


@cache
def library() -> Any:
    """Return classad2."""
    bindings()
    import classad2

    return classad2


@lru_cache(maxsize=4096)
def expression(text: str) -> Any:
    """Parse an expression, or raise BadRecord."""
    _check_size(text)
    try:
        return library().ExprTree(encode(text).decode(errors="replace"))
    except (library().ClassAdException, ValueError):
        raise BadRecord(f"not a ClassAd expression: {text[:200]}") from None


def _check_size(text: str) -> None:
    if len(text) > MAX_LENGTH or len(_OPERATOR.findall(_ANY_STRING.sub("", text))) > MAX_OPERATORS:
        raise BadRecord(
            f"an expression is over {MAX_LENGTH:,} characters or {MAX_OPERATORS:,} operators"
        )


def scope(attributes: Iterable[tuple[str, str]]) -> Any:
    """Build a classad2 ClassAd from names and expression texts."""
    ad = library().ClassAd()
    for name, text in attributes:
        ad[name] = expression(text)
    return ad


def plain(result: object) -> Value:
    """Undefined and Error become None. As they come, they are the true integers 2 and 1."""
    return result if type(result) in (bool, int, float, str) else None  # type: ignore[return-value]


def is_true(value: Value) -> bool:
    """As HTCondor takes a constraint: true, or a number other than zero."""
    return not isinstance(value, str) and bool(value)


@lru_cache(maxsize=4096)
def evaluate(text: str, attributes: Attributes) -> Value:
    """The value of an expression in an ad that has only these attributes."""
    call = partial(value_of, expression(text), scope(attributes))
    may_loop = _may_loop(text) or any(_may_loop(each) for _, each in attributes)
    try:
        return forked.call(call, MAX_CPU_S) if may_loop else call()
    except UnicodeDecodeError:
        raise BadRecord(f"the value of {text[:200]} is not UTF-8") from None


def value_of(parsed: Any, *ads: Any) -> Value:
    """In MY, and perhaps against TARGET. A cycle can crash it: see `forked`."""
    try:
        return plain(parsed.eval(*ads))
    except library().ClassAdException:  # references that go too deep, which is Error to HTCondor
        return None


@lru_cache(maxsize=4096)
def _may_loop(text: str) -> bool:
    return bool(_MAY_LOOP.search(_ANY_STRING.sub('""', text)))


@lru_cache(maxsize=4096)
def words(text: str) -> tuple[str, ...]:
    """Every name that an expression may read, lower-cased, as often as it is written."""
    _check_size(text)
    return tuple(name.lower() for name, call in _WORD.findall(text) if name and not call)


def references(text: str) -> list[str]:
    """The attributes that an expression reads, as they are spelt."""
    # Where there is none, classad2 gives one empty name.
    return list(filter(None, library().ClassAd().externalRefs(expression(text))))


def check_functions(text: str) -> None:
    """Refuse what would evaluate to Error on every job: bad syntax or an unknown function."""
    expression(text)
    for name, call in _WORD.findall(text):
        if call and name.lower() not in ("is", "isnt") and not _is_function(name):
            raise BadRecord(f"{name}() is not a ClassAd function")


def _is_function(name: str) -> bool:
    """classad2 leaves a call with an unknown argument as it is, unless the function is unknown."""
    flattened = library().ClassAd().flatten(expression(f"{name}(argument)"))
    return flattened is not library().Value.Error


def check_steady(text: str) -> None:
    """Also refuse an expression that could give another answer tomorrow."""
    check_functions(text)
    unsteady = [name for name, _ in _WORD.findall(text) if name.lower() in _UNSTEADY]
    unsteady += _READ_CLOCK_WHEN_BARE.findall(_ANY_STRING.sub('""', text))
    if unsteady:
        raise BadRecord(f"{unsteady[0]} can depend on the clock or on chance")
