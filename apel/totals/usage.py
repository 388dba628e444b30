"""Add up figures exactly, so that each is rounded only once."""

from collections.abc import Callable, Iterable
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import cache, lru_cache
from math import prod
from operator import attrgetter
from typing import NamedTuple

from apel.db.measures import MEASURES, WORTH
from apel.db.rows import Rated
from apel.model.benchmarks import exact, normalising_factor, whole

_WIDE = Context(prec=60, rounding=ROUND_HALF_UP)  # room for any sum that a sender can cause
_NOTHING, _ONE = Decimal(), Decimal(1)


class Usage:
    """Some rows of a query that selected the quantities and factors of the figures wanted."""

    def __init__(self, rows: Iterable[Rated]) -> None:
        self._rows = list(rows)

    @classmethod
    def of(cls, parts: Iterable["Usage"]) -> "Usage":
        """Their total."""
        return cls(row for part in parts for row in part._rows)

    def exact(self, figure: str) -> Decimal | None:
        """Unrounded. None if it is missing."""
        terms, over, partial = _plan(figure)
        total = self._sum(terms, partial)
        if not over:
            return total
        divisor = self._sum(over, partial)
        return (total or 0) / divisor if divisor else None

    def __getitem__(self, figure: str) -> int | float | None:
        if not (places := MEASURES[figure].places):
            return self.whole(figure)
        return None if (value := self.exact(figure)) is None else float(rounded(value, places))

    def whole(self, figure: str) -> int | None:
        """For a figure with no places, such as seconds."""
        return None if (value := self.exact(figure)) is None else whole(value)

    def lacks(self, figure: str) -> bool:
        """Whether some of the usage has no price, power or benchmark for this figure."""
        return any(
            getattr(row, term.name) is not None and term.factor(row) is None
            for term in _plan(figure).terms
            for row in self._rows
        )

    def _sum(self, terms: tuple["_Term", ...], partial: bool) -> Decimal | None:
        total = None
        for name, per, factor_of in terms:
            part = None
            for row in self._rows:
                if (quantity := getattr(row, name)) is None:
                    continue
                if (factor := factor_of(row)) is not None:
                    part = Decimal(quantity) * factor + (part or _NOTHING)
                elif not partial:
                    return None  # it would look like the whole
            if part is not None:
                total = part / per + (total or _NOTHING)
        return total if total is None or total > 0 else _NOTHING


def rounded(value: Decimal, places: int) -> Decimal:
    """Half up."""
    return _WIDE.quantize(value, _ONE.scaleb(-places))


class _Term(NamedTuple):
    """A term, in the form that is quickest to apply to rows."""

    name: str
    per: Decimal
    factor: Callable[[Rated], Decimal | None]  # the product of its factors; None if one is missing


class _Plan(NamedTuple):
    terms: tuple[_Term, ...]
    over: tuple[_Term, ...]
    partial: bool


@cache
def _plan(figure: str) -> _Plan:
    measure = MEASURES[figure]
    terms, over = (
        tuple(_Term(term.name, Decimal(term.per), _product(term.factors)) for term in each)
        for each in (measure.terms, measure.over)
    )
    return _Plan(terms, over, measure.partial)


def _product(factors: tuple[str, ...]) -> Callable[[Rated], Decimal | None]:
    if not factors:
        return lambda _: _ONE
    read = attrgetter("benchmark", *("score" if name == WORTH else name for name in factors))

    @lru_cache(maxsize=4096)
    def product(benchmark: str, *values: float | None) -> Decimal | None:
        if None in values:
            return None
        found = prod((exact(each or 0) for each in values), start=_ONE)
        return normalising_factor(benchmark, found) if WORTH in factors else found

    return lambda row: product(*read(row))
