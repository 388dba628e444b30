"""Ask Slurm's sacct for the jobs that have ended, or have been recorded, since the last reading."""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Self

from apel.model.errors import Unavailable
from apel.model.times import DAY_S, add_months, day_of, first_day, month_of, time_text
from apel.parsers.base import Options
from apel.sources.live import Fetched, Live
from apel.sources.sacct_command import Run, Sacct, TooWide

ORIGIN = "sacct"
OVERLAP_S = 3600
STEPS_DUE_S = 600  # how long a job waits for the usage of its steps
LATE_S = 45 * DAY_S  # how far behind the newest job a late one is looked for
RECOUNTED_RUNS = 100_000  # by each reading; the rest of LATE_S is counted again once a day
_HOUR_S = 3600
_NARROWEST_S, _WIDEST_S = 60, 16 * DAY_S
_FEW_RUNS = 10_000  # after a window with fewer, the next is wider
_IDS_AT_ONCE = 2000


@dataclass(slots=True, kw_only=True)
class _Position:
    """What has been read. Times are Unix seconds."""

    newest: int = 0  # the last end seen
    first: int = 0  # no job that ended before it has been asked for
    recounted: int = 0  # when all of LATE_S was last counted again
    hours: dict[int, int] = field(default_factory=dict)  # how many runs that ended in each

    @classmethod
    def of(cls, text: str) -> Self:
        """Release 3.0.0 stored the newest end alone."""
        if not text.startswith("{"):
            return cls(newest=int(text or 0))
        stored = json.loads(text)
        return cls(**stored | {"hours": dict(stored["hours"])})

    def text(self) -> str:
        oldest = (min(self.newest, int(time.time())) - LATE_S) // _HOUR_S
        hours = [each for each in sorted(self.hours.items()) if each[0] >= oldest]
        stored = {"newest": self.newest, "first": self.first, "recounted": self.recounted}
        return json.dumps(stored | {"hours": hours}, separators=(",", ":")) if self.newest else ""


def fetch(
    live: Live, options: Options, resume: Mapping[str, str], folder: Path
) -> Iterator[Fetched]:
    """Resume from the newest end seen, not from the time of the last reading."""
    mark = resume.get(ORIGIN, "")
    try:
        for fetched in _Reading(live, options, _Position.of(mark), folder).everything():
            mark = fetched.resume
            yield fetched
    except Unavailable as error:
        yield Fetched(origin=ORIGIN, path=None, resume=mark, gap="", failure=str(error))


def probe(live: Live) -> list[str]:
    """What would keep a reading from being whole."""
    now = int(time.time())
    try:
        for _ in Sacct(live).runs(now - _NARROWEST_S, now):
            pass
    except Unavailable as error:
        return [f"{ORIGIN}: {error}"]
    return []


class _Reading:
    def __init__(self, live: Live, options: Options, position: _Position, folder: Path) -> None:
        self._sacct = Sacct(live, options.job_names)
        self._position, self._path = position, folder / f"{ORIGIN}.txt"
        self._now = int(time.time())
        self._since = day_of(live.since) * DAY_S if live.since else 0
        self._widest_s = _WIDEST_S

    def everything(self) -> Iterator[Fetched]:
        """The new jobs, then those that an earlier `since` asks for, then the late ones."""
        position = self._position
        # By default the start of last month: a month is published whole.
        usual = first_day(add_months(month_of(self._now // DAY_S), -1)) * DAY_S
        if position.newest:
            position.first = position.first or max(self._since, usual)
            start = (min(position.newest, self._now) - OVERLAP_S) // _HOUR_S * _HOUR_S
            start = max(start, min(self._since, position.newest))
        else:
            start = position.first = self._since or usual
        yield from self._read(range(start, self._now + 1), expected=position.newest)
        if 0 < self._since < position.first:
            yield from self._read(range(self._since, min(position.first, start)))
            position.first = self._since
        yield from self._late(before=start)
        yield self._fetched()

    def _late(self, before: int) -> Iterator[Fetched]:
        """slurmdbd can learn of a job long after later ones. Read each hour that has gained one."""
        position = self._position
        oldest = (min(position.newest, self._now) - LATE_S) // _HOUR_S * _HOUR_S
        start = max(position.first, self._since, oldest)
        in_full = abs(self._now - position.recounted) > DAY_S
        if not in_full:
            start = max(start, min(self._start_of_latest_runs(), before - DAY_S))
        listed: Counter[int] = Counter()
        for _, ends in self._windows(range(start, before), self._ends):
            listed.update(_by_hour(ends))
        gained = sorted(hour for hour in listed if listed[hour] > position.hours.get(hour, 0))
        for span in _spans(gained):
            yield from self._read(span)
        if in_full:
            position.recounted = self._now

    def _start_of_latest_runs(self) -> int:
        total = 0
        for hour, count in sorted(self._position.hours.items(), reverse=True):
            if (total := total + count) > RECOUNTED_RUNS:
                return hour * _HOUR_S
        return 0

    def _read(self, span: range, expected: int = 0) -> Iterator[Fetched]:
        """`span` starts on the hour. A job that has been read ended at `expected`."""
        hours: Counter[int] = Counter()
        held: Counter[int] = Counter()
        for window, ends in self._windows(span, partial(self._export, held=held)):
            gap = ""
            if expected in window and expected not in ends:
                gap = (
                    f"jobs that ended after {time_text(expected)} may be missing: slurmdbd no "
                    "longer has the last one that was read. Read it more often than its "
                    "PurgeJobAfter"
                )
            written = ends - held
            hours.update(_by_hour(written))
            self._position.hours.update(hours)
            self._position.newest = max([self._position.newest, *ends])
            if written or gap:
                yield self._fetched(self._path if written else None, gap)

    def _fetched(self, path: Path | None = None, gap: str = "") -> Fetched:
        return Fetched(origin=ORIGIN, path=path, resume=self._position.text(), gap=gap, failure="")

    def _windows(
        self, span: range, ask: Callable[[range], Counter[int]]
    ) -> Iterator[tuple[range, Counter[int]]]:
        """Each window, with the ends in it. It is as wide as the jobs and slurmdbd allow."""
        start, width = span.start, DAY_S
        while start < span.stop:
            window = range(start, min(start + min(width, self._widest_s), span.stop))
            try:
                ends = ask(window)
            except TooWide:
                if len(window) <= _NARROWEST_S:
                    raise
                self._widest_s = max(len(window) // 2, _NARROWEST_S)
                continue
            yield window, ends
            start, width = window.stop, 2 * len(window) if ends.total() < _FEW_RUNS else DAY_S

    def _ends(self, window: range) -> Counter[int]:
        runs = self._sacct.runs(window.start, window.stop, "--allocations")
        return Counter(run.key.ended for run in runs if run.key.ended in window)

    def _export(self, window: range, held: Counter[int]) -> Counter[int]:
        """Write the runs that ended in a window, apart from those that are noted as held."""
        ends: Counter[int] = Counter()
        with self._path.open("wb") as file:
            file.write(self._sacct.header)
            for run in self._whole_runs(window):
                ends[run.key.ended] += 1
                # A killed job's end is recorded before the CPU time of its steps.
                if run.has_usage or run.key.ended < self._now - STEPS_DUE_S:
                    file.writelines(run.rows)
                else:
                    held[run.key.ended] += 1
        return ends

    def _whole_runs(self, window: range) -> Iterator[Run]:
        """sacct leaves steps that ended before --starttime out of a job, and of its TotalCPU."""
        begun_before = []
        for run in self._sacct.runs(window.start, window.stop):
            if run.key.ended in window:
                if 0 < run.key.started <= window.start:
                    begun_before.append(run.key)
                else:
                    yield run
        begun_before.sort()
        for index in range(0, len(begun_before), _IDS_AT_ONCE):
            keys = set(begun_before[index : index + _IDS_AT_ONCE])
            jobs = "--jobs=" + ",".join(sorted({str(key.number) for key in keys}))
            missing = keys.copy()
            for run in self._sacct.runs(min(keys).started - 1, window.stop, jobs):
                if run.key in keys:
                    missing.discard(run.key)
                    yield run
            if missing:
                number = min(missing).number
                raise Unavailable(f"sacct listed job {number}, and then did not find it")


def _by_hour(ends: Counter[int]) -> Counter[int]:
    return Counter(end // _HOUR_S for end in ends.elements())


def _spans(hours: Iterable[int]) -> list[range]:
    """The times of these hours, in order. Those less than a day apart are read together."""
    spans: list[range] = []
    for hour in hours:
        start, stop = hour * _HOUR_S, (hour + 1) * _HOUR_S
        if spans and start - spans[-1].stop < DAY_S:
            start = spans.pop().start
        spans.append(range(start, stop))
    return spans
