"""The multipliers for a Grid Engine cluster: qhost's now, or else the last that it gave."""

from functools import partial

from sqlalchemy import Engine

from apel.db import state
from apel.db.connect import transact
from apel.ingest.outcome import Outcome
from apel.model.errors import Unavailable
from apel.settings.sources import Source
from apel.sources import qhost


def current(
    engine: Engine, source: Source, cluster_id: int, log: str, outcome: Outcome
) -> qhost.Multipliers:
    if source.qhost == "off":
        return {}
    with engine.connect() as conn:
        kept = state.get(conn, state.multipliers_of(cluster_id))
    last = {host: (cpu, wall) for host, (cpu, wall) in (kept or {}).items()}
    try:
        # A host that has left the cluster may still have jobs in the log.
        found = last | qhost.ask(source.qhost, log, source.qhost_timeout)
    except Unavailable as error:
        text = (
            f"{error}; using {'multipliers of 1' if kept is None else 'the last multipliers seen'}"
        )
        if isinstance(error, qhost.NoQhost) and source.qhost == "auto" and kept is None:
            outcome.notes.append(f"warning: {text}")
        else:
            outcome.warn(text)
        return last
    if kept is None or found != last:
        transact(engine, partial(state.put, name=state.multipliers_of(cluster_id), value=found))
    return found
