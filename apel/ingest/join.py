"""Join BLAH lines with their jobs, whichever arrive first."""

from collections import Counter
from collections.abc import Iterable, Sequence
from operator import sub

from sqlalchemy import Connection

from apel.db import clusters, events, submissions
from apel.db.audit import BLAH, Tally
from apel.db.interned import Interned, identities_by_id
from apel.db.submissions import ANY_CLUSTER, EARLY_S, LATE_S, Line
from apel.ingest.columns import Columns, without
from apel.model.events import Identity
from apel.model.times import DAY_S


def with_submitter(identity: Identity, line: Identity) -> Identity:
    return identity._replace(ce_dn=line.ce_dn, ce_fqan=line.ce_fqan, ce_id=line.ce_id)


def join_events(conn: Connection, interned: Interned, cluster_id: int, new: Columns) -> Columns:
    """Give events that are not stored yet the identities of the lines that wait for them."""
    if not (new["job"] and submissions.any_kept(conn)):
        return new
    starts = map(sub, new["ended"], new["elapsed"])
    runs = zip(new["job"], starts, new["ended"], new["identity_id"], strict=True)
    lines = submissions.of_jobs(conn, new["job"])
    return new | {"identity_id": _joined(conn, interned, cluster_id, runs, lines)}


def store_lines(
    conn: Connection, interned: Interned, cluster_id: int, new: Columns, now: int
) -> Counter[Tally]:
    """Keep the lines, and join them with jobs that are stored. The caller locks all clusters."""
    kept = submissions.of_jobs(conn, set(new["job"]))
    known = {(job, time) for job, time, cluster, _ in kept if cluster == cluster_id}
    repeats = set()
    for index, key in enumerate(zip(new["job"], new["time"], strict=True)):
        if key in known:
            repeats.add(index)
        known.add(key)
    new = without(new, repeats)
    count = len(new["job"])
    new |= {"cluster_id": [cluster_id] * count, "read_day": [now // DAY_S] * count}
    submissions.insert(conn, new)
    if count and may_have_jobs(conn, new["time"]):
        added = zip(new["job"], new["time"], new["cluster_id"], new["identity_id"], strict=True)
        _join_stored(conn, interned, new["job"], [*kept, *added])
    return Counter({Tally("stored", BLAH): count, Tally("duplicate", BLAH): len(repeats)})


def may_have_jobs(conn: Connection, times: Sequence[int]) -> bool:
    return events.any_since(conn, clusters.local(conn), min(times) - EARLY_S)


def _join_stored(
    conn: Connection, interned: Interned, jobs: Sequence[str], lines: list[Line]
) -> None:
    stored = events.of_jobs(conn, jobs)
    for cluster in clusters.local(conn).values():
        unsealed = cluster.unsealed_from
        own = [each for each in stored if each.cluster_id == cluster.id and each.ended >= unsealed]
        runs = ((each.job, each.ended - each.elapsed, each.ended, each.identity_id) for each in own)
        joined = zip(own, _joined(conn, interned, cluster.id, runs, lines), strict=True)
        events.set_identities(
            conn, [(each, new) for each, new in joined if new != each.identity_id]
        )


def _joined(
    conn: Connection,
    interned: Interned,
    cluster_id: int,
    runs: Iterable[tuple[str, int, int, int]],
    lines: Iterable[Line],
) -> list[int]:
    """For each job, start, end and identity: the identity with the latest line that fits."""
    anywhere = clusters.named(conn, ANY_CLUSTER)
    fitting = {cluster_id, anywhere.id if anywhere else None}
    by_job: dict[str, list[tuple[int, int]]] = {}
    for job, time, cluster, submitter in lines:
        if cluster in fitting:
            by_job.setdefault(job, []).append((time, submitter))
    pairs = []
    for job, started, ended, identity in runs:
        best = 0, 0
        for line in by_job.get(job, ()):
            if started - LATE_S <= line[0] <= ended + EARLY_S and line > best:
                best = line
        pairs.append((identity, best[1]))
    distinct = [pair for pair in set(pairs) if pair[1]]
    known = identities_by_id(conn, (number for pair in distinct for number in pair))
    merged = [with_submitter(known[own], known[submitter]) for own, submitter in distinct]
    ids = dict(zip(distinct, interned.identities(conn, cluster_id, merged), strict=True))
    return [ids.get(pair, pair[0]) for pair in pairs]
