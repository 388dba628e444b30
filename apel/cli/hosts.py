"""`apel hosts`."""

import sys

import click

from apel.cli import filters
from apel.cli.exits import say
from apel.cli.options import current_totals, format_option, with_settings
from apel.db.queries import Selection
from apel.model.text import printable
from apel.policy.normalisation import Normalisation
from apel.reports import tables
from apel.reports.hosts import COLUMNS, buckets
from apel.reports.matching import matched
from apel.reports.reader import Reader
from apel.settings.model import Settings

_EXAMPLES = 3


@click.command("hosts")
@filters.selection_options
@format_option()
@with_settings()
def command(settings: Settings, selection: Selection, format: str) -> None:
    """Group hosts by score and multipliers, and list those with no benchmark.

    This reads the events, so a period makes it faster, and pruned months are left out.
    """
    with current_totals(settings) as conn:
        selection, notes = matched(Reader(conn, settings), selection)
        rows = buckets(conn, selection)
    for note in notes:
        say(note)
    if format == "json":
        tables.write(rows, COLUMNS, format, sys.stdout)
    elif format == "csv":
        tables.write(
            (row | {"hosts": " ".join(row["hosts"])} for row in rows), COLUMNS, format, sys.stdout
        )
    else:
        shown = (
            row | {"core_hours": round(row["core_s"] / 3600, 2), "hosts": _some(row["hosts"])}
            for row in rows
        )
        tables.write(
            shown,
            (*Normalisation._fields, "host_count", "jobs", "core_hours", "hosts"),
            format,
            sys.stdout,
        )
        if unrated := sorted(
            {host for row in rows if row["score"] is None for host in row["hosts"]}
        ):
            click.echo("\nHosts with no benchmark:")
            click.echo(click.wrap_text(printable(" ".join(unrated)), tables.WIDTH, "  ", "  "))


def _some(hosts: list[str]) -> str:
    return " ".join(hosts[:_EXAMPLES]) + (" ..." if len(hosts) > _EXAMPLES else "")
