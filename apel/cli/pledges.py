"""`apel pledges`."""

import sys
from collections.abc import Sequence
from itertools import groupby

import click

from apel.cli.exits import say
from apel.cli.options import current_totals, format_option, period_options, with_settings
from apel.model.text import printable
from apel.reports import pledges, tables
from apel.reports.kinds import Row
from apel.reports.reader import Reader
from apel.settings.model import Settings
from apel.settings.section import nearest


@click.command("pledges")
@click.option(
    "--year",
    type=click.IntRange(1970, 8000),
    metavar="YYYY",
    help="Only the pledge year that starts in this year, by default in April.",
)
@period_options
@click.option("--vo", "vos", multiple=True, help="Only this VO's pledges.")
@format_option()
@with_settings()
def command(
    settings: Settings, year: int | None, days: range, vos: Sequence[str], format: str
) -> None:
    """Compare work with pledges, by month and for the pledge year so far.

    Delivered work counts on the days when it ran. The centre has only what is published, in the
    month when each job ended. A table is in hours; CSV and JSON are in seconds.
    """
    with current_totals(settings) as conn:
        reader = Reader(conn, settings)
        rows = [row for row in pledges.pledges(reader, days, vos) if year in (None, row["year"])]
        notes, unit = pledges.notes(reader, rows), reader.work_unit()
    if format != "table":
        tables.write(rows, pledges.COLUMNS, format, sys.stdout)
    elif rows:
        years = groupby(rows, lambda row: (pledges.title(row), row["year"]))
        click.echo("\n\n".join(_year(list(months), unit) for _, months in years))
    for note in [*notes, *_why_missing(settings, vos, rows)]:
        say(note)


def _year(months: Sequence[Row], unit: str) -> str:
    last = months[-1]
    title = f"{pledges.title(last)}, pledge year {last['year']}, in {unit.replace('_', ' ')} hours"
    so_far = dict.fromkeys(last) | {name: last[f"year_{name}"] for name in pledges.OF_A_YEAR}
    rows = [*months, so_far | {"month": "year so far"}]
    return f"{printable(title)}\n{tables.table_of_figures(rows, ('month',), pledges.figures())}"


def _why_missing(settings: Settings, vos: Sequence[str], rows: Sequence[Row]) -> list[str]:
    if not (known := {pledge.vo.lower(): pledge.vo for pledge in settings.pledges}):
        return ["the settings have no [pledge:NAME] section"]
    unknown = [
        f"no pledge matches the VO {vo}; the nearest is {nearest(vo, known.values())}"
        for vo in vos
        if vo.lower() not in known
    ]
    return unknown or ([] if rows else ["no pledge has begun in that period"])
