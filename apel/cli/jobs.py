"""`apel jobs`."""

import sys
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import Any

import click

from apel.cli import filters, output
from apel.cli.exits import say
from apel.cli.options import Converted, current_totals, format_option, with_settings
from apel.model.text import printable
from apel.reports import jobs, parquet, tables
from apel.reports.jobs import BRIEF, Search
from apel.reports.kinds import Row
from apel.reports.reader import Reader
from apel.settings.model import Settings

_TABLE_ROWS = 1000


@click.command("jobs")
@click.argument("job", default="", required=False)
@click.option(
    "--explain",
    is_flag=True,
    help="Say where JOB was read, what the policy made of it, and when it left.",
)
@filters.selection_options
@click.option(
    "--host",
    "hosts",
    multiple=True,
    help="Only jobs that ran on this host. A short name or a pattern will do.",
)
@click.option("--no-blah", is_flag=True, help="Only jobs that no BLAH line was joined to.")
@click.option(
    "--parts", is_flag=True, help="Also usage that is no job: parallel tasks and requeued runs."
)
@click.option(
    "--columns",
    type=Converted("name,...", jobs.parse_columns),
    help="Give these, of those that --format csv has.",
)
@click.option(
    "--sort",
    type=Converted("figure", jobs.parse_sort),
    help="The largest of this figure first. Default: in order of ending.",
)
@click.option(
    "--limit",
    "--top",
    type=click.IntRange(1, 10**12),
    help=f"At most this many. Default: {_TABLE_ROWS} in a table.",
)
@format_option(*tables.FORMATS, "parquet")
@with_settings()
def command(
    settings: Settings,
    columns: Sequence[str] | None,
    sort: str | None,
    limit: int | None,
    format: str,
    **options: Any,
) -> None:
    """List single jobs, or explain one.

    JOB is an id. A bare number also finds its array tasks, and ids such as 123.server. For a job
    that was skipped, it gives the reason.
    """
    if format == "parquet":
        output.check_parquet()
    if format == "table" and not (columns or options["explain"]):
        brief = ("job", *(("part",) if options["parts"] else ()), *BRIEF[1:], sort)
        columns = list(dict.fromkeys(filter(None, brief)))
    most = limit or (_TABLE_ROWS if format == "table" else None)
    search = Search(columns=columns or (), sort=sort or "", limit=most, **options)
    with current_totals(settings) as conn:
        reader = Reader(conn, settings)
        rows, notes = jobs.find(reader, search)
        first = list(islice(rows, _TABLE_ROWS))
        if not (first or notes):
            notes = jobs.why_missing(reader, search)
        _write(chain(first, rows), search, format)
    if format == "table" and not limit and len(first) == _TABLE_ROWS:
        notes.append(f"these are the first {_TABLE_ROWS:,}; for more, give --limit or --format csv")
    for note in notes:
        say(note)


def _write(rows: Iterable[Row], search: Search, format: str) -> None:
    if format == "parquet":
        parquet.write_jobs(rows, search.shown, sys.stdout.buffer)
    elif format != "table":
        tables.write(rows, search.shown, format, sys.stdout)
    elif found := list(rows):
        if search.explain:
            click.echo("\n\n".join(_in_full(row, search) for row in found))
        else:
            click.echo(tables.table(found, search.shown))


def _in_full(row: Row, search: Search) -> str:
    """The story comes last, where the eye lands."""
    names = *(search.columns or jobs.COLUMNS), *jobs.STORY
    return "\n".join(
        f"{name:<18} {printable(str(row[name]))}" for name in names if row[name] is not None
    )
