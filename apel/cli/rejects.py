"""`apel rejects`."""

import json
import re
import sys
from collections.abc import Sequence
from functools import partial

import click
from sqlalchemy import Engine

from apel.centre.load import Loader
from apel.cli import reading
from apel.cli.exits import NEEDS_ATTENTION, leave, say
from apel.cli.options import (
    Converted,
    existing_database,
    format_option,
    with_settings,
)
from apel.db import received, rejects, schema
from apel.db.connect import transact
from apel.health import audit
from apel.health.audit import MESSAGE_MARK
from apel.ingest.retry import retry
from apel.model.errors import ConfigError
from apel.model.text import counted
from apel.reports import tables
from apel.settings.model import Settings
from apel.totals.apply import refresh
from apel.transport.verifying import Verifier


def _id(text: str) -> str:
    if not re.fullmatch(rf"{MESSAGE_MARK}?[0-9]{{1,15}}", text):
        raise ValueError(f"an id is a number such as 12, or {MESSAGE_MARK}12 for a message")
    return text


@click.command("rejects")
@click.argument("ids", nargs=-1, type=Converted("id", _id))
@click.option(
    "--retry",
    "action",
    flag_value="retry",
    help="Try them again, with today's parsers and settings.",
)
@click.option("--discard", "action", flag_value="discard", help="Take them off the list for good.")
@format_option()
@with_settings()
def command(settings: Settings, ids: Sequence[str], action: str | None, format: str) -> None:
    """List the records and messages that were set aside, or try them again.

    With IDS alone, their bytes are printed. --retry and --discard act on IDS, or else on all.
    """
    with existing_database(settings, looking=not action) as engine:
        records, messages = _chosen(engine, ids)
        if action == "retry":
            _retry(engine, settings, records, messages, format)
        elif action == "discard":
            for table, numbers in (schema.rejects, records), (schema.refused, messages):
                transact(engine, partial(rejects.discard, table=table, ids=numbers))
            gone = counted(len(records), "record"), counted(len(messages), "message")
            say(f"discarded {' and '.join(gone)}")
        else:
            _show(engine, records if ids else [], messages if ids else [], format)


def _chosen(engine: Engine, ids: Sequence[str]) -> tuple[list[int], list[int]]:
    with engine.connect() as conn:
        records, messages = (rejects.ids(conn, table) for table in (schema.rejects, schema.refused))
    if unknown := set(ids) - {*map(str, records), *(f"{MESSAGE_MARK}{each}" for each in messages)}:
        raise ConfigError(f"nothing is set aside under the id {min(unknown)}")
    return (
        [each for each in records if not ids or str(each) in ids],
        [each for each in messages if not ids or f"{MESSAGE_MARK}{each}" in ids],
    )


def _show(engine: Engine, records: list[int], messages: list[int], format: str) -> None:
    with engine.connect() as conn:
        for row in rejects.kept_records(conn, records) if records else ():
            click.echo(row.record)
        for message in received.refusals(conn, messages, bodies=True) if messages else ():
            click.echo(message.body, nl=False)
        if not (records or messages):
            columns = audit.REJECT_COLUMNS[:5] if format == "table" else audit.REJECT_COLUMNS
            tables.write(audit.set_aside(conn), columns, format, sys.stdout)


def _retry(
    engine: Engine, settings: Settings, records: list[int], messages: list[int], format: str
) -> None:
    if messages and not settings.receive:
        raise ConfigError("to try messages again, give the settings that have [receive]")
    outcome = retry(engine, settings.sources, records)
    refused = 0
    if messages and settings.receive:
        loader = Loader(engine, Verifier(settings.receive))
        refused = sum(bool(loader.retry(number).refusal) for number in messages)
    refresh(engine, settings)
    if format == "json":
        tried = {"messages_loaded": len(messages) - refused, "messages_refused": refused}
        click.echo(json.dumps(reading.counts(outcome) | tried))
    else:
        if records or not messages:
            click.echo(reading.summary(outcome))
        if messages:
            click.echo(
                f"tried {counted(len(messages), 'message')}: "
                f"loaded {len(messages) - refused:,}, refused {refused:,}"
            )
    leave([*reading.diagnose(outcome), NEEDS_ATTENTION if refused else 0])
