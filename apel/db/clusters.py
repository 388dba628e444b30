"""The batch servers whose jobs are stored, and at a centre the sites that report."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, select, update

from apel.db import bulk, state, submissions
from apel.db.schema import clusters
from apel.model.errors import Unavailable
from apel.model.times import DAY_S, first_day

_ONE = select(clusters).where(clusters.c.id == bindparam("id"))


class Cluster(NamedTuple):
    """A row of the table `clusters`."""

    id: int
    name: str
    remote: bool
    site: str
    type: str
    cutover: int
    sealed_before: int
    formats: str
    heard_at: int | None

    @property
    def unsealed_from(self) -> int:
        """The first second whose events can still change."""
        return first_day(self.sealed_before) * DAY_S if self.sealed_before else 0

    @property
    def open_from(self) -> int:
        """The first second whose events the logs can still change."""
        return max(self.unsealed_from, self.cutover)


def owed_to(cluster_id: int) -> str:
    """The name in the state for the first end of the jobs that wait for qhost's multipliers."""
    return f"multipliers owed to cluster {cluster_id}"


def resized_of(cluster_id: int) -> str:
    """The name in the state for the first end of each job's resized rows."""
    return f"resized jobs of cluster {cluster_id}"


def by_id(conn: Connection, ids: Iterable[int] | None = None) -> dict[int, Cluster]:
    query = select(clusters).order_by(clusters.c.id)
    if ids is not None:
        query = query.where(bulk.among(conn, clusters.c.id, ids))
    return {row.id: Cluster(**row._mapping) for row in conn.execute(query)}


def get(conn: Connection, cluster_id: int) -> Cluster:
    if not (row := conn.execute(_ONE, {"id": cluster_id}).first()):
        raise Unavailable("a cluster has just been renamed; run this again")
    return Cluster(**row._mapping)


def local(conn: Connection) -> dict[int, Cluster]:
    """By id: the clusters whose logs are read here."""
    return {
        row.id: Cluster(**row._mapping)
        for row in conn.execute(select(clusters).where(~clusters.c.remote))
    }


def named(conn: Connection, name: str, remote: bool = False) -> Cluster | None:
    query = select(clusters).where(clusters.c.name == name, clusters.c.remote == remote)
    row = conn.execute(query).first()
    return Cluster(**row._mapping) if row else None


def ensure(conn: Connection, name: str, site: str, type: str, remote: bool = False) -> Cluster:
    """The site and the type count only if the cluster is new."""
    while not (cluster := named(conn, name, remote)):
        new = {"name": name, "remote": remote, "site": site, "type": type, "formats": ""}
        new |= {"cutover": 0, "sealed_before": state.get(conn, state.SEALED_BEFORE, 0)}
        conn.execute(bulk.upsert(conn, clusters).on_conflict_do_nothing(), new)
    return cluster


def enrol(conn: Connection, name: str, site: str, type: str) -> Cluster:
    """A cluster that was first named by its BLAH lines takes the type of its jobs."""
    cluster = ensure(conn, name, site, type)
    if cluster.type in submissions.TYPES and type not in submissions.TYPES:
        change(conn, cluster.id, type=type)
    return cluster


def change(conn: Connection, cluster_id: int, **values: Any) -> None:
    conn.execute(update(clusters).where(clusters.c.id == cluster_id).values(values))
