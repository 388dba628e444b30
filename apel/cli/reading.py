"""Read sources for a command, with a progress bar, and show what came of it."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import click
from sqlalchemy import Engine

from apel.cli.exits import NEEDS_ATTENTION, say, status_of
from apel.db.audit import LATE, OUTCOMES, WITHDRAWN
from apel.ingest.outcome import Outcome
from apel.ingest.precedence import FULLER
from apel.ingest.reading import Request
from apel.ingest.run import ingest
from apel.model.text import counted
from apel.model.times import month_text
from apel.settings.model import Settings
from apel.settings.sources import Source
from apel.totals.apply import refresh, settle

_STEPS = 1000


def read(
    engine: Engine, settings: Settings, sources: Sequence[Source], request: Request
) -> Outcome:
    """Store what is new, and bring the totals up to date."""
    settle(engine, settings)
    outcome = with_progress(engine, sources, request)
    refresh(engine, settings)
    return outcome


def with_progress(engine: Engine, sources: Sequence[Source], request: Request) -> Outcome:
    """Only store what is new. A terminal gets a progress bar."""
    with ExitStack() as stack:
        bars: list[Any] = []

        def progress(name: str, share: float) -> None:
            if not bars and share < 1:  # what fits in one piece needs no bar
                bar = click.progressbar(
                    length=_STEPS, file=sys.stderr, label="reading", item_show_func=_file_name
                )
                bars.append(stack.enter_context(bar))
            for bar in bars:
                bar.update(round(share * _STEPS) - bar.pos, name)

        return ingest(
            engine, sources, replace(request, progress=progress if sys.stderr.isatty() else None)
        )


def _file_name(name: str | None) -> str | None:
    return name and click.format_filename(name, shorten=True)


def diagnose(outcome: Outcome, *, notes: bool = True, kept: bool = True) -> list[int]:
    """Say what needs attention, and return the exit statuses that it calls for."""
    for text in dict.fromkeys(outcome.notes) if notes else ():
        say(text)
    for text, count in outcome.warnings.items():
        say(f"warning: {counted(count, 'job')}: {text}" if count else f"warning: {text}")
    for text in dict.fromkeys(map(str, outcome.problems)):
        say(text)
    if outcome.no_cpu > 0:
        say(
            f"warning: {counted(outcome.no_cpu, 'job has', 'jobs have')} no CPU time, and will be "
            "published with 0; a fuller log of the same jobs fills it in"
        )
    if late := outcome.total(LATE):
        months = sorted({month_text(each.month) for each in outcome.counts if each.outcome == LATE})
        say(
            f"warning: {counted(late, 'record')} of {', '.join(months)} came after the month was "
            "sealed, and cannot be counted; unless read before, they are missing from the totals"
        )
    if outcome.conflicts:
        repeats = counted(outcome.conflicts, "repeat conflicts", "repeats conflict")
        say(f"warning: {repeats} with the durations stored; see `apel conflicts`")
    if rejected := outcome.total("rejected"):
        for example in outcome.examples:
            say(f"rejected {example}")
        say(
            f"records rejected: {rejected:,}; see `apel {'rejects' if kept else 'parse --dry-run'}`"
        )
    return statuses(outcome)


def statuses(outcome: Outcome) -> list[int]:
    """The exit statuses that a reading calls for."""
    return [*map(status_of, outcome.problems), NEEDS_ATTENTION if outcome.total("rejected") else 0]


def counts(outcome: Outcome) -> dict[str, Any]:
    return {
        "read": outcome.read,
        **{name: outcome.total(name) for name in (*OUTCOMES, WITHDRAWN)},
        "conflicts": outcome.conflicts,
        "skipped_by_reason": dict(outcome.reasons("skipped").most_common()),
    }


def summary(outcome: Outcome) -> str:
    found = counts(outcome)
    text = f"read {found['read']:,}: " + ", ".join(f"{name} {found[name]:,}" for name in OUTCOMES)
    if found[WITHDRAWN]:
        text += f"; withdrew {found[WITHDRAWN]:,} stored before"
    reasons = [
        (f"stored as {why}", count) for why, count in outcome.reasons("stored").items() if why
    ]
    reasons += [
        (why, count) for why, count in outcome.reasons("duplicate").items() if why == FULLER
    ]
    reasons += [(f"skipped: {why}", count) for why, count in found["skipped_by_reason"].items()]
    return "\n".join([text, *(f"{count:>12,}  {why}" for why, count in reasons)])
