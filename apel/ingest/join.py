"""Join BLAH lines with their jobs, whichever arrive first."""

from collections import Counter
from collections.abc import Iterable, Sequence
from operator import sub

from sqlalchemy import Connection

from apel.db import clusters, events, submissions
from apel.db.audit import BLAH, WITHDRAWN, Tally
from apel.db.clusters import Cluster
from apel.db.interned import Interned, identities_by_id
from apel.db.submissions import EARLY_S, LATE_S, Line
from apel.ingest.columns import Columns, without
from apel.model.events import Identity, Node
from apel.model.times import DAY_S


def with_submitter(identity: Identity, line: Identity) -> Identity:
    """A job's identity, with what a compute element said of it. The job's own token stays."""
    if line.ce_id and not (identity.issuer or identity.subject):
        identity = identity._replace(
            issuer=line.issuer,
            subject=line.subject,
            token_groups=identity.token_groups or line.token_groups,
        )
    return identity._replace(ce_dn=line.ce_dn, ce_fqan=line.ce_fqan, ce_id=line.ce_id)


def join_events(conn: Connection, interned: Interned, cluster_id: int, new: Columns) -> Columns:
    """Give events that are not stored yet the identities of the lines that wait for them."""
    if not (new["job"] and submissions.any_kept(conn)):
        return new
    jobs = submissions.spellings(new["job"])
    starts = map(sub, new["ended"], new["elapsed"])
    runs = zip(jobs, starts, new["ended"], new["identity_id"], strict=True)
    if not (lines := submissions.of_jobs(conn, jobs)):
        return new
    joiner = _Joiner(conn, interned, clusters.get(conn, cluster_id), lines)
    joined = new | {"identity_id": joiner.identities(runs)}
    if joiner.imported:
        blank = joiner.blank_node()
        nodes = enumerate(new["node_id"])
        joined["node_id"] = [blank if place in joiner.imported else node for place, node in nodes]
    return joined


def store_lines(
    conn: Connection, interned: Interned, cluster_id: int, new: Columns, now: int, overrule: bool
) -> Counter[Tally]:
    """Keep the lines, and join them with jobs that are stored. The caller locks all clusters."""
    logged, spelt = new["job"], submissions.spellings(new["job"])
    otherwise = [None if one == other else one for one, other in zip(logged, spelt, strict=True)]
    new = new | {"job": spelt, "logged_job": otherwise}
    kept = submissions.of_jobs(conn, set(spelt))
    known = {(line.job, line.time): line for line in kept if line.cluster_id == cluster_id}
    met, repeats, replaced = set(), set(), set()
    for index, key in enumerate(zip(spelt, new["time"], strict=True)):
        if key in met:
            repeats.add(index)
        elif old := known.get(key):
            if overrule and old.identity_id != new["identity_id"][index]:
                replaced.add(old)
            else:
                repeats.add(index)
        met.add(key)
    submissions.withdraw(conn, replaced)
    kept = [line for line in kept if line not in replaced]
    new = without(new, repeats)
    count = len(new["job"])
    new |= {"cluster_id": [cluster_id] * count, "read_day": [now // DAY_S] * count}
    submissions.insert(conn, new)
    if count and may_have_jobs(conn, new["time"]):
        added = map(Line._make, zip(*(new[name] for name in Line._fields), strict=True))
        _join_stored(conn, interned, set(new["job"]), [*kept, *added])
    counts = {"stored": count, "duplicate": len(repeats), WITHDRAWN: len(replaced)}
    return Counter({Tally(outcome, BLAH): number for outcome, number in counts.items()})


def may_have_jobs(conn: Connection, times: Sequence[int]) -> bool:
    """Whether any job is stored that lines of these times could join."""
    return events.any_since(conn, clusters.local(conn), min(times) - EARLY_S)


def _join_stored(conn: Connection, interned: Interned, jobs: set[str], lines: list[Line]) -> None:
    stored = submissions.runs_of(conn, jobs)
    for cluster in clusters.local(conn).values():
        unsealed = cluster.unsealed_from
        own = [each for each in stored if each.cluster_id == cluster.id and each.ended >= unsealed]
        if not own:
            continue
        runs = ((run.spelling, run.ended - run.elapsed, run.ended, run.identity_id) for run in own)
        joiner = _Joiner(conn, interned, cluster, lines)
        joined = zip(own, joiner.identities(runs), strict=True)
        changes = {run.key: new for run, new in joined if new != run.identity_id}
        events.set_ids(conn, "identity_id", changes)
        if imported := [own[place].key for place in joiner.imported]:
            events.set_ids(conn, "node_id", dict.fromkeys(imported, joiner.blank_node()))


class _Joiner:
    """Finds the latest line that fits each of a cluster's runs."""

    def __init__(
        self, conn: Connection, interned: Interned, cluster: Cluster, lines: Iterable[Line]
    ) -> None:
        self._conn, self._interned, self._cluster = conn, interned, cluster
        self.imported: set[int] = set()  # the places of the imported runs that found a line
        local = clusters.local(conn).values()
        fitting = {cluster.id, *(each.id for each in local if each.name in submissions.TYPES)}
        self._lines: dict[str, list[tuple[int, int]]] = {}
        for job, time, cluster_id, submitter in lines:
            if cluster_id in fitting:
                self._lines.setdefault(job, []).append((time, submitter))

    def identities(self, runs: Iterable[tuple[str, int, int, int]]) -> list[int]:
        """For each spelling, start, end and identity: the identity with its line."""
        pairs: list[tuple[int, int]] = []
        early = []
        cutover, lines = self._cluster.cutover, self._lines
        for job, started, ended, identity in runs:
            best = 0, 0
            if ended >= cutover:
                for line in lines.get(job, ()):
                    if started - LATE_S <= line[0] <= ended + EARLY_S and line > best:
                        best = line
            elif job in lines:
                early.append((len(pairs), job, ended))
            pairs.append((identity, best[1]))
        if early:
            self._join_imported(pairs, early)
        distinct = [pair for pair in set(pairs) if pair[1]]
        known = identities_by_id(self._conn, (number for pair in distinct for number in pair))
        merged = [with_submitter(known[own], known[submitter]) for own, submitter in distinct]
        numbers = self._interned.identities(self._conn, self._cluster.id, merged)
        ids = dict(zip(distinct, numbers, strict=True))
        return [ids.get(pair, pair[0]) for pair in pairs]

    def _join_imported(
        self, pairs: list[tuple[int, int]], early: list[tuple[int, str, int]]
    ) -> None:
        """They join only as APEL would have: a local job, by its end, with a DN and an FQAN."""
        submitters = {submitter for _, job, _ in early for _, submitter in self._lines[job]}
        known = identities_by_id(
            self._conn, submitters | {pairs[place][0] for place, _, _ in early}
        )
        for place, job, ended in early:
            own = known[pairs[place][0]]
            fitting = [
                (time, submitter)
                for time, submitter in self._lines[job]
                if time - EARLY_S <= ended < time + LATE_S
                and known[submitter].ce_dn
                and known[submitter].ce_fqan
            ]
            if fitting and not (own.ce_id or own.ce_dn or own.dn or own.fqan):
                pairs[place] = pairs[place][0], max(fitting)[1]
                self.imported.add(place)

    def blank_node(self) -> int:
        """An imported job's node only holds the score of local jobs, and the CE has its own."""
        return self._interned.nodes(self._conn, self._cluster.id, [Node()])[0]
