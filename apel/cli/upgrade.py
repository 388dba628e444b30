"""`apel upgrade`."""

from pathlib import Path

import click
from sqlalchemy import Engine

from apel.cli.exits import NEEDS_ATTENTION, leave, say
from apel.cli.options import with_settings
from apel.db import backup, connect, migrate
from apel.db.schema import REVISION
from apel.model.errors import Unavailable
from apel.settings.model import Settings
from apel.totals.summariser import summarise


@click.command("upgrade")
@click.option("--check", is_flag=True, help="Change nothing, and exit with 3 if an upgrade is due.")
@click.option("--no-backup", is_flag=True, help="Make no copy of an SQLite database first.")
@with_settings()
def command(settings: Settings, check: bool, no_backup: bool) -> None:
    """Create the database, or bring an older one up to date.

    An older SQLite database is first copied to a file beside it, whose name ends in .backup.
    Back up PostgreSQL yourself, with pg_dump.
    """
    url = connect.database_url(settings.db, settings.db_password)
    with connect.opened(url, looking=check) as engine:
        name, found = connect.label(engine), migrate.revision(engine)
        is_due = found is not None and found.isdecimal() and found < REVISION
        if found and not is_due:
            migrate.check_revision(engine, found)
        if not check:
            if is_due and not no_backup and (path := connect.sqlite_path(engine)):
                _back_up(engine, Path(f"{path}.schema-{found}.backup"))
            migrate.upgrade(engine, renew_views=True)
            connect.transact(engine, summarise)  # the days that a migration has left to be rebuilt
        elif is_due:
            click.echo(f"{name} has schema {found}, not {REVISION}; `apel upgrade` is due")
            leave([NEEDS_ATTENTION])
        elif found is None:
            click.echo(f"there is no database at {name} yet")
            return
        click.echo(f"{name} has schema {REVISION}")


def _back_up(engine: Engine, copy: Path) -> None:
    try:
        backup.write(engine.url, copy)
    except Unavailable as error:
        raise Unavailable(
            f"{error}. Nothing was upgraded; to back up elsewhere, run `apel backup FILE` and then "
            "`apel upgrade --no-backup`"
        ) from None
    say(f"the database as it was is in {copy}; delete that when all is well")
