"""Turn the usage of one selection into charts and tables, by any key and figure."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from markupsafe import Markup

from apel.model.periods import overlap, parse_period
from apel.reports import charts, layout, timeline
from apel.reports.answer import Answer, Figures, answer
from apel.reports.charts import PERCENT, Series
from apel.reports.figures import MISSING, Shown, heading
from apel.reports.kinds import UTILISATIONS, Row
from apel.reports.layout import Cell, Column, Grid, Line, Panel
from apel.reports.matching import matched
from apel.reports.reader import Reader
from apel.reports.request import Order, Request
from apel.reports.selecting import PERIOD_KEYS

COLOURS = 8  # any further values share one more
PERSONAL_KEYS = ("user", "group", "dn", "account")
WITHHELD = "(a person)"

_ON_A_PHONE = 2  # figures in a ranking


class Links:
    """Where a click leads. On a page that is a file, nowhere."""

    def about(self, request: Request, row: Row) -> str:
        """For a row of a table, which has only its keys."""
        return ""

    def deeper(self, request: Request, row: Row) -> str:
        """For a part of a chart."""
        return ""

    def jobs(self, request: Request, row: Row) -> str:
        return ""

    def job(self, row: Row) -> str:
        return ""

    def more(self, request: Request) -> Sequence[Cell]:
        """Under a panel that shows this request."""
        return ()

    def of_budgets(self) -> Sequence[Cell]:
        return ()

    def of_pledges(self, request: Request) -> Sequence[Cell]:
        return ()


class Sheet:
    """`withheld` are values of any key that must not be shown."""

    def __init__(
        self,
        reader: Reader,
        request: Request,
        links: Links | None = None,
        withheld: Collection[str] = (),
    ) -> None:
        self.reader, self.links, self._withheld = reader, links or Links(), withheld
        selection, self.unknown = matched(reader, request.selection, request.kind)
        self.request = Request(kind=request.kind, selection=selection, spread=request.spread)
        self.days = overlap(reader.span(selection, request.kind, request.spread), selection.days)
        wanted = next((key for key in PERIOD_KEYS if key in (*request.by, request.across)), "")
        has_days = not (selection.is_whole_months and reader.has_summaries())
        key = timeline.key_for(self.days, wanted, has_days and "day" in request.kind.keys)
        days = self.rows(("day",), (request.kind.main,)) if key == "day" else []
        used = parse_period(f"{days[0]['day']}..{days[-1]['day']}") if days else self.days
        self.time = timeline.of(key, used)

    def asking(self, by: Sequence[str], figures: Sequence[str], **options: Any) -> Request:
        """A request about this selection."""
        spread = self.request.spread or not UTILISATIONS.keys().isdisjoint(figures)
        request = replace(self.request, by=tuple(by), columns=tuple(figures), spread=spread)
        return replace(request, **options)

    def rows(self, by: Sequence[str], figures: Sequence[str]) -> list[Row]:
        return Figures(self.reader, self.asking(by, figures)).rows(by, figures)

    def total(self, *figures: str) -> Row:
        return next(iter(self.rows((), figures)), dict.fromkeys(figures))

    def shown(self, figure: str) -> Shown:
        return self.reader.shown(figure, self.request.kind)

    def name(self, value: Any) -> str:
        return WITHHELD if value in self._withheld else layout.name(value)

    def colours(self, key: str, figure: str) -> dict[Any, int]:
        """For each value of the key, the largest first."""
        ranked = sorted(self.rows((key,), (figure,)), key=lambda row: -(row[figure] or 0))
        return {row[key]: min(rank, COLOURS) for rank, row in enumerate(ranked)}

    def over_time(
        self,
        id: str,
        title: str,
        figure: str,
        key: str = "",
        draw: Callable[[Sequence[str], Sequence[Series], str], Markup] = charts.stacked,
    ) -> Panel:
        """A chart, in parts by the key if the figure adds up."""
        shown = self.shown(figure)
        key = key if shown.adds_up else ""
        request = self.asking((self.time.key, *filter(None, [key])), (figure,))
        series = self._series(request, key, shown)
        scaled = [each._replace(values=list(map(shown.scaled, each.values))) for each in series]
        unit = PERCENT if shown.unit == "share" else shown.in_a_sentence
        return Panel(
            id=id,
            title=title,
            about=f"{shown.heading} in each {self.time.key}.",
            chart=(draw if shown.adds_up else charts.line)(self.time.labels, scaled, unit),
            legend=series if key else (),
            behind=self.behind(self.time, series, shown),
            links=self.links.more(request),
        )

    def _series(self, request: Request, key: str, shown: Shown) -> list[Series]:
        colours = self.colours(key, shown.name) if key else {None: 0}
        named = list(colours)[: COLOURS + (len(colours) == COLOURS + 1)]
        sums: defaultdict[tuple[int, str], float] = defaultdict(float)
        for row in self.rows(request.by, request.columns):
            if row[shown.name] is not None:
                sums[colours[row.get(key)], str(row[self.time.key])] += row[shown.name]
        parts = [(self.name(each), {key: each}) if key else (shown.heading, {}) for each in named]
        parts += [(f"{len(colours) - len(named):,} others", {})] * (len(named) < len(colours))
        return [
            Series(
                name,
                colour,
                [sums.get((colour, period)) for period in self.time.periods],
                [self.links.deeper(request, {self.time.key: p} | own) for p in self.time.periods],
            )
            for colour, (name, own) in enumerate(parts)
        ]

    @staticmethod
    def behind(time: timeline.Timeline, series: Sequence[Series], shown: Shown) -> Grid:
        """A chart's figures as a table."""
        has_sum = len(series) > 1 and shown.adds_up
        names = [*(each.name for each in series), *["Total"] * has_sum]
        lines = []
        for n, label in enumerate(time.labels):
            cells = [
                Cell(MISSING)
                if each.values[n] is None
                else Cell(shown.text(each.values[n]), each.links[n] if each.links else "")
                for each in series
            ]
            cells += [Cell(shown.text(sum(each.values[n] or 0 for each in series)))] * has_sum
            lines.append(Line([Cell(label), *cells]))
        return Grid(
            [Column(heading(time.key), "time"), *(Column(n, "named") for n in names)], lines
        )

    def ranking(
        self,
        id: str,
        title: str,
        key: str,
        figures: Sequence[str],
        top: int,
        colours: Mapping[Any, int] | None = None,
    ) -> Panel:
        """The largest by the first figure, with a bar for that."""
        request = self.asking((key,), figures, sort=(Order(figures[0], True),))
        found = answer(self.reader, replace(request, top=top))
        found = replace(found, rows=[row for row in found.rows if row[figures[0]] is not None])
        cut = f": the first {top} of {top + found.cut:,}" if found.cut else ""
        return Panel(
            id=id,
            title=title,
            about=f"By {self.shown(figures[0]).in_a_sentence}{cut}.",
            grid=self.grid(request, found, bar=figures[0], colours=colours),
            links=self.links.more(request),
            half=len(figures) <= _ON_A_PHONE,
        )

    def grid(
        self,
        request: Request,
        found: Answer,
        bar: str = "",
        colours: Mapping[Any, int] | None = None,
    ) -> Grid:
        """With `bar`, which names a figure, a phone shows only the first figures."""
        columns = [
            Column(heading(key), "time" if key in (*PERIOD_KEYS, "ended") else "text")
            for key in found.keys
        ]
        columns += [
            Column(
                self.name(each.heading) if request.across else each.heading,
                "extra" if bar and number >= _ON_A_PHONE else "figure",
                each.about,
            )
            for number, each in enumerate(found.figures.values())
        ]
        sizes = [(row[bar] or 0) if bar else 0 for row in found.rows]
        largest = max([*sizes, 1 if bar and found.figures[bar].unit == "share" else 0]) or 1
        lines = [
            Line(
                self._cells(request, found, row),
                size / largest,
                colours.get(row[found.keys[0]]) if colours else None,
            )
            for row, size in zip(found.rows, sizes, strict=True)
        ]
        total = []
        if found.total and found.keys:
            total = [Cell("Total"), *[Cell("")] * (len(found.keys) - 1)]
            total += [Cell(each.text(found.total[name])) for name, each in found.figures.items()]
        return Grid(columns, lines, total, found.columns.index(bar) if bar else None)

    def _cells(self, request: Request, found: Answer, row: Row) -> list[Cell]:
        keys = {key: row[key] for key in found.keys}
        if "job" in keys:
            links = {"job": self.links.job(row)}
        else:
            links = dict.fromkeys(found.keys[-1:], self.links.about(request, keys) if keys else "")
            links["jobs"] = "" if request.across else self.links.jobs(request, keys)
        return [
            *(Cell(self._key_text(key, value), links.get(key, "")) for key, value in keys.items()),
            *(Cell(f.text(row[name]), links.get(name, "")) for name, f in found.figures.items()),
        ]

    def _key_text(self, key: str, value: Any) -> str:
        if key == "outcome":
            return (value or "not logged").replace("_", " ")
        return value[:16].replace("T", " ") if key == "ended" else self.name(value)
