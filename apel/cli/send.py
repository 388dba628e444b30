"""`apel send`."""

import shutil
import sys
from functools import partial
from tempfile import TemporaryFile

import click
from sqlalchemy import Engine

from apel.centre.kinds import pass_on
from apel.cli.doubts import warn_of_doubts
from apel.cli.exits import NEEDS_ATTENTION, leave, say, status_of
from apel.cli.history import recorded
from apel.cli.options import DAYS, Converted, database, existing_database, period, with_settings
from apel.db.connect import transact
from apel.model.endpoint import Endpoint
from apel.model.errors import ConfigError
from apel.model.text import counted
from apel.settings.links import redirected
from apel.settings.model import Settings
from apel.totals.apply import UNAPPLIED, proposed, settle
from apel.transport.label import SENDER
from apel.transport.signing import expiry_warning
from apel.unloader import batches, held
from apel.unloader.fill import Again
from apel.unloader.notes import Filled
from apel.unloader.send import Sent, preview, send

_MOST_SHOWN = 20
_THROUGH_SSM = (
    "if SSM forwards these messages, the centre keeps any other rows that it has for their months"
)


def _sender(text: str) -> str:
    if not SENDER.fullmatch(text := text.strip().lower()):
        raise ValueError(
            "give the 12 characters of `sender` in the centre's `apel sync --format csv`"
        )
    return text


@click.command("send")
@click.option("--month", type=DAYS, help="Send this month again, whole.")
@click.option("--since", type=DAYS, help="Send again from this month or day.")
@click.option("--until", type=DAYS, help="Send again up to this month or day.")
@click.option(
    "--all", "everything", is_flag=True, help="Send everything again, as to a new centre."
)
@click.option(
    "--empty", is_flag=True, help="Also have the centre empty the months that have no usage here."
)
@click.option("--to", metavar="ADDRESS", help="In place of `to` under [send].")
@click.option(
    "--sender",
    type=Converted("id", _sender),
    help="Take over the id of a database that this one replaces.",
)
@click.option("--dry-run", is_flag=True, help="Print the messages, and change nothing.")
@with_settings("send")
def command(
    settings: Settings,
    month: range | None,
    since: range | None,
    until: range | None,
    everything: bool,
    empty: bool,
    to: str | None,
    sender: str | None,
    dry_run: bool,
) -> None:
    """Summarise, and deliver what has changed.

    Messages wait in the database until the far side has them, so a failed run loses nothing.
    A month that is sent again replaces all that this database gave the centre for it.
    """
    if sum(map(bool, (month, since or until, everything))) > 1:
        raise ConfigError("give one of --month, --since with --until, and --all")
    if since and until and until.stop <= since.start:
        raise ConfigError("--until is before --since")
    if empty and not (month or (since and until)):
        raise ConfigError("--empty needs --month, or --since and --until")
    days = month or (period(since, until) if since or until or everything else None)
    endpoint = redirected(settings.send, to) if to else settings.send
    if dry_run:
        leave(_show(settings, Again(days, empty) if days else None))
    if not endpoint:
        raise ConfigError("there is nowhere to send: set `to` under [send], or give --to")
    with database(settings) as engine, recorded(engine, "send") as run:
        settle(engine, settings)
        if sender:
            transact(engine, partial(batches.set_sender, name=sender))
        warn_of_unapplied(engine, settings)
        sent, statuses = deliver(engine, settings, endpoint, days, notes=True, empty=empty)
        run.note_sending(sent, statuses)
        if sent.messages:
            warn_of_doubts(engine, settings, verbose=sys.stdout.isatty())
    if days and not endpoint.certificate and endpoint.addresses[0].scheme == "dirq":
        say(_THROUGH_SSM)
    if sys.stdout.isatty():
        click.echo(summary(sent))
    leave(statuses)


def _show(settings: Settings, again: Again | None) -> list[int]:
    # A pager would keep the transaction open, and with it every writer waiting.
    with existing_database(settings) as engine, TemporaryFile() as shown:
        filled = preview(engine, settings, again, shown.write, pass_on)
        shown.seek(0)
        shutil.copyfileobj(shown, sys.stdout.buffer)
    _tell(filled, notes=True)
    return [NEEDS_ATTENTION] if filled.held else []


def deliver(
    engine: Engine,
    settings: Settings,
    endpoint: Endpoint,
    days: range | None,
    *,
    notes: bool,
    empty: bool = False,
) -> tuple[Sent, list[int]]:
    """Send, say what needs attention, and return the exit statuses that it calls for."""
    again = Again(days, empty) if days else None
    sent = send(engine, settings.publishing, endpoint, again, pass_on, partial(_tell, notes=notes))
    statuses = [NEEDS_ATTENTION] if sent.filled.held else []
    if sent.problem:
        say(str(sent.problem))
        statuses.append(status_of(sent.problem))
    elif warning := expiry_warning(endpoint):
        say(f"warning: {warning}")
    return sent, statuses


def _tell(filled: Filled, *, notes: bool) -> None:
    for note in filled.notes if notes else ():
        say(note)
    for warning in filled.warnings:
        say(f"warning: {warning}")
    for text in held.described(filled.held, _MOST_SHOWN):
        say(text)


def warn_of_unapplied(engine: Engine, settings: Settings) -> None:
    with engine.connect() as conn:
        if proposed(conn, settings).changes:
            say(f"warning: {UNAPPLIED}")


def summary(sent: Sent) -> str:
    return (
        f"sent {counted(sent.messages, 'message')} with {counted(sent.records, 'record')}; "
        f"{counted(sent.waiting, 'waits', 'wait')}"
    )
