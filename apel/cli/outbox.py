"""`apel outbox`."""

import sys

import click

from apel.cli.options import Converted, existing_database, format_option, with_settings
from apel.db import outbox
from apel.model.times import month_text, parse_month, time_text
from apel.reports import tables
from apel.settings.model import Settings

_COLUMNS = ("id", "month", "kind", "records", "revision", "queued_at", "sent_at", "problem")


@click.command("outbox")
@click.option("--waiting", is_flag=True, help="Only the messages that have not left.")
@click.option(
    "--month", type=Converted("yyyy-mm", parse_month), help="Only those about this month."
)
@format_option()
@with_settings()
def command(settings: Settings, waiting: bool, month: int | None, format: str) -> None:
    """List the messages that were sent, and those that wait."""
    with existing_database(settings) as engine, engine.connect() as conn:
        rows = (
            row._asdict()
            | {"month": month_text(row.month), "problem": row.problem or None}
            | {"queued_at": time_text(row.queued_at), "sent_at": time_text(row.sent_at)}
            for row in outbox.listed(conn, waiting_only=waiting, month=month)
        )
        tables.write(rows, _COLUMNS, format, sys.stdout)
