"""`apel policy`."""

import json
import sys
from dataclasses import asdict
from functools import partial
from typing import Any

import click

from apel.cli.exits import say
from apel.cli.options import database, existing_database, format_option, with_settings
from apel.db import policies
from apel.db.connect import transact
from apel.model.errors import ConfigError
from apel.model.text import printable
from apel.model.times import time_text
from apel.reports import tables
from apel.reports.correction import RULE_COLUMNS, Correction, correct
from apel.settings.model import Settings

_COMPARED = ("jobs", "published_jobs", "wall_hours", "core_hours", "normalised_wall_hours")


@click.group("policy")
def command() -> None:
    """Correct who jobs belong to, and what cores are worth.

    The database holds the policy in force. The settings only propose one.
    """


@command.command()
@format_option("table", "json")
@with_settings()
def plan(settings: Settings, format: str) -> None:
    """Show what the settings' rules and benchmarks would change. Nothing is changed."""
    with existing_database(_checked(settings)) as engine:
        correction = transact(engine, partial(correct, settings=settings), keep=False)
    _show(correction, format, "would be rebuilt; `apel policy apply` does that")


@command.command()
@format_option("table", "json")
@with_settings()
def apply(settings: Settings, format: str) -> None:
    """Put the settings' policy into force, and rebuild what it changes, for the next send."""
    with database(_checked(settings)) as engine:
        correction = transact(engine, partial(correct, settings=settings))
    _show(correction, format, "were rebuilt, and are queued for the next `apel send`")


@command.command()
@format_option()
@with_settings()
def history(settings: Settings, format: str) -> None:
    """Show who changed what, and when."""
    with existing_database(settings) as engine, engine.connect() as conn:
        rows = [
            {
                "id": row.id,
                "applied_at": time_text(row.applied_at),
                "by": row.applied_by,
                "change": change,
            }
            for row in policies.history(conn)
            for change in row.changes.split("\n")
        ]
    tables.write(rows, ("id", "applied_at", "by", "change"), format, sys.stdout)


def _checked(settings: Settings) -> Settings:
    if not settings.path:
        raise ConfigError("a policy comes from a settings file; give one with -c")
    if not settings.policy:
        say("these settings propose no policy; an empty [policy] proposes to remove the whole")
    return settings


def _show(correction: Correction, format: str, fate: str) -> None:
    for warning in correction.warnings:
        say(f"warning: {warning}")
    if format == "json":
        click.echo(json.dumps(asdict(correction), indent=2))
        return
    parts = [
        "\n".join(map(printable, correction.changes))
        or "The settings agree with the policy in force."
    ]
    if correction.usage:
        parts.append(
            tables.table(
                list(map(_side_by_side, correction.usage)), ("month", "site", "vo", *_COMPARED)
            )
        )
    parts.append(tables.table(correction.rules, RULE_COLUMNS))
    if correction.months:
        parts.append(f"These months {fate}: {', '.join(correction.months)}")
    if correction.sealed:
        parts.append(
            f"These are sealed, and no change can reach them: {', '.join(correction.sealed)}"
        )
    click.echo("\n\n".join(parts))


def _side_by_side(row: dict[str, Any]) -> dict[str, Any]:
    def change(name: str) -> str:
        before, after = (tables.cell(name, row[f"{name}_{when}"]) for when in ("before", "after"))
        return before if before == after else f"{before} -> {after}"

    return row | {name: change(name) for name in _COMPARED}
