"""`apel import`."""

import itertools
import sys
from dataclasses import replace
from pathlib import Path

import click

from apel.cli.exits import NEEDS_ATTENTION, leave, say
from apel.cli.options import database, db_option
from apel.db import policies
from apel.legacy import equivalent, mariadb, specs, translate
from apel.legacy.cfg import FOLDER
from apel.legacy.commands import warn_of_edits
from apel.legacy.equivalent import Installation
from apel.legacy.history import NEW_IDS, Imported, copy_client, gives_new_ids, spelt
from apel.legacy.server import copy_server
from apel.legacy.translate import Sections
from apel.model.errors import ConfigError
from apel.model.times import time_text
from apel.policy.model import Benchmark, Policy
from apel.settings.load import load
from apel.settings.model import Settings


@click.command("import")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default=FOLDER)
@click.option("--centre", is_flag=True, help="Take db.cfg's server, though there is a client.cfg.")
@click.option("--settings-only", is_flag=True, help="Print the settings, and open no database.")
@click.option(
    "-c",
    "--config",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Copy into the database of these settings, not that of `url` in APEL's file.",
)
@db_option
def command(
    folder: Path, centre: bool, settings_only: bool, config: Path | None, db: str | None
) -> None:
    """Copy APEL's history from MariaDB, and print settings equal to APEL's.

    FOLDER holds APEL's files; the default is /etc/apel. APEL's database is only read. Running it
    again doubles nothing.
    """
    apel = Installation(folder, centre)
    target = _target(apel, config, db, needed=not settings_only)
    sections = target | apel.sections()
    settings = translate.settings(apel.main, sections)
    if target:
        sections["db"] |= {"url": settings.db}
    client = None if apel.is_centre else apel.files.get("client")
    configured = specs.configured(client) if client else []
    for note in apel.notes:
        say(f"warning: {note}")
    done = Imported()
    if settings_only:
        policy = specs.extended(specs.first_policy(configured), configured) if client else Policy()
        if gives_new_ids((source.type for source in settings.sources), settings.publishing):
            say(f"warning: copy the history before sending with these settings, or {NEW_IDS}")
    else:
        if config and not db:
            settings = replace(settings, db_password=load(config, ()).db_password)
        done, policy = _copy(apel, settings, sections, configured)
    click.echo(equivalent.text(sections, policy), nl=False)
    for what, count in (+done.counts).items():
        say(f"{what}: {count:,}")
    for what, count in done.impossible.items():
        say(f"{what} with an impossible time or value, left out: {count:,}")
    for name, cutover in done.cutovers.items():
        say(f"{name}: the logs count from {time_text(cutover)}")
    warn_of_edits(apel.main, done.edited)
    leave([NEEDS_ATTENTION] if done.impossible else [])


def _target(apel: Installation, config: Path | None, db: str | None, needed: bool) -> Sections:
    if url := db or (config and load(config, ()).db):
        return {"db": {"url": url if "://" in url else str(Path(url).absolute())}}
    return translate.database(apel.main) if needed or apel.main["db"].text("url") else {}


def _copy(
    apel: Installation, settings: Settings, sections: Sections, configured: list[Benchmark]
) -> tuple[Imported, Policy]:
    bar = click.progressbar(
        itertools.count(), label="copying", show_pos=True, file=sys.stderr,
        hidden=not sys.stderr.isatty(),
    )  # fmt: skip
    options = settings.publishing if settings.send else None
    with mariadb.snapshot(apel.login()) as snapshot:
        if snapshot.is_client and "client" not in apel.files:
            raise ConfigError(
                f"{snapshot.name} is a client's database; run this where its client.cfg is, "
                "which says what APEL has published"
            )
        with database(settings) as engine, bar:
            if snapshot.is_client:
                done = copy_client(engine, snapshot, options, configured, bar.update)
            else:
                done = copy_server(engine, snapshot, options, bar.update)
            with engine.connect() as conn:
                if source := sections.get("source:batch"):
                    source["cluster"] = spelt(conn, source["cluster"])
                return done, policies.in_force(conn)
