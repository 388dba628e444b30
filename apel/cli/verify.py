"""`apel verify`."""

import sys
from collections.abc import Sequence
from typing import Any

import click

from apel.cli import parse, reading
from apel.cli.exits import NEEDS_ATTENTION, leave, say, status_of
from apel.cli.options import existing_database, format_option, scratch_database, with_settings
from apel.db import erased
from apel.db.submissions import TYPES
from apel.ingest import verify
from apel.ingest.reading import Request
from apel.model.text import counted
from apel.reports import tables
from apel.settings.model import Settings


@click.command("verify")
@click.argument("paths", nargs=-1, type=click.Path(readable=False))
@parse.source_options
@click.option("--jobs", is_flag=True, help="List the jobs that do not agree, and not the months.")
@format_option()
@with_settings()
def command(settings: Settings, paths: Sequence[str], jobs: bool, format: str, **how: Any) -> None:
    """Read the logs again, and compare them with the books.

    Each job is compared, each month is shown, and nothing is changed. The exit status is 3 if a
    month differs; `apel parse --replace` then makes the books agree with the logs.
    """
    chosen = parse.chosen_sources(settings, paths, qhost="off", **how)
    sources = [source for source in chosen if source.type not in TYPES]
    with existing_database(settings, looking=True) as engine, scratch_database() as scratch:
        erased.copy(engine, scratch)
        outcome = reading.with_progress(scratch, sources, Request(site=settings.site))
        with engine.connect() as books, scratch.connect() as fresh:
            verdict = verify.compare(books, fresh)
    if jobs:
        tables.write(verdict.jobs, verify.JOB_COLUMNS, format, sys.stdout)
    else:
        wide = [name for name in verify.COLUMNS if format != "table" or not name.endswith("_s")]
        tables.write(verdict.months, wide, format, sys.stdout)
    for problem in outcome.problems:
        say(str(problem))
    if differing := sum(row["state"] == verify.DIFFERS for row in verdict.months):
        say(
            f"{counted(differing, 'month differs', 'months differ')} from the logs; `--jobs` shows "
            "how, and `apel parse --replace` mends those that are not sealed"
        )
    leave([*map(status_of, outcome.problems), NEEDS_ATTENTION if differing else 0])
