"""Decide which known log a file is, if any, and where to go on reading it."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from apel.db import clusters, logs
from apel.db.logs import KnownLog
from apel.model.errors import ConfigError
from apel.sources.log import Checkpoint, Log


class Resumption(NamedTuple):
    log_id: int | None
    stored: Checkpoint  # as the database has it
    start: Checkpoint
    others: frozenset[int]  # the cluster's logs that begin with the same record


def resume(
    conn: Connection, log: Log, name: str, cluster: str, begun: Sequence[KnownLog], replace: bool
) -> Resumption:
    """`begun` are logs whose only record had no ending when it was read."""
    alike = logs.like(conn, log.fingerprint)
    names = {each.id: each.name for each in clusters.local(conn).values()} if alike or begun else {}
    others = frozenset(known.id for known in alike if names[known.cluster_id] == cluster)
    # A first record that was read unfinished has another fingerprint once it has grown.
    own = [known for known in alike or begun if names.get(known.cluster_id) == cluster]
    for known in own:
        if log.continues(stored := Checkpoint(*known.checkpoint)):
            start = stored._replace(position=0, line=0, state="") if replace else stored
            return Resumption(known.id, stored, start, others)
    if replace and alike and (edited := [known for known in own if known.path == name]):
        return Resumption(edited[0].id, Checkpoint(*edited[0].checkpoint), Checkpoint(), others)
    if not others:
        for known in alike:
            _refuse_if_same(conn, log, known, names[known.cluster_id], cluster)
    return Resumption(None, Checkpoint(), Checkpoint(), others)


def _refuse_if_same(conn: Connection, log: Log, known: KnownLog, there: str, here: str) -> None:
    """Two servers' logs can begin with the same title or licence line, but not the same job."""
    checkpoint = Checkpoint(*known.checkpoint)
    if _begins_with_a_job(log) or (logs.gave_events(conn, known.id) and log.continues(checkpoint)):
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
