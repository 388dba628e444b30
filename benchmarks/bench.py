"""What every benchmark needs: logs, sites, a stopwatch for whole processes, and a result."""

import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import NamedTuple

from benchmarks.logs import Totals, write_log
from tests.servers.postgres import Postgres

APEL = str(Path(sys.executable).with_name("apel"))
SETTINGS = """
[site]
name = BENCHMARK
[db]
url = {db}
[benchmark:default]
type = HEPscore23
value = 15
[send]
to = spool:spool
"""
# For each kind of log: the baseline's name for it, its writer and its loop.
_BASELINES = {
    "gridengine": ("sge", "make_logs.py", "bare_loop.py"),
    "pbs": ("pbs", "make_logs.py", "bare_loop.py"),
    "htcondor": ("htcondor", "make_more_logs.py", "bare_more.py"),
    "slurm": ("slurm", "make_more_logs.py", "bare_more.py"),
}


class Figure(NamedTuple):
    work: str
    measured: str
    target: str = ""
    met: bool | None = None


def at_most(work: str, seconds: float, base: float, most: float) -> Figure:
    measured = f"{seconds:.2f} s / {base:.2f} s = {seconds / base:.2f} x"
    return Figure(work, measured, f"at most {most:g} x", seconds / base <= most)


class Site:
    def __init__(
        self,
        bench: "Bench",
        *paths: Path,
        postgresql: bool = False,
        more: str = "",
        source: str = "",
    ) -> None:
        self.bench = bench
        self.folder = bench.new_folder()
        self.db = bench.postgres.new_database() if postgresql else str(self.folder / "apel.db")
        self.config = self.folder / "apel.cfg"
        self.paths, self.source = paths, source
        self.configure(more)

    def configure(self, more: str) -> None:
        sources = (
            f"[source:s{n}]\npath = {path}\nqhost = off\n{self.source}"
            for n, path in enumerate(self.paths)
        )
        self.config.write_text(SETTINGS.format(db=self.db) + more + "\n" + "".join(sources))

    def time(self, *arguments: str) -> float:
        return self.bench.time(APEL, *arguments, "-c", self.config, ours=True)

    def report(self, key: str) -> list[dict]:
        command = [APEL, "report", "--by", key, "--format", "json", "-c", self.config]
        return json.loads(subprocess.check_output(command))

    def check(self, totals: Totals) -> None:
        (row,) = self.report("site")
        if (found := Totals(*(row[name] for name in Totals._fields))) != totals:
            raise SystemExit(f"wrong totals: {found}, and not {totals}")

    def disk_bytes(self) -> int:
        if "://" not in self.db:
            return sum(path.stat().st_size for path in self.folder.glob("apel.db*"))
        query = "SELECT pg_database_size(current_database()) - pg_database_size('template1')"
        return int(
            subprocess.check_output([self.bench.postgres.programs / "psql", "-Atc", query, self.db])
        )

    def remove(self) -> None:
        shutil.rmtree(self.folder)


class Bench:
    def __init__(
        self, folder: Path, scale: float, rounds: int, peer: str | None, baseline: Path | None
    ) -> None:
        self.folder, self.scale, self.rounds, self.peer = folder, scale, rounds, peer
        self.baseline = baseline
        self.peaks_mb: list[float] = []
        self._numbers = count()
        self._logs: dict[object, tuple[Path, Totals]] = {}

    @cached_property
    def postgres(self) -> Postgres:
        return Postgres(durable=True)

    def close(self) -> None:
        if "postgres" in vars(self):
            self.postgres.close()

    def jobs(self, full_size: int) -> int:
        return max(round(full_size * self.scale), 1)

    def new_folder(self) -> Path:
        folder = self.folder / str(next(self._numbers))
        folder.mkdir()
        return folder

    def log(self, kind: str, full_size: int, **options: object) -> tuple[Path, Totals]:
        if (key := (kind, full_size, *options.items())) not in self._logs:
            path = self.new_folder() / f"{kind}.log"
            self._logs[key] = path, write_log(kind, path, self.jobs(full_size), **options)
            os.sync()
        return self._logs[key]

    def baseline_log(self, kind: str, full_size: int) -> tuple[Path, Totals]:
        """One that the baseline's own loop can read, if there is a baseline."""
        if not self.baseline:
            return self.log(kind, full_size)
        path, (name, writer, _) = self.new_folder() / f"{kind}.log", _BASELINES[kind]
        words = self.baseline / writer, name, self.jobs(full_size), 1, path
        printed = json.loads(subprocess.check_output([sys.executable, *map(str, words)]))
        os.sync()
        return path, Totals(*(printed[name] for name in ("jobs", "wall", "cpu", "core_seconds")))

    def bare_loop(self, kind: str, log: Path) -> float:
        """Time the baseline's loop, which stores and sums the jobs, and checks nothing."""
        if not self.baseline:
            return math.nan
        folder, (name, _, loop) = self.new_folder(), _BASELINES[kind]
        seconds = self.time(sys.executable, self.baseline / loop, name, log, folder / "bare.db")
        shutil.rmtree(folder)
        return seconds

    def time(self, *command: object, ours: bool = False) -> float:
        """Seconds on the wall clock. The memory is the largest process's, workers included."""
        peak = self.folder / "peak"
        began = time.perf_counter()
        # A child of this large process would inherit its peak; a child of `time` does not.
        subprocess.run(
            ["time", "-f", "%M", "-o", peak, *map(str, command)],
            stdout=subprocess.DEVNULL,
            check=True,
        )
        seconds = time.perf_counter() - began
        if ours:
            self.peaks_mb.append(int(peak.read_text()) * 1024 / 10**6)
        return seconds

    def side_by_side(self, *works: Callable[[], float], rounds: int | None = None) -> list[float]:
        """Each work's median, from rounds in which they take turns."""
        taken = [[work() for work in works] for _ in range(rounds or self.rounds)]
        return [statistics.median(times) for times in zip(*taken, strict=True)]

    def first_run(
        self,
        totals: Totals,
        *paths: Path,
        command: str = "run",
        postgresql: bool = False,
        source: str = "",
    ) -> float:
        """Time a command on a new database, and check what it stored."""
        site = Site(self, *paths, postgresql=postgresql, source=source)
        seconds = site.time(command)
        site.check(totals)
        self.disk_bytes = site.disk_bytes()
        site.remove()
        return seconds
