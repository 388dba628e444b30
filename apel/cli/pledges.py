"""`apel pledges`."""

import sys
from collections.abc import Sequence

import click

from apel.cli.exits import say
from apel.cli.options import current_totals, format_option, period_options, with_settings
from apel.model.text import printable
from apel.reports import pledges, tables
from apel.reports.pledges import Year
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
    """Compare work and storage with pledges, by month and for the pledge year so far.

    Delivered work counts on the days when it ran. The centre has only what is published, in the
    month when each job ended. A table is in hours; CSV and JSON are in seconds.
    """
    with current_totals(settings) as conn:
        reader = Reader(conn, settings)
        years = pledges.years(reader, days, vos, year)
        notes, unit = pledges.notes(reader, years), reader.work_unit().replace("_", " ")
    if format != "table":
        tables.write(pledges.rows(years), pledges.COLUMNS, format, sys.stdout)
    elif years:
        click.echo("\n\n".join(_table(each, unit) for each in years))
    for note in [*notes, *_why_missing(settings, vos, years)]:
        say(note)


def _table(year: Year, unit: str) -> str:
    title = f"{year.pledge.title}, pledge year {year.number}"
    title += "" if year.pledge.storage else f", in {unit} hours"
    rows = [*year.rows, year.so_far | {"month": "year so far"}]
    return f"{printable(title)}\n{tables.table_of_figures(rows, ('month',), year.figures)}"


def _why_missing(settings: Settings, vos: Sequence[str], years: Sequence[Year]) -> list[str]:
    if not (known := {pledge.vo.lower(): pledge.vo for pledge in settings.pledges}):
        return ["the settings have no [pledge:NAME] section"]
    unknown = [
        f"no pledge matches the VO {vo}; the nearest is {nearest(vo, known.values())}"
        for vo in vos
        if vo.lower() not in known
    ]
    return unknown or ([] if years else ["no pledge has begun in that period"])
