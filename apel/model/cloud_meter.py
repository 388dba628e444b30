"""Turn a VM's cumulative reports into usage by month.

The reports are taken in the order in which they were measured, so the order of arrival has no
bearing. Each increase lies evenly between two reports, and is cut at the ends of UTC months.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from apel.model.times import DAY_S, days_of, month_of

Counters = tuple[int | None, ...]  # as COUNTERS names them

COUNTERS = ("wall_s", "cpu_s", "inbound_gb", "outbound_gb")
_SLACK_S = 300  # between a producer's counters and its clock
_NOTHING: Counters = (None,) * len(COUNTERS)


class Reading(NamedTuple):
    """What the meter needs of a report."""

    time: int
    started: int | None
    suspended_s: int | None
    counters: Counters
    cores: float | None
    final: bool  # completed, with an EndTime


class Meter(NamedTuple):
    """What the readings so far leave for the next. It is stored, so add fields only at the end."""

    time: int | None = None  # of the last reading that counted
    counters: Counters = _NOTHING  # as last given
    booked: Counters = _NOTHING
    cores: float | None = None
    ended: bool = False


class Step(NamedTuple):
    """The usage between two readings."""

    start: int
    end: int
    used: Counters
    doubted: bool  # a counter fell, or went on after the end


def advance(meter: Meter, reading: Reading) -> tuple[Meter, Step]:
    """Take in a reading that is no earlier than the meter's."""
    given, now = reading.counters, reading.time
    doubted = _has_negative(given)
    if doubted:
        given = tuple(None if each and each < 0 else each for each in given)
    wall, last_wall = given[0], meter.counters[0]
    if meter.time is None:
        meter = Meter(now, given, given, reading.cores, reading.final)
        return meter, Step(_start(reading, wall), now, given, doubted)
    fits = wall is not None and wall <= now - meter.time + _SLACK_S
    new_life = (reading.started or 0) >= meter.time
    restarted = fits and (new_life or (wall or 0) < (last_wall or 0))
    if meter.ended and not (reading.final or new_life):
        last = meter.time - 1
        return meter, Step(last, last, _NOTHING, doubted or (wall or 0) > (last_wall or 0))
    if given == _NOTHING:
        return meter._replace(ended=reading.final), Step(meter.time, now, _NOTHING, doubted)
    if restarted:
        used, doubted = list(given), doubted or (wall or 0) < (last_wall or 0)
    else:
        # After a dip, a counter that leaps has gone back to its old count.
        leapt = (wall or 0) - (last_wall or 0) > now - meter.time + _SLACK_S
        before = meter.booked if leapt and meter.booked[0] != last_wall else meter.counters
        used = [n if n is None else n - (old or 0) for n, old in zip(given, before, strict=True)]
        if reading.cores != meter.cores and _is_allocation(wall, given[1], reading.cores):
            used[1] = round((used[0] or 0) * (reading.cores or 0))
        if _has_negative(used):
            used, doubted = [each and max(each, 0) for each in used], True
    if meter.counters == _NOTHING:
        since = _start(reading, wall)
    else:
        since = max(_start(reading, wall), meter.time) if restarted else meter.time
    step = Step(since, now, tuple(used), doubted)
    counters = [old if n is None else n for n, old in zip(given, meter.counters, strict=True)]
    booked = added(meter.booked, step.used)
    return Meter(now, tuple(counters), booked, reading.cores, reading.final), step


def _start(reading: Reading, wall_s: int | None) -> int:
    age_s = (wall_s or 0) + max(reading.suspended_s or 0, 0)
    return max(min(reading.started or reading.time - age_s, reading.time), 0)


def _has_negative(counters: Iterable[int | None]) -> bool:
    for each in counters:  # noqa: SIM110 (`any` takes three times as long)
        if each and each < 0:
            return True
    return False


def _is_allocation(wall_s: int | None, cpu_s: int | None, cores: float | None) -> bool:
    """cASO sends wall time times the present cores, so a resize rewrites the whole life."""
    return bool(wall_s and cpu_s and cores and abs(cpu_s - wall_s * cores) <= max(cores, 1))


def added(one: Counters, other: Counters) -> Counters:
    """What neither has stays missing."""
    return tuple([a if b is None else (a or 0) + b for a, b in zip(one, other, strict=True)])


def by_month(step: Step) -> list[tuple[int, Counters]]:
    """The parts are whole, and add up to the step."""
    month = month_of(step.start // DAY_S)
    return [(month, step.used)] if step.end <= _end_of(month) else list(_cut(step))


def _cut(step: Step) -> Iterator[tuple[int, Counters]]:
    time, done = step.start, [0] * len(COUNTERS)
    while time < step.end:
        month = month_of(time // DAY_S)
        time = min(_end_of(month), step.end)
        so_far = [(n or 0) * (time - step.start) // (step.end - step.start) for n in step.used]
        parts = zip(step.used, so_far, done, strict=True)
        yield month, tuple(None if n is None else now - then for n, now, then in parts)
        done = so_far


@cache
def _end_of(month: int) -> int:
    return days_of(month).stop * DAY_S
