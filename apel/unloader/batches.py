"""Label a month's messages, so that a centre can put them in order without any clock."""

import os
import secrets
import socket
from collections.abc import Sequence

from sqlalchemy import Connection

from apel.db import bulk, clusters, connect, outbox, state
from apel.transport.label import STATEMENTS_NAMED, Label, label_in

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


def next_batch(conn: Connection, month: int, now_ms: int, *, statement: bool = False) -> Label:
    last = label_in(outbox.last_label(conn, month))
    order = last.order if last else outbox.last_revision(conn, month, below=now_ms)
    # By chance, or a restored database would repeat the very orders that it has forgotten.
    order = now_ms if now_ms > order else order + 1 + secrets.randbelow(1000)
    earlier = last.statements if last else ()
    return Label(
        sender=sender(conn),
        month=month,
        batch=last.batch + 1 if last else 1,
        order=order,
        statements=(order, *earlier)[:STATEMENTS_NAMED] if statement else earlier,
    )


def label(conn: Connection, message_ids: Sequence[int], last: Label) -> None:
    """What is said about counts is said on the last message, which holds them."""
    others = last._replace(all_counts=False, checksum=None)
    for part, message_id in enumerate(message_ids, 1):
        own = last if part == len(message_ids) else others
        outbox.change(conn, message_id, label=str(own._replace(part=part, parts=len(message_ids))))
