"""Queue every month that has changed since it was last queued."""

import json
import time
from collections.abc import Callable, Iterable
from dataclasses import asdict
from itertools import groupby
from typing import Any, NamedTuple

from sqlalchemy import Connection

from apel.db import audit, clusters, outbox, state, totals
from apel.db.queries import LAST_DAY
from apel.db.rows import Total
from apel.model.errors import ConfigError
from apel.model.times import DAY_S, add_months, days_of, first_day, month_of, month_text, time_text
from apel.settings.links import Publishing
from apel.totals.merge import only_summarised, origin
from apel.totals.summariser import summarise
from apel.unloader import batches, held, jobs, notes, parts, recount, summaries
from apel.unloader.choice import is_wanted, why_held
from apel.unloader.notes import Filled, Note
from apel.unloader.writer import Outgoing, Writer

_ASKED = "months asked for"
_ONLY_SUMMARIES = "sent only summaries, which cannot go on as single jobs; see `messages`"

# Gives the messages of the kinds of record that are not made from the totals.
PassOn = Callable[[Connection, Publishing, range | None], Iterable[Outgoing]]


class Again(NamedTuple):
    """What to send even if the centre has it. Summaries go for their whole months."""

    days: range
    empty: bool = False  # also each month that lies within them and has no usage


def partly_covered(conn: Connection, options: Publishing) -> dict[int, int]:
    """By cluster: its first month, unless that was imported or has been asked for."""
    if not options.covered_only:
        return {}
    local, asked = clusters.local(conn), state.get(conn, _ASKED, [])
    first = dict(sorted(totals.months(conn), reverse=True))
    return {
        cluster: month
        for cluster, month in first.items()
        if cluster in local and not local[cluster].cutover and month not in asked
    }


def partly_covered_text(cluster: str, month: int) -> Note:
    return Note(
        f"{month_text(month)} of {cluster} is not published, as its logs may cover only a part",
        f"read older logs, or ask for it with `apel send --month {month_text(month)}`",
        partial_month=True,
    )


def _state(conn: Connection, options: Publishing) -> Any:
    """If this changes, any month may have to."""
    chosen = asdict(options)
    del chosen["keep_days"], chosen["kinds"]
    return json.loads(json.dumps({"options": chosen, "partial": partly_covered(conn, options)}))


def is_needed(conn: Connection, options: Publishing) -> bool:
    """Whether `fill` would find anything to do."""
    changed = state.get(conn, state.PUBLISHING) != _state(conn, options)
    news = changed or totals.any_dirty_days(conn) or bool(outbox.unsent(conn))
    return news or recount.is_due(conn, int(time.time()))


def fill(
    conn: Connection, options: Publishing, again: Again | None = None, pass_on: PassOn | None = None
) -> Filled:
    """Queue what has changed, what is asked for `again`, and the counts that are due."""
    period = again.days if again else None
    summarise(conn)
    floor = max(options.first_month, state.get(conn, state.FORGOTTEN_BEFORE, 0))
    writer = Writer(conn, options)
    filled = Filled(held=writer.held)
    if "jobs" in options.kinds:
        notes.tell_of_filters(conn, options, filled)
    _resume_revisions(writer, filled)
    if recount.is_due(conn, writer.now):
        today = min(writer.now, outbox.newest_end(conn) or writer.now)
        outbox.expire(conn, today - options.keep_days * DAY_S)
    for message in pass_on(conn, options, period) if pass_on and options.forward_received else ():
        writer.add(message)
    if "jobs" not in options.kinds:
        return filled
    recounted = recount.take_months(conn, options, writer.now)
    asked = _asked(conn, again, floor) if again else set()
    if again and not (asked or writer.queued):
        raise ConfigError(
            "there is no usage in that time; `apel report` shows the months. "
            "If the centre is to have none either, add --empty"
        )
    known = clusters.by_id(conn) if options.forward_received else clusters.local(conn)
    days = asked | _changed_days(conn, options, list(known))
    by_month = {month: list(own) for month, own in groupby(sorted(days), month_of)}
    partial, months = partly_covered(conn, options), _months_with_anything(conn)
    for month in sorted(each for each in by_month.keys() | recounted if each >= floor):
        incomplete = {cluster for cluster, first in partial.items() if first == month}
        own = {day: day in asked for day in by_month.get(month, ())}
        writer.queued.clear()
        count, counts = None, summaries.Records()
        if own:
            filled.notes += [partly_covered_text(known[each].name, month) for each in incomplete]
            count, counts = _queue_usage(writer, filled, month, own, set(known), incomplete)
        whole_from = None
        if period and count is not None and any(own.values()) and not incomplete:
            whole_from = batches.whole_from(writer, filled, month, period, count)
        if writer.queued or counts or whole_from or month in recounted:
            gap = batches.gap_after(month, months, period)
            batches.close(writer, month, counts, count, whole_from, gap)
    # What is held back is tried, and named, again by the next run, while it can be mended.
    sealed_before = state.get(conn, state.SEALED_BEFORE, 0)
    held_months = {month for month, _ in writer.held if month >= sealed_before}
    outbox.set_unsent(conn, (day for day in days if month_of(day) in held_months))
    held.store(conn, writer.held)
    return filled


def _resume_revisions(writer: Writer, filled: Filled) -> None:
    """Revisions go on from the last, unless that was far ahead, which a 3.0 centre refuses."""
    conn, limit_s = writer.conn, writer.now + DAY_S
    writer.revision = outbox.last_revision(conn)
    if writer.revision >= limit_s * 1000 and outbox.newest_end(conn) < limit_s:
        filled.warnings.append(
            f"messages were queued at {time_text(writer.revision // 1000)}, which is ahead of this "
            "clock; if the clock is right, and the centre runs apel 3.0, run `apel send --all`"
        )
        writer.revision = outbox.last_revision(conn, below=limit_s * 1000)


def _queue_usage(
    writer: Writer,
    filled: Filled,
    month: int,
    days: dict[int, bool],
    cluster_ids: set[int],
    incomplete: set[int],
) -> tuple[int, summaries.Records]:
    """Each day comes with whether it was asked for. Return the month's jobs, and new counts."""
    by_jobs, asked = writer.options.by_jobs, any(days.values())
    _refuse_other_family(writer.conn, month, by_jobs)
    if by_jobs and month >= state.get(writer.conn, state.SEALED_BEFORE, 0):
        _queue_jobs(writer, days, sorted(cluster_ids - incomplete))
    elif by_jobs and asked:
        filled.notes.append(
            Note(f"{month_text(month)} is sealed, and has no single jobs left to send")
        )
    return _queue_totals(writer, filled, month, cluster_ids, incomplete, asked)


def _forwards_jobs(options: Publishing) -> bool:
    return options.forward_received and options.by_jobs


def adds_parts(conn: Connection, options: Publishing) -> bool:
    """Whether there is usage that is no job, and has to go into its job's record."""
    return options.by_jobs and audit.has_stored(conn, audit.PART)


def _changed_days(conn: Connection, options: Publishing, cluster_ids: list[int]) -> set[int]:
    days = outbox.unsent(conn)
    if state.get(conn, state.PUBLISHING) != (current := _state(conn, options)):
        state.put(conn, state.PUBLISHING, current)
        return days | _days_with_anything(conn, range(LAST_DAY))
    if adds_parts(conn, options):
        return days.union(*(parts.days_of_their_jobs(conn, day, cluster_ids) for day in days))
    return days


def _months_with_anything(conn: Connection) -> set[int]:
    sent = outbox.published_months(conn) | set(map(month_of, outbox.digest_bytes_by_day(conn)))
    return sent | {month for _, month in totals.months(conn)}


def _days_with_anything(conn: Connection, within: range) -> set[int]:
    """A month whose usage has no days, or is gone, is stood for by a day of its own."""
    months = {month for _, month in totals.months(conn)} | outbox.published_months(conn)
    firsts = {
        max(first_day(month), within[0]) for month in months if days_of(month)[-1] >= within[0]
    }
    days = totals.days(conn, within[0], within[-1]) | set(outbox.digest_bytes_by_day(conn, within))
    return days | {day for day in firsts if day in within}


def _asked(conn: Connection, again: Again, floor: int) -> set[int]:
    first, last = month_of(again.days[0]), month_of(again.days[-1])
    if last < floor:
        raise ConfigError(
            f"months before {month_text(floor)} are never sent: they lie before `first_month`, "
            "or their identities have been removed"
        )
    days = _days_with_anything(conn, again.days)
    if again.empty:
        months = map(days_of, set(map(month_of, again.days)))
        days |= {each[0] for each in months if each[0] in again.days and each[-1] in again.days}
    # A longer time is no request to replace a centre's full month with one covered in part.
    if days and first == last:
        state.put(conn, _ASKED, sorted({*state.get(conn, _ASKED, []), first}))
    return days


def _queue_jobs(writer: Writer, days: dict[int, bool], cluster_ids: list[int]) -> None:
    """Each day comes with whether it was asked for."""
    has_parts = adds_parts(writer.conn, writer.options)
    for day, asked in days.items() if cluster_ids else ():
        jobs.queue_day(writer, day, cluster_ids, has_parts, asked)


def _queue_totals(
    writer: Writer,
    filled: Filled,
    month: int,
    cluster_ids: set[int],
    incomplete: set[int],
    asked: bool,
) -> tuple[int, summaries.Records]:
    usage: list[Total] = []
    not_ours: list[Total] = []
    without_jobs = {
        (cluster_id, each)
        for cluster_id in (cluster_ids if _forwards_jobs(writer.options) else ())
        for each in only_summarised(writer.conn, cluster_id, month)
    }
    for row in totals.usage(writer.conn, month, cluster_ids):
        if not is_wanted(row, writer.options):
            continue
        if without_jobs and (row.cluster_id, origin(row)) in without_jobs:
            writer.held[month, f"{row.site} {_ONLY_SUMMARIES}"] += int(row.jobs)
        elif reason := why_held(row):
            writer.held[month, reason] += int(row.jobs)
        else:
            (not_ours if row.cluster_id in incomplete else usage).append(row)
    notes.tell_of_missing_cpu(writer.conn, filled, month, usage)
    return summaries.queue_month(writer, month, usage, not_ours, asked)


def _refuse_other_family(conn: Connection, month: int, by_jobs: bool) -> None:
    """An APEL centre cannot withdraw a job, and lets even a cancelled summary hide the jobs."""
    if by_jobs:
        other = any(row.kind != "sync" for row in outbox.published_in(conn, month).values())
    else:
        other = bool(outbox.digest_bytes_by_day(conn, days_of(month)))
    if other:
        sent = outbox.published_months(conn) | set(map(month_of, outbox.digest_bytes_by_day(conn)))
        raise ConfigError(
            f"{month_text(month)} was published as {'summaries' if by_jobs else 'single jobs'}, "
            "which an APEL centre cannot withdraw in favour of the other kind. Keep `messages` "
            f"until the month is over, then change it with "
            f"first_month = {month_text(add_months(max(sent), 1))}"
        )
