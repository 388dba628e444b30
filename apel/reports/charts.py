"""Draw charts as bare SVG. The page styles them and holds their legends."""

import sys
from collections.abc import Sequence
from functools import partial
from math import ceil, floor, log10
from typing import Any, NamedTuple

import pygal
from markupsafe import Markup
from pygal.style import Style

from apel.model.text import printable

# pygal's hook for its map plug-ins has an obsolete form, which makes later imports warn.
sys.meta_path[:] = [each for each in sys.meta_path if type(each).__module__ != "pygal"]

PERCENT = "%"  # as a unit

_FONT_PX = 12
_WIDEST_STEP_PX = 130  # of a period's bars with their gap
_MOST_ABREAST = 48


class Series(NamedTuple):
    name: str
    colour: int  # the page has a class for each
    values: Sequence[float | None]
    links: Sequence[str] = ()  # where a click on each value leads


class Size(NamedTuple):
    name: str
    width: int
    most_labels: int


# Scaling one drawing down to a phone would make its text unreadable.
SIZES = Size("wide", 960, 12), Size("narrow", 340, 4)


def stacked(labels: Sequence[str], series: Sequence[Series], unit: str) -> Markup:
    highest = max(sum(each.values[n] or 0 for each in series) for n in range(len(labels)))
    return _draw(pygal.StackedBar, 280, labels, series, highest, unit)


def abreast(labels: Sequence[str], series: Sequence[Series], unit: str) -> Markup:
    """Where the bars would be too thin, amounts are stacked and percentages become lines."""
    if len(labels) * len(series) <= _MOST_ABREAST:
        return _draw(pygal.Bar, 240, labels, series, _highest(series), unit)
    return line(labels, series, unit) if unit == PERCENT else stacked(labels, series, unit)


def line(labels: Sequence[str], series: Sequence[Series], unit: str) -> Markup:
    """A few points would be lost on a line, and are bars."""
    kind = pygal.Line if len(labels) > 6 else pygal.Bar
    return _draw(kind, 190, labels, series, _highest(series), unit)


def _highest(series: Sequence[Series]) -> float:
    return max(value or 0 for each in series for value in each.values)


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
    unit: str,
) -> Markup:
    def text(value: float) -> str:
        return f"{value:,.0f}%" if unit == PERCENT else _short(value)

    ticks = _ticks(max(highest, 100) if unit == PERCENT else highest)
    after = "" if unit == PERCENT else f" {unit}"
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
            points = [
                None
                if value is None
                else {
                    "value": value,
                    "tooltip": printable(f"{each.name}, {label}: {text(value)}{after}"),
                }
                for label, value in zip(labels, each.values, strict=True)
            ]
            for point, link in zip(points, each.links, strict=False):
                if point and link:
                    point["xlink"] = link
            chart.add("", [*pad, *points, *pad])
        chart.add_xml_filter(partial(_bare, [each.colour for each in series]))
        drawings.append(chart.render())
    return Markup("".join(drawings))


def _bare(colours: Sequence[int], root: Any) -> Any:
    """Drop pygal's styles, its script, and the data that only the script reads."""
    for node in root.xpath("comment() | title | defs | .//desc"):
        node.getparent().remove(node)
    for node in root.xpath(".//*[@style]"):
        del node.attrib["style"]
    for number, colour in enumerate(colours):
        for group in root.xpath(f".//g[contains(@class, 'serie-{number} ')]"):
            group.set("class", f"series c{colour}")
    for guide in root.xpath(".//g[text = '100%']/path"):
        guide.set("class", "whole")
    for link in root.xpath(".//a"):
        address = next(value for name, value in link.items() if name.endswith("href"))
        link.attrib.clear()
        link.attrib.update({"href": address, "tabindex": "-1"})  # the table has the same links
    del root.attrib["id"]
    root.set("role", "img")
    root.set("aria-label", "A chart of the figures in the table below")
    return root
