"""A statement as a page to print, as CSV, and as the name of those files."""

import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal

from apel.db.measures import MEASURES
from apel.model.digests import digest
from apel.model.periods import period_in_words, period_text, today
from apel.policy.departments import LEVEL
from apel.reports import layout, tables
from apel.reports.figures import MISSING, Units, heading, shown
from apel.reports.layout import Cell, Column, Grid, Tile
from apel.reports.statements import FIGURES, Line, Statement
from apel.totals.usage import rounded

NO_DEPARTMENT = "No department"
_MOST_NAME_BYTES = 150


@dataclass(frozen=True, slots=True, kw_only=True)
class Run:
    """What the statements of one command have in common."""

    site: str
    days: range
    by: Sequence[str]
    currency: str

    @property
    def prefix(self) -> str:
        return period_text(self.days).replace("..", "_")

    def names(self, statements: Sequence[Statement]) -> list[str]:
        """With no ending. They differ even where letter case does not count."""
        plain = [_plain(each.department or NO_DEPARTMENT) for each in statements]
        counts = Counter(map(str.casefold, plain))
        return [
            f"{self.prefix}-{name}"
            if name and counts[name.casefold()] == 1
            else f"{self.prefix}-{name}_{digest(each.department.encode(), 4).hex()}"
            for name, each in zip(plain, statements, strict=True)
        ]

    def csv(self, statement: Statement) -> str:
        """The last row is the total."""
        columns = "period", "department", *self.by, "item", "hours", "price", "amount", "currency"
        common = dict.fromkeys(columns) | {"period": self.prefix, "currency": self.currency}
        rows = [
            common
            | dict(zip(self.by, line.keys, strict=True))
            | {"department": line.department, "item": line.item, "amount": line.amount}
            | {"hours": rounded(line.hours, 6), "price": _price(line, "")}
            for line in statement.lines
        ]
        total = {"department": statement.department, "item": "Total", "amount": statement.total}
        tables.write([*rows, common | total], columns, "csv", out := io.StringIO())
        return out.getvalue()

    def html(self, statement: Statement) -> str:
        return (
            layout.templates()
            .get_template("statement.html")
            .render(
                site=self.site,
                department=layout.name(statement.department or NO_DEPARTMENT),
                period=period_in_words(self.days),
                tiles=list(self._tiles(statement)),
                grid=self._grid(statement),
                is_provisional=today() < self.days.stop,
                is_unmapped=not statement.department,
                lacks_prices=statement.lacks_prices,
                energy=_energy(statement),
                made=period_in_words(range(today(), today() + 1)),
            )
        )

    def _tiles(self, statement: Statement) -> Iterator[Tile]:
        yield Tile("Total", f"{statement.total:,} {self.currency}".strip())
        for name in FIGURES:
            if name != "cost" and (value := statement.usage[name]):
                figure = shown(MEASURES[name], Units())
                is_partial = MEASURES[name].partial and statement.usage.lacks(name)
                yield Tile(figure.heading + ", in part" * is_partial, figure.text(value))

    def _grid(self, statement: Statement) -> Grid:
        depth = len(statement.department.split(LEVEL))
        is_split = any(line.department != statement.department for line in statement.lines)
        money = f" ({self.currency})" if self.currency else ""
        texts = [*["Part"] * is_split, *map(heading, self.by), "Item"]
        columns = [Column(each, "text") for each in texts]
        columns += map(Column, ("Hours", f"Price{money}", f"Amount{money}"))
        lines = []
        for line in statement.lines:
            part = [LEVEL.join(line.department.split(LEVEL)[depth:])] * is_split
            amount = MISSING if line.amount is None else f"{line.amount:,}"
            cells = *map(layout.name, (*part, *line.keys, line.item)), f"{rounded(line.hours, 2):,}"
            lines.append(layout.Line(list(map(Cell, (*cells, _price(line, MISSING), amount)))))
        total = ["Total", *[""] * (len(columns) - 2), f"{statement.total:,}"]
        return Grid(columns, lines, list(map(Cell, total)))


def _energy(statement: Statement) -> str:
    measured, estimated = (statement.usage[f"{way}_kwh"] or 0 for way in ("measured", "estimated"))
    text = f"Of the energy, {measured:,.1f} kWh was measured and {estimated:,.1f} kWh estimated."
    return text if measured or estimated else ""


def _plain(department: str) -> str:
    words = "-".join(re.findall(r"[^\W_]+", department))
    return words.encode()[:_MOST_NAME_BYTES].decode(errors="ignore")


def _price(line: Line, missing: str) -> str:
    """With all its places, and at least two."""
    return missing if line.price is None else f"{line.price + Decimal('0.00'):f}"
