"""`apel budgets`."""

import sys

import click

from apel.cli.exits import say
from apel.cli.options import current_totals, format_option, with_settings
from apel.reports import budgets, tables, usage
from apel.reports.reader import Reader
from apel.settings.model import Settings


@click.command("budgets")
@format_option()
@with_settings()
def command(settings: Settings, format: str) -> None:
    """Show what each budget has left, and when it runs out.

    That day is reckoned at the rate of the last 30 days. A budget that lasts its period has none.
    """
    with current_totals(settings) as conn:
        reader = Reader(conn, settings)
        rows, notes = budgets.budgets(reader), list(budgets.notes(reader))
        currency = usage.currency(conn)
    if format != "table":
        tables.write(rows, budgets.COLUMNS, format, sys.stdout)
    elif rows:
        figures = budgets.figures()
        texts = {name: each.texts(row[name] for row in rows) for name, each in figures.items()}
        shown = [row | {name: texts[name][n] for name in texts} for n, row in enumerate(rows)]
        click.echo(tables.table(shown, ("name", *figures, "runs_out", "until"), figures))
        notes += [f"amounts are in {currency}"] * bool(currency)
    for note in notes if rows else ["the settings have no [budget:NAME] section"]:
        say(note)
