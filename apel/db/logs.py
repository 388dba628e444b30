"""The logs that have been read, how far, and the files that held them."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    bindparam,
    delete,
    exists,
    func,
    insert,
    select,
    update,
)

from apel.db import bulk, erased
from apel.db.schema import files, logs, sources, spans
from apel.model.text import decode, encode

_CHECKPOINT = ("position", "line", "state", "seen", "tail", "sums")
_MOST_TRIED = 20  # a file that is not found among them is read anew, and gives duplicates


class KnownLog(NamedTuple):
    """A log that has been read, up to its checkpoint."""

    id: int
    cluster_id: int
    path: str
    fingerprint: str
    checkpoint: tuple[int, int, str, int, str, str]


class Extent(NamedTuple):
    """When the events ended that a log has given."""

    log_id: int
    ends: range
    several: bool  # whether they came from more than one line


_KNOWN = select(*logs.c[("id", "cluster_id", "path", "fingerprint", *_CHECKPOINT)])
_LATEST = _KNOWN.order_by(logs.c.id.desc()).limit(_MOST_TRIED)
_LIKE = _LATEST.where(logs.c.fingerprint == bindparam("fingerprint"))
_NAMED = _LATEST.where(logs.c.path == bindparam("path"))


def like(conn: Connection, fingerprint: str) -> list[KnownLog]:
    """The logs that begin with the same record."""
    return [_known(row) for row in conn.execute(_KNOWN.where(logs.c.fingerprint == fingerprint))]


def latest_like(conn: Connection, fingerprint: str) -> list[KnownLog]:
    """The latest of them."""
    return [_known(row) for row in conn.execute(_LIKE, {"fingerprint": fingerprint})]


def named(conn: Connection, path: str) -> list[KnownLog]:
    """The latest logs that were last read under this name."""
    return [_known(row) for row in conn.execute(_NAMED, {"path": path})]


def earlier_versions(conn: Connection, log_id: int) -> set[int]:
    """The logs that its file held before it, with the same first record."""
    later = logs.alias()
    same = (logs.c[name] == later.c[name] for name in ("fingerprint", "path", "cluster_id"))
    return set(
        conn.scalars(select(logs.c.id).where(later.c.id == log_id, logs.c.id < log_id, *same))
    )


def only_begun(conn: Connection, source_id: int) -> list[KnownLog]:
    """The latest with no whole record. Every per-job file is one, so not all."""
    query = _LATEST.where(logs.c.source_id == source_id, logs.c.position == 0).limit(10)
    return [_known(row) for row in conn.execute(query)]


def of_cluster(conn: Connection, cluster_id: int) -> dict[int, KnownLog]:
    query = _KNOWN.where(logs.c.cluster_id == cluster_id)
    return {row.id: _known(row) for row in conn.execute(query)}


def _known(row: Any) -> KnownLog:
    checkpoint = tuple(getattr(row, name) for name in _CHECKPOINT)
    return KnownLog(row.id, row.cluster_id, row.path, row.fingerprint, checkpoint)


def add(conn: Connection, checkpoint: tuple[Any, ...], **values: Any) -> int:
    """The checkpoint may lack its sums."""
    values |= dict(zip(_CHECKPOINT, checkpoint, strict=False))
    added: Any = conn.execute(insert(logs), values).inserted_primary_key
    return int(added[0])


def advance(
    conn: Connection, log_id: int, old: tuple[Any, ...], new: tuple[Any, ...], **values: Any
) -> bool:
    """False if the checkpoint is no longer `old`."""
    unmoved = (logs.c[name] == value for name, value in zip(_CHECKPOINT, old, strict=True))
    values |= dict(zip(_CHECKPOINT, new, strict=True))
    statement = update(logs).where(logs.c.id == log_id, *unmoved).values(values)
    return conn.execute(statement).rowcount == 1


def origin(conn: Connection, log_id: int) -> tuple[str, str, str]:
    """The log's last path, and the name and host of the source that read it."""
    query = select(logs.c.path, sources.c.name, sources.c.host).where(logs.c.id == log_id)
    path, name, host = conn.execute(query.join(sources, sources.c.id == logs.c.source_id)).one()
    return path, name, host


def extents(conn: Connection, ids: Collection[int]) -> list[Extent]:
    """Of those of these logs that have given events."""
    return _extents(conn, bulk.among(conn, spans.c.log_id, ids)) if ids else []


def overlapping(conn: Connection, cluster_id: int, ends: range) -> list[Extent]:
    """Of a cluster's logs with several events, some of which may have ended in the range."""
    own = exists().where(logs.c.id == spans.c.log_id, logs.c.cluster_id == cluster_id)
    near = spans.c.last_end >= ends.start, spans.c.first_end < ends.stop
    return _extents(conn, *near, spans.c.last_line > spans.c.first_line, own)


def _extents(conn: Connection, *conditions: ColumnElement[bool]) -> list[Extent]:
    query = select(
        spans.c.log_id,
        func.min(spans.c.first_end).label("first"),
        func.max(spans.c.last_end).label("last"),
        (func.max(spans.c.last_line) > func.min(spans.c.first_line)).label("several"),
    )
    rows = conn.execute(query.where(*conditions).group_by(spans.c.log_id))
    return [Extent(row.log_id, range(row.first, row.last + 1), bool(row.several)) for row in rows]


def forget_extent(conn: Connection, log_id: int) -> None:
    """The log has no events left."""
    conn.execute(delete(spans).where(spans.c.log_id == log_id))


def last_ends(conn: Connection) -> dict[int, int]:
    """By source: when the newest of its events ended, of those that are not pruned."""
    query = select(logs.c.source_id, func.max(spans.c.last_end)).group_by(logs.c.source_id)
    return dict(conn.execute(query.join(spans, spans.c.log_id == logs.c.id)).all())


def keep_head(conn: Connection, log_id: int, head: bytes) -> None:
    head = encode(erased.known(conn).prose(decode(head)))
    conn.execute(
        update(logs).where(logs.c.id == log_id).values(head=func.coalesce(logs.c.head, head))
    )


def files_of(conn: Connection, source_id: int) -> dict[str, str]:
    """By path: the signature that it had when read to its end."""
    query = select(files.c.path, files.c.signature).where(files.c.source_id == source_id)
    return dict(conn.execute(query).all())


def note_files(conn: Connection, source_id: int, signatures: Mapping[str, str]) -> None:
    rows = [{"path": path, "signature": signature} for path, signature in signatures.items()]
    bulk.put(conn, files, [row | {"source_id": source_id} for row in rows])


def forget_files(conn: Connection, source_id: int, paths: list[str]) -> None:
    if paths:
        gone = files.c.source_id == source_id, bulk.among(conn, files.c.path, paths)
        conn.execute(delete(files).where(*gone))
