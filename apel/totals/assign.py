"""Give each identity its owner, and each node its bucket, under a policy."""

from sqlalchemy import Connection

from apel.db import clusters, policies
from apel.db.clusters import Cluster
from apel.model.events import Identity
from apel.policy.attribution import Attribution, Attributor, stated_attribution
from apel.policy.model import Policy
from apel.policy.normalisation import Bucket, Normaliser, changed_spans


def assign_attributions(conn: Connection, policy: Policy, new_only: bool) -> set[int]:
    """Return the owners that have lost an identity."""
    attribution, rating = Attributor(policy), Normaliser(policy)

    def decide(identity: Identity, cluster: Cluster) -> tuple[Attribution, str]:
        if cluster.remote:
            return stated_attribution(identity, cluster.site), ""
        owner = attribution.attribution(identity, cluster.name, cluster.site, cluster.type)
        return owner, rating.scope(owner.submit_host)

    lost = set()
    for page in policies.identity_pages(conn, new_only):
        known = clusters.by_id(conn)
        decided = [decide(identity, known[row.cluster_id]) for row, identity in page]
        ids = policies.attribution_ids(conn, [owner for owner, _ in decided])
        changed = [
            (row, owner_id, scope)
            for (row, _), owner_id, (_, scope) in zip(page, ids, decided, strict=True)
            if (row.owner_id, row.scope) != (owner_id, scope)
        ]
        policies.set_owners(conn, [(owner_id, scope, row.id) for row, owner_id, scope in changed])
        lost |= {row.owner_id for row, _, _ in changed}
    return lost - {None}


def assign_buckets(conn: Connection, policy: Policy, new_only: bool) -> set[tuple[int, int, int]]:
    """Return the rates that have lost a host, each with the days from and until which."""
    ratings = {False: Normaliser(policy), True: Normaliser(Policy())}  # a sender's score is its own
    moves: set[tuple[int, Bucket]] = set()
    for page in policies.node_pages(conn, new_only):
        known = clusters.by_id(conn)
        found = [
            (row, ratings[cluster.remote].bucket(node, cluster.name))
            for row, node in page
            for cluster in [known[row.cluster_id]]
        ]
        ids = policies.bucket_ids(conn, {bucket for _, bucket in found})
        changed = [(row, bucket) for row, bucket in found if row.bucket_id != ids[bucket]]
        policies.set_buckets(conn, [(ids[bucket], row.id) for row, bucket in changed])
        moves |= {(row.bucket_id, bucket) for row, bucket in changed if row.bucket_id}
    spans = [span for old, new in moves for span in changed_spans(policies.bucket(conn, old), new)]
    rate_ids = policies.normalisation_ids(conn, [span.rate for span in spans])
    return {(rate, span.since, span.until) for rate, span in zip(rate_ids, spans, strict=True)}
