"""`apel jobs`."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import click

from apel.cli import filters
from apel.cli.exits import say
from apel.cli.options import current_totals, format_option, with_settings
from apel.db import queries
from apel.db.queries import Selection
from apel.model.errors import ConfigError
from apel.model.text import printable, storable
from apel.reports import tables
from apel.reports.jobs import BRIEF, COLUMNS, FIGURES, STORY, job_row, story
from apel.settings.model import Settings

_TABLE_ROWS = 1000


@click.command("jobs")
@click.argument("job", required=False)
@click.option(
    "--explain",
    is_flag=True,
    help="Say where JOB was read, what the policy made of it, and when it left.",
)
@filters.selection_options
@click.option("--host", "hosts", multiple=True, help="Only jobs that ran on this host.")
@click.option("--no-blah", is_flag=True, help="Only jobs that no BLAH line was joined to.")
@click.option(
    "--parts", is_flag=True, help="Also usage that is no job: parallel tasks and requeued runs."
)
@click.option(
    "--limit",
    type=click.IntRange(1, 10**12),
    help=f"At most this many. Default: {_TABLE_ROWS} in a table.",
)
@format_option()
@with_settings()
def command(
    settings: Settings,
    job: str | None,
    explain: bool,
    selection: Selection,
    hosts: Sequence[str],
    no_blah: bool,
    parts: bool,
    limit: int | None,
    format: str,
) -> None:
    """List single jobs, or explain one.

    JOB is an id. A bare number also finds its array tasks, and ids such as 123.server.
    """
    if explain and not job:
        raise ConfigError("--explain needs a job's id")
    where: dict[str, Any] = {**selection.where}
    where |= {} if parts or explain else {"part": [""]}
    where |= {"joined": [False]} if no_blah else {}
    most = limit or (_TABLE_ROWS if format == "table" else None)
    with current_totals(settings) as conn:
        events = queries.single_events(
            conn,
            replace(selection, where=where),
            storable(job or ""),
            list(map(storable, hosts)),
            most,
            FIGURES,
        )
        rows = (job_row(event) | (story(conn, event) if explain else {}) for event in events)
        if format != "table":
            tables.write(rows, (*COLUMNS, *STORY) if explain else COLUMNS, format, sys.stdout)
            return
        found = list(rows)
    if not found:
        say("no stored job matches; `apel sources` and `apel rejects` show where records went")
    elif explain:
        click.echo("\n\n".join(map(_in_full, found)))
    else:
        tables.write(found, ("job", "part", *BRIEF[1:]) if parts else BRIEF, format, sys.stdout)
    if not limit and len(found) == _TABLE_ROWS:
        say(f"these are the first {_TABLE_ROWS:,}; for more, give --limit or --format csv")


def _in_full(row: dict[str, Any]) -> str:
    names = (name for name in (*COLUMNS, *STORY) if row[name] is not None)
    return "\n".join(f"{name:<18} {printable(str(row[name]))}" for name in names)
