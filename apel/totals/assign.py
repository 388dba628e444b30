"""Give each identity its attribution, and each node its bucket, under a policy."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from apel.db import clusters, policies
from apel.db.clusters import Cluster
from apel.db.policies import Held
from apel.model.events import Identity
from apel.policy.attribution import Attribution, Attributor, stated_attribution
from apel.policy.departments import Departments
from apel.policy.model import FOREVER, Policy
from apel.policy.normalisation import Normaliser


class Move(NamedTuple):
    """From one day until another, some usage has the id `new` in place of `old`, or keeps it."""

    old: int
    since: int
    until: int
    new: int


def moves(before: Sequence[Held], after: Sequence[Held]) -> Iterator[Move]:
    """Both cover every day."""
    for old in before:
        for new in after:
            if (since := max(old.since, new.since)) < (until := min(old.until, new.until)):
                yield Move(old.id, since, until, new.id)


def assign_attributions(
    conn: Connection, policy: Policy, new_only: bool
) -> tuple[set[Move], set[tuple[str, str]]]:
    """Return what became of the attributions of local identities, and of their scopes."""
    attributor, normaliser = Attributor(policy), Normaliser(policy)
    departments = Departments(policy.departments)

    def decide(
        identity: Identity, cluster: Cluster
    ) -> tuple[list[tuple[int, int, Attribution]], str]:
        if cluster.remote:
            return [(0, FOREVER, stated_attribution(identity, cluster.site))], ""
        who = attributor.attribution(identity, cluster.name, cluster.site, cluster.type)
        spans = [(a, b, who._replace(department=name)) for a, b, name in departments.spans(who)]
        return spans, normaliser.scope(who)

    moved, scopes = set[Move](), set()
    for page in policies.identity_pages(conn, new_only):
        known = clusters.by_id(conn)
        decided = [decide(identity, known[row.cluster_id]) for row, identity in page]
        ids = iter(
            policies.attribution_ids(conn, [who for spans, _ in decided for *_, who in spans])
        )
        before, changed = policies.attributions_held(conn, [row for row, _ in page]), {}
        for (row, _), (spans, scope) in zip(page, decided, strict=True):
            held = [Held(since, until, next(ids)) for since, until, _ in spans]
            if (before[row.id], row.scope) != (held, scope):
                changed[row.id] = held, scope
            if before[row.id] and not known[row.cluster_id].remote:
                moved.update(moves(before[row.id], held))
                scopes.add((row.scope, scope))
        policies.set_attributions(conn, changed)
    return moved, scopes


def assign_buckets(conn: Connection, policy: Policy, new_only: bool) -> set[tuple[int, int]]:
    """Return the buckets that local nodes had, each with the one that they have."""
    normalisers = {
        False: Normaliser(policy),
        True: Normaliser(Policy()),
    }  # a sender's score is its own
    pairs = set()
    for page in policies.node_pages(conn, new_only):
        known = clusters.by_id(conn)
        found = [
            (row, normalisers[cluster.remote].bucket(node, cluster.name))
            for row, node in page
            for cluster in [known[row.cluster_id]]
        ]
        # Nodes share their buckets, which can be long to hash.
        distinct = {id(bucket): bucket for _, bucket in found}
        numbers = policies.bucket_ids(conn, set(distinct.values()))
        ids = {address: numbers[bucket] for address, bucket in distinct.items()}
        new = [(row, ids[id(bucket)]) for row, bucket in found]
        policies.set_buckets(conn, [(n, row.id) for row, n in new if row.bucket_id != n])
        pairs |= {
            (row.bucket_id, n)
            for row, n in new
            if row.bucket_id and not known[row.cluster_id].remote
        }
    return pairs
