"""BLAH lines, kept for a while so that their jobs can find them."""

import string
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, Text, delete, exists, func, literal_column, or_, select

from apel.db import bulk, state
from apel.db.events import Key
from apel.db.schema import clusters, events, identities, logs, submissions
from apel.model.times import DAY_S

TYPES = ("blah", "arc")  # of the sources that give submissions; with no cluster, these are names
ANY_CLUSTER = "blah"  # the name that a BLAH source has when it is given none
KEPT_DAYS = 60
# Job ids come round again. A line's zone is unknown, and a job may wait long in the queue.
EARLY_S = DAY_S
LATE_S = 28 * DAY_S

_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_EXPIRED_ON = "BLAH lines expired on"


class Line(NamedTuple):
    """A submission, as far as joining needs it."""

    job: str
    time: int
    cluster_id: int
    identity_id: int


class Run(NamedTuple):
    """A stored event, as far as joining needs it."""

    spelling: str
    identity_id: int
    cluster_id: int
    ended: int
    job: str
    part: str
    elapsed: int

    @property
    def key(self) -> Key:
        return self.cluster_id, self.ended, self.job, self.part, self.elapsed


class Unmatched(NamedTuple):
    """A line that has found no job."""

    job: str
    time: int
    ce_dn: str
    ce_fqan: str
    ce_id: str
    path: str
    line: int


def spellings(jobs: Sequence[str]) -> Sequence[str]:
    """Job ids as they join: in lower case, and HTCondor's without the date, which ARC lacks."""
    whole = "".join(jobs)
    if "#" not in whole and whole == whole.lower():
        return jobs
    lower = map(str.lower, jobs) if whole.isascii() else (job.translate(_LOWER) for job in jobs)
    return [job.rstrip(string.digits) if job.count("#") > 1 else job for job in lower]


def spelling_sql(conn: Connection, job: str) -> str:
    """`spellings` for a column. An index holds this, so it has no parameters."""
    if conn.dialect.name == "postgresql":
        lower, has_date = f'lower({job} COLLATE "C")', f"{job} ~ '#.*#'"
    else:
        lower, has_date = f"lower({job})", f"{job} GLOB '*#*#*'"
    return f"(CASE WHEN {has_date} THEN rtrim({lower}, '0123456789') ELSE {lower} END)"


def any_kept(conn: Connection) -> bool:
    return conn.scalar(select(submissions.c.time).limit(1)) is not None


def of_jobs(conn: Connection, spelt: Iterable[str]) -> list[Line]:
    query = select(*submissions.c[Line._fields]).where(bulk.among(conn, submissions.c.job, spelt))
    return list(map(Line._make, conn.execute(query).all()))


def runs_of(conn: Connection, spelt: Iterable[str]) -> list[Run]:
    """In any cluster. This reads every event unless the index of spellings exists."""
    spelling = literal_column(spelling_sql(conn, "events.job"), Text)
    query = select(spelling, *events.c[Run._fields[1:]]).where(bulk.among(conn, spelling, spelt))
    return list(map(Run._make, conn.execute(query).all()))


def insert(conn: Connection, columns: bulk.Columns) -> None:
    bulk.insert(conn, submissions, columns)


def withdraw(conn: Connection, lines: Iterable[Line]) -> None:
    keys = [(line.job, line.time, line.cluster_id) for line in lines]
    bulk.delete_rows(conn, submissions, ("job", "time", "cluster_id"), keys)


def expire(conn: Connection, today: int) -> None:
    """A line goes once the clock and the jobs that are stored both say that it is old.

    This reads every line, so it runs once a day.
    """
    if not any_kept(conn) or state.get(conn, _EXPIRED_ON) == today:
        return
    newest = select(func.max(events.c.ended)).where(events.c.cluster_id == clusters.c.id)
    query = select(clusters.c.id, clusters.c.name, newest.scalar_subquery().label("ended"))
    found = conn.execute(query.where(~clusters.c.remote)).all()
    of_all = max(row.ended or 0 for row in found)
    for row in found:
        ended = of_all if row.name in TYPES else row.ended or 0
        old = (
            submissions.c.read_day < today - KEPT_DAYS,
            submissions.c.time < ended - KEPT_DAYS * DAY_S,
        )
        conn.execute(delete(submissions).where(submissions.c.cluster_id == row.id, *old))
    state.put(conn, _EXPIRED_ON, today)


def unmatched(conn: Connection) -> Iterator[Unmatched]:
    job = exists().where(
        literal_column(spelling_sql(conn, "events.job"), Text) == submissions.c.job,
        or_(events.c.cluster_id == submissions.c.cluster_id, clusters.c.name.in_(TYPES)),
        events.c.ended >= submissions.c.time - EARLY_S,
        events.c.ended - events.c.elapsed <= submissions.c.time + LATE_S,
    )
    query: Any = (
        select(func.coalesce(submissions.c.logged_job, submissions.c.job).label("job"))
        .add_columns(*submissions.c["time", "line"], *identities.c["ce_dn", "ce_fqan", "ce_id"])
        .add_columns(logs.c.path)
        .select_from(submissions)
        .join(clusters, clusters.c.id == submissions.c.cluster_id)
        .join(identities, identities.c.id == submissions.c.identity_id)
        .join(logs, logs.c.id == submissions.c.log_id)
        .where(~job)
        .order_by(submissions.c.time)
    )
    for row in conn.execute(query.execution_options(yield_per=1000)):
        yield Unmatched(**row._mapping)
