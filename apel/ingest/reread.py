"""Take back what some lines of a log gave before, as they are read again."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from apel.db import events, rejects
from apel.db.events import Stored
from apel.db.interned import Interned, identities_by_id, nodes_by_id
from apel.ingest.columns import Columns
from apel.ingest.join import with_submitter


class Lines(NamedTuple):
    log_id: int
    first: int
    last: int


class Rereading(NamedTuple):
    lines: Sequence[Lines] = ()
    overrule: bool = False  # whether these records also win their conflicts with other logs
    keep_multipliers: bool = False  # today's qhost says nothing about the day when a job ran


def withdraw(
    conn: Connection, interned: Interned, cluster_id: int, new: Columns, how: Rereading, since: int
) -> tuple[Columns, list[Stored]]:
    """Return the new events, with what only the old ones knew, and the old ones that are gone.

    An event that has not changed stays, and is then found to be a duplicate.
    """
    old: list[Stored] = []
    for lines in how.lines:
        rejects.clear_lines(conn, *lines)
        old += [each for each in events.read_from(conn, cluster_id, *lines) if each.ended >= since]
    fresh = events.as_rows(new)
    if how.overrule:
        old += _overruled(conn, cluster_id, fresh, how.lines)
    fresh = _with_what_was_known(conn, interned, cluster_id, fresh, old, how.keep_multipliers)
    gone = list(set(old) - set(fresh))
    events.withdraw(conn, gone)
    return dict(events.as_columns(fresh)), gone


def _overruled(
    conn: Connection, cluster_id: int, fresh: list[Stored], lines: Sequence[Lines]
) -> list[Stored]:
    """The same events from further on in a file that has been edited, or unlike from elsewhere."""
    by_key = {event.key: event for event in fresh}
    last = {each.log_id: each.last for each in lines}
    found = []
    for stored in events.ending_at(conn, cluster_id, [event.ended for event in fresh]):
        if event := by_key.get(stored.key):
            unlike = (event.wall_ms, event.cpu_ms) != (stored.wall_ms, stored.cpu_ms)
            if stored.line > last[stored.log_id] if stored.log_id in last else unlike:
                found.append(stored)
    return found


def _with_what_was_known(
    conn: Connection,
    interned: Interned,
    cluster_id: int,
    fresh: list[Stored],
    old: list[Stored],
    keep_multipliers: bool,
) -> list[Stored]:
    """BLAH lines expire, and hosts change."""
    by_key = {event.key: event for event in old}
    by_place = {(event.log_id, event.line, event.job): event for event in old}
    pairs = [
        (
            event,
            by_key.get(event.key) or by_place.get((event.log_id, event.line, event.job), event),
        )
        for event in fresh
    ]
    who = list({(new.identity_id, was.identity_id) for new, was in pairs})
    known = identities_by_id(conn, (number for pair in who for number in pair))
    merged = [with_submitter(known[new], known[was]) for new, was in who]
    identity_ids = dict(zip(who, interned.identities(conn, cluster_id, merged), strict=True))
    nodes = nodes_by_id(conn, (event.node_id for pair in pairs for event in pair))
    return [
        new._replace(
            identity_id=identity_ids[new.identity_id, was.identity_id],
            node_id=(
                was
                if keep_multipliers and nodes[new.node_id].host == nodes[was.node_id].host
                else new
            ).node_id,
        )
        for new, was in pairs
    ]
