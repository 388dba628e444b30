"""`apel waste`."""

import json

import click

from apel.cli import filters, output
from apel.cli.exits import say
from apel.cli.options import current_totals, format_option, with_settings
from apel.db.queries import Selection
from apel.reports import waste
from apel.reports.reader import Reader
from apel.reports.request import parse
from apel.settings.model import Settings


@click.command("waste")
@click.option("--by", metavar="KEY,...", default="", help="Rank these, in place of users.")
@filters.selection_options
@click.option(
    "--top",
    type=click.IntRange(1, 100_000),
    default=10,
    show_default=True,
    help="How many of each.",
)
@click.option(
    "--only",
    type=click.Choice(("users", "jobs")),
    help="Give one of the two lists. CSV has room for one, which is the users' by default.",
)
@format_option()
@with_settings()
def command(
    settings: Settings, by: str, selection: Selection, top: int, only: str | None, format: str
) -> None:
    """List the users and the jobs that wasted the most core time.

    A job that failed, or ran out of time or memory, wasted all of its core time. Any other wasted
    that in which its cores were idle.
    """
    request = parse(selection, by=by, top=top)
    only = only or ("users" if format == "csv" else None)
    with current_totals(settings) as conn:
        reader = Reader(conn, settings)
        users = waste.worst(reader, request)
        lists = {} if only == "jobs" else {"users": users}
        if only != "users":
            lists["jobs"] = waste.worst_jobs(reader, selection, top, brief=format == "table")
    if format == "json" and not only:
        document = {
            name: [{column: row[column] for column in found.columns} for row in found.rows]
            for name, found in lists.items()
        }
        click.echo(json.dumps(document, indent=2))
    else:
        for number, found in enumerate(lists.values()):
            click.echo("\n" * number, nl=False)
            output.write(found, format)
    for note in [*users.notes, *(lists["jobs"].notes if "jobs" in lists else ())]:
        say(note)
