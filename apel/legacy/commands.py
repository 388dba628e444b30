"""APEL's and SSM's seven commands, for the cron lines and settings files that a site has."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import Any

import click
from sqlalchemy import Engine

from apel.centre.consumer import consume
from apel.cli import reading, send
from apel.cli.exits import NEEDS_ATTENTION, leave, prepare_process, reported, say
from apel.cli.history import recorded
from apel.cli.options import DAYS, Decorator, database
from apel.db import outbox
from apel.db.connect import transact
from apel.ingest.reading import Request
from apel.legacy import relay, specs, translate
from apel.legacy.cfg import FOLDER, Cfg, required_location
from apel.legacy.history import NEW_IDS, spelt, tasks_would_leave_again, was_imported
from apel.legacy.interval import days_again
from apel.legacy.service import daemon, inform, logged
from apel.model.endpoint import Endpoint
from apel.model.text import counted
from apel.model.times import DAY_S, date_of
from apel.policy.model import Benchmark
from apel.settings.model import Settings
from apel.totals.apply import refresh
from apel.transport import folders, ssm
from apel.transport.signing import expiry_warning

_NOT_IMPORTED = (
    "warning: nothing was imported from APEL, so what it has sent is unknown here; if it has "
    "published these months, run `apel import`, which also cancels any summary that differs"
)
_FOR_A_PARTIAL_MONTH = "run `apel import`, or ask for that month alone with `interval = gap`"


def _file(*flags: str, default: str, help: str) -> Decorator:
    kind = click.Path(dir_okay=False, path_type=Path)
    return click.option(*flags, type=kind, default=FOLDER / default, show_default=True, help=help)


_db_option = _file("-d", "--db", default="db.cfg", help="The database's settings.")
_foreground_option = click.option("--foreground", is_flag=True, help="Do not become a daemon.")


def _legacy(default: str) -> Decorator:
    """Make a program with APEL's -c, -l and -v. It is passed `cfg`, and returns exit statuses."""

    def decorate(command: Callable[..., list[int]]) -> click.Command:
        @wraps(command)
        def run(config: Path, log_config: str | None, **given: Any) -> None:
            prepare_process()
            with reported(), logged(cfg := Cfg(config)):
                if log_config:
                    say("warning: -l has no effect; use [logging] in the settings")
                leave(command(cfg, **given))

        decorators = (
            click.version_option(None, "-v", "--version", package_name="apel"),
            click.option("-l", "--log_config", metavar="FILE", help="Has no effect."),
            _file("-c", "--config", default=default, help="The settings."),
        )
        for decorator in decorators:
            run = decorator(run)
        return click.command(context_settings={"help_option_names": ["-h", "--help"]})(run)

    return decorate


def _settings(cfg: Cfg, db: Cfg, sections: translate.Sections) -> Settings:
    for note in cfg.notes:
        say(f"warning: {note}")
    return translate.settings(db, translate.database(db), sections)


@_legacy("parser.cfg")
def apelparser(cfg: Cfg) -> list[int]:
    """Read the batch system's and BLAH's logs, as `apel parse` does."""
    settings, statuses = _settings(cfg, cfg, translate.parser(cfg)), []
    with database(settings) as engine:
        for source in reversed(settings.sources):  # BLAH first, which spares its jobs an update
            with engine.connect() as conn:
                named = replace(source, cluster=spelt(conn, source.cluster))
            request = Request(site=settings.site, replace=cfg[source.name].flag("reparse", False))
            outcome = reading.read(engine, settings, [named], request)
            inform(cfg, f"{source.name}: {reading.summary(outcome)}")
            for note in outcome.notes:
                inform(cfg, note)
            statuses += reading.diagnose(outcome, notes=False)
    return statuses


@_legacy("client.cfg")
@_file("-s", "--ssm_config", default="sender.cfg", help="The settings for sending.")
@click.option("--apply-specs", type=DAYS, help="Put edited specs into force, from this day on.")
def apelclient(cfg: Cfg, ssm_config: Path, apply_specs: range | None) -> list[int]:
    """Summarise, unload what has changed, and send it, as `apel send` does."""
    configured = specs.configured(cfg)
    settings = _settings(cfg, cfg, translate.client(cfg))
    day = apply_specs[0] if apply_specs else None
    with database(settings) as engine:
        edited = transact(engine, lambda conn: specs.settle_specs(conn, configured, edits_from=day))
        warn_of_edits(cfg, edited)
        with engine.connect() as conn:
            if settings.send and not (was_imported(conn) or outbox.any_published(conn)):
                say(_NOT_IMPORTED)
        statuses = _unload(cfg, cfg, engine, settings)
    return statuses + (_send(Cfg(ssm_config), cfg) if cfg["ssm"].flag("enabled", False) else [])


def warn_of_edits(cfg: Cfg, edited: list[Benchmark]) -> None:
    """Name the specs of client.cfg that wait for `--apply-specs`."""
    today = date_of(int(time.time()) // DAY_S)
    for each in edited:
        say(
            f"warning: {each.type} {each.value:g} for {each.name} is not in force; to apply it "
            f"from a day on, run `apelclient -c {cfg.path} --apply-specs {today}`"
        )


def _unload(cfg: Cfg, db: Cfg, engine: Engine, settings: Settings) -> list[int]:
    refresh(engine, settings)
    if not settings.send:
        return []
    with engine.connect() as conn:
        if db["db"].text("name") and tasks_would_leave_again(conn, settings.publishing):
            say(
                f"nothing is unloaded: {NEW_IDS}. Run `apel import`; or, if APEL never sent the "
                f"jobs in these logs, remove `name` from [db] in {db.path}"
            )
            return [NEEDS_ATTENTION]
        again = days_again(conn, cfg["unloader"], "jobs" in settings.publishing.kinds)
    with recorded(engine, "send") as recording:
        sent, statuses = send.deliver(engine, settings, settings.send, again, notes=False)
        recording.note_sending(sent, statuses)
    for note in sent.filled.notes:
        say(f"{note.fact}; {_FOR_A_PARTIAL_MONTH}" if note.partial_month else str(note))
    inform(
        cfg, f"unloaded {counted(sent.records, 'record')} in {counted(sent.messages, 'message')}"
    )
    return statuses


@_legacy("summariser.cfg")
@_db_option
def apelsummariser(cfg: Cfg, db: Path) -> list[int]:
    """Bring the summaries up to date. The other commands do that too."""
    settings = _settings(cfg, Cfg(db), {})
    with database(settings) as engine:
        refresh(engine, settings)
    inform(cfg, "the summaries are up to date")
    return []


@_legacy("unloader.cfg")
@_db_option
def apeldbunloader(cfg: Cfg, db: Path) -> list[int]:
    """Write what has changed into the outgoing queue, for `ssmsend`."""
    db_cfg = Cfg(db)
    settings = _settings(cfg, db_cfg, translate.unloader(cfg))
    with database(settings) as engine:
        return _unload(cfg, db_cfg, engine, settings)


@_legacy("loader.cfg")
@_db_option
@_foreground_option
def apeldbloader(cfg: Cfg, db: Path, foreground: bool) -> list[int]:
    """Load the incoming queue's messages until stopped, as `apel receive` does."""
    settings = _settings(cfg, Cfg(db), translate.loader(cfg))
    assert settings.receive
    folders.make(Path(settings.receive.addresses[0].path, ssm.INCOMING))
    with database(settings):  # a wrong database is said while somebody is still listening
        pidfile = Path(required_location(cfg["loader"], "pidfile"))
    with daemon(pidfile, foreground) as stop:
        inform(cfg, "the loader has started")
        counts = consume(settings, settings.receive, stop, drain=False)
        inform(cfg, f"took {counted(counts.messages, 'message')}; refused {counts.refused:,}")
    return []


@_legacy("sender.cfg")
def ssmsend(cfg: Cfg) -> list[int]:
    """Sign and send the outgoing queue's messages."""
    return _send(cfg, cfg)


def _warn_of_expiry(endpoint: Endpoint) -> None:
    if warning := expiry_warning(endpoint):
        say(f"warning: {warning}")


def _send(cfg: Cfg, log_cfg: Cfg) -> list[int]:
    endpoint = translate.settings(cfg, translate.sender(cfg)).send
    assert endpoint
    _warn_of_expiry(endpoint)
    count = relay.send_folder(Path(required_location(cfg["messaging"], "path")), endpoint)
    inform(log_cfg, f"sent {counted(count, 'message')}")
    return []


@_legacy("receiver.cfg")
@_file("-d", "--dn_file", default="dns", help="The signers that are allowed.")
@_foreground_option
def ssmreceive(cfg: Cfg, dn_file: Path, foreground: bool) -> list[int]:
    """Check the broker's messages, and put them into the incoming queue, until stopped."""
    endpoint = translate.settings(cfg, translate.receiver(cfg, dn_file)).receive
    assert endpoint
    _warn_of_expiry(endpoint)
    inbound = relay.Inbound(endpoint, Path(required_location(cfg["messaging"], "path")))
    with daemon(Path(required_location(cfg["daemon"], "pidfile")), foreground) as stop:
        inform(cfg, "the receiver has started")
        inbound.run(stop)
        inform(cfg, "the receiver has stopped")
    return []
