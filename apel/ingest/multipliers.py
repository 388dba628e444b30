"""The multipliers for a Grid Engine cluster: qhost's now, or else the last that it gave.

Jobs that are read before qhost has ever answered get its first answer.
"""

from functools import partial

from sqlalchemy import Connection, Engine

from apel.db import clusters, events, locks, state
from apel.db.connect import transact
from apel.db.interned import Interned, nodes_of
from apel.ingest.outcome import Outcome
from apel.model.errors import Unavailable
from apel.parsers.base import Options
from apel.parsers.formats.gridengine import GridEngineLines
from apel.settings.sources import Source
from apel.sources import qhost


def current(
    engine: Engine, source: Source, cluster_id: int, log: str, outcome: Outcome
) -> qhost.Multipliers:
    """`log` is a file's path, from which qhost may be found."""
    with engine.connect() as conn:
        kept = state.get(conn, state.multipliers_of(cluster_id))
        owed = owed_since(conn, cluster_id) is not None
    if source.qhost == "off":
        if owed:
            transact(engine, partial(state.put, name=clusters.owed_to(cluster_id), value=None))
        return {}
    last = {host: (cpu, wall) for host, (cpu, wall) in (kept or {}).items()}
    try:
        # A host that has left the cluster may still have jobs in the log.
        found = last | qhost.ask(source.qhost, log, source.qhost_timeout)
    except Unavailable as error:
        if kept is not None:
            outcome.warn(f"{error}; using the last multipliers seen")
        elif isinstance(error, qhost.NoQhost) and source.qhost == "auto" and not owed:
            outcome.notes.append(f"warning: {error}; using multipliers of 1")
        else:
            outcome.warn(f"{error}; using multipliers of 1 until it answers")
            transact(engine, partial(_owe, cluster_id=cluster_id))
        return last
    if kept is None or found != last:
        transact(engine, partial(_keep, cluster_id=cluster_id, found=found))
    return found


def owed_since(conn: Connection, cluster_id: int) -> int | None:
    """If qhost has only ever failed: the first end of the jobs that wait for its multipliers."""
    since: int | None = state.get(conn, clusters.owed_to(cluster_id))
    return since


def _owe(conn: Connection, cluster_id: int) -> None:
    if owed_since(conn, cluster_id) is None:
        state.put(conn, clusters.owed_to(cluster_id), (events.last_end(conn, cluster_id) or 0) + 1)


def _keep(conn: Connection, cluster_id: int, found: qhost.Multipliers) -> None:
    locks.clusters(conn, [cluster_id])
    state.put(conn, state.multipliers_of(cluster_id), found)
    if (since := owed_since(conn, cluster_id)) is None:
        return
    parser, old = GridEngineLines(Options(multipliers=found)), nodes_of(conn, cluster_id)
    new = Interned().nodes(conn, cluster_id, [parser.find_node(node.host) for node in old.values()])
    changes = {was: now for was, now in zip(old, new, strict=True) if was != now}
    ends = range(max(since, clusters.get(conn, cluster_id).open_from), 2**62)
    for day in events.by_day(conn, cluster_id, ends) if changes else ():
        scaled = {each.key: changes[each.node_id] for each in day if each.node_id in changes}
        events.set_ids(conn, "node_id", scaled)
    state.put(conn, clusters.owed_to(cluster_id), None)
