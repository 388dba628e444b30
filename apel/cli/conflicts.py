"""`apel conflicts`."""

import sys
from functools import partial

import click

from apel.cli.exits import say
from apel.cli.options import existing_database, format_option, with_settings
from apel.db import rejects, schema
from apel.db.connect import transact
from apel.health import audit
from apel.model.text import counted
from apel.reports import tables
from apel.settings.model import Settings


@click.command("conflicts")
@click.option("--discard", is_flag=True, help="Keep the stored durations, and empty the list.")
@format_option()
@with_settings()
def command(settings: Settings, discard: bool, format: str) -> None:
    """List jobs that were met again with other durations.

    The first reading counts. To take a file's figures instead, run `apel parse --replace FILE`.
    """
    with existing_database(settings, looking=not discard) as engine:
        if discard:
            count = transact(engine, partial(rejects.discard, table=schema.conflicts, ids=None))
            say(f"discarded {counted(count, 'conflict')}")
        else:
            with engine.connect() as conn:
                tables.write(audit.conflicts(conn), audit.CONFLICT_COLUMNS, format, sys.stdout)
