"""`apel prune`."""

import time
from functools import partial
from pathlib import Path

import click
from sqlalchemy import Connection, Engine

from apel.centre import kinds
from apel.cli import reading
from apel.cli.exits import say
from apel.cli.options import DAYS, existing_database, with_settings
from apel.cli.send import warn_of_unapplied
from apel.db import rejects, retention, schema
from apel.ingest.reading import Request
from apel.ingest.run import unread
from apel.model.errors import ConfigError, Unavailable
from apel.model.text import counted
from apel.model.times import DAY_S, add_months, month_of, month_text, time_text
from apel.reports import parquet
from apel.settings.model import Settings
from apel.totals.apply import refresh
from apel.totals.prune import Plan, plan, prune

_MOST_AHEAD_S = 35 * DAY_S  # of the data; more than any holiday or downtime


@click.command("prune")
@click.option(
    "--before",
    type=DAYS,
    help="Seal the months before this one, and drop their events.",
)
@click.option(
    "--identities-older-than",
    "age",
    type=click.IntRange(0, 600),
    metavar="MONTHS",
    help="Also remove users, Unix groups, accounts and DNs from months that ended this long ago.",
)
@click.option(
    "--archive",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="First write each month's jobs there, as Parquet.",
)
@click.option(
    "--trust-clock", is_flag=True, help="Go by the clock, though no job has ended for weeks."
)
@click.option("--dry-run", is_flag=True, help="Only show what would be done.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@with_settings()
def command(
    settings: Settings,
    before: range | None,
    age: int | None,
    archive: Path | None,
    trust_clock: bool,
    dry_run: bool,
    yes: bool,
) -> None:
    """Drop old events, and keep their totals.

    It reads the sources first. A sealed month takes no more jobs, and no policy change reaches it.
    This cannot be undone.
    """
    if not before and age is None:
        raise ConfigError("give --before, --identities-older-than, or both")
    if archive:
        parquet.check_installed()
    asked = month_of(before.start) if before else 0
    if asked > (now := month_of(int(time.time()) // DAY_S)):
        raise ConfigError(f"{month_text(now)} is not over, so it cannot be sealed")
    with existing_database(settings) as engine:
        if not dry_run:
            _read_first(engine, settings)
        refresh(engine, settings)
        with engine.connect() as conn:
            now = now if trust_clock else _believed(conn, now, asked, age)
            identities_before = 0 if age is None else add_months(now, -age)
            sealed_before = max(asked, identities_before)
            _show(sealed_before, plan(conn, sealed_before, identities_before))
            _name_waiting(conn, settings)
        warn_of_unapplied(engine, settings)
        if dry_run:
            return
        if not yes:
            click.confirm("This cannot be undone. Go on?", abort=True, err=True)
        keep = partial(_archive, engine, archive) if archive else None
        prune(engine, sealed_before, identities_before, kinds.prune, keep)


def _read_first(engine: Engine, settings: Settings) -> None:
    if settings.sources:
        outcome = reading.read(engine, settings, settings.sources, Request(site=settings.site))
        reading.diagnose(outcome, notes=False)
        if any(isinstance(problem, Unavailable) for problem in outcome.problems):
            raise Unavailable("nothing is pruned while a source cannot be read; mend or remove it")


def _believed(conn: Connection, now: int, asked: int, age: int | None) -> int:
    """The present month, as far as the data bear the clock out."""
    latest = retention.latest_sign_of_life(conn)
    if latest is None or time.time() - latest <= _MOST_AHEAD_S:
        return now
    doubt = f"the clock says {month_text(now)}, but no job has ended since {time_text(latest)}"
    if asked > (believed := month_of(latest // DAY_S)):
        raise ConfigError(f"{doubt}; nothing is pruned. If the clock is right, give --trust-clock")
    if age is not None:
        say(f"warning: {doubt}, so ages count from then. If the clock is right, give --trust-clock")
    return believed


def _name_waiting(conn: Connection, settings: Settings) -> None:
    waiting = unread(conn, settings.sources)
    for address in settings.receive.addresses if settings.receive else ():
        if not address.host and any(
            path.is_file() and not path.name.startswith(".")
            for path in Path(address.path).rglob("*")
        ):
            waiting.append(f"messages in {address}; run `apel receive --drain`")
    for table, noun in (schema.rejects, "rejected record"), (schema.refused, "refused message"):
        if count := rejects.count(conn, table):
            waiting.append(f"{counted(count, noun)}; see `apel rejects`")
    for what in waiting:
        say(f"warning: this may hold jobs of those months, which would not count: {what}")


def _archive(engine: Engine, folder: Path, month: int) -> None:
    with engine.connect() as conn:
        if path := parquet.archive_month(conn, month, folder):
            click.echo(f"wrote {path}")


def _show(before: int, steps: Plan) -> None:
    click.echo(f"Seal every month before {month_text(before)}.")
    for month, jobs in steps.sealed.items():
        dropped = f"drop the events of {counted(jobs, 'job')}"
        click.echo(f"  {month_text(month)}: {dropped}, and keep the totals")
    for month in steps.forgotten:
        click.echo(f"  {month_text(month)}: remove identities, and never send or receive it again")
    for warning in steps.warnings:
        say(f"warning: {warning}")
