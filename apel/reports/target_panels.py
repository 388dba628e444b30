"""The panels that hold usage against pledges and budgets. Each is None where there are none."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby

from apel.model.errors import ConfigError
from apel.model.periods import overlap, parse_period, period_in_words
from apel.reports import budgets, charts, pledges, timeline
from apel.reports.charts import PERCENT, Series
from apel.reports.figures import MISSING, WORK, Units, shown
from apel.reports.kinds import STORAGE
from apel.reports.layout import Cell, Column, Grid, Line, Panel
from apel.reports.panels import main_figure
from apel.reports.pledges import Year
from apel.reports.reader import Where, is_within
from apel.reports.request import Request
from apel.reports.selecting import ALWAYS, condition, selection
from apel.reports.sheet import COLOURS, Sheet


def pledge(sheet: Sheet) -> Panel | None:
    """The pledges that the selection has the whole of."""
    every = pledges.years(sheet.reader, sheet.days)
    years = [year for year in every if _is_selected(sheet, year.pledge.where)]
    if not years:
        return None
    months = sorted(row["month"] for row in pledges.rows(years))
    time = timeline.of("month", parse_period(f"{months[0]}..{months[-1]}"))
    series = _pledge_series(sheet, years, time.periods)
    share = shown(pledges.FRACTION, Units())
    scaled = [each._replace(values=list(map(share.scaled, each.values))) for each in series]
    return Panel(
        id="pledges",
        title="Pledges" if any(year.pledge.storage for year in years) else "Work against pledge",
        about="The share that was delivered in each month, and in each pledge year so far.",
        chart=charts.abreast(time.labels, scaled, PERCENT),
        legend=series if len(series) > 1 else (),
        behind=sheet.behind(time, series, share),
        grid=_pledge_years(sheet, years, {each.name: each.colour for each in series}),
        links=sheet.links.of_pledges(sheet.request),
    )


def _is_selected(sheet: Sheet, where: Where) -> bool:
    """Whether the selection has all of that usage."""

    def folded(values: Where) -> Where:
        return {key: [str(each).lower() for each in values[key]] for key in values}

    return is_within(folded(where), folded(sheet.request.selection.where))


def _pledge_series(sheet: Sheet, years: Sequence[Year], months: Sequence[str]) -> list[Series]:
    colours = sheet.colours("vo", main_figure(sheet))
    series: list[Series] = []
    for title, grouped in groupby(years, lambda year: year.pledge.title):
        own = list(grouped)
        shares = {month: share for year in own for month, share in year.fractions().items()}
        request = sheet.asking(("month", "vo"), (WORK,), spread=True)
        request = Request(kind=STORAGE) if own[0].pledge.storage else request
        row = {key: values[0] for key, values in own[0].pledge.where.items()}
        series.append(
            Series(
                sheet.name(title),
                colours.get(title, COLOURS - len(series) % COLOURS),
                [shares.get(month) for month in months],
                [sheet.links.deeper(request, {"month": month} | row) for month in months],
            )
        )
    return series


def _pledge_years(sheet: Sheet, years: Sequence[Year], colours: dict[str, int]) -> Grid:
    unit = sheet.shown(WORK)
    columns = [Column("VO", "text"), Column("Pledge year", "text"), Column("Delivered")]
    columns += [
        Column(f"{name} {unit.in_a_sentence}", "extra") for name in ("Delivered", "Pledged")
    ]
    lines = []
    for year in years:
        title, last = sheet.name(year.pledge.title), year.rows[-1]
        cells = [
            Cell(title, sheet.links.about(sheet.request, {"vo": year.pledge.vo})),
            Cell(f"{year.number}, to {period_in_words(parse_period(last['month']))}"),
            Cell(year.figures["fraction"].text(last["year_fraction"])),
            *(Cell(unit.text(last[f"year_{name}_s"])) for name in ("delivered", "pledged")),
        ]
        lines.append(Line(cells, min(last["year_fraction"] or 0, 1), colours[title]))
    return Grid(columns, lines, bar_before=2)


def budget(sheet: Sheet) -> Panel | None:
    """The budgets of the period that the selection has the whole of, each over its own period."""
    settings, rows = sheet.reader.settings, []
    for each in (each for each in settings.budgets if overlap(each.days, sheet.days)):
        # One slip must not take the page away. `apel status` names it.
        with suppress(ValueError, ConfigError):
            if _is_selected(sheet, selection(ALWAYS, map(condition, each.where)).where):
                alone = replace(settings, budgets=(each,))
                rows += budgets.budgets(replace(sheet.reader, settings=alone))
    if not rows:
        return None
    money, share = sheet.shown("cost"), budgets.figures()["fraction"]
    columns = [Column("Budget", "text"), Column("Spent"), Column("Amount", "extra")]
    columns += [Column("Remaining"), Column("Until", "extra"), Column("Runs out")]
    lines = [
        Line(
            [
                Cell(sheet.name(row["name"])),
                Cell(share.text(row["fraction"])),
                *(Cell(money.text(row[name])) for name in ("amount", "remaining")),
                *(Cell(row[name] or MISSING) for name in ("until", "runs_out")),
            ],
            min(row["fraction"] or 0, 1),
        )
        for row in rows
    ]
    return Panel(
        id="budgets",
        title="Budgets",
        about=f"{money.heading} over each budget's own period. It runs out at the recent rate.",
        grid=Grid(columns, lines, bar_before=1),
        links=sheet.links.of_budgets(),
    )
