"""Leave out the values that a job cannot have had, and keep the job."""

from collections import Counter
from operator import itemgetter
from typing import Any

from apel.model.events import (
    EARLIEST,
    FACTS,
    JOB_OUTCOMES,
    MAX_CPU_MS,
    MAX_KIB,
    MAX_WALL_MS,
    Event,
)
from apel.model.text import storable

# CPU time as a multiple of cores x wall time. Hardware threads give up to 8, and a job that is not
# confined to its cores can use every thread of its node.
DOUBTFUL_CPU = 10
IMPOSSIBLE_CPU = 1000
MAX_TEXT_LENGTH = 255
_JOBS_NAMED = 3

# Batch systems write 0 for a time, a limit or a measurement that is not set.
_RANGES = {
    "submitted": range(EARLIEST, 2**40),
    "eligible": range(EARLIEST, 2**40),
    "exit_code": range(256),
    "signal": range(1, 128),
    "requested_wall_s": range(1, MAX_WALL_MS // 1000 + 1),
    "requested_kib": range(1, MAX_KIB + 1),
    "energy_j": range(1, 2**53),
}


def screen(events: list[Event], warnings: Counter[str]) -> None:
    """Change the list in place. Most events pass, so each fact is first judged as a column."""
    for name in FACTS:
        value_of = itemgetter(Event._fields.index(name))
        if changes := _changes(name, set(map(value_of, events))):
            for index, value in enumerate(map(value_of, events)):
                if value in changes:
                    events[index] = events[index]._replace(**{name: changes[value]})
    doubtful, impossible = [], []
    for index, event in enumerate(events):
        # Slurm gives a resized job the time of its resizing.
        if (event.submitted or 0) > event.started:
            events[index] = event = event._replace(submitted=None)
        if (event.eligible or 0) > event.started:
            events[index] = event = event._replace(eligible=None)
        cpu_ms = event.cpu_ms
        if cpu_ms and (cpu_ms > event.wall_ms * event.cores or cpu_ms > MAX_CPU_MS):
            # A parallel task has no wall time of its own, and short times are rounded to 0.
            wall_ms = max(event.wall_ms, (event.ended - event.started) * 1000) + 1000
            cores = event.cores or 1
            if cpu_ms > min(IMPOSSIBLE_CPU * cores * wall_ms, MAX_CPU_MS):
                events[index] = event._replace(cpu_ms=None)
                impossible.append(event.job)
            elif cpu_ms > DOUBTFUL_CPU * cores * (wall_ms + 60_000):
                doubtful.append(event.job)
    _warn(warnings, impossible, IMPOSSIBLE_CPU, "left out")
    _warn(warnings, doubtful, DOUBTFUL_CPU, "kept")


def _changes(name: str, values: set[Any]) -> dict[Any, Any]:
    """Of one fact's values, those that cannot stay, each with what takes its place."""
    missing = Event._field_defaults[name]
    values.discard(missing)
    if not values:
        return {}
    if name == "outcome":
        return dict.fromkeys(values.difference(JOB_OUTCOMES), missing)
    if missing == "":
        return {text: kept for text in values if (kept := storable(text[:MAX_TEXT_LENGTH])) != text}
    allowed = _RANGES[name]
    if allowed.start <= min(values) and max(values) < allowed.stop:
        return {}
    return {value: missing for value in values if not allowed.start <= value < allowed.stop}


def _warn(warnings: Counter[str], jobs: list[str], times: int, fate: str) -> None:
    if jobs:
        named = ", ".join(jobs[:_JOBS_NAMED]) + (" and others" if len(jobs) > _JOBS_NAMED else "")
        text = f"CPU time of over {times:,} times cores x wall is {fate} (job {storable(named)})"
        warnings[text] += len(jobs)
