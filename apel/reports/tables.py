"""Write rows as a table, CSV or JSON. Whatever a name holds, it stays text."""

import csv
import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, TextIO

from apel.model.text import printable
from apel.reports.figures import Shown

FORMATS = ("table", "csv", "json")
WIDTH = 100

Row = Mapping[str, Any]

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
# What a terminal acts on, but for the tab and line feed that a cell may hold; and reversed writing.
_CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_NO_QUANTITIES = ("id", "line", "revision", "year")
_FIGURE_ENDS = ("hours", "jobs", "efficiency")
_WHOLE_HOURS_FROM = 10_000


def write(rows: Iterable[Row], columns: Sequence[str], format: str, out: TextIO) -> None:
    """CSV and JSON are streamed."""
    if format == "json":
        _write_json(rows, columns, out)
    elif format == "csv":
        writer = csv.writer(out)
        writer.writerow(map(_spreadsheet_cell, columns))
        writer.writerows([_spreadsheet_cell(row[name]) for name in columns] for row in rows)
    else:
        out.write(table(list(rows), columns) + "\n")


def _write_json(rows: Iterable[Row], columns: Sequence[str], out: TextIO) -> None:
    opening = "["
    for row in rows:
        out.write(f"{opening}\n  {json.dumps({name: row[name] for name in columns})}")
        opening = ","
    out.write("[]\n" if opening == "[" else "\n]\n")


def _spreadsheet_cell(value: Any) -> Any:
    """A spreadsheet would run `=1+1`, and shows `'=1+1` as text. CSV reaches terminals too."""
    if not isinstance(value, str):
        return value
    text = _CONTROLS.sub(lambda found: printable(found[0]), value)
    return f"'{text}" if value.lstrip(" ").startswith(_FORMULA_STARTS) else text


def table_of_figures(rows: Sequence[Row], keys: Sequence[str], figures: Mapping[str, Shown]) -> str:
    """Each figure is in the unit that a person reads, under a heading that names it."""
    texts = {each.column: each.texts(row[name] for row in rows) for name, each in figures.items()}
    shown = [
        {key: row[key] for key in keys} | {column: texts[column][n] for column in texts}
        for n, row in enumerate(rows)
    ]
    return table(shown, (*keys, *texts), texts)


def table(rows: Sequence[Row], columns: Sequence[str], figures: Collection[str] = ()) -> str:
    """Over WIDTH columns, headings and then changes (`1 -> 2`) are broken. No name is cut.

    Numbers stand to the right, as do the columns in `figures`.
    """
    largest = {
        name: max((row[name] for row in rows if type(row[name]) in (int, float)), default=None)
        for name in columns
    }
    right = [
        largest[name] is not None or name in figures or name.endswith(_FIGURE_ENDS)
        for name in columns
    ]
    cells = [[cell(name, row[name], largest[name]) for name in columns] for row in rows]
    headings = [[printable(name)] for name in columns]
    if _width(headings, cells) > WIDTH:
        headings = [heading.split("_", 1) for (heading,) in headings]
    if _width(headings, cells) > WIDTH:
        cells = [[text.replace(" -> ", "\n-> ") for text in row] for row in cells]
    return _drawn(headings, cells, right)


def _width(headings: list[list[str]], cells: list[list[str]]) -> int:
    widths = (
        max(map(len, [*lines, *column])) for lines, *column in zip(headings, *cells, strict=True)
    )
    return sum(width + 2 for width in widths) - 2


def _drawn(headings: list[list[str]], cells: list[list[str]], right: list[bool]) -> str:
    from tabulate import tabulate

    # As rows, because tabulate pads real headers by two columns each.
    height = max(map(len, headings), default=1)
    top = zip(*([""] * (height - len(lines)) + lines for lines in headings), strict=True)
    rule, *lines, _ = tabulate(
        [*top, *cells],
        colalign=["right" if each else "left" for each in right],
        disable_numparse=True,
    ).split("\n")
    return "\n".join([*lines[:height], rule, *lines[height:]])


def cell(name: str, value: Any, largest: float | None = None) -> str:
    """`largest` is that of the column, whose hours are all given to the same place."""
    if value is None:
        return "-"
    if type(value) is bool:
        return "yes" if value else "no"
    if type(value) is float and name.endswith("hours"):
        return f"{value:,.{0 if (largest or value) >= _WHOLE_HOURS_FROM else 2}f}"
    if type(value) is float and name == "efficiency":
        return f"{value:,.0%}"
    if type(value) in (int, float) and name not in _NO_QUANTITIES:
        return f"{value:,}"
    return printable(str(value))
