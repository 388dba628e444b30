"""What needs an administrator's attention, and what to do about it."""

import socket
from collections.abc import Iterator

from apel.centre.attention import attention
from apel.db import audit, clusters, outbox
from apel.health import history
from apel.health.audit import warnings
from apel.health.doubts import doubts
from apel.health.gaps import gaps
from apel.health.model import Books, Finding, Level
from apel.model.errors import ApelError
from apel.model.text import counted
from apel.model.times import DAY_S, month_text, time_text
from apel.reports import budgets, pledges
from apel.reports.reader import Reader
from apel.sources import files
from apel.totals.apply import UNAPPLIED, proposed
from apel.transport.signing import expiries
from apel.unloader.choice import is_wanted
from apel.unloader.fill import partly_covered, partly_covered_text

_STUCK_S = 3600


def findings(books: Books) -> Iterator[Finding]:
    """Of those at one level, the first is the one that Nagios shows."""
    for find in (
        history.stopped,
        _sources,
        history.unfinished,
        _set_aside,
        _reading,
        _usage,
        gaps,
        _outbox,
        _settings,
        _doubts,
        _certificates,
        _exchange,
        _pledges,
        _budgets,
    ):
        yield from find(books)


def _doubts(books: Books) -> Iterator[Finding]:
    for doubt in doubts(books.conn, books.settings):
        if doubt.topic != "no_vo":  # which `_usage` tells, with its months
            text = f"{doubt.text}; `apel check` gives a rule to paste" if doubt.rule else doubt.line
            yield Finding(Level.WARNING if doubt.rule else Level.OK, doubt.topic, text)


def _set_aside(books: Books) -> Iterator[Finding]:
    for topic, noun, what in (
        ("rejects", "rejected record", "; see `apel rejects`"),
        ("conflicts", "repeat", " with other durations; see `apel conflicts`"),
        ("refused_messages", "message", " kept aside; see `apel rejects`"),
    ):
        if books.counts[topic]:
            yield Finding(Level.WARNING, topic, counted(books.counts[topic], noun) + what)


def _reading(books: Books) -> Iterator[Finding]:
    return (Finding(Level.WARNING, topic, text) for topic, text in warnings(books.conn))


def _settings(books: Books) -> Iterator[Finding]:
    for text in books.settings.warnings:
        yield Finding(Level.WARNING, "settings", text)
    if proposed(books.conn, books.settings).changes:
        yield Finding(Level.WARNING, "policy", UNAPPLIED)


def _sources(books: Books) -> Iterator[Finding]:
    conn, settings, now = books.conn, books.settings, books.now
    here = socket.gethostname()
    watched = {(row.host, row.name): row for row in audit.all_sources(conn) if row.quiet_after_s}
    missing = set()
    for source in settings.sources:
        if (here, source.name) not in watched:
            yield Finding(
                Level.WARNING, "source", f"the source {source.name} has never been read on {here}"
            )
        for pattern in source.paths:
            try:
                files.expand(pattern)
            except ApelError as error:
                missing.add((here, source.name))
                level = Level.WARNING if isinstance(error, files.NoMatch) else Level.CRITICAL
                yield Finding(level, "source", f"the source {source.name} is missing: {error}")
    for key, row in watched.items():
        name, last = f"the source {row.name} on {row.host}", row.last_job_at or row.first_run
        if row.problem and key not in missing:
            yield Finding(Level.CRITICAL, "source", f"{name} failed in its last run: {row.problem}")
        elif now - last > row.quiet_after_s:
            ran = f"it last ran at {time_text(row.last_run)}"
            yield Finding(
                Level.WARNING, "source", f"{name} is quiet: no job since {time_text(last)}; {ran}"
            )


def _usage(books: Books) -> Iterator[Finding]:
    """Only what can still be mended."""
    conn, options = books.conn, books.settings.publishing
    local = clusters.local(conn)
    rows = [
        row
        for row in books.usage
        if row.cluster_id in local
        and row.month >= max(local[row.cluster_id].sealed_before, options.first_month)
    ]
    wanted = [row for row in rows if is_wanted(row, options)]
    joining = {row.cluster_id for row in rows if row.joined}
    for level, topic, found, what in (
        (Level.WARNING, "no_vo", [row for row in rows if row.publish and not row.vo],
         "no VO; see `apel report --by user,dn --vo ''`"),
        (Level.WARNING, "no_benchmark", [row for row in wanted if row.score is None],
         "no benchmark, and cannot be sent; see `apel hosts`"),
        (Level.WARNING, "no_site", [row for row in wanted if not row.site],
         "no site, and cannot be sent; set `name` under [site]"),
        (Level.OK, "no_blah", [row for row in rows if row.cluster_id in joining and not row.joined],
         "no BLAH line; see `apel jobs --no-blah`"),
    ):  # fmt: skip
        if found:
            months = sorted({month_text(row.month) for row in found})
            when = months[0] if len(months) == 1 else f"{months[0]} to {months[-1]}"
            jobs = int(sum(row.jobs for row in found))
            subject = counted(jobs, f"job of {when} has", f"jobs of {when} have")
            yield Finding(level, topic, f"{subject} {what}")
    for cluster, month in partly_covered(conn, options).items():
        yield Finding(Level.OK, "partly_covered", partly_covered_text(local[cluster].name, month))


def _outbox(books: Books) -> Iterator[Finding]:
    waiting, now = outbox.listed(books.conn, waiting_only=True), books.now
    if waiting and (waiting[0].problem or now - waiting[0].queued_at > _STUCK_S):
        first = waiting[0]
        yield Finding(
            Level.CRITICAL if now - first.queued_at > DAY_S else Level.WARNING,
            "outbox",
            f"{counted(len(waiting), 'message waits', 'messages wait')} in the outbox, "
            f"since {time_text(first.queued_at)}: {first.problem or 'run `apel send`'}",
        )


def _certificates(books: Books) -> Iterator[Finding]:
    for endpoint in filter(None, (books.settings.send, books.settings.receive)):
        try:
            for expiry in expiries(endpoint):
                level = Level.CRITICAL if expiry.expired else Level.WARNING
                yield Finding(level, "certificate", expiry.text)
        except ApelError as error:
            yield Finding(Level.CRITICAL, "certificate", str(error))


def _pledges(books: Books) -> Iterator[Finding]:
    for text in pledges.falling_behind(Reader(books.conn, books.settings)):
        yield Finding(Level.WARNING, "pledge", text)


def _budgets(books: Books) -> Iterator[Finding]:
    for text in budgets.warnings(Reader(books.conn, books.settings)):
        yield Finding(Level.WARNING, "budget", text)


def _exchange(books: Books) -> Iterator[Finding]:
    for each in attention(books.conn, books.settings, books.now):
        yield Finding(Level.WARNING if each.warning else Level.OK, each.topic, each.text)
