"""Fetch from live schedds the jobs that have ended since the last reading."""

import json
import re
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import NamedTuple

from apel.classad.ad import Ad, quote
from apel.classad.forms import bracketed
from apel.model.errors import Unavailable
from apel.model.times import DAY_S, day_of, time_text
from apel.parsers.base import Options
from apel.parsers.formats import htcondor
from apel.sources import daemons
from apel.sources.daemons import Schedd
from apel.sources.live import Fetched, Live

PAGE = 20_000  # htcondor2 holds the whole of an answer in memory
OVERLAP = 20
MISSED_FOR_S = 7 * DAY_S
_MOST_PARTS = 4096


class Position(NamedTuple):
    """Where a reading ended."""

    newest: list[str]  # GlobalJobIds, the last written first
    time: int
    first_day: int | None = None  # that `since` then named, or 0 for all; 3.0.0 did not keep it


def fetch(
    live: Live, options: Options, resume: Mapping[str, str], folder: Path
) -> Iterator[Fetched]:
    """Save each schedd's new jobs in the folder. `resume` holds where each was left."""
    positions = {name: Position(*json.loads(text)) for name, text in resume.items() if text}
    schedds, failures = daemons.locate(live)
    failures = failures or _vanished(live, schedds, positions)
    for name, failure in failures.items():
        yield Fetched(name, None, resume.get(name, ""), "", failure)
    names = attributes(options)
    for schedd, answer in daemons.each(
        schedds, lambda one: read(one, names, positions.get(one.name), live.since, folder)
    ):
        if isinstance(answer, Unavailable):
            yield Fetched(schedd.name, None, resume.get(schedd.name, ""), "", _failure(answer))
        else:
            yield answer


def probe(live: Live) -> list[str]:
    """What would keep a reading from being whole."""
    schedds, failures = daemons.locate(live)
    for schedd, answer in daemons.each(schedds, _newest):
        if isinstance(answer, Unavailable):
            failures[schedd.name] = _failure(answer)
    return [f"{name}: {failure}" for name, failure in sorted(failures.items())]


def _failure(error: Unavailable) -> str:
    return f"the schedd's history cannot be read: {error}"


def _vanished(live: Live, listed: list[Schedd], positions: dict[str, Position]) -> dict[str, str]:
    """A dead schedd drops out of the collector. After a week it is taken to be retired."""
    gone = {
        name for name, position in positions.items() if position.time > time.time() - MISSED_FOR_S
    }
    gone -= {schedd.name for schedd in listed}
    if live.schedds:
        return {}
    if gone and live.schedd_constraint:
        gone -= {schedd.name for schedd in daemons.locate(replace(live, schedd_constraint=""))[0]}
    return {
        name: f"no collector lists this schedd, which was read at {time_text(positions[name].time)}"
        for name in sorted(gone)
    }


def attributes(options: Options) -> list[str]:
    """What to ask for; none means all. The schedd adds whatever these refer to."""
    texts = htcondor.expressions_of(options)
    if any(re.search(r"(?i)\beval\s*\(|\w\s*\[|'", text) for text in texts):
        return []  # a name may be computed, or quoted
    return sorted(htcondor.attributes(options))


def read(
    schedd: Schedd, names: list[str], last: Position | None, since: date | None, folder: Path
) -> Fetched:
    # The position is taken first, so that a job that ends meanwhile comes twice rather than never.
    first_day = day_of(since) if since else 0
    position = Position(_newest(schedd), int(time.time()), first_day)
    # Where `since` has moved earlier, or may have, all is fetched again; repeats count once.
    has_moved = bool(last and first_day < (last.first_day or 0))
    goes_back = has_moved or bool(since and last and last.first_day is None)
    known = last.newest if last and not goes_back else []
    if position.newest == known and not has_moved:
        return Fetched(schedd.name, None, json.dumps(position), "", "")
    wanted, stop = "true", ""
    if known:
        # After a crash a schedd may write its last jobs again, so go back further than those.
        wanted = f"member(GlobalJobId, {{{','.join(map(quote, known))}}}) =!= true"
        stop = _is_job(known[-1])
    if since:
        # Not as a place to stop: a job that was left in the queue is written long after it ends.
        wanted += f" && ({_before(since)}) =!= true"
    count = 0
    with tempfile.NamedTemporaryFile("w", dir=folder, suffix=".ads", delete=False) as file:
        for page in _pages(schedd, wanted, names, stop):
            file.writelines(line + "\n" for line in page)
            count += len(page)
    gap = _gap(schedd, last, count) if last and last.newest else ""
    if not (gap or known):
        gap = _first_gap(schedd, since, count, has_moved)
    return Fetched(schedd.name, Path(file.name) if count else None, json.dumps(position), gap, "")


def _newest(schedd: Schedd) -> list[str]:
    ads = schedd.history("isString(GlobalJobId)", ["GlobalJobId"], OVERLAP, "")
    return [Ad(bracketed(line)).text("globaljobid") for line in ads]


def _is_job(job: str) -> str:
    return f"GlobalJobId =?= {quote(job)}"


def _before(since: date) -> str:
    return f"EnteredCurrentStatus < {day_of(since) * DAY_S}"


def _pages(schedd: Schedd, wanted: str, names: list[str], stop: str) -> Iterator[list[str]]:
    """History has no cursor and is not in order of id or time, so part it by job number."""
    waiting = [(1, 0)]
    while waiting:
        parts, part = waiting.pop()
        number = "(ClusterId ?: 0) * 1000003 + (ProcId ?: 0)"
        constraint = f"{wanted} && ({number}) % {parts} == {part}" if parts > 1 else wanted
        page = schedd.history(constraint, names, PAGE, stop)
        if len(page) < PAGE:
            yield page
        elif parts < _MOST_PARTS:
            waiting += [(parts * 2, part), (parts * 2, part + parts)]
        else:
            raise Unavailable("it is too long to ask for; read its files")


def _gap(schedd: Schedd, last: Position, count: int) -> str:
    """Neither rotation nor the scan limit gives a sign, except that an old job is out of reach."""
    if schedd.history(_is_job(last.newest[0]), ["GlobalJobId"], 1, ""):
        return ""
    cause = _cut_short(schedd, count) or (
        "its history no longer reaches back that far. Read it more often, "
        "or raise its MAX_HISTORY_LOG or MAX_HISTORY_ROTATIONS"
    )
    return f"jobs that ended after {time_text(last.time)} may be missing: {cause}"


def _first_gap(schedd: Schedd, since: date | None, count: int, has_moved: bool) -> str:
    if since and schedd.history(_before(since), ["GlobalJobId"], 1, ""):
        return ""
    cause = _cut_short(schedd, count)
    if since and has_moved and not cause:
        cause = f"its history has no job from before {since}. Parse any older files that you kept"
    return cause and f"older jobs may be missing: {cause}"


def _cut_short(schedd: Schedd, count: int) -> str:
    limit = schedd.scan_limit()
    if limit is None or not 0 < limit <= count:
        return ""
    return (
        f"the schedd gives only its newest {limit:,} jobs. Raise its HISTORY_HELPER_MAX_HISTORY, "
        "and parse its history files once into the same cluster"
    )
