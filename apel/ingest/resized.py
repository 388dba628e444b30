"""Count a resized Slurm job's earlier usage only where no later row of the job covers it.

Before Slurm 24.11 the later row keeps the job's first start. The two rows can come in any order.
"""

from collections import defaultdict
from collections.abc import Iterable

from sqlalchemy import Connection

from apel.db import clusters, events, state
from apel.db.clusters import Cluster
from apel.db.events import Stored
from apel.ingest import columns
from apel.ingest.columns import Columns
from apel.model.events import RESIZED

COVERED = "resized, and counted in the final row"


def covered(conn: Connection, cluster: Cluster, new: Columns) -> tuple[list[int], list[Stored]]:
    """The places of the new rows that are covered, and the stored rows that the new ones cover."""
    name = clusters.resized_of(cluster.id)
    first_ends: dict[str, int] = state.get(conn, name) or {}
    if RESIZED in new["part"]:
        first_ends = {job: end for job, end in first_ends.items() if end >= cluster.open_from}
        for job, part, ended in zip(new["job"], new["part"], new["ended"], strict=True):
            if part == RESIZED:
                first_ends[job] = min(ended, first_ends.get(job, ended))
        state.put(conn, name, first_ends)
    if not (jobs := first_ends.keys() & new["job"] if first_ends else set()):
        return [], []
    places = [index for index, job in enumerate(new["job"]) if job in jobs]
    fresh = events.as_rows(columns.only(new, places))
    since = max(cluster.open_from, min(first_ends[job] for job in jobs))
    stored = events.of_jobs(conn, jobs, *events.within(cluster.id, range(since, 2**62)))
    hidden = _hidden([*fresh, *stored])
    return (
        [place for place, event in zip(places, fresh, strict=True) if event.key in hidden],
        [event for event in stored if event.key in hidden],
    )


def _hidden(rows: Iterable[Stored]) -> set[events.Key]:
    runs = defaultdict(list)
    for row in rows:
        runs[row.job, row.started].append(row)
    return {
        row.key
        for run in runs.values()
        for row in run
        if row.part == RESIZED and _order(row) < max(map(_order, run))
    }


def _order(event: Stored) -> tuple[int, bool]:
    return event.ended, event.part != RESIZED
