"""The names that this site's own jobs have borne, and what the policy has made of them."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import BigInteger, Connection, cast, func, select

from apel.db import bulk
from apel.db.schema import clusters, identities, monthly_totals, nodes, owners

_OWN = ~clusters.c.remote


class Attributed(NamedTuple):
    """The jobs of one attribution."""

    id: int
    user: str
    group: str
    vo: str
    infrastructure: str
    publish: bool
    rules: str
    jobs: int


def attributed(conn: Connection, first_month: int) -> list[Attributed]:
    """From that month on, and only in months that a correction can still reach."""
    keys = owners.c[Attributed._fields[:-1]]
    query = (
        select(*keys, cast(func.sum(monthly_totals.c.jobs), BigInteger))
        .join_from(monthly_totals, owners, owners.c.id == monthly_totals.c.owner_id)
        .join(clusters, clusters.c.id == monthly_totals.c.cluster_id)
        .where(_OWN, monthly_totals.c.month >= clusters.c.sealed_before)
        .where(monthly_totals.c.month >= first_month)
        .group_by(*keys)
    )
    return list(map(Attributed._make, conn.execute(query)))


def issuers(
    conn: Connection, attribution_ids: Collection[int], routed: bool
) -> dict[str, set[int]]:
    """Each token issuer, with its attributions. `routed` prefers the token from before a CE."""
    query = select(*identities.c["owner_id", "issuer", "orig_issuer"]).distinct()
    found = defaultdict(set)
    for row in conn.execute(query.where(bulk.among(conn, identities.c.owner_id, attribution_ids))):
        if issuer := (routed and row.orig_issuer) or row.issuer:
            found[issuer].add(row.owner_id)
    return found


def attribution_values(conn: Connection, name: str) -> set[str]:
    """The values of one field of Attribution, under the policy in force."""
    used = select(identities.c.owner_id).join(clusters, clusters.c.id == identities.c.cluster_id)
    query = select(owners.c[name]).where(owners.c.id.in_(used.where(_OWN)))
    return set(conn.scalars(query.distinct()))


def identity_values(conn: Connection, name: str) -> set[str]:
    """The values of one field of Identity."""
    query = select(identities.c[name]).join(clusters, clusters.c.id == identities.c.cluster_id)
    return set(conn.scalars(query.where(_OWN).distinct()))


def hosts(conn: Connection) -> dict[str, set[str]]:
    """By cluster, and all in lower case."""
    query = select(clusters.c.name, nodes.c.host).join(nodes, nodes.c.cluster_id == clusters.c.id)
    found = defaultdict(set)
    for cluster, host in conn.execute(query.where(_OWN).distinct()):
        found[cluster.lower()].add(host.lower())
    return found
