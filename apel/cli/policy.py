"""`apel policy`."""

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import click
from sqlalchemy import Connection

from apel.cli.exits import say
from apel.cli.options import database, existing_database, format_option, with_settings
from apel.db import policies
from apel.db.connect import transact
from apel.health.doubts import doubts
from apel.model.errors import ConfigError
from apel.model.text import printable
from apel.model.times import time_text
from apel.reports import tables
from apel.reports.correction import COST_KEYS, COSTS, RULE_COLUMNS, Correction, correct
from apel.settings.model import Settings

_COMPARED = ("jobs", "published_jobs", "wall_hours", "core_hours", "normalised_wall_hours")


@click.group("policy")
def command() -> None:
    """Correct who jobs belong to, and what cores are worth and cost.

    The database holds the policy in force. The settings only propose one.
    """


@command.command()
@format_option("table", "json")
@with_settings()
def plan(settings: Settings, format: str) -> None:
    """Show what the settings' policy would change. Nothing is changed."""
    with existing_database(_checked(settings)) as engine:
        correction = transact(engine, partial(_correct, settings=settings), keep=False)
    _show(correction, format, "would be rebuilt; `apel policy apply` does that")


@command.command()
@format_option("table", "json")
@with_settings()
def apply(settings: Settings, format: str) -> None:
    """Put the settings' policy into force, and rebuild what it changes, for the next send."""
    with database(_checked(settings)) as engine:
        correction = transact(engine, partial(_correct, settings=settings))
    _show(
        correction, format, "were rebuilt; the next `apel send` delivers any message that changes"
    )


@command.command()
@format_option()
@with_settings()
def history(settings: Settings, format: str) -> None:
    """Show who changed what, and when."""
    with existing_database(settings, looking=True) as engine, engine.connect() as conn:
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


def _correct(conn: Connection, settings: Settings) -> Correction:
    correction = correct(conn, settings)
    correction.warnings += (doubt.text for doubt in doubts(conn, settings))
    return correction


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
        parts.append(_side_by_side(correction.usage, ("month", "site", "vo"), _COMPARED))
    if correction.costs:
        parts.append(_side_by_side(correction.costs, COST_KEYS, ("jobs", *COSTS)))
    parts.append(tables.table(correction.rules, RULE_COLUMNS))
    if correction.months:
        parts.append(f"These months {fate}: {', '.join(correction.months)}")
    if correction.sealed:
        parts.append(
            f"These are sealed, and no change can reach them: {', '.join(correction.sealed)}"
        )
    click.echo("\n\n".join(parts))


def _side_by_side(rows: list[dict[str, Any]], keys: Sequence[str], figures: Sequence[str]) -> str:
    def cell(name: str, value: Any) -> str:
        return f"{value:,.2f}" if name in COSTS and value is not None else tables.cell(name, value)

    def change(row: dict[str, Any], name: str) -> str:
        before, after = (cell(name, row[f"{name}_{when}"]) for when in ("before", "after"))
        return before if before == after else f"{before} -> {after}"

    changes = [row | {name: change(row, name) for name in figures} for row in rows]
    return tables.table(changes, (*keys, *figures))
