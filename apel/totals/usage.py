"""Add up figures exactly, so that each is rounded only once."""

from collections.abc import Iterable
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache

from apel.db.measures import MEASURES, Term
from apel.db.rows import Rated
from apel.model.benchmarks import exact, normalising_factor

_WIDE = Context(prec=60)  # room for the places of any sum that a sender can cause


class Usage:
    """Some rows of a query that selected the quantities of the figures wanted."""

    def __init__(self, rows: Iterable[Rated]) -> None:
        self._rows = list(rows)

    def exact(self, figure: str) -> Decimal | None:
        """Unrounded. None if it is missing."""
        measure = MEASURES[figure]
        total = self._sum(measure.terms)
        if not measure.over:
            return total
        whole = self._sum(measure.over)
        return (total or 0) / whole if whole else None

    def __getitem__(self, figure: str) -> int | float | None:
        if (value := self.exact(figure)) is None:
            return None
        places = MEASURES[figure].places
        rounded = value.quantize(Decimal(1).scaleb(-places), ROUND_HALF_UP, _WIDE)
        return float(rounded) if places else int(rounded)

    def whole(self, figure: str) -> int | None:
        """For a figure with no places, such as seconds."""
        return None if (value := self[figure]) is None else int(value)

    def _sum(self, terms: tuple[Term, ...]) -> Decimal | None:
        """A sum with a part missing would look like the whole, and so is missing too."""
        total = None
        for term in terms:
            name, amounts = term.name, []
            for row in self._rows:
                if (quantity := getattr(row, name)) is not None:
                    amount = Decimal(quantity)
                    for factor in term.factors:
                        if (value := _factor(row, factor)) is None:
                            return None
                        amount *= value
                    amounts.append(amount)
            if amounts:
                total = sum(amounts, Decimal()) / term.per + (total or 0)
        return total


def _factor(row: Rated, name: str) -> Decimal | None:
    if name == "worth":
        return None if row.score is None else normalising_factor(row.benchmark, _exact(row.score))
    return None if (value := getattr(row, name)) is None else _exact(value)


_exact = lru_cache(maxsize=4096)(exact)
