"""The latest jobs that were skipped, so that one can be looked up with its reason."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, delete, func, or_, select

from apel.db import bulk
from apel.db.schema import clusters, logs, skips

MOST_KEPT = 100_000


class Skip(NamedTuple):
    """A row of the table."""

    job: str
    ended: int | None
    reason: str
    log_id: int
    line: int


class Skipped(NamedTuple):
    """A skipped job, and where its record is."""

    cluster: str
    job: str
    ended: int | None
    reason: str
    path: str
    line: int


def keep(conn: Connection, rows: Sequence[Skip]) -> None:
    if rows:
        bulk.insert_rows(conn, skips, Skip._fields, rows)
        last = select(func.max(skips.c.id)).scalar_subquery()
        conn.execute(delete(skips).where(skips.c.id <= last - MOST_KEPT))


def of_job(conn: Connection, job: str) -> list[Skipped]:
    """By its id, with or without its server or task. A repeat is given once."""
    query = (
        select(clusters.c.name.label("cluster"), logs.c.path)
        .add_columns(*skips.c["job", "ended", "reason", "line"])
        .select_from(skips)
        .join(logs, logs.c.id == skips.c.log_id)
        .join(clusters, clusters.c.id == logs.c.cluster_id)
        .where(
            or_(
                skips.c.job == job,
                *(skips.c.job.startswith(job + mark, autoescape=True) for mark in ".[_"),
                *(skips.c.job.contains(f"#{job}{mark}", autoescape=True) for mark in "#."),
            )
        )
        .order_by(skips.c.id)
    )
    found = (Skipped(**row._mapping) for row in conn.execute(query))
    return list(
        {(each.cluster, each.job, each.ended, each.reason): each for each in found}.values()
    )
