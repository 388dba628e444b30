"""Find the one job to which each parallel task or requeued run belongs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from sqlalchemy import Connection

from apel.db import events, queries
from apel.db.events import Key, Stored
from apel.db.queries import Selection
from apel.db.rows import RatedEvent
from apel.model.events import REQUEUED
from apel.model.times import DAY_S

_CLOCK_SLACK_S = 60
_MOST_REQUEUED_S = 90 * DAY_S  # an older run with the same id was another job
_LOOKED_UP_AT_ONCE = 100


def key(event: Stored | RatedEvent) -> Key:
    return event.cluster_id, event.ended, event.job, event.part, event.elapsed


def days_of_their_jobs(conn: Connection, day: int, cluster_ids: Sequence[int]) -> set[int]:
    """A part that arrives after its job changes the record on the job's day."""
    parts = events.parts_on(conn, cluster_ids, day)
    return {job.ended // DAY_S for _, job in _paired(conn, parts)}


def of_jobs(conn: Connection, jobs: Sequence[RatedEvent]) -> dict[Key, list[RatedEvent]]:
    """Parts come with their rates: a task is scaled by its own host's multipliers."""
    wanted = set(map(key, jobs))
    pairs = _paired(conn, events.parts_of(conn, (job.job for job in jobs)))
    job_of = {part: key(job) for part, job in pairs if key(job) in wanted}
    rated = {key(row): row for row in _with_rates(conn, sorted(job_of, key=key))}
    found = defaultdict(list)
    for part, job in job_of.items():
        if key(part) in rated:  # one stored a moment ago has no rate yet, and its day is dirty
            found[job].append(rated[key(part)])
    return found


def _paired(conn: Connection, parts: Sequence[Stored]) -> Iterator[tuple[Stored, Stored]]:
    """A rerun has the same id, and may start as soon as the run before it ends."""
    runs = defaultdict(list)
    for event in events.of_jobs(conn, (part.job for part in parts)) if parts else ():
        if not event.part:
            runs[event.cluster_id, event.job].append(event)
    for part in parts:
        fitting = [
            (distance, job)
            for job in runs[part.cluster_id, part.job]
            if (distance := _distance(part, job)) is not None
        ]
        if fitting:
            yield part, min(fitting)[1]


def _distance(part: Stored, job: Stored) -> tuple[bool, int] | None:
    """The least is the best: no clock has to be wrong, and then the nearest in time."""
    if part.part == REQUEUED:
        gap_s, most_s = job.started - part.ended, _MOST_REQUEUED_S
    else:
        gap_s, most_s = part.started - job.started, job.elapsed
    return (gap_s < 0, abs(gap_s)) if -_CLOCK_SLACK_S <= gap_s <= most_s else None


def _with_rates(conn: Connection, parts: Sequence[Stored]) -> Iterator[RatedEvent]:
    for start in range(0, len(parts), _LOOKED_UP_AT_ONCE):
        some = parts[start : start + _LOOKED_UP_AT_ONCE]
        where = {
            name: sorted({getattr(part, name) for part in some})
            for name in ("cluster_id", "job", "ended")
        }
        days = range(where["ended"][0] // DAY_S, where["ended"][-1] // DAY_S + 1)
        yield from queries.single_events(conn, Selection(days, where))
