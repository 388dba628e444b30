"""Decide which known log a file is, if any, and where to go on reading it."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from apel.db import clusters, logs
from apel.db.logs import KnownLog
from apel.model.errors import ConfigError
from apel.sources import sums
from apel.sources.log import Checkpoint, Log


class Resumption(NamedTuple):
    """Where a file's reading begins. With no `log_id`, the file is a new log."""

    log_id: int | None = None
    stored: Checkpoint = Checkpoint()  # as the database has it
    start: Checkpoint = Checkpoint()
    others: frozenset[int] = frozenset()  # the cluster's logs that begin with the same record
    earlier: Sequence[KnownLog] = ()  # those of them that this file held until it was rewritten
    namesakes: frozenset[int] = frozenset()  # logs of this name that begin with another record
    lines: int = 0  # how many the file had when it was last read


def resume(
    conn: Connection, log: Log, name: str, cluster: str, begun: Sequence[KnownLog], replace: bool
) -> Resumption:
    """`begun` are logs whose only record had no ending when it was read."""
    fingerprint = log.fingerprint
    alike, named = logs.latest_like(conn, fingerprint), logs.named(conn, name)
    if not (alike or named or begun):
        return Resumption()
    names = {each.id: each.name for each in clusters.local(conn).values()}

    def in_cluster(found: Sequence[KnownLog]) -> list[KnownLog]:
        return [known for known in found if names.get(known.cluster_id) == cluster]

    named, own = in_cluster(named), in_cluster(alike)
    versions = [known for known in named if known.fingerprint == fingerprint]  # the latest first
    found = Resumption(
        others=frozenset(known.id for known in own),
        namesakes=frozenset(known.id for known in named if known.fingerprint != fingerprint),
    )
    # A first record that was read unfinished has another fingerprint once it has grown.
    elsewhere = [known for known in own if known.path != name] if alike else in_cluster(begun)
    for known in sorted(versions[:1] + elsewhere, key=lambda known: -_checkpoint(known).seen):
        if log.continues(stored := _checkpoint(known), thorough=replace or known.path != name):
            start = stored._replace(position=0, line=0, state="", sums="") if replace else stored
            earlier = [each for each in versions if each.id != known.id]
            return found._replace(
                log_id=known.id,
                stored=stored,
                start=start,
                earlier=earlier,
                lines=stored.line + (stored.seen > stored.position),
            )
    if not own:
        for known in alike:
            _refuse_if_same(conn, log, known, names[known.cluster_id], cluster)
    # A hole may have filled in after the log was rotated, or have been in its first record.
    moved = (elsewhere if alike else []) + [known for known in named if known not in versions]
    holed = [known for known in moved if has_holes(known) and log.reaches(_checkpoint(known))]
    return found._replace(
        earlier=versions + holed, lines=_checkpoint(versions[0]).line if versions else 0
    )


def _checkpoint(known: KnownLog) -> Checkpoint:
    return Checkpoint(*known.checkpoint)


def has_holes(known: KnownLog) -> bool:
    return sums.has_holes(_checkpoint(known).sums)


def filled(found: Resumption) -> frozenset[int]:
    """After a reading: the earlier logs whose NULs have all become records."""
    return frozenset(
        known.id
        for known in (() if sums.has_holes(found.stored.sums) else found.earlier)
        if has_holes(known) and _checkpoint(known).seen <= found.stored.seen
    )


def _refuse_if_same(conn: Connection, log: Log, known: KnownLog, there: str, here: str) -> None:
    """Two servers' logs can begin with the same title or licence line, but not the same job."""
    if _begins_with_a_job(log) or (
        logs.extents(conn, [known.id]) and log.reaches(_checkpoint(known))
    ):
        raise ConfigError(
            f"this log was read into the cluster {there!r}, and would count twice in {here!r}; "
            f"use that name, or run `apel rename-cluster {there} {here}`"
        )


def _begins_with_a_job(log: Log) -> bool:
    parser = type(log.parser)(log.parser.options, log.head)
    for _, record in parser.records(log.head):
        try:
            outcome = parser.parse(record)
        except (ValueError, OverflowError):
            outcome = ""
        if record == log.first_record or not isinstance(outcome, str):
            return not isinstance(outcome, str)
    return False
