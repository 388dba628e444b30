"""`apel upgrade`."""

import click

from apel.cli.options import with_settings
from apel.db import connect, migrate
from apel.db.connect import transact
from apel.db.schema import REVISION
from apel.settings.model import Settings
from apel.totals.summariser import summarise


@click.command("upgrade")
@with_settings()
def command(settings: Settings) -> None:
    """Create the database, or bring an older one up to date. Back it up first."""
    with connect.opened(connect.database_url(settings.db, settings.db_password)) as engine:
        migrate.upgrade(engine)
        transact(engine, summarise)  # the days that a migration has left to be rebuilt
        click.echo(f"{connect.label(engine)} has schema {REVISION}")
