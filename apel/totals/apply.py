"""Put what the settings propose into force, and rebuild what that changes."""

import getpass
import os
import socket
import time
from functools import partial
from typing import NamedTuple

from sqlalchemy import Connection, Engine

from apel.db import audit, clusters, locks, outbox, policies, totals
from apel.db.connect import transact
from apel.model.text import storable
from apel.policy.model import Policy, differences
from apel.settings.model import Settings
from apel.settings.sources import COMMAND_LINE
from apel.totals import assign, moves
from apel.totals.erase_policy import proposable
from apel.totals.summariser import summarise

UNAPPLIED = (
    "the settings differ from the policy in force; see `apel policy plan`, then `apel policy apply`"
)


class Proposal(NamedTuple):
    """What `apel policy apply` would put into force."""

    policy: Policy
    sites: dict[int, str]  # clusters that would move, and where to
    changes: list[str]  # empty if the settings agree with what is in force

    def changes_messages(self, in_force: Policy) -> bool:
        """Prices, watts, carbon and departments never do."""
        return bool(self.sites) or in_force.for_messages != self.policy.for_messages


def proposed(conn: Connection, settings: Settings) -> Proposal:
    """What these settings propose, against the policy in force."""
    in_force = policies.in_force(conn)
    return _proposal(conn, in_force, settings.policy or in_force, _sites(conn, settings))


def _proposal(
    conn: Connection, in_force: Policy, policy: Policy, sites: dict[int, str]
) -> Proposal:
    known, policy = clusters.local(conn), proposable(conn, policy, in_force)
    moves = [
        f"moved the cluster {known[number].name} from {known[number].site or 'no site'} to {site}"
        for number, site in sites.items()
    ]
    return Proposal(policy, sites, differences(in_force, policy) + moves)


def _sites(conn: Connection, settings: Settings) -> dict[int, str]:
    """Settings speak for the clusters that they name or have fed, and for those with no site."""
    known = clusters.local(conn)
    by_source = {source.name: source.site or settings.site for source in settings.sources}
    by_name = {source.cluster or source.type: by_source[source.name] for source in settings.sources}
    wanted = {number: settings.site for number, cluster in known.items() if not cluster.site}
    for name, follows_site, number in audit.clusters_fed(conn, socket.gethostname()):
        if name in by_source or (name == COMMAND_LINE and follows_site):
            wanted[number] = by_source.get(name, settings.site)
    wanted |= {each.id: by_name[each.name] for each in known.values() if each.name in by_name}
    return {
        number: site
        for number, site in wanted.items()
        if site and number in known and site != known[number].site and known[number].type != "blah"
    }


def apply(conn: Connection, proposal: Proposal) -> set[int]:
    """Put it into force, and return the days whose totals changed."""
    summarise(conn)
    in_force = policies.in_force(conn)
    stale_from = _first_new_day(in_force, proposal.policy)
    policies.record(conn, proposal.policy, int(time.time()), _who(), proposal.changes)
    if stale_from is not None:
        policies.store_series(conn, proposal.policy.carbon)
    for cluster_id, site in proposal.sites.items():
        clusters.change(conn, cluster_id, site=site)
    attributions, scopes = assign.assign_attributions(conn, proposal.policy, new_only=False)
    buckets = assign.assign_buckets(conn, proposal.policy, new_only=False)
    days = moves.follow(conn, attributions, moves.of_rates(conn, buckets, scopes), stale_from)
    if proposal.changes_messages(in_force):
        outbox.note_unsent(conn, days)
    return days


def _first_new_day(old: Policy, new: Policy) -> int | None:
    """The first on which their carbon series differ."""
    these, those = (
        {(entry.name, *value) for entry in each.carbon for value in entry.series}
        for each in (old, new)
    )
    return min((since // 24 for _, since, _, _ in these ^ those), default=None)


def _who() -> str:
    try:
        user = os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        user = str(os.getuid())
    return storable(f"{user}@{socket.gethostname()}")


def _harmless(conn: Connection, settings: Settings) -> Proposal:
    """The part of a proposal that cannot rewrite anything published."""
    in_force, known = policies.in_force(conn), clusters.local(conn)
    first = settings.policy and in_force == Policy() and not outbox.any_published(conn)
    policy = settings.policy if first and settings.policy else in_force
    unplaced = any(not cluster.site for cluster in known.values())
    sites = _sites(conn, settings) if unplaced else {}
    return _proposal(
        conn, in_force, policy, {n: site for n, site in sites.items() if not known[n].site}
    )


def settle_in(conn: Connection, settings: Settings) -> None:
    """Apply a first policy, and give a site to clusters that have none."""
    locks.summariser(conn)
    if (proposal := _harmless(conn, settings)).changes:
        apply(conn, proposal)


def settle(engine: Engine, settings: Settings) -> None:
    """As `settle_in`, in a transaction that is begun only if there is something to do."""
    with engine.connect() as conn:
        needed = _harmless(conn, settings).changes
    if needed:
        transact(engine, partial(settle_in, settings=settings))


def refresh(engine: Engine, settings: Settings) -> None:
    """Bring the totals up to date. If they are, nothing is written."""
    settle(engine, settings)
    with engine.connect() as conn:
        needed = totals.any_dirty_days(conn)
    if needed:
        transact(engine, summarise)
