"""`apel backup`."""

from pathlib import Path

import click

from apel.cli.options import with_settings
from apel.db import backup, connect
from apel.settings.model import Settings


@click.command("backup")
@click.argument("file", type=click.Path(readable=False, path_type=Path))
@with_settings()
def command(settings: Settings, file: Path) -> None:
    """Copy an SQLite database to FILE, even during a run.

    Only this user may read the copy. It replaces an earlier backup once it is whole and has been
    checked, and replaces no other kind of file. For PostgreSQL, use pg_dump.
    """
    backup.write(connect.database_url(settings.db), file)
