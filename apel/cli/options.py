"""The options that commands share, and the settings and database that they lead to."""

import os
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import Any

import click
from sqlalchemy import Connection, Engine

from apel.cli.exits import say
from apel.db import connect, migrate
from apel.db.queries import LAST_DAY
from apel.model.errors import ConfigError, Unavailable
from apel.model.periods import SPELLINGS, overlap, parse_period
from apel.reports.tables import FORMATS
from apel.settings.load import checked_database, load
from apel.settings.model import Settings
from apel.settings.section import checked_name
from apel.totals.apply import refresh

DEFAULT_FILES = (Path("apel.cfg"), Path("/etc/apel/apel.cfg"))

Decorator = Callable[[Callable[..., Any]], Any]


class Converted(click.ParamType):  # type: ignore[type-arg]  # generic only in newer click
    """A value that one of the settings' own readers checks."""

    def __init__(self, name: str, convert: Callable[[str], Any]) -> None:
        self.name, self._convert = name, convert

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._convert(value) if isinstance(value, str) else value
        except (ValueError, ConfigError) as error:
            self.fail(str(error), param, ctx)


def _name(text: str) -> str:
    if not text.strip():  # an unset shell variable, which must not pass for the default
        raise ValueError("the name is empty")
    return checked_name(text)


NAME = Converted("name", _name)
DAYS = Converted("period", parse_period)

config_option = click.option(
    "-c",
    "--config",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),  # `load` says why not
    envvar="APEL_CONFIG",
    help="The settings file. Default: $APEL_CONFIG, ./apel.cfg or /etc/apel/apel.cfg.",
)
db_option = click.option(
    "--db",
    type=Converted("path|url", checked_database),
    help="An SQLite file or a PostgreSQL URL.",
)


def find_settings(
    config: Path | None, db: str | None, secrets_of: Collection[str] = ()
) -> Settings:
    """Those of -c, or of the first usual file, or else the defaults; with --db laid over them."""
    path = config or next((each for each in DEFAULT_FILES if os.path.exists(each)), None)
    settings = load(path, secrets_of) if path else Settings()
    return replace(settings, db=db) if db else settings


def with_settings(*secrets_of: str, optional_with: str = "") -> Decorator:
    """Add -c and --db, and pass `settings`. Name "send" or "receive" if it needs that password.

    `optional_with` names a parameter with which the command can do without settings.
    """

    def decorate(command: Callable[..., Any]) -> Any:
        @wraps(command)
        def run(config: Path | None, db: str | None, **given: Any) -> Any:
            if given.get(optional_with) and not config:
                settings = _unasked_settings()
            else:
                settings = find_settings(config, db, secrets_of)
            for warning in settings.warnings:
                say(f"warning: {warning}")
            return command(settings, **given)

        return config_option(db_option(run))

    return decorate


def _unasked_settings() -> Settings:
    """A file that nobody named neither changes the result in silence nor stops the command."""
    try:
        settings = find_settings(None, None)
    except ConfigError as error:
        say(f"warning: going on without settings: {error}")
        return Settings()
    if settings.path:
        say(f"using the settings {settings.path}; `-c {os.devnull}` uses none")
    return settings


def format_option(*formats: str) -> Decorator:
    """Add --format. The first is the default; with none given, table, CSV and JSON."""
    choices = formats or FORMATS
    return click.option(
        "--format",
        type=click.Choice(choices, case_sensitive=False),
        default=choices[0],
        show_default=True,
    )


def period_options(command: Callable[..., Any]) -> Any:
    """Add --period, --from and --to, and pass them as the range `days`."""

    @wraps(command)
    def run(
        *arguments: Any, within: range | None, first: range | None, last: range | None, **given: Any
    ) -> Any:
        days = period(first, last)
        if not (days := overlap(days, within or days)):
            raise ConfigError("--period has no day in common with --from and --to")
        return command(*arguments, days=days, **given)

    whole = click.option("--period", "within", type=DAYS, help=f"In UTC: {SPELLINGS}.")
    first = click.option("--from", "first", type=DAYS, help="From the start of this period.")
    last = click.option("--to", "last", type=DAYS, help="To the end of this period.")
    return whole(first(last(run)))


def period(first: range | None, last: range | None) -> range:
    """The days from the start of `first` to the end of `last`. None is no bound."""
    days = range(first.start if first else 0, last.stop if last else LAST_DAY)
    if not days:
        raise ConfigError("--to is before --from")
    return days


def database(settings: Settings) -> AbstractContextManager[Engine]:
    """For commands that store: the database is created if it is not there."""
    return migrate.database(settings.db, settings.db_password)


@contextmanager
def scratch_database() -> Iterator[Engine]:
    """An empty one, which is removed afterwards."""
    with (
        tempfile.TemporaryDirectory(prefix="apel-") as folder,
        migrate.database(os.path.join(folder, "scratch.db")) as engine,
    ):
        yield engine


def existing_database(
    settings: Settings, *, looking: bool = False
) -> AbstractContextManager[Engine]:
    """A database that is not there is an error. Give `looking` if nothing need be written."""
    return migrate.database(settings.db, settings.db_password, create=False, looking=looking)


@contextmanager
def current_totals(settings: Settings) -> Iterator[Connection]:
    """A connection for reports, with the totals brought up to date where this user may write."""
    with existing_database(settings, looking=True) as engine:
        try:
            with connect.outages(engine):
                refresh(engine, settings)
        except connect.Forbidden:
            say("the totals may be behind until the next run, as this user may only look")
        except Unavailable as error:
            say(f"the totals may be behind: {error}")
        with engine.connect() as conn:
            yield conn
