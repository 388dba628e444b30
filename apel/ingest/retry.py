"""Try rejected records again, with today's parsers and settings."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from sqlalchemy import Connection, Engine

from apel.db import audit, clusters, rejects, schema, state
from apel.db.audit import Tally
from apel.db.connect import transact
from apel.db.interned import Interned
from apel.ingest import batch, store
from apel.ingest.outcome import Outcome
from apel.model.errors import ConfigError
from apel.model.text import decode
from apel.parsers import registry
from apel.settings.sources import COMMAND_LINE, Source


def retry(engine: Engine, sources: Sequence[Source], ids: Sequence[int]) -> Outcome:
    """Store those of these rejects that can be read now, and keep the rest."""
    outcome, interned = Outcome(), Interned()
    by_name = {source.name: source for source in (Source(), *sources)}
    for number in ids:
        with engine.connect() as conn:
            rows = list(rejects.kept_records(conn, [number]))
        for row in rows:
            if source := by_name.get(row.source):
                outcome.add(_retry(engine, interned, row, source))
            else:  # its time zone or constraint would be missing, and the job stored wrongly
                advice = f"to try its rejects again, give the settings with [source:{row.source}]"
                outcome.problems.append(ConfigError(f"{row.path}: {advice}"))
    return outcome


def _retry(engine: Engine, interned: Interned, row: rejects.Reject, source: Source) -> Outcome:
    still = Outcome(Counter({Tally("rejected"): 1}))
    with engine.connect() as conn:
        cluster = clusters.named(conn, row.cluster)
        if not (cluster and row.whole):
            return still
        head = decode(rejects.head_of(conn, row.log_id))
        seen = (
            {} if source.qhost == "off" else state.get(conn, state.multipliers_of(cluster.id), {})
        )
    options = replace(source.options, multipliers=seen)
    task = batch.Task(
        registry.named(row.format), options, head, row.record, row.line - 1, row.state
    )
    parsed = batch.parse([task], source.submit_host, source.parallel)
    if parsed.rejects:
        if (reason := parsed.rejects[0].reason) != row.reason:
            transact(
                engine,
                partial(rejects.set_reason, table=schema.rejects, number=row.id, reason=reason),
            )
        return still

    def work(conn: Connection) -> Outcome:
        locked = store.lock(conn, cluster.id, parsed, set())
        interned.begin(conn)
        if not rejects.discard(conn, schema.rejects, [row.id]):
            return Outcome()  # another process got there first
        audit.add_counts(conn, row.source_id, cluster.id, Counter({Tally("rejected"): -1}))
        return store.store(
            conn, interned, row.source_id, locked, parsed, [row.log_id], int(time.time())
        )

    store.prepare(engine, cluster.id, parsed, set())
    outcome = transact(engine, work)
    interned.committed()
    if source.name == COMMAND_LINE and task.parser.type == "slurm" and outcome.total("stored"):
        outcome.warn(
            f"{row.path}: local times were taken as this machine's; "
            "for another zone, run `apel parse --replace --timezone ZONE` on it"
        )
    return outcome
