"""Store received jobs as events, so that a centre shares the site's totals, views and pruning."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import repeat
from operator import sub
from typing import Any

from sqlalchemy import Connection

from apel.db import events, received
from apel.db.audit import WITHDRAWN, Tally
from apel.db.clusters import Cluster
from apel.db.events import Stored
from apel.db.interned import Interned
from apel.ingest import columns
from apel.messages.records import Job
from apel.messages.rules import INT32
from apel.model.events import Identity, Node
from apel.model.text import all_storable, storable
from apel.model.times import DAY_S, month_of
from apel.policy.attribution import Attribution, stated_identity

_WHO = (
    "submit_host", "cluster", "queue", "user", "dn", "vo", "vo_group", "vo_role", "infrastructure",
    "description",
)  # fmt: skip


@lru_cache(maxsize=20_000)
def _identity(fqan: str, *who: str) -> Identity:
    stated: dict[str, Any] = dict(zip(_WHO, map(storable, who), strict=True))
    return stated_identity(Attribution(**stated), fqan)


@lru_cache(maxsize=20_000)
def _node(benchmark: str, score: Decimal | None) -> Node:
    return Node(scores="" if score is None else json.dumps({benchmark: float(score)}))


def store_jobs(
    conn: Connection,
    interned: Interned,
    cluster: Cluster,
    jobs: Sequence[Job],
    message_id: int,
    revision: int,
) -> Counter[Tally]:
    """A job is known by its site, id and end, and the newest revision of it counts."""
    counts: Counter[Tally] = Counter()
    since, taken = cluster.unsealed_from, []
    for line, job in enumerate(jobs, 1):
        if job.ended < since:  # not even its identity is kept, as that may have been removed
            counts[Tally("skipped", "sealed", month_of(job.ended // DAY_S))] += 1
        else:
            taken.append((line, job))
    new: dict[tuple[int, str], Stored] = {}
    for event in _as_events(conn, interned, cluster.id, message_id, taken):
        if (event.ended, event.job) in new:
            counts[columns.tally("duplicate", event)] += 1
        new[event.ended, event.job] = event
    counts.update(_make_way(conn, cluster.id, new, revision))
    added = dict(events.as_columns(list(new.values())))
    events.insert(conn, added)
    counts.update(columns.tallies("stored", added))
    return counts


def _as_events(
    conn: Connection,
    interned: Interned,
    cluster_id: int,
    message_id: int,
    jobs: Sequence[tuple[int, Job]],
) -> list[Stored]:
    """Each job comes with its place in the message."""
    if not jobs:
        return []
    lines, records = zip(*jobs, strict=True)
    job = dict(zip(Job._fields, zip(*records, strict=True), strict=True))
    who = list(map(_identity, job["fqan"], *(job[name] for name in _WHO)))
    made: dict[str, Iterable[Any]] = {
        "cluster_id": repeat(cluster_id),
        "job": all_storable(job["job"]),
        "part": repeat(""),
        "elapsed": [min(each, INT32) for each in map(sub, job["ended"], job["started"])],
        "identity_id": interned.identities(conn, cluster_id, who),
        "node_id": interned.nodes(
            conn, cluster_id, list(map(_node, job["benchmark"], job["score"]))
        ),
        "gpus": repeat(None),
        "log_id": repeat(message_id),
        "line": lines,
        "wall_ms": [seconds * 1000 for seconds in job["wall_s"]],
        "cpu_ms": [seconds * 1000 for seconds in job["cpu_s"]],
    }
    return list(
        map(Stored._make, zip(*map((job | made).__getitem__, Stored._fields), strict=False))
    )


def _make_way(
    conn: Connection, cluster_id: int, new: dict[tuple[int, str], Stored], revision: int
) -> Counter[Tally]:
    """Withdraw the stored jobs that `new` replaces, and drop from it those that are older."""
    alike = events.ending_at(conn, cluster_id, [ended for ended, _ in new])
    stored = [each for each in alike if (each.ended, each.job) in new]
    revisions = received.revisions(conn, (each.log_id for each in stored)) if stored else {}
    counts: Counter[Tally] = Counter()
    replaced = []
    for old in stored:
        if revisions[old.log_id] > revision:
            counts[columns.tally("duplicate", new.pop((old.ended, old.job)))] += 1
            continue
        # Even an equal one is replaced, so that it carries the newer revision.
        replaced.append(old)
        if new[old.ended, old.job]._replace(log_id=old.log_id, line=old.line) == old:
            counts.update({columns.tally("duplicate", old): 1, columns.tally("stored", old): -1})
        else:
            counts[columns.tally(WITHDRAWN, old)] += 1
    events.withdraw(conn, replaced)
    return counts
