"""`apel status`."""

import json
import sys
import textwrap
from pathlib import Path
from typing import Any

import click

from apel.cli.options import (
    config_option,
    db_option,
    existing_database,
    find_settings,
    format_option,
)
from apel.health import history
from apel.health.model import Finding, Level
from apel.health.status import STAGES, Status, status
from apel.model.errors import ApelError
from apel.model.text import printable
from apel.reports import tables

_MONTHS_SHOWN = 12
_RUNS_SHOWN = 10


class _Probe(click.Command):
    def make_context(self, *arguments: Any, **options: Any) -> click.Context:
        try:
            return super().make_context(*arguments, **options)
        except click.UsageError as error:
            error.exit_code = Level.UNKNOWN  # type: ignore[misc]
            raise


@click.command("status", cls=_Probe)
@click.option("--runs", is_flag=True, help="Show the history of runs in place of the months.")
@format_option("table", "json", "prometheus")
@config_option
@db_option
def command(config: Path | None, db: str | None, runs: bool, format: str) -> None:
    """Show each month's jobs from read to sent, and what needs attention.

    It changes nothing. The exit status is Nagios's: 0 OK, 1 warning, 2 critical, 3 unknown.
    """
    try:
        settings = find_settings(config, db)
        with existing_database(settings, looking=True) as engine, engine.connect() as conn:
            found = status(conn, settings, with_usage=format == "prometheus")
    except (ApelError, OSError) as error:
        found = Status(findings=[Finding(Level.UNKNOWN, "apel", str(error))])
    if format == "prometheus":
        from apel.health.metrics import metrics

        click.echo(metrics(found), nl=False)
    elif format == "json":
        findings = [each._asdict() | {"level": each.level.name} for each in found.findings]
        click.echo(
            json.dumps(
                {
                    "status": found.level.name,
                    "findings": findings,
                    "months": found.months,
                    **found.counts,
                    "runs": history.rows(found.runs if runs else found.runs[:_RUNS_SHOWN]),
                },
                indent=2,
            )
        )
    else:
        click.echo(_screen(found, runs))
    sys.exit(found.level)


def _screen(found: Status, runs: bool) -> str:
    # To Nagios, what follows a bar is performance data.
    texts = [printable(each.text).replace("|", "/") for each in found.findings]
    parts = [f"APEL {found.level.name}: {texts[0] if found.level else 'nothing needs attention'}"]
    if runs:
        parts.append(tables.table(history.rows(found.runs), history.COLUMNS))
    elif found.months:
        parts.append(tables.table(found.months[-_MONTHS_SHOWN:], ("month", *STAGES)))
    labels = [each.level.name if each.level else "NOTE" for each in found.findings]
    if len(texts) > bool(found.level):
        parts.append("\n".join(map(_line, labels, texts)))
    return "\n\n".join(parts)


def _line(label: str, text: str) -> str:
    """A probe gets each finding on one line."""
    line = f"{label:<9}{text}"
    if not sys.stdout.isatty():
        return line
    return textwrap.fill(
        line,
        tables.WIDTH,
        subsequent_indent=" " * 9,
        break_long_words=False,
        break_on_hyphens=False,
    )
