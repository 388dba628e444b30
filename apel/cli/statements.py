"""`apel statements`."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from apel.cli.exits import say
from apel.cli.options import DAYS, Converted, current_totals, format_option, with_settings
from apel.db.queries import Selection
from apel.model.errors import ConfigError
from apel.model.periods import period_text, today
from apel.model.text import counted
from apel.reports import tables, usage
from apel.reports.matching import why_empty
from apel.reports.reader import Reader
from apel.reports.selecting import one_of, words
from apel.reports.statements import KEYS, Statement, statements
from apel.reports.statements_files import Run
from apel.settings.model import Settings
from apel.totals.apply import UNAPPLIED, proposed

_COLUMNS = ("department", "jobs", "total", "file")


def _keys(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(one_of(word, KEYS, "key") for word in words(text)))


@click.command("statements")
@click.option(
    "--month",
    "--period",
    "days",
    type=DAYS,
    default="last-month",
    show_default=True,
    help="A month, or another period such as 2026-Q1.",
)
@click.option(
    "--out",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    default="statements",
    show_default=True,
    metavar="FOLDER",
    help="Where the files go. It is made if it is not there.",
)
@click.option(
    "--depth",
    type=click.IntRange(1),
    metavar="N",
    help="One statement for each department at this level; 1 is the widest. Default: the lowest.",
)
@click.option(
    "--by",
    type=Converted("key,...", _keys),
    default="group",
    show_default=True,
    help="What has lines of its own, such as user or account,queue.",
)
@format_option()
@with_settings()
def command(
    settings: Settings, days: range, folder: Path, depth: int | None, by: Sequence[str], format: str
) -> None:
    """Write a month's statement for each department, as HTML and CSV.

    It lists them, with their totals. Usage that belongs to no department gets one too.
    """
    with current_totals(settings) as conn:
        reader = Reader(conn, settings)
        if not reader.usage((), Selection(days), ("jobs",)):
            raise ConfigError(f"{period_text(days)} has no statements: {why_empty(reader)}")
        found = statements(conn, days, depth, by)
        run = Run(site=settings.site, days=days, by=by, currency=usage.currency(conn))
        if proposed(conn, settings).changes:
            say(f"warning: {UNAPPLIED}")
    if all(each.usage["cost"] is None for each in found):
        raise ConfigError(
            f"no usage of {period_text(days)} has a price; add [price:NAME], and run "
            "`apel policy apply`. A sealed month keeps the prices that it had"
        )
    folder.mkdir(parents=True, exist_ok=True)
    rows, names = [], run.names(found)
    for each, name in zip(found, names, strict=True):
        for ending, text in ("csv", run.csv(each)), ("html", run.html(each)):
            (path := folder / f"{name}.{ending}").write_text(text, encoding="utf-8", newline="")
        total = {"table": f"{each.total:,}", "json": float(each.total)}.get(format, each.total)
        values = each.department or None, each.usage["jobs"] or 0, total, str(path)
        rows.append(dict(zip(_COLUMNS, values, strict=True)))
    if format == "table":
        click.echo(tables.table(rows, _COLUMNS, ("total",)))
    else:
        tables.write(rows, _COLUMNS, format, sys.stdout)
    for note in _notes(run, found, folder, names):
        say(note)


def _notes(run: Run, found: list[Statement], folder: Path, names: list[str]) -> Iterator[str]:
    total = f"{sum(each.total for each in found):,} {run.currency}".strip()
    yield f"wrote {counted(len(found), 'statement')}, each also as CSV, for {total} in all"
    if today() < run.days.stop:
        yield "the period is not over, so they say that they are provisional"
    if lacking := sum(each.lacks_prices for each in found):
        yield f"warning: usage with no price is not charged, in {counted(lacking, 'statement')}"
    if not found[-1].department:
        yield "some usage is in no department; see `apel report --by group --where department=`"
    others = {path.stem for path in folder.glob(f"{run.prefix}-*.html")} - set(names)
    if others:
        yield f"warning: {folder} has {counted(len(others), 'other statement')} of {run.prefix}"
