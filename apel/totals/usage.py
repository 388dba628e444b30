"""Add up figures exactly, so that each is rounded only once."""

from collections.abc import Iterable, Iterator
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache

from apel.db.measures import MEASURES, WORTH, Term
from apel.db.rows import Rated
from apel.model.benchmarks import exact, normalising_factor

_WIDE = Context(prec=60, rounding=ROUND_HALF_UP)  # room for any sum that a sender can cause
_NOTHING = Decimal()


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
        measure = MEASURES[figure]
        total = self._sum(measure.terms, measure.partial)
        if not measure.over:
            return total
        whole = self._sum(measure.over, measure.partial)
        return (total or 0) / whole if whole else None

    def __getitem__(self, figure: str) -> int | float | None:
        if (value := self.exact(figure)) is None:
            return None
        places = MEASURES[figure].places
        return float(rounded(value, places)) if places else int(rounded(value, 0))

    def whole(self, figure: str) -> int | None:
        """For a figure with no places, such as seconds."""
        return None if (value := self[figure]) is None else int(value)

    def lacks(self, figure: str) -> bool:
        """Whether some of the usage has no price, power or benchmark for this figure."""
        return any(None in self._amounts(term) for term in MEASURES[figure].terms)

    def _sum(self, terms: tuple[Term, ...], partial: bool) -> Decimal | None:
        total = None
        for term in terms:
            part = None
            for amount in self._amounts(term):
                if amount is not None:
                    part = amount if part is None else part + amount
                elif not partial:
                    return None  # it would look like the whole
            if part is not None:
                total = part / term.per + (total or _NOTHING)
        return total if total is None or total > 0 else _NOTHING

    def _amounts(self, term: Term) -> Iterator[Decimal | None]:
        """One for each row that has the quantity. None where a factor is missing."""
        name = _name(term)
        for row in self._rows:
            if (quantity := getattr(row, name)) is not None:
                amount: Decimal | None = Decimal(quantity)
                for factor in term.factors:
                    value = _factor(row, factor)
                    amount = None if amount is None or value is None else amount * value
                yield amount


def rounded(value: Decimal, places: int) -> Decimal:
    """Half up."""
    return _WIDE.quantize(value, _unit(places))


def _factor(row: Rated, name: str) -> Decimal | None:
    if name == WORTH:
        return None if row.score is None else normalising_factor(row.benchmark, _exact(row.score))
    return None if (value := getattr(row, name)) is None else _exact(value)


_exact = lru_cache(maxsize=4096)(exact)
_name = lru_cache(maxsize=None)(lambda term: term.name)
_unit = lru_cache(maxsize=None)(lambda places: Decimal(1).scaleb(-places))
