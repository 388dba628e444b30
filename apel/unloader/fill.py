"""Queue every month that has changed since it was last queued."""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import asdict
from itertools import groupby
from typing import Any, NamedTuple

from sqlalchemy import Connection

from apel.db import audit, clusters, outbox, state, totals
from apel.db.queries import LAST_DAY
from apel.messages.kinds import KINDS
from apel.model.errors import ConfigError
from apel.model.times import add_months, days_of, first_day, month_of, month_text
from apel.settings.links import Publishing
from apel.totals.merge import only_summarised, origin
from apel.totals.summariser import summarise
from apel.unloader import jobs, parts, summaries
from apel.unloader.choice import is_wanted, why_held
from apel.unloader.writer import Outgoing, Writer

_ASKED = "months asked for"
_ONLY_SUMMARIES = "sent only summaries, which cannot go on as single jobs; see `messages`"

# Gives the messages of the kinds of record that are not made from the totals.
PassOn = Callable[[Connection, Publishing, range | None], Iterable[Outgoing]]


class Note(str):
    """Something to know about a send, which is no fault."""

    fact: str
    advice: str  # in terms of `apel` commands
    partial_month: bool  # it is about a month that logs may cover only in part

    def __new__(cls, fact: str, advice: str = "", *, partial_month: bool = False) -> "Note":
        note = super().__new__(cls, f"{fact}; {advice}" if advice else fact)
        note.fact, note.advice, note.partial_month = fact, advice, partial_month
        return note


class Filled(NamedTuple):
    """What filling the outbox has to tell."""

    held: Counter[tuple[int, str]]  # jobs, by month and reason
    notes: list[Note]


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
    return json.loads(
        json.dumps({"options": asdict(options), "partial": partly_covered(conn, options)})
    )


def is_needed(conn: Connection, options: Publishing) -> bool:
    changed = state.get(conn, state.PUBLISHING) != _state(conn, options)
    return changed or totals.any_dirty_days(conn) or bool(outbox.unsent(conn))


def fill(
    conn: Connection, options: Publishing, again: range | None = None, pass_on: PassOn | None = None
) -> Filled:
    """`again` are days to send even if the centre has them; summaries go for their whole months."""
    summarise(conn)
    floor = max(options.first_month, state.get(conn, state.FORGOTTEN_BEFORE, 0))
    sealed_before = state.get(conn, state.SEALED_BEFORE, 0)
    passed_on = 0
    for each in pass_on(conn, options, again) if pass_on and options.forward_received else ():
        passed_on = outbox.add(conn, *each, time.time_ns() // 10**6)
    asked = _asked(conn, again, floor) if again else set()
    if again and not (asked or passed_on):
        raise ConfigError("there is no usage in that time; `apel report` shows the months")
    known = clusters.by_id(conn) if options.forward_received else clusters.local(conn)
    days = asked | _changed_days(conn, options, list(known))
    writer, notes, partial = Writer(conn, options), [], partly_covered(conn, options)
    for month, its_days in groupby(sorted(days), month_of):
        if month < floor:
            continue
        incomplete = {cluster for cluster, first in partial.items() if first == month}
        notes += [partly_covered_text(known[cluster].name, month) for cluster in incomplete]
        own = {day: day in asked for day in its_days}
        _refuse_other_family(conn, month, _by_jobs(options))
        writer.last_id = None
        if _by_jobs(options) and month >= sealed_before:
            _queue_jobs(writer, own, sorted(known.keys() - incomplete))
        elif _by_jobs(options) and any(own.values()):
            notes.append(
                Note(f"{month_text(month)} is sealed, and has no single jobs left to send")
            )
        _queue_totals(writer, month, set(known), incomplete, any(own.values()))
    # What is held back is tried, and named, again by the next run, while it can be mended.
    held_months = {month for month, _ in writer.held if month >= sealed_before}
    outbox.set_unsent(conn, (day for day in days if month_of(day) in held_months))
    return Filled(writer.held, notes)


def _by_jobs(options: Publishing) -> bool:
    return KINDS[options.messages].family == "jobs"


def _forwards_jobs(options: Publishing) -> bool:
    return options.forward_received and _by_jobs(options)


def adds_parts(conn: Connection, options: Publishing) -> bool:
    """Whether there is usage that is no job, and has to go into its job's record."""
    return _by_jobs(options) and audit.has_stored(conn, audit.PART)


def _changed_days(conn: Connection, options: Publishing, cluster_ids: list[int]) -> set[int]:
    days = outbox.unsent(conn)
    if state.get(conn, state.PUBLISHING) != (current := _state(conn, options)):
        state.put(conn, state.PUBLISHING, current)
        return days | _days_with_anything(conn, range(LAST_DAY))
    if adds_parts(conn, options):
        return days.union(*(parts.days_of_their_jobs(conn, day, cluster_ids) for day in days))
    return days


def _days_with_anything(conn: Connection, within: range) -> set[int]:
    """A month whose usage has no days, or is gone, is stood for by a day of its own."""
    months = {month for _, month in totals.months(conn)} | outbox.published_months(conn)
    firsts = {
        max(first_day(month), within[0]) for month in months if days_of(month)[-1] >= within[0]
    }
    return totals.days(conn, within[0], within[-1]) | {day for day in firsts if day in within}


def _asked(conn: Connection, again: range, floor: int) -> set[int]:
    if month_of(again[-1]) < floor:
        raise ConfigError(
            f"months before {month_text(floor)} are never sent: they lie before `first_month`, "
            "or their identities have been removed"
        )
    days = _days_with_anything(conn, again)
    # A longer time is no request to replace a centre's full month with one covered in part.
    if days and (month := month_of(again[0])) == month_of(again[-1]):
        state.put(conn, _ASKED, sorted({*state.get(conn, _ASKED, []), month}))
    return days


def _queue_jobs(writer: Writer, days: dict[int, bool], cluster_ids: list[int]) -> None:
    """Each day comes with whether it was asked for."""
    has_parts = adds_parts(writer.conn, writer.options)
    for day, asked in days.items() if cluster_ids else ():
        jobs.queue_day(writer, day, cluster_ids, has_parts, asked)


def _queue_totals(
    writer: Writer, month: int, cluster_ids: set[int], incomplete: set[int], asked: bool
) -> None:
    usage: list[Any] = []
    not_ours: list[Any] = []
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
    count = summaries.queue_month(writer, month, usage, not_ours, asked)
    if writer.last_id:
        outbox.change(writer.conn, writer.last_id, month_jobs=count)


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
