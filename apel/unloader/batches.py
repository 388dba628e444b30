"""Label a month's messages, so that a centre can put them in order without any clock."""

import os
import secrets
import socket
import time
from typing import NamedTuple

from sqlalchemy import Connection

from apel.db import bulk, clusters, connect, erased, outbox, state
from apel.db.queries import LAST_DAY
from apel.messages.kinds import KINDS
from apel.model.times import add_months, days_of, first_day, month_of, month_text
from apel.transport.label import NO_LATER_MONTH, STATEMENTS_NAMED, Label, label_in
from apel.unloader import summaries
from apel.unloader.notes import Filled, Note
from apel.unloader.writer import Outgoing, Writer

_SENDER = "sender"


def sender(conn: Connection) -> str:
    """This database's id. A backup holds it, and one rebuilt in the same place gets it again."""
    if not (name := state.get(conn, _SENDER)):
        path = connect.sqlite_path(conn.engine)
        place = os.path.realpath(path) if path else connect.label(conn.engine)
        sites = sorted({cluster.site for cluster in clusters.local(conn).values()})
        name = bulk.digest(socket.gethostname(), place, sites)[:12]
        set_sender(conn, name)
    return str(name)


def set_sender(conn: Connection, name: str) -> None:
    state.put(conn, _SENDER, name)


def whole_from(writer: Writer, filled: Filled, month: int, again: range, jobs: int) -> int | None:
    """The day of the month from which what was asked for is all that the centre should have."""
    conn, days, first = writer.conn, days_of(month), 1
    lacking = any(each == month for each, _ in writer.held)
    lacking |= any(erased.left_in(conn, month))
    if writer.options.by_jobs:
        sealed = month < state.get(conn, state.SEALED_BEFORE, 0)
        if sealed or days[0] not in again or days[-1] not in again:
            return None
        lacking |= jobs != sum(each.jobs for each in outbox.checksums_of_days(conn, month))
        # Where a cluster's logs begin in mid-month, the centre may rightly have earlier jobs.
        if month_of(again[0]) != month_of(again[-1]):
            starts = (days.index(day) + 1 for day in outbox.first_days(conn) if day in days)
            first = max(starts, default=1)
    if lacking:
        fact = f"some usage of {month_text(month)} cannot be sent"
        filled.notes.append(
            Note(f"{fact}, so the centre keeps whatever else it has for that month")
        )
    return None if lacking else first


class Gap(NamedTuple):
    """The months with no usage that follow one. A restored site cannot know if it has sent any."""

    next_month: int = 0  # with usage; 0 if there is no gap
    asked: bool = False


def gap_after(month: int, months: set[int], again: range | None) -> Gap:
    """`months` are those with usage."""
    next_month = min((each for each in months if each > month), default=NO_LATER_MONTH)
    if next_month == add_months(month, 1):
        return Gap()
    return Gap(next_month, again is not None and again.stop >= min(first_day(next_month), LAST_DAY))


def close(
    writer: Writer,
    month: int,
    counts: summaries.Records,
    jobs: int | None,
    whole_from: int | None,
    gap: Gap,
) -> None:
    """End a month's messages with its counts, and label them. `whole_from` makes a statement."""
    conn, ids = writer.conn, writer.queued
    batch = last = _next_batch(conn, month, whole_from, gap)
    if writer.options.sync:
        last = summaries.queue_counts(writer, batch, counts)
    if whole_from and not ids:  # that there is nothing has to be said too
        body = f"{KINDS['sync'].header}\n".encode()
        writer.add(Outgoing(kind="sync", month=month, body=body, records=0))
    for part, message_id in enumerate(ids, 1):
        label = (last if part == len(ids) else batch)._replace(part=part, parts=len(ids))
        outbox.change(conn, message_id, label=str(label))
    if ids and jobs is not None:
        outbox.change(conn, ids[-1], month_jobs=jobs)


def _next_batch(conn: Connection, month: int, whole_from: int | None, gap: Gap) -> Label:
    last, now_ms = label_in(outbox.last_label(conn, month)), time.time_ns() // 10**6
    order = last.order if last else 0
    # By chance, or a restored database would repeat the very orders that it has forgotten.
    order = now_ms if now_ms > order else order + 1 + secrets.randbelow(1000)
    earlier = last.statements if last else ()
    return Label(
        sender=sender(conn),
        month=month,
        follows=last.order if last else 0,
        order=order,
        statements=(order, *earlier)[:STATEMENTS_NAMED] if whole_from else earlier,
        first_day=whole_from or 1,
        next_month=gap.next_month,
        states_gap=gap.asked and bool(whole_from),
    )
