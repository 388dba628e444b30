"""`apel rename-cluster`."""

from functools import partial

import click

from apel.cli.options import NAME, existing_database, with_settings
from apel.db.connect import transact
from apel.model.errors import ConfigError
from apel.settings.model import Settings
from apel.totals.rename import rename_cluster


@click.command("rename-cluster")
@click.argument("old", type=NAME)
@click.argument("new", type=NAME)
@with_settings()
def command(settings: Settings, old: str, new: str) -> None:
    """Give a cluster another name, or merge it into one that has that name.

    The name is the default submit host, so the next send cancels the old summaries and
    publishes new ones. Sealed months keep the old name. If rules or benchmarks name the cluster,
    change them and run `apel policy apply` before that send.
    """
    if not new:
        raise ConfigError("the new name is empty")
    with existing_database(settings) as engine:
        transact(engine, partial(rename_cluster, name=old, new_name=new))
