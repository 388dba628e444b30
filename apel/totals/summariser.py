"""Rebuild the totals of the days that writers have noted as dirty."""

import time
from collections.abc import Container, Iterable

from sqlalchemy import Connection

from apel.db import clusters, days, locks, outbox, policies, totals
from apel.db.rows import Total
from apel.model.times import month_of
from apel.totals import assign, merge
from apel.totals.summaries import summaries

_LOCAL = 0  # the summaries of all local clusters stand together


def summarise(conn: Connection) -> None:
    """Take the dirty days first. Whatever is committed after that is left for the next time."""
    locks.summariser(conn)
    dirty_days = totals.take_dirty_days(conn)
    if not dirty_days:
        return
    policy = policies.in_force(conn)
    assign.assign_attributions(conn, policy, new_only=True)
    assign.assign_buckets(conn, policy, new_only=True)
    known = clusters.by_id(conn)
    dirty_days = {(cluster, day) for cluster, day in dirty_days if cluster in known}
    # A sealed day has no events to rebuild it from.
    days.rebuild(
        conn, [(c, day) for c, day in dirty_days if month_of(day) >= known[c].sealed_before]
    )
    days.rebuild_overview(conn, dirty_days)
    rebuild_months(conn, months_of(dirty_days))
    outbox.note_unsent(conn, {day for _, day in dirty_days})


def months_of(changed: days.Days) -> set[tuple[int, int]]:
    """The clusters' months in which these days lie."""
    return {(cluster, month_of(day)) for cluster, day in changed}


def rebuild_months(
    conn: Connection, changed: Iterable[tuple[int, int]], ready: Container[tuple[int, int]] = ()
) -> None:
    """Each is a cluster and a month. Those that are `ready` need only their summaries."""
    known, changed = clusters.by_id(conn), set(changed)
    totals.note_change(conn)
    local = {number for number, cluster in known.items() if not cluster.remote}
    for month in sorted({month for _, month in changed}):
        dirty = {cluster for cluster, each in changed if each == month}
        for cluster_id in dirty & local:
            if (cluster_id, month) not in ready:
                totals.rebuild_month(conn, cluster_id, month)
        own = totals.usage(conn, month, local) if local else []
        if dirty & local:
            _store_summaries(conn, _LOCAL, month, own)
            dirty |= known.keys()  # what is read here takes the place of what was received
        for cluster_id in dirty - local:
            merge.rebuild_month(conn, known[cluster_id], month, own)
            _store_summaries(conn, cluster_id, month, totals.usage(conn, month, [cluster_id]))


def _store_summaries(conn: Connection, cluster_id: int, month: int, usage: Iterable[Total]) -> None:
    rows = [
        (summary, family != "plain")
        for family in ("plain", "normalised-v0.4")
        for summary in summaries(usage, month, family)
    ]
    totals.replace_summaries(conn, cluster_id, month, rows, int(time.time()))
