"""`apel parse`."""

import json
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from datetime import tzinfo
from fnmatch import fnmatchcase
from typing import Any

import click

from apel.cli import reading
from apel.cli.exits import leave
from apel.cli.history import Recording, recorded
from apel.cli.options import (
    NAME,
    Converted,
    database,
    format_option,
    scratch_database,
    with_settings,
)
from apel.db.queries import Selection
from apel.health import audit
from apel.ingest.reading import Request
from apel.model.errors import ConfigError
from apel.parsers.formats.gridengine import TICKS
from apel.reports import tables, usage
from apel.settings.model import Settings
from apel.settings.sources import Source, parse_timezone, parse_type
from apel.sources import arc
from apel.sources.live import Live

_SOURCE_OPTIONS = (
    click.option(
        "--source",
        "source_name",
        metavar="NAME",
        help="Only this [source:NAME], or PATHS as if they were its files.",
    ),
    click.option(
        "--type",
        type=Converted("type", parse_type),
        help="gridengine, htcondor, pbs, slurm, lsf, blah or arc. Default: by content.",
    ),
    click.option("--cluster", type=NAME, help="The batch server's name. Default: the type."),
    click.option(
        "--timezone",
        type=Converted("zone", parse_timezone),
        help="The zone of Slurm's local times.",
    ),
    click.option(
        "--time-unit",
        type=click.Choice(["auto", *TICKS]),
        help="Force the unit of Grid Engine's timestamps.",
    ),
)


def source_options(command: Callable[..., None]) -> Callable[..., None]:
    """The options that say how logs are read. `chosen_sources` takes their values."""
    for option in reversed(_SOURCE_OPTIONS):
        command = option(command)
    return command


@click.command("parse")
@click.argument("paths", nargs=-1, type=click.Path(allow_dash=True, readable=False))
@source_options
@click.option("--site", type=NAME, help="The site of a new cluster.")
@click.option(
    "--qhost", type=click.Path(exists=True, dir_okay=False), help="Saved output of `qhost -F -xml`."
)
@click.option(
    "--finished",
    is_flag=True,
    help="Read a last record with no ending now, and not in ten minutes.",
)
@click.option(
    "--replace", "again", is_flag=True, help="Read files again, in place of what they gave before."
)
@click.option(
    "--dry-run", is_flag=True, help="Show what an empty database would get, and store nothing."
)
@format_option("table", "json")
@with_settings()
def command(
    settings: Settings,
    paths: Sequence[str],
    site: str | None,
    finished: bool,
    again: bool,
    dry_run: bool,
    format: str,
    **overrides: Any,
) -> None:
    """Store the jobs of logs, or of the configured sources.

    PATHS are files, folders or globs, plain or compressed; - is standard input. Only what is new
    is read, and a job that is met again is stored once.
    """
    sources = chosen_sources(settings, paths, site=site, **overrides)
    request = Request(
        site=settings.site, site_is_given=bool(site), replace=again, finished=finished
    )
    with scratch_database() if dry_run else database(settings) as engine:
        routine = not (paths or dry_run)
        with recorded(engine, "parse") if routine else nullcontext(Recording("parse")) as recording:
            outcome = reading.read(engine, settings, sources, request)
            recording.note_reading(outcome, reading.statuses(outcome))
        shown = {}
        if dry_run:
            with engine.connect() as conn:
                shown = {
                    "usage": usage.usage(conn, ("month", "vo"), Selection()),
                    "rejects": list(audit.set_aside(conn)),
                }
    if format == "json":
        click.echo(json.dumps(reading.counts(outcome) | shown))
    else:
        click.echo(reading.summary(outcome))
        if shown.get("usage"):
            click.echo()
            tables.write(
                map(usage.in_hours, shown["usage"]),
                ("month", "vo", *usage.FIGURES_IN_HOURS),
                format,
                sys.stdout,
            )
        if shown.get("rejects"):
            click.echo()
            tables.write(shown["rejects"], ("file", "line", "reason"), format, sys.stdout)
    leave(reading.diagnose(outcome, kept=not dry_run))


def chosen_sources(
    settings: Settings,
    paths: Sequence[str],
    source_name: str | None,
    timezone: tzinfo | None,
    time_unit: str | None,
    **overrides: Any,
) -> list[Source]:
    """The sources that a command line names, with its options in place of their settings."""
    options = _given(timezone=timezone, time_unit=time_unit)
    return [
        replace(source, options=replace(source.options, **options), **_given(**overrides))
        for source in sources_for(settings, paths, source_name)
    ]


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value}


def sources_for(settings: Settings, paths: Sequence[str], name: str | None = None) -> list[Source]:
    """A file that a source's `path` takes in is read with that source's settings."""
    sources = [source for source in settings.sources if name in (None, source.name)]
    if name and not sources:
        known = ", ".join(source.name for source in settings.sources) or "none"
        raise ConfigError(f"there is no [source:{name}]; there are: {known}")
    if not paths:
        if not sources:
            raise ConfigError(
                "nothing to read: give a log's path, or settings with a [source:NAME]"
            )
        return sources
    chosen: dict[tuple[str, bool], Source] = {}
    for path in paths:
        is_arc = arc.is_database(path)
        takers = (each for each in sources if name or _takes_in(each, path))
        source = next(takers, Source())
        earlier = chosen.get((source.name, is_arc))
        if is_arc:
            databases = earlier.live.arc if earlier and earlier.live else ()
            live = replace(source.live or Live(), arc=(*databases, os.path.abspath(path)))
            chosen[source.name, True] = replace(source, type="arc", paths=(), live=live)
        else:
            files = earlier.paths if earlier else ()
            chosen[source.name, False] = replace(source, paths=(*files, path), live=None)
    return list(chosen.values())


def _takes_in(source: Source, path: str) -> bool:
    parts = os.path.abspath(path).split(os.sep)
    own = (*source.paths, *(source.live.arc if source.live else ()))
    patterns = (os.path.abspath(pattern).split(os.sep) for pattern in own)
    return any(len(each) <= len(parts) and all(map(fnmatchcase, parts, each)) for each in patterns)
