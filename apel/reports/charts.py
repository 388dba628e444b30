"""Draw charts as bare SVG. The page styles them and holds their legends."""

import sys
from collections.abc import Callable, Sequence
from math import ceil, floor, log10
from typing import Any, NamedTuple

import pygal
from markupsafe import Markup
from pygal.style import Style

from apel.model.text import printable

# pygal's hook for its map plug-ins has an obsolete form, which makes later imports warn.
sys.meta_path[:] = [each for each in sys.meta_path if type(each).__module__ != "pygal"]

_FONT_PX = 12
_WIDEST_STEP_PX = 130  # of a period's bars with their gap
_MOST_ABREAST = 48


class Series(NamedTuple):
    name: str
    colour: int  # the page has a class for each
    values: Sequence[float | None]


class Size(NamedTuple):
    name: str
    width: int
    most_labels: int


# Scaling one drawing down to a phone would make its text unreadable.
SIZES = Size("wide", 960, 12), Size("narrow", 340, 4)


def stacked(labels: Sequence[str], series: Sequence[Series], unit: str) -> Markup:
    highest = max(sum(each.values[n] or 0 for each in series) for n in range(len(labels)))
    return _draw(pygal.StackedBar, 300, labels, series, highest, _short, f" {unit}")


def abreast(labels: Sequence[str], series: Sequence[Series], unit: str) -> Markup:
    """Stacked after all where the bars would be too thin."""
    if len(labels) * len(series) > _MOST_ABREAST:
        return stacked(labels, series, unit)
    highest = max(value or 0 for each in series for value in each.values)
    return _draw(pygal.Bar, 300, labels, series, highest, _short, f" {unit}")


def percentages(labels: Sequence[str], series: Series) -> Markup:
    """A few points would be lost on a line."""
    kind = pygal.Line if len(labels) > 6 else pygal.Bar
    highest = max(100.0, *filter(None, series.values), 0)
    return _draw(kind, 190, labels, [series], highest, lambda value: f"{value:,.0f}%", "")


def _short(value: float) -> str:
    for size, suffix in (1e9, "G"), (1e6, "M"), (1e3, "k"):
        if value >= size:
            return f"{value / size:.3g}{suffix}"
    return f"{value:.3g}"


def _ticks(highest: float) -> list[float]:
    rough = (highest or 1) / 4
    power = 10.0 ** floor(log10(rough))
    step = next(each * power for each in (1, 2, 2.5, 5, 10) if each * power >= rough * 0.8)
    return [step * n for n in range(ceil((highest or 1) / step) + 1)]


def _draw(
    kind: Any,
    height: int,
    labels: Sequence[str],
    series: Sequence[Series],
    highest: float,
    text: Callable[[float], str],
    unit: str,
) -> Markup:
    ticks = _ticks(highest)
    drawings = []
    for size in SIZES:
        # A lone bar would fill the whole width.
        spare = size.width // _WIDEST_STEP_PX - len(labels) if kind is not pygal.Line else 0
        pad: list[Any] = [None] * max(spare // 2, 0)
        every = ceil((len(labels) + 2 * len(pad)) / size.most_labels)
        shown = [label if n % every == 0 else "" for n, label in enumerate(labels)]
        chart = kind(
            width=size.width, height=height, margin=8, margin_right=20, spacing=8,
            style=Style(label_font_size=_FONT_PX, major_label_font_size=_FONT_PX),
            classes=("chart", size.name), css=[], js=[], disable_xml_declaration=True,
            show_legend=False, truncate_label=-1, dots_size=3.5, allow_interruptions=True,
            x_labels=[each or "" for each in (*pad, *shown, *pad)],
            y_labels=[{"value": tick, "label": text(tick)} for tick in ticks],
            range=(0, ticks[-1]), no_data_text="",
        )  # fmt: skip
        for each in series:
            points = (
                None
                if value is None
                else {
                    "value": value,
                    "tooltip": printable(f"{each.name}, {label}: {text(value)}{unit}"),
                    "style": f"color: var(--c{each.colour})",
                }
                for label, value in zip(labels, each.values, strict=True)
            )
            chart.add("", [*pad, *points, *pad])
        chart.add_xml_filter(_bare)
        drawings.append(chart.render())
    return Markup("".join(drawings))


def _bare(root: Any) -> Any:
    """Drop pygal's styles, its script, and the data that only the script reads."""
    for node in root.xpath("comment() | title | defs | .//desc"):
        node.getparent().remove(node)
    del root.attrib["id"]
    root.set("role", "img")
    root.set("aria-label", "A chart of the figures in the table below")
    return root
