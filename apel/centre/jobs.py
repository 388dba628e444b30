"""Store received jobs as events, so that a centre shares the site's totals, views and pruning."""

import json
import time
from collections import Counter
from collections.abc import Hashable, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any

from sqlalchemy import Connection

from apel.db import events, received
from apel.db.audit import Tally
from apel.db.clusters import Cluster
from apel.db.events import Stored
from apel.db.interned import Interned
from apel.ingest import store
from apel.ingest.batch import Batch, add_columns
from apel.ingest.columns import Columns
from apel.ingest.precedence import Precedence
from apel.messages.records import Job
from apel.messages.rules import INT32
from apel.model.events import Identity, Node
from apel.model.text import storable
from apel.policy.attribution import Attribution, stated_identity

_WHO = (
    "submit_host", "cluster", "queue", "user", "dn", "vo", "vo_group", "vo_role", "infrastructure",
    "description",
)  # fmt: skip
OLDER = "older"  # why a job that lost to a newer revision is a duplicate
_AS_SENT = ("job", "ended", "cores", "nodes", "rss_kib", "vmem_kib")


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
    """Store a message's jobs of one site, and return the counts."""
    rule = _NewestRevision(conn, interned, cluster, revision)
    return store.write(rule, _as_batch(jobs), [message_id], int(time.time())).counts


def _as_batch(jobs: Sequence[Job]) -> Batch:
    job = dict(zip(Job._fields, zip(*jobs, strict=True), strict=True))
    times = zip(job["started"], job["ended"], strict=True)
    made = {
        "started": [max(started, ended - INT32) for started, ended in times],
        "wall_ms": [seconds * 1000 for seconds in job["wall_s"]],
        "cpu_ms": [seconds * 1000 for seconds in job["cpu_s"]],
        "identity": list(map(_identity, job["fqan"], *(job[name] for name in _WHO))),
        "node": list(map(_node, job["benchmark"], job["score"])),
    }
    batch = Batch()
    as_sent = {name: job[name] for name in _AS_SENT}
    add_columns(batch, as_sent | made, lines=range(1, len(jobs) + 1), logs=[0] * len(jobs))
    return batch


class _NewestRevision(Precedence):
    """A job is known by its site, id and end, and the newest revision of it counts."""

    def __init__(
        self, conn: Connection, interned: Interned, cluster: Cluster, revision: int
    ) -> None:
        super().__init__(conn, interned, cluster)
        self._revision = revision
        self._revisions: dict[int, int] = {}

    def stored(self, new: Columns) -> list[Stored]:
        jobs = set(new["job"])
        found = events.ending_at(self.conn, self.cluster.id, new["ended"])
        if found := [event for event in found if event.job in jobs]:
            self._revisions = received.revisions(self.conn, (event.log_id for event in found))
        return found

    def run_of(self, event: Stored) -> Hashable:
        return event.ended, event.job

    def within_batch(self, event: Stored, earlier: Stored) -> Stored:
        return event if event.log_id == earlier.log_id else earlier

    def against_stored(self, event: Stored, stored: Stored) -> Stored:
        """Even an equal one is replaced, so that it carries the newer revision."""
        return stored if self._revisions[stored.log_id] > self._revision else event

    def replaces(self, kept: Stored, stored: Stored) -> bool:
        return kept.differs_from(stored)

    def why_duplicate(self, kept: Stored, stored: Stored) -> str:
        return OLDER if kept is stored else ""

    def is_conflict(self, event: Stored, kept: Stored) -> bool:
        return False
