"""Deliver the outbox in order. A message leaves it only after the far side has it."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

from sqlalchemy import Connection, Engine

from apel.db import layout, locks, outbox
from apel.db.connect import transact
from apel.db.outbox import Entry
from apel.model.endpoint import Endpoint
from apel.model.errors import ApelError
from apel.model.text import storable
from apel.settings.links import Publishing
from apel.settings.model import Settings
from apel.totals.apply import UNAPPLIED, proposed, settle_in
from apel.unloader.fill import Again, PassOn, adds_parts, fill, is_needed
from apel.unloader.notes import Filled


@dataclass(slots=True)
class Sent:
    """What a send queued, delivered and left waiting."""

    filled: Filled = field(default_factory=Filled)
    messages: int = 0
    records: int = 0
    waiting: int = 0
    problem: ApelError | None = None


def send(
    engine: Engine,
    options: Publishing,
    endpoint: Endpoint,
    again: Again | None = None,
    pass_on: PassOn | None = None,
    tell: Callable[[Filled], object] = lambda _: None,
) -> Sent:
    """Queue what has changed or is asked for `again`, `tell` of it, and deliver all that waits."""
    sent = Sent()
    with engine.connect() as conn:
        needed = again or is_needed(conn, options)
    if needed or (pass_on and options.forward_received):
        _prepare(engine, options)
        sent.filled = transact(engine, partial(fill, options=options, again=again, pass_on=pass_on))
        tell(sent.filled)
    if _next(engine):
        with locks.sending(engine):
            _deliver(engine, endpoint, sent)
    return sent


def preview(
    engine: Engine,
    settings: Settings,
    again: Again | None,
    show: Callable[[bytes], object],
    pass_on: PassOn | None = None,
) -> Filled:
    """Show each message that would leave, and keep none of the work."""

    def work(conn: Connection) -> Filled:
        settle_in(conn, settings)
        filled = fill(conn, settings.publishing, again, pass_on)
        for _, body in outbox.waiting(conn):
            show(body)
        if proposed(conn, settings).changes:
            filled.warnings.append(UNAPPLIED)
        return filled

    return transact(engine, work, keep=False)


def _prepare(engine: Engine, options: Publishing) -> None:
    with engine.connect() as conn:
        has_parts = adds_parts(conn, options)
    if has_parts:
        layout.ensure_job_index(engine)


def _next(engine: Engine) -> tuple[Entry, bytes] | None:
    with engine.connect() as conn:
        return next(outbox.waiting(conn), None)


def _deliver(engine: Engine, endpoint: Endpoint, sent: Sent) -> None:
    from apel.transport import connect
    from apel.transport.signing import Signer

    if not (waiting := _next(engine)):
        return  # whoever had the lock has sent them
    try:
        signer = Signer(endpoint)
        with closing(connect.sender(endpoint)) as link:
            while waiting:
                message, body = waiting
                name = f"apel-{message.revision}{message.label or ''}"
                link.send(signer.wrap(name, body, message.revision))
                now = int(time.time())
                transact(
                    engine, partial(outbox.note_sent, message_id=message.id, body=body, now=now)
                )
                sent.messages += 1
                sent.records += message.records
                waiting = _next(engine)
    except ApelError as error:
        if waiting:
            problem = storable(str(error))
            transact(engine, partial(outbox.change, message_id=waiting[0].id, problem=problem))
        with engine.connect() as conn:
            sent.waiting = len(outbox.listed(conn, waiting_only=True))
        sent.problem = type(error)(f"{error}; messages that wait for the next run: {sent.waiting}")
