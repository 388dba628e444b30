"""From logs to spooled summaries, on a new database."""

import shlex
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.bench import Bench, Figure, Site, at_most
from benchmarks.logs import Totals

MILLION = 1_000_000


def gridengine(bench: Bench) -> Iterator[Figure]:
    yield from _loading(bench, "gridengine", *bench.baseline_log("gridengine", MILLION), 1.25)


def pbs(bench: Bench) -> Iterator[Figure]:
    yield from _loading(bench, "pbs", *bench.baseline_log("pbs", 500_000), 1.0)


def slurm(bench: Bench) -> Iterator[Figure]:
    yield from _loading(bench, "slurm", *bench.baseline_log("slurm", 300_000), 2.0)


def htcondor(bench: Bench) -> Iterator[Figure]:
    log, totals = bench.baseline_log("htcondor", 150_000)
    yield from _loading(bench, "htcondor", log, totals, 1.0)
    keys = "", 'constraint = Owner =!= "probe"\n', "attribute.Mem = RequestMemory\n"
    plain, *others = bench.side_by_side(
        *(partial(bench.first_run, totals, log, source=key) for key in keys)
    )
    for key, seconds in zip(keys[1:], others, strict=True):
        yield at_most(f"The same with `{key.strip()}` / without", seconds, plain, 1.25)


def _loading(bench: Bench, kind: str, log: Path, totals: Totals, most: float) -> Iterator[Figure]:
    disk = {}

    def run(postgresql: bool) -> float:
        seconds = bench.first_run(totals, log, postgresql=postgresql)
        disk[postgresql] = bench.disk_bytes / totals.jobs
        return seconds

    bare, sqlite = bench.side_by_side(partial(bench.bare_loop, kind, log), partial(run, False))
    work = f"`apel run`, {totals.jobs:,} {kind} jobs, SQLite"
    yield Figure(work, f"{totals.jobs / sqlite:,.0f} jobs a second")
    if bench.baseline:
        yield at_most("The same / the bare loop", sqlite, bare, most)
    yield at_most("The same into PostgreSQL / SQLite", run(True), sqlite, 1.5)
    for name, size, limit in ("SQLite", disk[False], 150), ("PostgreSQL", disk[True], 320):
        yield Figure(f"Disk, {name}", f"{size:.0f} bytes a job", f"at most {limit}", size <= limit)


def blah(bench: Bench) -> Iterator[Figure]:
    (log, totals), (identities, _) = bench.log("pbs", 500_000), bench.log("blah", 500_000)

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
