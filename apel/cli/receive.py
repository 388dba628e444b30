"""`apel receive`."""

import json
import signal
import sys
import threading
from contextlib import ExitStack
from dataclasses import asdict, replace

import click

from apel.centre.consumer import Counts, consume
from apel.cli.exits import NEEDS_ATTENTION, UNFINISHED, leave, say
from apel.cli.options import format_option, with_settings
from apel.model.endpoint import Endpoint
from apel.model.errors import ConfigError
from apel.model.text import counted
from apel.settings.links import redirected
from apel.settings.model import Settings
from apel.transport.signing import expiry_warning


@click.command("receive")
@click.option("--drain", is_flag=True, help="Stop when the queue is empty.")
@click.option("--from", "origin", metavar="ADDRESS", help="In place of `from` under [receive].")
@click.option("--allow-unsigned", is_flag=True, help="Take messages that nobody has signed.")
@format_option("table", "json")
@with_settings("receive")
def command(
    settings: Settings, drain: bool, origin: str | None, allow_unsigned: bool, format: str
) -> None:
    """Load sites' messages: the centre's consumer.

    It runs until SIGTERM, and outlasts a broker or database that is away. A bad message is kept
    aside; see `apel rejects`.
    """
    endpoint = redirected(settings.receive, origin) if origin else settings.receive
    if not endpoint:
        raise ConfigError(
            "there is nothing to receive from: set `from` under [receive], or give --from"
        )
    counts = receive(
        settings, replace(endpoint, allow_unsigned=True) if allow_unsigned else endpoint, drain
    )
    if format == "json":
        click.echo(
            json.dumps({key: value for key, value in asdict(counts).items() if key != "unasked"})
        )
    elif sys.stdout.isatty():
        click.echo(
            f"took {counted(counts.messages, 'message')} with {counted(counts.records, 'record')}; "
            f"refused {counts.refused:,}; dropped {counted(counts.dropped, 'record')}"
        )
    statuses = [NEEDS_ATTENTION if counts.refused else 0, UNFINISHED if counts.unasked else 0]
    leave(statuses if drain else [])


def receive(settings: Settings, endpoint: Endpoint, drain: bool) -> Counts:
    stop = threading.Event()
    if warning := expiry_warning(endpoint):
        say(f"warning: {warning}")
    with ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGINT):
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: stop.set()))
        return consume(settings, endpoint, stop, drain)
