"""Where each record went: the sources, and their counts by outcome."""

from collections import Counter
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, ColumnElement, Connection, cast, delete, func, select, update

from apel.db import bulk
from apel.db.schema import clusters, files, sources, tallies

OUTCOMES = ("stored", "duplicate", "skipped", "rejected")  # each record read has one
WITHDRAWN = "withdrawn"  # an event that a second reading replaced
LATE = "late"  # skipped as sealed on a first reading; kept apart until someone has seen it

# The reasons that stored and duplicate records have. A job has none.
PART = "usage that is no job"
BLAH = "BLAH line"


class Tally(NamedTuple):
    """What records are counted under."""

    outcome: str
    reason: str = ""
    month: int = 0  # 0 where a record has none


def source_id(
    conn: Connection, host: str, name: str, now: int, follows_site: bool, quiet_after_s: int
) -> int:
    """Record a source, as its settings now are."""
    settings = {"follows_site": follows_site, "quiet_after_s": quiet_after_s}
    query = select(sources).where(sources.c.host == host, sources.c.name == name)
    while not (row := conn.execute(query).first()):
        new = {"host": host, "name": name, "first_run": now, "last_run": now, "problem": ""}
        conn.execute(bulk.upsert(conn, sources).on_conflict_do_nothing(), new | settings)
    if (row.follows_site, row.quiet_after_s) != (follows_site, quiet_after_s):
        change_source(conn, row.id, **settings)
    return int(row.id)


def change_source(conn: Connection, source: int, **values: Any) -> None:
    conn.execute(update(sources).where(sources.c.id == source).values(values))


def retire_source(conn: Connection, name: str, host: str | None) -> int:
    """Stop watching a source. Its counts stay. Return how many there were of that name."""
    wanted = [sources.c.name == name, *([sources.c.host == host] if host else [])]
    conn.execute(delete(files).where(files.c.source_id.in_(select(sources.c.id).where(*wanted))))
    return conn.execute(update(sources).where(*wanted).values(quiet_after_s=0, problem="")).rowcount


def add_counts(conn: Connection, source: int, cluster_id: int, counts: Counter[Tally]) -> None:
    rows = [
        {"source_id": source, "cluster_id": cluster_id, "count": count, **tally._asdict()}
        for tally, count in counts.items()
        if count
    ]
    if rows:
        statement = bulk.upsert(conn, tallies)
        added = {"count": tallies.c.count + statement.excluded.count}
        conn.execute(statement.on_conflict_do_update(tallies.primary_key, set_=added), rows)


class SourceRow(NamedTuple):
    """A row of the table `sources`."""

    id: int
    host: str
    name: str
    follows_site: bool
    quiet_after_s: int
    first_run: int
    last_run: int
    last_job_at: int | None
    problem: str


class Count(NamedTuple):
    """How many of a source's records had one outcome, for one reason."""

    source_id: int
    cluster: str
    month: int
    outcome: str
    reason: str
    records: int


def all_sources(conn: Connection) -> list[SourceRow]:
    query = select(*sources.c[SourceRow._fields]).order_by(sources.c.host, sources.c.name)
    return list(map(SourceRow._make, conn.execute(query)))


def all_counts(conn: Connection) -> list[Count]:
    return _counts(conn, tallies.c.outcome != LATE)


def late_records(conn: Connection) -> list[Count]:
    """The records that came after their month was sealed, and that nobody has dismissed."""
    return _counts(conn, tallies.c.outcome == LATE)


def dismiss_late(conn: Connection) -> None:
    conn.execute(delete(tallies).where(tallies.c.outcome == LATE))


def _counts(conn: Connection, wanted: ColumnElement[bool]) -> list[Count]:
    keys = *tallies.c["source_id", "month", "outcome", "reason"], clusters.c.name.label("cluster")
    total = cast(func.sum(tallies.c.count), BigInteger).label("records")
    query = select(*keys, total).join(clusters, clusters.c.id == tallies.c.cluster_id)
    return [Count(**row._mapping) for row in conn.execute(query.where(wanted).group_by(*keys))]


def jobs_stored(conn: Connection, cluster_id: int, month: int) -> int:
    """How many jobs a cluster's month has, or had when it was pruned."""
    own = tallies.c.cluster_id == cluster_id, tallies.c.month == month, tallies.c.reason == ""
    signs = {"stored": 1, WITHDRAWN: -1}
    rows = conn.execute(select(tallies.c.outcome, tallies.c.count).where(*own))
    return sum(signs.get(outcome, 0) * count for outcome, count in rows)


def has_stored(conn: Connection, reason: str) -> bool:
    query = select(tallies.c.count).where(tallies.c.outcome == "stored", tallies.c.reason == reason)
    return conn.scalar(query.limit(1)) is not None


def clusters_fed(conn: Connection, host: str) -> list[tuple[str, bool, int]]:
    """For a host: each source's name, whether it takes the settings' site, and a cluster it fed."""
    query = (
        select(sources.c.name, sources.c.follows_site, tallies.c.cluster_id)
        .join(tallies, tallies.c.source_id == sources.c.id)
        .where(sources.c.host == host)
    )
    return [tuple(row) for row in conn.execute(query.distinct())]
