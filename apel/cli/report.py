"""`apel report`."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click
from sqlalchemy import Connection

from apel.cli import filters, output
from apel.cli.exits import leave, say
from apel.cli.options import current_totals, format_option, scratch_database, with_settings
from apel.db.queries import Selection
from apel.model.errors import ConfigError
from apel.model.text import counted
from apel.reports import parquet, tables
from apel.reports.answer import answer
from apel.reports.kinds import JOBS, KINDS
from apel.reports.reader import Reader
from apel.reports.request import DEFAULT_KEYS, parse
from apel.reports.selecting import KEYS
from apel.settings.model import Settings

_FIGURES = tuple(dict.fromkeys(name for kind in KINDS.values() for name in kind.measures))


def _completed(names: Sequence[str]) -> Any:
    def complete(_context: click.Context, _option: click.Parameter, typed: str) -> list[str]:
        done, comma, start = typed.rpartition(",")
        return [done + comma + name for name in names if name.startswith(start)]

    return complete


@click.command(
    "report",
    epilog=f"Keys of jobs: {', '.join(JOBS.keys)}.\n\nFigures: {', '.join(JOBS.measures)}.",
)
@click.argument("logs", nargs=-1, type=click.Path(allow_dash=True, readable=False))
@click.option(
    "--by",
    metavar="KEY,...",
    default=DEFAULT_KEYS,
    show_default=True,
    shell_complete=_completed(KEYS),
    help="Group by these keys.",
)
@filters.selection_options
@click.option(
    "--spread", is_flag=True, help="Put usage on the days when it ran, and give the utilisation."
)
@click.option(
    "--columns",
    metavar="FIGURE,...",
    default="",
    shell_complete=_completed(_FIGURES),
    help="Give these figures.",
)
@click.option(
    "--sort",
    metavar="NAME,...",
    default="",
    help="By figures, the largest first, or by keys. Add :asc or :desc for the other way.",
)
@click.option(
    "--top",
    type=click.IntRange(1),
    metavar="N",
    help="Only the first rows; without --sort, the largest.",
)
@click.option("--total", is_flag=True, help="End with a row for all that is selected.")
@click.option(
    "--across", metavar="KEY", default="", help="Give one figure, in a column for each value."
)
@click.option("--no-names", is_flag=True, help="Leave people's names out of the HTML page.")
@click.option(
    "--kind",
    type=click.Choice(list(KINDS), case_sensitive=False),
    default=JOBS.name,
    show_default=True,
    help="What to report on. The others are records that a centre receives.",
)
@format_option(*tables.FORMATS, "html", "parquet")
@with_settings(optional_with="logs")
def command(
    settings: Settings,
    logs: Sequence[str],
    selection: Selection,
    no_names: bool,
    format: str,
    **options: Any,
) -> None:
    """Show up-to-date totals, at a site or a centre.

    A table is in hours; CSV, JSON and Parquet are in seconds. With LOGS, it reports on those files
    alone and stores nothing.
    """
    request = parse(selection, **options)
    if no_names and format != "html":
        raise ConfigError(
            "--no-names is for --format html; other formats have only what --by names"
        )
    if format == "parquet":
        if request.total:
            raise ConfigError("a total row has no place in Parquet; leave out --total")
        output.check_parquet()
    with _of_logs(settings, logs) if logs else current_totals(settings) as conn:
        reader = Reader(conn, settings)
        if format == "html":
            from apel.reports.html import page

            html, notes = page(reader, request, names=not no_names)
            sys.stdout.buffer.write(html.encode())
        else:
            found = answer(reader, request, brief=format == "table")
            notes = found.notes
            if format == "parquet":
                parquet.write_report(found, sys.stdout.buffer)
            else:
                output.write(found, format)
            if found.cut and found.total and format == "table":
                notes = [*notes, f"the total includes {counted(found.cut, 'more row')}"]
        for note in notes:
            say(note)


@contextmanager
def _of_logs(settings: Settings, logs: Sequence[str]) -> Iterator[Connection]:
    from apel.cli import parse, reading
    from apel.ingest.reading import Request

    # No later run will come for a last record that has no ending.
    request = Request(site=settings.site, finished=True)
    with scratch_database() as engine:
        outcome = reading.read(engine, settings, parse.sources_for(settings, logs), request)
        if outcome.read or not outcome.problems:  # an empty table would pass for no usage
            with engine.connect() as conn:
                yield conn
    leave(reading.diagnose(outcome, kept=False))
