"""What each department is charged for a period, in lines that add up to its total."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

from sqlalchemy import Connection

from apel.db import policies, queries
from apel.db.measures import MEASURES
from apel.db.queries import Selection
from apel.db.rows import Total
from apel.model.benchmarks import exact
from apel.model.periods import overlap
from apel.policy.departments import LEVEL
from apel.reports import usage
from apel.totals.usage import Usage, rounded

PLACES = 2
FIGURES = ("jobs", "core_s", "gpu_s", "cost", "energy_kwh", "co2_kg")
KEYS = tuple(
    key
    for key in usage.KEYS
    if key not in (*usage.TIME_KEYS, *usage.DEPTHS, "department", "benchmark", "outcome")
)

# By the factor of each term of the cost.
_ITEMS = {"core_price": "Core hours", "gpu_price": "GPU hours", "gib_price": "GiB hours requested"}


class Line(NamedTuple):
    """One thing at one price. Usage that has no price has no amount."""

    department: str
    keys: tuple[Any, ...]
    item: str
    hours: Decimal
    price: Decimal | None
    amount: Decimal | None  # rounded, and nothing is rounded after it


@dataclass(frozen=True, slots=True, kw_only=True)
class Statement:
    department: str  # "" for usage that belongs to none
    lines: list[Line]
    usage: Usage

    @property
    def total(self) -> Decimal:
        return rounded(Decimal(sum(line.amount or 0 for line in self.lines)), PLACES)

    @property
    def lacks_prices(self) -> bool:
        return any(line.price is None for line in self.lines)


def statements(
    conn: Connection, days: range, depth: int | None, by: Sequence[str]
) -> list[Statement]:
    """One for each department, down to that depth, that is in the table or has usage."""

    def cut(department: str) -> str:
        return LEVEL.join(department.split(LEVEL)[:depth])

    members = policies.in_force(conn).departments
    rows: dict[str, list[Total]] = {
        cut(each.department): [] for each in members if overlap(range(each.since, each.until), days)
    }
    keys = list(dict.fromkeys(("department", "gpu_model", *by)))
    for row in queries.totals(conn, keys, Selection(days), FIGURES):
        rows.setdefault(cut(_value(row, "department")), []).append(row)
    return [
        Statement(department=name, lines=list(_lines(rows[name], by)), usage=Usage(rows[name]))
        for name in sorted(rows, key=lambda name: (not name, name.casefold(), name))
    ]


def _value(row: Total, name: str) -> Any:
    return getattr(row, name)


def _lines(rows: Sequence[Total], by: Sequence[str]) -> Iterator[Line]:
    terms = MEASURES["cost"].terms
    sums: defaultdict[tuple[Any, ...], Decimal] = defaultdict(Decimal)
    for row in rows:
        who = _value(row, "department"), tuple(_value(row, key) for key in by)
        for number, term in enumerate(terms):
            (factor,) = term.factors
            quantity, price = _value(row, term.name), _value(row, factor)
            if quantity and (price or factor != "gib_price"):  # free memory needs no line
                model = _value(row, "gpu_model") if factor == "gpu_price" else ""
                sums[*who, number, model, price is None, price or 0] += Decimal(quantity)
    for (department, keys, number, model, unpriced, price), quantity in sorted(sums.items()):
        term = terms[number]
        yield Line(
            department=department,
            keys=keys,
            item=_ITEMS[term.factors[0]] + (f" ({model})" if model else ""),
            hours=quantity / term.per,
            price=None if unpriced else exact(price),
            amount=None if unpriced else rounded(quantity * exact(price) / term.per, PLACES),
        )
