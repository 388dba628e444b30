"""`apel sync`."""

import sys
import time
from collections.abc import Iterator
from typing import Any

import click
from sqlalchemy import Connection

from apel.centre.attention import losses
from apel.centre.compare import compare, quiet_sites
from apel.centre.kinds.batch import Jobs
from apel.cli.exits import say
from apel.cli.options import current_totals, format_option, period_options, with_settings
from apel.db import clusters, received
from apel.model.times import DAY_S, month_of, month_text, time_text
from apel.reports import tables
from apel.settings.model import Settings

_BRIEF = ("site", "month", "submit_host", "counted", "arrived", "state", "quiet")
_DROPPED_COLUMNS = ("site", "month", "reason", "records", "last_at")


@click.command("sync")
@click.option("--dropped", is_flag=True, help="Count the records that arrived and do not count.")
@period_options
@format_option()
@with_settings()
def command(settings: Settings, dropped: bool, days: range, format: str) -> None:
    """At a centre: compare sites' own counts with what arrived, and name those gone quiet."""
    with current_totals(settings) as conn:
        if dropped:
            tables.write(_dropped(conn, days), _DROPPED_COLUMNS, format, sys.stdout)
            return
        now = int(time.time())
        quiet = quiet_sites(conn, now, settings.sites_quiet_after_days)
        names = {each.site for each in quiet}
        rows: list[dict[str, Any]] = [
            {
                "site": row.site,
                "month": month_text(row.month),
                "submit_host": row.submit_host or None,
                "counted": row.counted,
                "arrived": row.arrived,
                "state": row.state,
                "quiet": row.site in names,
                "sender": row.sender,
                "remedy": row.remedy,
            }
            for row in compare(conn, days)
        ]
        rows += _other_kinds(conn, now, settings.sites_quiet_after_days, days)
        notes = [each.text for each in quiet] + [each.text for each in losses(conn, now)]
    more = ["remedy"] if any(row["remedy"] for row in rows) else []
    columns = (*_BRIEF, *(more if format == "table" else ["sender", "remedy"]))
    tables.write(rows, columns, format, sys.stdout)
    for note in notes:
        say(note)


def _other_kinds(
    conn: Connection, now: int, after_days: float, days: range
) -> Iterator[dict[str, Any]]:
    """Cloud and storage sites send no counts. Each has a row for when it was last heard from."""
    known = clusters.by_id(conn)
    for heard in received.last_heard(conn):
        month, quiet = month_of(heard.heard_at // DAY_S), heard.heard_at < now - after_days * DAY_S
        if heard.kind != Jobs.name and (quiet or month_of(days[0]) <= month <= month_of(days[-1])):
            yield dict.fromkeys((*_BRIEF, "sender", "remedy")) | {
                "site": known[heard.cluster_id].site,
                "month": month_text(month),
                "state": f"{heard.kind} records",
                "quiet": quiet,
            }


def _dropped(conn: Connection, days: range) -> Iterator[dict[str, Any]]:
    known = clusters.by_id(conn)
    for drop in received.drops(conn):
        if month_of(days[0]) <= drop.month <= month_of(days[-1]):
            yield drop._asdict() | {
                "site": known[drop.cluster_id].site,
                "month": month_text(drop.month),
                "last_at": time_text(drop.last_at),
            }
