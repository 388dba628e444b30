"""`apel prune`."""

import time

import click

from apel.cli.exits import say
from apel.cli.options import Converted, existing_database, with_settings
from apel.cli.send import warn_of_unapplied
from apel.model.errors import ConfigError
from apel.model.text import counted
from apel.model.times import DAY_S, add_months, month_of, month_text, parse_month
from apel.settings.model import Settings
from apel.totals.apply import refresh
from apel.totals.prune import Plan, plan, prune


@click.command("prune")
@click.option(
    "--before",
    type=Converted("yyyy-mm", parse_month),
    help="Seal the months before this one, and drop their events.",
)
@click.option(
    "--identities-older-than",
    "age",
    type=click.IntRange(0, 600),
    metavar="MONTHS",
    help="Also remove users, Unix groups, accounts and DNs from months that ended this long ago.",
)
@click.option("--dry-run", is_flag=True, help="Only show what would be done.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@with_settings()
def command(
    settings: Settings, before: int | None, age: int | None, dry_run: bool, yes: bool
) -> None:
    """Drop old events, and keep their totals.

    A sealed month takes no more jobs, and no policy change reaches it. This cannot be undone.
    """
    now = month_of(int(time.time()) // DAY_S)
    identities_before = 0 if age is None else add_months(now, -age)
    before = max(before or 0, identities_before)
    if not before:
        raise ConfigError("give --before, --identities-older-than, or both")
    if before > now:
        raise ConfigError(f"{month_text(now)} is not over, so it cannot be sealed")
    with existing_database(settings) as engine:
        refresh(engine, settings)
        with engine.connect() as conn:
            _show(before, plan(conn, before, identities_before))
        warn_of_unapplied(engine, settings)
        if dry_run:
            return
        if not yes:
            click.confirm("This cannot be undone. Go on?", abort=True, err=True)
        prune(engine, before, identities_before)


def _show(before: int, steps: Plan) -> None:
    click.echo(f"Seal every month before {month_text(before)}.")
    for month, jobs in steps.sealed.items():
        dropped = f"drop the events of {counted(jobs, 'job')}"
        click.echo(f"  {month_text(month)}: {dropped}, and keep the totals")
    for month in steps.forgotten:
        click.echo(f"  {month_text(month)}: remove identities, and never send or receive it again")
    for warning in steps.warnings:
        say(f"warning: {warning}")
