"""What the text of a ClassAd expression shows: the names it reads, and its clauses."""

import re
from functools import lru_cache
from typing import NamedTuple

from apel.classad.expressions import STRING

_NAME = r"(?:[A-Za-z_]\w*+|'(?:[^'\\]|\\.)*+')"
_REFERENCE = re.compile(
    rf"{STRING}|\d[\w.]*|(?P<scope>(?i:my|target)\s*\.\s*)?(?P<name>{_NAME})(?P<call>\s*\()?",
    re.DOTALL,
)
_KEYWORDS = {"true", "false", "undefined", "error", "is", "isnt"}
_WHOLE_ADS = {"my", "target", "self", "parent", "root", "toplevel"}
_CLOCK = re.compile(
    rf"{STRING}|(?<![\w.'])(time\s*\(\s*\)|(?:(?:my|target)\.)?currenttime\b)",
    re.DOTALL | re.IGNORECASE,
)
_STRUCTURE = re.compile(rf"{STRING}|=\?=|&&|\|\||[?()\[\]{{}}]", re.DOTALL)


class Reads(NamedTuple):
    """Lower-cased names, by where they are looked up."""

    my: frozenset[str]
    target: frozenset[str]
    bare: frozenset[str]  # in the ad itself, and failing that in the other
    anything: bool  # a name is computed, as by eval() or TARGET[...]

    @property
    def names(self) -> frozenset[str]:
        return self.my | self.target | self.bare


@lru_cache(maxsize=65_536)
def reads(text: str) -> Reads:
    found: dict[str, set[str]] = {"m": set(), "t": set(), "": set()}
    anything = False
    for scope, name, call in _REFERENCE.findall(text):
        name = name.strip("'").lower()
        if name in _WHOLE_ADS or "\\" in name or (call and name == "eval"):
            anything = True
        elif name and not call and name not in _KEYWORDS:
            found[scope[:1].lower()].add(name)
    return Reads(frozenset(found["m"]), frozenset(found["t"]), frozenset(found[""]), anything)


@lru_cache(maxsize=65_536)
def at_time(text: str, now: int) -> str:
    """Stop the clock, so that a saved pool is judged as it was."""
    return _CLOCK.sub(lambda found: str(now) if found[1] else found[0], text)


@lru_cache(maxsize=65_536)
def conjuncts(text: str) -> tuple[str, ...]:
    """The parts of `A && (B && C)`, all of which must be true."""
    text = text.strip()
    depth, cuts, first_close = 0, [], 0
    for token in _STRUCTURE.finditer(text):
        mark = token[0]
        depth += (mark in "([{") - (mark in ")]}")
        if depth == 0:
            if mark in ("||", "?"):
                return (text,)
            if mark == "&&":
                cuts.append(token.start())
            first_close = first_close or token.end()
    if cuts:
        spans = zip([-2, *cuts], [*cuts, len(text)], strict=True)
        return tuple(part for after, stop in spans for part in conjuncts(text[after + 2 : stop]))
    if text.startswith("(") and first_close == len(text):
        return conjuncts(text[1:-1])
    return (text,)
