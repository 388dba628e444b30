"""Answer a request: its rows, sorted, cut, totalled and laid out."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from apel.model.errors import ConfigError
from apel.reports.capacity import Utilisation
from apel.reports.figures import Shown
from apel.reports.kinds import UTILISATIONS, Row
from apel.reports.matching import matched, why_empty
from apel.reports.reader import Reader
from apel.reports.request import Order, Request

TOTAL = "total"
MOST_ACROSS = 1000

_NO_DAYS = "summaries that sites sent have no days, and are left out"
_NO_CAPACITY = "utilisation needs a [capacity:NAME] section in the settings"
_ONLY_IF_ANY = ("gpu_s", *UTILISATIONS)  # of the usual columns of a table


@dataclass(frozen=True, slots=True, kw_only=True)
class Answer:
    """Each row has the keys and the figures."""

    keys: Sequence[str]
    figures: dict[str, Shown]  # by column
    rows: list[Row]
    total: Row | None = None  # of all that was selected, whatever was cut; it has no keys
    notes: list[str] = field(default_factory=list)
    cut: int = 0  # how many rows were left off

    @property
    def columns(self) -> tuple[str, ...]:
        return *self.keys, *self.figures

    def with_total(self) -> list[Row]:
        """The total comes last, with that word as its first key."""
        if self.total is None or not self.keys:
            return self.rows
        return [*self.rows, dict.fromkeys(self.keys) | {self.keys[0]: TOTAL} | self.total]


def answer(reader: Reader, request: Request, *, brief: bool = False) -> Answer:
    """`brief` makes the usual columns those of a narrow table."""
    selection, unknown = matched(reader, request.selection, request.kind)
    request = replace(request, selection=selection)
    figures = _columns(request, brief)
    orders = request.sort or ((Order(request.figure, True),) if request.top else ())
    wanted = [*figures, *(each.name for each in orders if each.name not in request.by)]
    found = Figures(reader, request)
    rows = found.rows(request.by, wanted)
    for order in reversed(orders):
        rows = _sorted(rows, order)
    if brief and not request.columns:
        figures = [f for f in figures if f not in _ONLY_IF_ANY or any(row[f] for row in rows)]
    whole = Answer(
        keys=request.by,
        figures={name: reader.shown(name, request.kind) for name in figures},
        rows=rows[: request.top],
        total=next(iter(found.rows((), figures)), None) if request.total else None,
        cut=len(rows) - len(rows[: request.top]),
    )
    if request.across:
        whole = _laid_across(whole, request, found)
    keys = (*request.by, request.across) if request.across else request.by
    empty = [] if rows or unknown else [why_empty(reader, request.kind)]
    return replace(whole, notes=[*unknown, *empty, *found.notes(keys, wanted)])


class Figures:
    """The figures of one selection, those that need the site's capacity too."""

    def __init__(self, reader: Reader, request: Request) -> None:
        self._reader, self._request = reader, request
        self._shares: dict[str, Utilisation] = {}

    def rows(self, keys: Sequence[str], figures: Sequence[str]) -> list[Row]:
        request = self._request
        stored = [UTILISATIONS.get(name, name) for name in figures]
        rows = self._reader.usage(keys, request.selection, stored, request.spread, request.kind)
        shares = {name: self._share(name) for name in figures if name in UTILISATIONS}
        if not shares:
            return rows
        return [row | {name: each.of(row, keys) for name, each in shares.items()} for row in rows]

    def _share(self, name: str) -> Utilisation:
        if name not in self._shares:
            self._shares[name] = Utilisation(self._reader, self._request.selection, name)
        return self._shares[name]

    def notes(self, keys: Sequence[str], figures: Sequence[str]) -> list[str]:
        reader, request = self._reader, self._request
        stored = [UTILISATIONS.get(name, name) for name in figures]
        notes = [*reader.notes(keys, request.selection, stored, request.spread, request.kind)]
        needs_days = "day" in keys or not request.selection.is_whole_months
        if needs_days and "jobs" in request.kind.measures and reader.has_summaries():
            notes.append(_NO_DAYS)
        if not (reader.settings.capacities or UTILISATIONS.keys().isdisjoint(request.columns)):
            notes.append(_NO_CAPACITY)
        if not reader.limit:  # they name clusters
            notes += filter(None, (each.note() for each in self._shares.values()))
        return notes


def _columns(request: Request, brief: bool) -> list[str]:
    if request.columns or request.across:
        return list(request.columns or (request.figure,))
    kind = request.kind
    figures = list(kind.brief if brief else kind.figures)
    if request.spread and (shares := [name for name in UTILISATIONS if name in kind.measures]):
        narrow = [name for name in figures if name != "wall_s"]
        figures = [*narrow, shares[0]] if brief else [*figures, *shares]
    ranked = [each.name for each in request.sort if each.name not in request.by]
    return list(dict.fromkeys([*figures, *ranked]))


def _sorted(rows: list[Row], order: Order) -> list[Row]:
    """What is missing comes last, either way."""
    known = [row for row in rows if row[order.name] is not None]
    known.sort(key=lambda row: row[order.name], reverse=order.descending)
    return known + [row for row in rows if row[order.name] is None]


def _laid_across(plain: Answer, request: Request, found: Figures) -> Answer:
    """The totals are asked for and not added up, as shares and medians do not add."""
    across, figure = request.across, request.figure
    sums = found.rows((across,), (figure,))
    if len(sums) > MOST_ACROSS:
        raise ConfigError(
            f"{across} has {len(sums):,} values, and there is room for {MOST_ACROSS:,} columns; "
            f"put it in --by, or select less"
        )
    names = {row[across]: _column_name(across, row[across], plain.keys) for row in sums}
    cells: dict[tuple[Any, ...], Row] = {}
    for row in found.rows((*plain.keys, across), (figure,)):
        cells.setdefault(tuple(row[key] for key in plain.keys), {})[names[row[across]]] = row[
            figure
        ]
    columns = [*names.values(), *([TOTAL] if request.total else [])]
    rows = [
        dict.fromkeys(columns)
        | {key: row[key] for key in plain.keys}
        | cells.get(tuple(row[key] for key in plain.keys), {})
        | {TOTAL: row[figure]}
        for row in plain.rows
    ]
    total = plain.total and {names[row[across]]: row[figure] for row in sums} | {
        TOTAL: plain.total[figure]
    }
    shown = plain.figures[figure]
    figures = {name: shown._replace(column=name, heading=name) for name in columns}
    return replace(plain, figures=figures, rows=rows, total=total)


def _column_name(key: str, value: Any, taken: Sequence[str]) -> str:
    """No value may pass for another column."""
    if value is None:
        return "(none)"
    text = str(value)
    is_taken = text in (*taken, TOTAL, "(none)") or text.startswith(f"{key}=")
    return f"{key}={text}" if is_taken else text
