"""`apel check`."""

import json
from collections.abc import Iterator
from pathlib import Path

import click

from apel.admin.verdicts import Verdict, fault
from apel.cli.exits import leave, status_of
from apel.cli.options import config_option, db_option, find_settings, format_option
from apel.model.errors import ConfigError
from apel.model.text import counted, printable

_COLOURS = {"ok": "green", "warning": "yellow", "fault": "red"}
_FIELDS = ("level", "subject", "text", "mend")


@click.command("check")
@format_option("table", "json")
@config_option
@db_option
def command(config: Path | None, db: str | None, format: str) -> None:
    """Test the settings, sources, database, broker and certificates.

    It changes nothing, shows the VOs that a send would publish, and says how to mend each fault.
    Run it as the user who will run apel.
    The exit status is 0 if a run can work, 1 if something is not there, and 2 for wrong settings.
    """
    verdicts = []
    for verdict in _verdicts(config, db):
        verdicts.append(verdict)
        if format == "table":
            show(verdict)
    errors = [each.error for each in verdicts if each.error]
    if format == "json":
        rows = [{name: getattr(each, name) or None for name in _FIELDS} for each in verdicts]
        click.echo(json.dumps(rows, indent=2))
    else:
        warnings = counted(sum(each.is_warning for each in verdicts), "warning")
        click.echo(f"\n{counted(len(errors), 'fault')}, {warnings}")
    leave(map(status_of, errors))


def _verdicts(config: Path | None, db: str | None) -> Iterator[Verdict]:
    from apel.admin.check import check

    try:
        settings = find_settings(config, db, ("send", "receive"))
        if not (settings.path or db):
            raise ConfigError("there is no settings file; run `apel init`, or give one with -c")
    except ConfigError as error:
        yield fault("settings", error)
    else:
        yield from check(settings)


def show(verdict: Verdict, *, err: bool = False) -> None:
    """What follows the first line of `mend` is for pasting, and so is not indented."""
    label = click.style(f"{verdict.level:<9}", fg=_COLOURS[verdict.level])
    click.echo(label + printable(f"{verdict.subject}: {verdict.text}"), err=err)
    if verdict.mend:
        click.echo(f"{'':<9}to mend: {verdict.mend}", err=err)
