"""Build a reporting site's month from what it sent, counting each job once."""

from collections.abc import Iterable

from sqlalchemy import Connection

from apel.db import policies, received, totals
from apel.db.clusters import Cluster
from apel.db.received import ReceivedSummary
from apel.db.rows import RatedEvent, Total
from apel.messages.safe import compared
from apel.policy.attribution import Attribution
from apel.policy.normalisation import Normalisation

_STATED = ("submit_host", "dn", "vo", "vo_group", "vo_role", "infrastructure", "description")
_AS_SENT = (
    "cores", "nodes", "jobs", "first_end", "last_end", "normalised_wall_s", "normalised_cpu_s",
)  # fmt: skip


def rebuild_month(conn: Connection, cluster: Cluster, month: int, own: Iterable[Total]) -> None:
    """For each submit host: this database's own usage, or else summaries, or else jobs.

    Of summaries in several forms, the form last used counts.
    """
    site = compared("site", cluster.site)
    read_here = {host for its_site, host in map(origin, own) if its_site == site}
    rows = sorted(received.summaries_in_use(conn, cluster.id, month), key=lambda row: row.revision)
    forms = {_host(row.submit_host): row.family for row in rows}
    hosts = totals.submit_hosts_by_owner(conn, cluster.id, month)
    covered = read_here | forms.keys()
    left_out = [owner_id for owner_id, host in hosts.items() if _host(host) in covered]
    totals.rebuild_month(conn, cluster.id, month, left_out)

    rows = [
        row
        for row in rows
        if (host := _host(row.submit_host)) not in read_here and forms[host] == row.family
    ]
    stated = [
        Attribution(cluster.site, **{name: getattr(row, name) for name in _STATED}) for row in rows
    ]
    owner_ids = policies.attribution_ids(conn, stated)
    rate_ids = policies.normalisation_ids(
        conn, [Normalisation(row.benchmark, row.score) for row in rows]
    )
    added = (
        {name: getattr(row, name) for name in _AS_SENT}
        | {"owner_id": owner_id, "rate_id": rate_id, "gpu_ms": 0}
        | {"wall_ms": row.wall_s * 1000, "cpu_ms": row.cpu_s * 1000}
        for row, owner_id, rate_id in zip(rows, owner_ids, rate_ids, strict=True)
    )
    totals.add_to_month(conn, cluster.id, month, added)


def origin(row: Total | RatedEvent | ReceivedSummary) -> tuple[str, str]:
    """Usage of one origin and month is the same usage, in whatever form it came."""
    return compared("site", row.site), _host(row.submit_host)


def only_summarised(conn: Connection, cluster_id: int, month: int) -> set[tuple[str, str]]:
    """The origins for which a reporting site has sent summaries, and no single jobs."""
    with_jobs = set(map(_host, totals.submit_hosts_by_owner(conn, cluster_id, month).values()))
    rows = received.summaries_in_use(conn, cluster_id, month)
    return {origin(row) for row in rows if _host(row.submit_host) not in with_jobs}


def _host(submit_host: str) -> str:
    return compared("submit_host", submit_host)
