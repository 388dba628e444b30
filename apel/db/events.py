"""Store, find and withdraw events. The caller holds the cluster's lock."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    func,
    select,
)

from apel.db import bulk
from apel.db.schema import dirty_days, events, spans
from apel.model.times import DAY_S

Key = tuple[int, int, str, str, int]  # the table's primary key


class Stored(NamedTuple):
    """An event as its table holds it."""

    cluster_id: int
    ended: int
    job: str
    part: str
    elapsed: int
    identity_id: int
    node_id: int
    cores: int
    nodes: int
    gpus: int | None
    log_id: int
    line: int
    wall_ms: int
    cpu_ms: int | None
    rss_kib: int | None
    vmem_kib: int | None
    partial: bool
    merged: bool  # whether it holds values from more than one reading
    facts: tuple[Any, ...]  # the table's other columns, which storing only passes on

    @property
    def key(self) -> Key:
        return self.cluster_id, self.ended, self.job, self.part, self.elapsed

    @property
    def started(self) -> int:
        return self.ended - self.elapsed

    def differs_from(self, other: "Stored") -> bool:
        """Whether it says anything else of the job, wherever it was read."""
        return self._replace(log_id=other.log_id, line=other.line, merged=other.merged) != other


_KEY = events.primary_key.columns.keys()
_NAMED = tuple(name for name in Stored._fields if name != "facts")
_FACTS = tuple(column.name for column in events.c if column.name not in _NAMED)
COLUMNS = _NAMED + _FACTS


def insert(conn: Connection, columns: bulk.Columns) -> None:
    """Insert events of one cluster that are known to be new, and note their days as dirty."""
    if columns["ended"]:
        bulk.insert(conn, events, columns)
        days = {ended // DAY_S for ended in columns["ended"]}
        note_dirty(conn, [(columns["cluster_id"][0], day) for day in days])


def as_columns(rows: Sequence[Stored]) -> bulk.Columns:
    if not rows:
        return dict.fromkeys(COLUMNS, ())
    *named, facts = zip(*rows, strict=True)
    return dict(zip(COLUMNS, (*named, *zip(*facts, strict=True)), strict=True))


def as_rows(columns: bulk.Columns) -> list[Stored]:
    facts = zip(*(columns[name] for name in _FACTS), strict=True)
    return list(map(Stored._make, zip(*(columns[name] for name in _NAMED), facts, strict=True)))


def note_dirty(conn: Connection, days: Collection[tuple[int, int]]) -> None:
    """Tell the summariser of these clusters' days. Rows are only ever appended."""
    bulk.insert_rows(conn, dirty_days, ("cluster_id", "day"), days)


def ending_at(conn: Connection, cluster_id: int, ends: Sequence[int]) -> list[Stored]:
    """A log that goes on in time overlaps what is stored in one second at most."""
    if not ends:
        return []
    own = events.c.cluster_id == cluster_id
    near = events.c.ended.between(min(ends), max(ends))
    last = conn.scalar(select(func.max(events.c.ended)).where(own, near))
    if last is None:
        return []
    overlap = sorted({ended for ended in ends if ended <= last})
    return matching(conn, own, bulk.among(conn, events.c.ended, overlap))


def of_jobs(conn: Connection, jobs: Iterable[str], *also: ColumnElement[bool]) -> list[Stored]:
    """In any cluster. This reads every event unless the job index exists."""
    return matching(conn, bulk.among(conn, events.c.job, set(jobs)), *also)


def parts_of(conn: Connection, jobs: Iterable[str]) -> list[Stored]:
    return of_jobs(conn, jobs, events.c.part != "")


def parts_on(conn: Connection, cluster_ids: Iterable[int], day: int) -> list[Stored]:
    that_day = events.c.ended.between(day * DAY_S, (day + 1) * DAY_S - 1)
    return matching(
        conn, bulk.among(conn, events.c.cluster_id, cluster_ids), that_day, events.c.part != ""
    )


def any_id_holds(conn: Connection, cluster_id: int, text: str, ends: range) -> bool:
    query = select(events.c.ended).where(
        *within(cluster_id, ends),
        events.c.job.contains(text, autoescape=True),
    )
    return conn.scalar(query.limit(1)) is not None


def any_since(conn: Connection, cluster_ids: Iterable[int], time: int) -> bool:
    wanted = bulk.among(conn, events.c.cluster_id, cluster_ids), events.c.ended >= time
    return conn.scalar(select(events.c.ended).where(*wanted).limit(1)) is not None


def read_from(
    conn: Connection, cluster_id: int, log_id: int, first: int, last: int
) -> list[Stored]:
    """The events that these lines of a log gave."""
    earliest, latest = conn.execute(
        select(func.min(spans.c.first_end), func.max(spans.c.last_end)).where(
            spans.c.log_id == log_id, spans.c.last_line >= first, spans.c.first_line <= last
        )
    ).one()
    if earliest is None:
        return []
    return matching(
        conn,
        events.c.cluster_id == cluster_id,
        events.c.ended.between(earliest, latest),
        events.c.log_id == log_id,
        events.c.line.between(first, last),
    )


def note_span(conn: Connection, log_id: int, lines: Sequence[int], ends: Sequence[int]) -> None:
    """Say where `read_from` has to look."""
    span = log_id, min(lines), max(lines), min(ends), max(ends)
    bulk.insert_rows(conn, spans, spans.c.keys()[1:], [span])


def withdraw(conn: Connection, rows: Collection[Stored]) -> None:
    bulk.delete_rows(conn, events, _KEY, [row.key for row in rows])
    note_dirty(conn, {(row.cluster_id, row.ended // DAY_S) for row in rows})


def set_ids(conn: Connection, column: str, changes: Mapping[Key, int]) -> None:
    """Give events another `identity_id` or `node_id`."""
    bulk.update_rows(conn, events, [column], _KEY, [(new, *key) for key, new in changes.items()])
    note_dirty(conn, {(cluster_id, ended // DAY_S) for cluster_id, ended, _, _, _ in changes})


def within(cluster_id: int, ends: range) -> list[ColumnElement[bool]]:
    """The conditions for a cluster's events that ended in the range."""
    return [events.c.cluster_id == cluster_id, events.c.ended.between(ends.start, ends.stop - 1)]


def first_end(conn: Connection, cluster_id: int, ends: range) -> int | None:
    query: Select[int | None] = select(func.min(events.c.ended))
    return conn.scalar(query.where(*within(cluster_id, ends)))


def last_end(conn: Connection, cluster_id: int) -> int | None:
    query: Select[int | None] = select(func.max(events.c.ended))
    return conn.scalar(query.where(events.c.cluster_id == cluster_id))


def by_day(
    conn: Connection, cluster_id: int, ends: range, log_id: int | None = None
) -> Iterator[list[Stored]]:
    """The events of each day that has any, of one log or of all."""
    own = [] if log_id is None else [events.c.log_id == log_id]
    while ends and (first := first_end(conn, cluster_id, ends)) is not None:
        stop = min(ends.stop, (first // DAY_S + 1) * DAY_S)
        if day := matching(conn, *within(cluster_id, range(first, stop)), *own):
            yield day
        ends = range(stop, ends.stop)


def of_log(
    conn: Connection, cluster_id: int, ends: range, log_id: int, jobs: Iterable[str]
) -> list[Stored]:
    """The events of these jobs that one log gave."""
    return of_jobs(conn, jobs, *within(cluster_id, ends), events.c.log_id == log_id)


def matching(conn: Connection, *conditions: ColumnElement[bool]) -> list[Stored]:
    """The events that meet conditions on their table."""
    rows = conn.execute(select(*events.c[COLUMNS]).where(*conditions)).all()
    return as_rows(dict(zip(COLUMNS, zip(*rows, strict=True), strict=True))) if rows else []
