"""Write a report's answer to stdout."""

import sys

import click

from apel.model.errors import ConfigError
from apel.reports import parquet, tables
from apel.reports.answer import Answer


def write(answer: Answer, format: str) -> None:
    """As one of `tables.FORMATS`."""
    if format == "table":
        click.echo(tables.table_of_figures(answer.with_total(), answer.keys, answer.figures))
    else:
        tables.write(answer.with_total(), answer.columns, format, sys.stdout)


def check_parquet() -> None:
    """Raises ConfigError if it cannot be written, before any work is done."""
    if sys.stdout.isatty():
        raise ConfigError("Parquet is no text; send it to a file with `> NAME.parquet`")
    parquet.check_installed()
