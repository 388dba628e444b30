"""Seal old months, drop their events and keep their totals; past an age, remove identities."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import Connection, Engine

from apel.db import clusters, interned, locks, outbox, policies, queries, retention, state, totals
from apel.db.connect import transact
from apel.db.queries import Selection
from apel.model.times import first_day, month_of, month_text
from apel.totals.summariser import rebuild_months, summarise


class Plan(NamedTuple):
    """What a prune would do."""

    sealed: dict[int, int]  # jobs, by month
    forgotten: list[int]
    warnings: list[str]


def plan(conn: Connection, before: int, identities_before: int) -> Plan:
    known, done = clusters.by_id(conn), state.get(conn, state.FORGOTTEN_BEFORE, 0)
    jobs: Counter[int] = Counter()
    lacking, forgotten = set(), set()
    keys = "cluster_id", "month", "site"
    for row in queries.totals(conn, keys, Selection(range(first_day(before)))):
        if row.month >= known[row.cluster_id].sealed_before:
            jobs[row.month] += int(row.jobs)
            if row.score is None and not known[row.cluster_id].remote:
                lacking.add((row.month, "benchmark"))
            if not row.site:
                lacking.add((row.month, "site"))
        if done <= row.month < identities_before:
            forgotten.add(row.month)
    warnings = [
        f"{month_text(month)} has usage with no {what}, which can then never be sent"
        for month, what in sorted(lacking)
    ]
    warnings += [
        f"{month_text(month)} has changes that would never be sent; run `apel send` first"
        for month in sorted(_stranded(conn, set(jobs), forgotten))
    ]
    return Plan(dict(sorted(jobs.items())), sorted(forgotten), warnings)


def _stranded(conn: Connection, sealed: set[int], forgotten: set[int]) -> set[int]:
    """Summaries outlast the events, and single jobs do not. Nothing outlasts the identities."""
    if not outbox.any_published(conn):
        return set()
    unsent = set(map(month_of, outbox.unsent(conn)))
    waiting = {message.month for message in outbox.listed(conn, waiting_only=True)}
    single = unsent & sealed if outbox.digest_bytes_by_day(conn) else set()
    return single | ((unsent | waiting) & forgotten)


def prune(
    engine: Engine,
    before: int,
    identities_before: int,
    others: Callable[[Connection, int, int], None],
    archive: Callable[[int], None] | None = None,
) -> None:
    """Each step can be repeated, so a prune that was cut off is finished by running it again.

    `archive` is given each month once it is sealed, and before its events go. `others` prunes
    what a centre has beside jobs.
    """
    months = transact(engine, partial(_seal, before=before))
    with engine.connect() as conn:
        cluster_ids = list(clusters.by_id(conn))
    for month in months:
        if archive:
            archive(month)
        transact(engine, partial(retention.drop_events, cluster_ids=cluster_ids, month=month))

    def drop_the_rest(conn: Connection) -> None:
        locks.all_clusters(conn)
        retention.drop_traces(conn, before)
        others(conn, before, identities_before)

    transact(engine, drop_the_rest)
    if identities_before:
        transact(engine, partial(_forget, before=identities_before))
        retention.overwrite_free_space(engine)


def _seal(conn: Connection, before: int) -> list[int]:
    """With the writers stopped, the totals take in every event before they become final."""
    locks.summariser(conn)
    locks.all_clusters(conn)
    summarise(conn)
    state.put(conn, state.SEALED_BEFORE, max(before, state.get(conn, state.SEALED_BEFORE, 0)))
    for cluster in clusters.by_id(conn).values():
        clusters.change(conn, cluster.id, sealed_before=max(before, cluster.sealed_before))
    return sorted({month_of(day) for day in totals.days(conn, 0, first_day(before) - 1)})


def _forget(conn: Connection, before: int) -> None:
    locks.summariser(conn)
    locks.all_clusters(conn)
    done = state.get(conn, state.FORGOTTEN_BEFORE, 0)
    state.put(conn, state.FORGOTTEN_BEFORE, max(before, done))
    months = {(cluster, month) for cluster, month in totals.months(conn) if done <= month < before}
    blanks: dict[str, Any] = dict.fromkeys(retention.PERSONAL, "")
    for cluster_id, day in retention.days_with_people(conn, before):
        old = policies.attributions_by_id(conn, retention.owners_in(conn, cluster_id, day))
        nameless = policies.attribution_ids(
            conn, [owner._replace(**blanks) for owner in old.values()]
        )
        retention.replace_owners(conn, cluster_id, day, dict(zip(old, nameless, strict=True)))
        months.add((cluster_id, month_of(day)))
    retention.remove_personal_records(conn, before)
    rebuild_months(conn, months)
    retention.remove_unused_identities(conn)
    interned.spoil_caches(conn)
