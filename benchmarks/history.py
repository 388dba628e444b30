"""What a run and a report cost once much is stored."""

import sys
from collections.abc import Iterator
from datetime import date, timedelta
from functools import cache, partial
from itertools import count, islice
from operator import add
from pathlib import Path

from benchmarks.bench import Bench, Figure, Site, at_most
from benchmarks.loading import MILLION
from benchmarks.logs import DAYS, START, Totals, write_log

_OLD_LOGS = 1000
_SHORT_ROUNDS = 9


@cache
def ten_million(bench: Bench) -> tuple[Site, Totals, float]:
    """A site that benchmarks share, with the totals and the seconds of its first run."""
    folder = bench.new_folder()
    totals, site = _many_logs(folder, bench.jobs(10 * MILLION)), Site(bench, folder)
    return site, totals, site.time("run")


def history(bench: Bench) -> Iterator[Figure]:
    large, totals, first_run = ten_million(bench)
    (folder,), empty = large.paths, Site(bench, bench.new_folder())
    small = Site(bench, bench.log("gridengine", 10_000)[0])
    tenth = bench.first_run(*reversed(bench.log("gridengine", MILLION)))
    yield at_most(f"`apel run`, {totals.jobs:,} jobs / a tenth of them", first_run, tenth, 11)
    empty.time("run")
    small.time("run")
    first_jobs = count(totals.jobs, 100)

    def append() -> float:
        """On the last day, so that the whole of that day is summarised again."""
        nonlocal totals
        when = {"start": START + timedelta(DAYS - 1), "days": 1, "first_job": next(first_jobs)}
        added = write_log("gridengine", max(folder.iterdir()), 100, append=True, **when)
        totals = Totals(*map(add, totals, added))
        return large.time("run")

    appended, nothing, library, large_report, small_report = bench.side_by_side(
        append,
        partial(empty.time, "run"),
        partial(bench.time, sys.executable, "-c", "import sqlalchemy"),
        partial(large.time, "report", "--by", "month,vo"),
        partial(small.time, "report", "--by", "month,vo"),
        rounds=_SHORT_ROUNDS,
    )
    large.check(totals)
    work = f"100 jobs appended to those, in {_OLD_LOGS:,} logs / nothing to do on an empty database"
    yield at_most(work, appended, nothing, 2)
    yield at_most("Nothing to do / `import sqlalchemy`", nothing, library, 2)
    yield at_most(
        f"`apel report` on those / on {bench.jobs(10_000):,} jobs", large_report, small_report, 2
    )


def years(bench: Bench) -> Iterator[Figure]:
    """At 2,200 jobs a day the totals are nearly as many as the jobs."""
    long = Site(
        bench, bench.log("gridengine", 16 * 200_000, days=16 * DAYS, start=date(2022, 1, 1))[0]
    )
    short = Site(bench, bench.log("gridengine", 200_000)[0])
    for site in long, short:
        site.time("parse")
    for options in "month,vo", "month,vo --spread", "day", "day --spread":
        words = "report", "--format", "json", "--by", *options.split()
        times = bench.side_by_side(
            *(partial(site.time, *words) for site in (long, short)), rounds=3
        )
        yield at_most(f"`apel report --by {options}`, four years / three months", *times, 3)
    long.remove()


def _many_logs(folder: Path, jobs: int) -> Totals:
    whole = folder / "whole"
    totals = write_log("gridengine", whole, jobs)
    with whole.open("rb") as lines:
        for number in range(_OLD_LOGS):
            share = None if number == _OLD_LOGS - 1 else jobs // _OLD_LOGS
            with (folder / f"accounting.{number:04}").open("wb") as log:
                log.writelines(islice(lines, share))
    whole.unlink()
    return totals
