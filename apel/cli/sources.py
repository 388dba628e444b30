"""`apel sources`."""

import sys
from functools import partial

import click

from apel.cli.options import NAME, existing_database, format_option, with_settings
from apel.db.audit import OUTCOMES, WITHDRAWN, dismiss_late, retire_source
from apel.db.connect import transact
from apel.health import audit
from apel.model.errors import ConfigError
from apel.reports import tables
from apel.settings.model import Settings


@click.command("sources")
@click.option("--unmatched", is_flag=True, help="List the BLAH lines that have found no job.")
@click.option(
    "--retire",
    type=NAME,
    metavar="NAME[@HOST]",
    help="Stop `apel status` watching a source that is gone.",
)
@click.option(
    "--dismiss-sealed",
    is_flag=True,
    help="Stop `apel status` warning of the records that came after their month was sealed.",
)
@format_option()
@with_settings()
def command(
    settings: Settings, unmatched: bool, retire: str | None, dismiss_sealed: bool, format: str
) -> None:
    """Show what each source has given, and where its records went."""
    with existing_database(settings, looking=not (retire or dismiss_sealed)) as engine:
        if dismiss_sealed:
            transact(engine, dismiss_late)
            return
        if retire:
            name, _, host = retire.partition("@")
            if not transact(engine, partial(retire_source, name=name, host=host)):
                raise ConfigError(f"there is no source {retire}; `apel sources` lists them")
            return
        with engine.connect() as conn:
            if unmatched:
                tables.write(audit.unmatched(conn), audit.UNMATCHED_COLUMNS, format, sys.stdout)
                return
            rows = list(audit.sources(conn))
    if format == "json":
        tables.write(rows, audit.SOURCE_COLUMNS, format, sys.stdout)
    elif format == "csv":
        flat = (
            row
            | {
                "skipped_by_reason": "; ".join(
                    f"{why}: {n}" for why, n in row["skipped_by_reason"].items()
                )
            }
            for row in rows
        )
        tables.write(flat, audit.SOURCE_COLUMNS, format, sys.stdout)
    else:
        # Without it, `stored` would say that there are more jobs than there are.
        withdrawn = [WITHDRAWN] if any(row[WITHDRAWN] for row in rows) else []
        counts = "read", *OUTCOMES, *withdrawn
        click.echo(tables.table(rows, ("source", "host", "clusters", *counts, "last_end")))
        skips = [
            row | {"reason": why, "skipped": n}
            for row in rows
            for why, n in row["skipped_by_reason"].items()
        ]
        problems = [row for row in rows if row["problem"]]
        for found, columns in (skips, ("skipped", "reason")), (problems, ("last_run", "problem")):
            if found:
                click.echo("\n" + tables.table(found, ("source", "host", *columns)))
