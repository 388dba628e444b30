"""What a page is made of, and how it becomes HTML. The report and the portal share it."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any, NamedTuple

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from apel.model.text import printable
from apel.reports.charts import Series

_STYLE = files("apel.reports").joinpath("templates/report.css").read_text(encoding="utf-8")
_STYLE_HASH = b64encode(sha256(_STYLE.encode()).digest()).decode()
# A page may use its own style sheet, and nothing else: no script, and no request.
POLICY = (
    f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; "
    "img-src data:; base-uri 'none'; form-action 'self'"
)


class Cell(NamedTuple):
    text: str
    link: str = ""


class Column(NamedTuple):
    heading: str
    kind: str = "figure"  # or "text", or "time", which is not broken; a phone leaves out "extra"
    about: str = ""
    link: str = ""
    order: str = ""  # "ascending" or "descending", if the rows are sorted by it


class Line(NamedTuple):
    """A row of a table."""

    cells: Sequence[Cell]
    bar: float = 0  # from 0 to 1
    colour: int | None = None  # of its series in the chart


class Grid(NamedTuple):
    """A table. With `bar_before`, the lines' bars stand before that column."""

    columns: Sequence[Column]
    lines: Sequence[Line]
    total: Sequence[Cell] = ()
    bar_before: int | None = None


class Tile(NamedTuple):
    label: str
    text: str
    about: str = ""
    link: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Panel:
    """A section of a page."""

    id: str
    title: str
    about: str = ""
    chart: Markup | None = None
    legend: Sequence[Series] = ()
    behind: Grid | None = None  # the chart's own figures
    grid: Grid | None = None
    links: Sequence[Cell] = ()
    half: bool = False  # whether it can stand beside another


def name(value: Any) -> str:
    """A key's value, on a page."""
    return "(none)" if value in (None, "") else printable(str(value))


@cache
def templates(*packages: str) -> Environment:
    """Those of reports, and of these packages. All that they are given stays text."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(each) for each in (*packages, "apel.reports")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals |= {"style": Markup(_STYLE), "policy": POLICY}
    return environment
