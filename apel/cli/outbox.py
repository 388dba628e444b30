"""`apel outbox`."""

import sys
from collections.abc import Sequence
from typing import Any

import click
from sqlalchemy import Connection

from apel.cli.options import DAYS, existing_database, format_option, with_settings
from apel.db import outbox
from apel.model.errors import ConfigError
from apel.model.times import month_of, month_text, time_text
from apel.reports import tables
from apel.settings.model import Settings
from apel.transport.label import label_in

_COLUMNS = (
    "id",
    "month",
    "kind",
    "records",
    "revision",
    "queued_at",
    "sent_at",
    "problem",
    "whole_month",
    "text_kept",
)


@click.command("outbox")
@click.argument("ids", nargs=-1, type=click.IntRange(1, 2**62))
@click.option("--waiting", is_flag=True, help="Only the messages that have not left.")
@click.option("--month", type=DAYS, help="Only those about this month.")
@format_option()
@with_settings()
def command(
    settings: Settings, ids: Sequence[int], waiting: bool, month: range | None, format: str
) -> None:
    """List the messages that were sent, and those that wait.

    With IDS, their text is printed, unsigned.
    """
    with existing_database(settings, looking=True) as engine, engine.connect() as conn:
        for number in ids:
            click.echo(_text(conn, number), nl=False)
        if not ids:
            months = (month_of(month[0]), month_of(month[-1])) if month else None
            rows = map(_row, outbox.listed(conn, waiting_only=waiting, months=months))
            tables.write(rows, _COLUMNS, format, sys.stdout)


def _row(entry: outbox.Entry) -> dict[str, Any]:
    label = label_in(entry.label)
    return entry._asdict() | {
        "month": month_text(entry.month),
        "problem": entry.problem or None,
        "queued_at": time_text(entry.queued_at),
        "sent_at": time_text(entry.sent_at),
        "whole_month": bool(label and label.is_statement),
        "text_kept": bool(entry.has_text),
    }


def _text(conn: Connection, number: int) -> bytes:
    if not outbox.get(conn, number):
        raise ConfigError(f"there is no message {number}; `apel outbox` lists them")
    if (text := outbox.text_of(conn, number)) is None:
        raise ConfigError(f"the text of message {number} is not kept; see `keep_days` under [send]")
    return text
