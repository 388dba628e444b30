"""From logs to spooled summaries, on a new database."""

import shlex
import shutil
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from apel.parsers.formats.htcondor import ATTRIBUTES
from benchmarks.bench import Bench, Figure, Site, at_most

MILLION = 1_000_000


def lines(bench: Bench) -> Iterator[Figure]:
    for kind, most in ("gridengine", 1.25), ("pbs", 1.0):
        log, totals = bench.log(kind, MILLION)
        disk = {}

        def run(postgresql: bool, log=log, totals=totals, disk=disk) -> float:
            seconds = bench.first_run(totals, log, postgresql=postgresql)
            disk[postgresql] = bench.disk_bytes / totals.jobs
            return seconds

        bare, sqlite, postgresql = bench.side_by_side(
            partial(_bare_loop, bench, kind, log), partial(run, False), partial(run, True)
        )
        yield at_most(
            f"`apel run`, {totals.jobs:,} {kind} jobs, SQLite / the bare loop", sqlite, bare, most
        )
        yield at_most("The same into PostgreSQL / SQLite", postgresql, sqlite, 1.5)
        for name, size, limit in ("SQLite", disk[False], 150), ("PostgreSQL", disk[True], 250):
            yield Figure(
                f"Disk for those jobs, {name}",
                f"{size:.0f} bytes a job",
                f"at most {limit}",
                size <= limit,
            )


def _bare_loop(bench: Bench, kind: str, log: Path) -> float:
    folder = bench.new_folder()
    seconds = bench.time(
        sys.executable, Path(__file__).with_name("bare_loop.py"), kind, log, folder / "bare.db"
    )
    shutil.rmtree(folder)
    return seconds


def htcondor(bench: Bench) -> Iterator[Figure]:
    log, totals = bench.log("htcondor", 200_000)
    work = f"`apel parse`, {totals.jobs:,} HTCondor ads"
    ours = partial(bench.first_run, totals, log, command="parse")
    if not shutil.which("condor_history"):
        yield Figure(work, f"{ours():.2f} s; put condor_history on PATH to compare")
        return
    command = "env", "CONDOR_CONFIG=ONLY_ENV", "condor_history", "-file", log, "-af", *ATTRIBUTES
    parsed, printed = bench.side_by_side(ours, partial(bench.time, *command))
    measured = f"{printed:.2f} s / {parsed:.2f} s = {printed / parsed:.2f} x"
    yield Figure(
        f"`condor_history -file -af` / {work}", measured, "at least 1.5 x", printed / parsed >= 1.5
    )


def slurm(bench: Bench) -> Iterator[Figure]:
    log, totals = bench.log("slurm", 200_000)
    (seconds,) = bench.side_by_side(partial(bench.first_run, totals, log))
    yield Figure(f"`apel run`, {totals.jobs:,} Slurm jobs with their steps", f"{seconds:.2f} s")


def blah(bench: Bench) -> Iterator[Figure]:
    (log, totals), (identities, _) = bench.log("pbs", MILLION), bench.log("blah", MILLION)

    def joined(*paths: Path) -> float:
        site = Site(bench, *paths)
        seconds = site.time("run")
        site.check(totals)
        if [row["infrastructure"] for row in site.report("infrastructure")] != ["grid"]:
            raise SystemExit("some jobs were not joined")
        site.remove()
        return seconds

    alone, lines_first, jobs_first = bench.side_by_side(
        partial(bench.first_run, totals, log),
        partial(joined, identities, log),
        partial(joined, log, identities),
    )
    yield at_most(
        f"{totals.jobs:,} PBS jobs after their BLAH lines / without", lines_first, alone, 2.5
    )
    yield at_most("The same, the jobs first", jobs_first, alone, 2.5)


def peer(bench: Bench) -> Iterator[Figure]:
    for kind in ("gridengine", "pbs") if bench.peer else ():
        log, totals = bench.log(kind, 100_000)
        theirs = partial(bench.time, *shlex.split(bench.peer or ""), kind, log)
        slow, fast = bench.side_by_side(theirs, partial(bench.first_run, totals, log), rounds=1)
        measured = f"{slow:.1f} s / {fast:.2f} s = {slow / fast:.0f} x"
        yield Figure(f"APEL / `apel run`, {totals.jobs:,} {kind} jobs", measured)
