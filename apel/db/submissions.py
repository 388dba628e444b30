"""BLAH lines, kept for a while so that their jobs can find them."""

from collections.abc import Iterable, Iterator
from typing import Any

from sqlalchemy import Connection, Row, delete, exists, or_, select

from apel.db import bulk, state
from apel.db.schema import clusters, events, identities, logs, submissions
from apel.model.times import DAY_S

ANY_CLUSTER = "blah"  # the name that a BLAH source has when it is given none
KEPT_DAYS = 60
# Job ids come round again. A line's zone is unknown, and a job may wait long in the queue.
EARLY_S = DAY_S
LATE_S = 28 * DAY_S

Line = tuple[str, int, int, int]  # job, time, cluster id, identity id


def any_kept(conn: Connection) -> bool:
    return conn.scalar(select(submissions.c.time).limit(1)) is not None


def of_jobs(conn: Connection, jobs: Iterable[str]) -> list[Line]:
    query = select(*submissions.c["job", "time", "cluster_id", "identity_id"])
    rows: Any = conn.execute(query.where(bulk.among(conn, submissions.c.job, jobs))).all()
    return rows  # type: ignore[no-any-return]


def insert(conn: Connection, columns: bulk.Columns) -> None:
    bulk.insert(conn, submissions, columns)


def expire(conn: Connection, today: int) -> None:
    """This reads every line, so it runs once a day."""
    if any_kept(conn) and state.get(conn, "BLAH lines expired on") != today:
        conn.execute(delete(submissions).where(submissions.c.read_day < today - KEPT_DAYS))
        state.put(conn, "BLAH lines expired on", today)


def unmatched(conn: Connection) -> Iterator[Row[Any]]:
    job = exists().where(
        events.c.job == submissions.c.job,
        or_(events.c.cluster_id == submissions.c.cluster_id, clusters.c.name == ANY_CLUSTER),
        events.c.ended >= submissions.c.time - EARLY_S,
        events.c.ended - events.c.elapsed <= submissions.c.time + LATE_S,
    )
    query = (
        select(submissions, logs.c.path, *identities.c["ce_dn", "ce_fqan", "ce_id"])
        .join(clusters, clusters.c.id == submissions.c.cluster_id)
        .join(identities, identities.c.id == submissions.c.identity_id)
        .join(logs, logs.c.id == submissions.c.log_id)
        .where(~job)
        .order_by(submissions.c.time)
    )
    yield from conn.execute(query.execution_options(yield_per=1000))
