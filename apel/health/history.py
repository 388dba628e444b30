"""The runs of late, and whether they have stopped or failed."""

import socket
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median_high
from typing import Any

from apel.db import audit
from apel.db.runs import Run
from apel.health.model import Books, Finding, Level
from apel.model.times import DAY_S, time_text
from apel.settings.sources import COMMAND_LINE

COLUMNS = (
    "started", "host", "command", "seconds", "exit_status", "stored", "rejected", "messages",
    "held_back", "problem",
)  # fmt: skip

_HOUR_S = 3600
_BY_HAND_S = 240  # a few runs that come closer than this say nothing of a schedule
_CRON_LEAST_S = 45  # a minute, less the delays of a busy host
_GAPS_USED = 15


def rows(lately: Sequence[Run]) -> list[dict[str, Any]]:
    """Rows of COLUMNS, for `Status.runs`. One that has not ended has no exit status."""
    return [
        {
            "started": time_text(run.started),
            "host": run.host,
            "command": run.command,
            "seconds": None if run.ended is None else max(run.ended - run.started, 0),
            "exit_status": run.status,
            "stored": run.stored,
            "rejected": run.rejected,
            "messages": run.messages,
            "held_back": run.held,
            "problem": run.problem or None,
        }
        for run in lately
    ]


def stopped(books: Books) -> Iterator[Finding]:
    """For each host that reads, and for the one that sends."""
    sources = audit.all_sources(books.conn)
    last_read: dict[str, int] = {}
    for source in sorted(sources, key=lambda source: source.last_run):
        if source.quiet_after_s:
            last_read[source.host] = source.last_run
    told = set()
    for host, last in last_read.items():
        own = [run for run in books.runs if run.host == host and run.command != "send"]
        for finding in _stopped(books, f"read its sources on {host}", last, own):
            told.add(host)
            yield finding
    host = next((run.host for run in books.runs if run.messages is not None), "")
    retired = {each.host for each in sources if each.name != COMMAND_LINE} - last_read.keys()
    if host and (books.settings.send if host == socket.gethostname() else host not in retired):
        own = [run for run in books.runs if run.host == host and run.command != "parse"]
        if not (host in told and own[0].command == "run"):
            yield from _stopped(books, f"run `send` on {host}", own[0].started, own)


def _stopped(books: Books, what: str, last: int, own: Sequence[Run]) -> Iterator[Finding]:
    if last > books.now + _HOUR_S:
        text = f"apel has {what} at {time_text(last)}, a time to come; a clock is or was wrong"
        yield Finding(Level.WARNING, "clock", text)
    elif books.now - last > (books.settings.stopped_after_hours * _HOUR_S or _patience_s(own)):
        text = f"apel has not {what} since {time_text(last)}; see that cron or the timer runs"
        yield Finding(Level.WARNING, "stopped", text)


def _patience_s(own: Sequence[Run]) -> int:
    """Two runs may be missed. Until a schedule shows, it is taken to be daily."""
    gaps = [later.started - run.started for later, run in pairwise(own)]
    is_steady = sum(gap >= _CRON_LEAST_S for gap in gaps[:_GAPS_USED]) == _GAPS_USED
    usual = [gap for gap in gaps if is_steady or gap >= _BY_HAND_S][:_GAPS_USED]
    return 2 * max(median_high(usual) if len(usual) > 1 else DAY_S, _HOUR_S) + _HOUR_S


def unfinished(books: Books) -> Iterator[Finding]:
    """Runs that were killed, or that an error ended early."""
    # A host that has been taken away leaves its last runs behind.
    lately = (run for run in books.runs if books.now - run.started < 7 * DAY_S)
    for host in dict.fromkeys(run.host for run in lately):
        own = [run for run in books.runs if run.host == host]
        killed = next((n for n, run in enumerate(own) if run.ended is not None), len(own))
        # The newest may be under way, with another one waiting for it.
        if killed > 2 and books.now - own[2].started > _HOUR_S:
            since = time_text(own[killed - 1].started)
            text = f"the last {killed} runs on {host} have not ended, since {since}"
            yield Finding(Level.WARNING, "run", f"{text}; see whether they hang or are killed")
        ended = [run for run in own if run.ended is not None]
        for run in _last_of_each_step(ended):
            if run.problem:
                text = f"the last `apel {run.command}` on {host} failed: {run.problem}"
                level = Level.CRITICAL if run.command == "run" else Level.WARNING
                yield Finding(level, "run", text)


def _last_of_each_step(own: Sequence[Run]) -> list[Run]:
    """`run` stands for both of the others."""
    lasts = (
        next((run for run in own if run.command != other), None) for other in ("parse", "send")
    )
    return list(dict.fromkeys(filter(None, lasts)))
