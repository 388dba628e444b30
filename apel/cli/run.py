"""`apel run`."""

import sys

import click

from apel.cli import reading, send
from apel.cli.doubts import warn_of_doubts
from apel.cli.exits import leave
from apel.cli.history import recorded
from apel.cli.options import database, with_settings
from apel.ingest.reading import Request
from apel.model.errors import ConfigError
from apel.settings.model import Settings


@click.command("run")
@click.option("-v", "--verbose", is_flag=True, help="Say what was done, as on a terminal.")
@with_settings("send")
def command(settings: Settings, verbose: bool) -> None:
    """Read the sources, then send what has changed: the cron line.

    Without a terminal it prints only what needs attention. Without [send] it only reads.
    """
    if not (settings.sources or settings.send):
        raise ConfigError(
            "nothing to do: the settings have no [source:NAME] and no [send] (see `apel init`)"
        )
    leave(run(settings, verbose or sys.stdout.isatty()))


def run(settings: Settings, verbose: bool) -> list[int]:
    """Read and send, and return the exit statuses that the outcome calls for."""
    with database(settings) as engine, recorded(engine, "run") as recording:
        outcome = reading.read(engine, settings, settings.sources, Request(site=settings.site))
        if verbose:
            click.echo(reading.summary(outcome))
        recording.note_reading(outcome, reading.diagnose(outcome, notes=verbose))
        send.warn_of_unapplied(engine, settings)
        if settings.send:
            sent, statuses = send.deliver(engine, settings, settings.send, None, notes=verbose)
            recording.note_sending(sent, statuses)
            if verbose:
                click.echo(send.summary(sent))
        if verbose or recording.run.messages:
            warn_of_doubts(engine, settings, verbose=verbose)
    return recording.statuses
