"""Find dated entries of which neither would win."""

import re
from collections.abc import Sequence
from dataclasses import fields
from fnmatch import fnmatchcase
from functools import cache
from itertools import combinations, product
from string import printable

from apel.policy.model import Dated, Power, Price
from apel.policy.normalisation import LIMITS, is_pattern, limit, precedence

_TOKEN = re.compile(r"\[!?\]?[^\]]*\]|.", re.DOTALL)


def ambiguous(entries: Sequence[Dated]) -> tuple[Dated, Dated] | None:
    for one, other in combinations(entries, 2):
        if (
            precedence(one) == precedence(other)
            and one.cluster.lower() == other.cluster.lower()
            and all(_share(limit(one, name), limit(other, name)) for name in LIMITS)
            and _share(_stated(one), _stated(other))
            and (not one.hosts or _share_a_host(one.hosts, other.hosts))
        ):
            return one, other
    return None


def _share(these: Sequence[str], those: Sequence[str]) -> bool:
    return not these or not set(these).isdisjoint(those)


def _stated(entry: Dated) -> list[str]:
    """Prices and watts are chosen value by value, so entries that state other ones do not clash."""
    names = [field.name for field in fields(entry)] if isinstance(entry, Price | Power) else []
    return [name for name in names if isinstance(getattr(entry, name), float)]


def _share_a_host(these: Sequence[str], those: Sequence[str]) -> bool:
    # Lists of thousands of plain names are common, and need no search.
    if set(these) & set(those):
        return True
    pairs = *product(_patterns(these), those), *product(these, _patterns(those))
    return any(_intersect(_tokens(one), _tokens(other)) for one, other in pairs)


def _patterns(hosts: Sequence[str]) -> list[str]:
    return list(filter(is_pattern, hosts))


@cache
def _tokens(pattern: str) -> list[frozenset[str] | None]:
    """For each place, the characters that can stand there; None for a star."""
    return [None if token == "*" else _characters(token) for token in _TOKEN.findall(pattern)]


@cache
def _characters(token: str) -> frozenset[str]:
    return frozenset(each for each in printable + token if fnmatchcase(each, token))


def _intersect(one: list[frozenset[str] | None], other: list[frozenset[str] | None]) -> bool:
    """Whether some name matches both patterns: walk the two in step."""
    end: frozenset[str] = frozenset()
    waiting, seen = [(0, 0)], set()
    while waiting:
        i, j = place = waiting.pop()
        if place in seen or i > len(one) or j > len(other):
            continue
        seen.add(place)
        a, b = one[i] if i < len(one) else end, other[j] if j < len(other) else end
        if a is None or b is None:
            waiting += [(i + 1, j), (i, j + 1)]
        elif a & b:
            waiting.append((i + 1, j + 1))
    return (len(one), len(other)) in seen
