"""Say what looks like a mistake in what is published."""

from collections.abc import Iterable

import click
from sqlalchemy import Engine

from apel.cli.exits import say
from apel.health import doubts, vos
from apel.health.model import Doubt
from apel.settings.model import Settings


def show(found: Iterable[Doubt]) -> None:
    """Each is a warning, with its rule on lines of its own, ready to paste."""
    for doubt in found:
        say(f"warning: {doubt.line}{':' if doubt.rule else ''}")
        if doubt.rule:
            click.echo(doubt.rule, err=True)


def warn_of_doubts(engine: Engine, settings: Settings, *, verbose: bool) -> None:
    """A person is told all. Cron is told only what messages carry, and only when it is new."""
    with engine.connect() as conn:
        found = doubts.doubts(conn, settings) if verbose else list(vos.doubts(conn, settings))
    show(found if verbose else doubts.untold(engine, found))
