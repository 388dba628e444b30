"""A stream is the labelled messages of one sender about one month, as a centre has them."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from sqlalchemy import Connection, case, exists, func, select, update

from apel.db import bulk
from apel.db.schema import messages, stream_hosts, streams


class Stream(NamedTuple):
    id: int
    signer: str
    sender: str
    month: int
    lifts: dict[int, int]  # by statement: what is added to the order of it and what follows it
    strays: list[int]  # the orders of batches that were dropped, and that no other follows
    stated: int  # the revision of the last statement that arrived whole
    awaited: int  # that of the last one that began to arrive
    parts_missing: int  # of that one
    disowned: bool  # the sender has since said that it has no usage in this month


class Host(NamedTuple):
    """A submit host for which a stream has reported usage."""

    stream_id: int
    cluster_id: int
    submit_host: str  # as compared
    revision: int  # when it last did


def _stream(row: Any) -> Stream:
    lists = {"lifts": dict(json.loads(row.lifts)), "strays": json.loads(row.strays)}
    return Stream(**row._asdict() | lists)


def locked(conn: Connection, signer: str, sender: str, month: int) -> Stream:
    """Take it before any cluster's lock. It is made if it is new."""
    key = {"signer": signer, "sender": sender, "month": month}
    query = select(streams).filter_by(**key).with_for_update()
    while not (row := conn.execute(query).first()):
        new = key | {"lifts": "[]", "strays": "[]", "stated": 0, "awaited": 0, "parts_missing": 0}
        new["disowned"] = False
        conn.execute(bulk.upsert(conn, streams).on_conflict_do_nothing(), new)
    return _stream(row)


def save(conn: Connection, stream: Stream) -> None:
    values = stream._asdict() | {"lifts": json.dumps(list(stream.lifts.items()))}
    values["strays"] = json.dumps(stream.strays)
    conn.execute(update(streams).where(streams.c.id == values.pop("id")).values(values))


def unfinished(conn: Connection) -> list[Stream]:
    """Those whose last statement has arrived only in part."""
    query = select(streams).where(streams.c.awaited > streams.c.stated).order_by(streams.c.id)
    return list(map(_stream, conn.execute(query)))


def disowned(conn: Connection) -> list[Stream]:
    return list(map(_stream, conn.execute(select(streams).where(streams.c.disowned))))


def later_months(conn: Connection, stream: Stream, before: int) -> list[int]:
    """Those for which its sender has a stream too, in order."""
    query = select(streams.c.month).filter_by(sender=stream.sender, signer=stream.signer)
    query = query.where(streams.c.month > stream.month, streams.c.month < before)
    return list(conn.scalars(query.order_by(streams.c.month)))


def newest_label(conn: Connection, stream_id: int) -> str | None:
    query = select(messages.c.label).where(messages.c.stream_id == stream_id)
    label: str | None = conn.scalar(query.order_by(messages.c.revision.desc()).limit(1))
    return label


def active_beside(conn: Connection, stream: Stream) -> set[str]:
    """The senders that have gone on sending its month since it began."""
    began = select(func.min(messages.c.id), func.min(messages.c.revision))
    first_id, first_revision = conn.execute(began.filter_by(stream_id=stream.id)).one()
    since = messages.c.id > first_id, messages.c.revision > first_revision
    went_on = exists().where(messages.c.stream_id == streams.c.id, *since)
    return set(conn.scalars(select(streams.c.sender).filter_by(month=stream.month).where(went_on)))


def months_with_strays(conn: Connection) -> set[int]:
    return set(conn.scalars(select(streams.c.month).where(streams.c.strays != "[]").distinct()))


def note_hosts(conn: Connection, hosts: Iterable[Host]) -> None:
    if rows := [host._asdict() for host in hosts]:
        statement, old = bulk.upsert(conn, stream_hosts), stream_hosts.c.revision
        new = statement.excluded.revision
        latest = {"revision": case((new > old, new), else_=old)}
        conn.execute(statement.on_conflict_do_update(stream_hosts.primary_key, set_=latest), rows)


def hosts(conn: Connection, stream_ids: Iterable[int]) -> list[Host]:
    wanted = bulk.among(conn, stream_hosts.c.stream_id, stream_ids)
    return list(map(Host._make, conn.execute(select(*stream_hosts.c[Host._fields]).where(wanted))))


def parts_of(conn: Connection, stream_id: int, revision: int) -> tuple[int, set[str]]:
    """How many of a batch's messages have arrived, and their kinds."""
    query = (
        select(messages.c.kind, func.count(messages.c.label.distinct()))
        .where(messages.c.stream_id == stream_id, messages.c.revision == revision)
        .group_by(messages.c.kind)
    )
    found = dict(conn.execute(query).all())
    return sum(found.values()), set(found)


def is_followed(conn: Connection, stream_id: int, order: int) -> bool:
    """Whether the batch after this one has arrived."""
    found = exists().where(messages.c.stream_id == stream_id, messages.c.follows == order)
    return bool(conn.scalar(select(found)))
