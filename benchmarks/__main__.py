"""Run the benchmarks, check their totals, and print the figures as a Markdown table."""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from benchmarks import centre, cloud, correction, history, loading, pool, portal
from benchmarks.bench import Bench, Figure


def matching(_: Bench) -> Iterator[Figure]:
    for name, figure, least in pool.measure():
        target = (f"at least {least}", figure >= least) if least else ()
        yield Figure(name, f"{round(figure, 2):,}", *target)


BENCHMARKS = {
    "gridengine": loading.gridengine,
    "pbs": loading.pbs,
    "htcondor": loading.htcondor,
    "slurm": loading.slurm,
    "blah": loading.blah,
    "peer": loading.peer,
    "history": history.history,
    "years": history.years,
    "correction": correction.correction,
    "centre": centre.centre,
    "cloud": cloud.cloud,
    "portal": portal.portal,
    "pool": matching,
}
_MOST_MB = 200


def show(figure: Figure) -> None:
    verdict = {True: "met", False: "MISSED", None: ""}[figure.met]
    print(f"| {figure.work} | {figure.measured} | {figure.target} | {verdict} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--scale", type=float, default=1, help="a share of the full sizes")
    parser.add_argument("--rounds", type=int, default=3, help="the median is shown")
    parser.add_argument(
        "--peer",
        metavar="COMMAND",
        help="your script that runs APEL, given `gridengine|pbs LOG` or `load|cloud SPOOL`",
    )
    parser.add_argument(
        "--baseline", type=Path, metavar="FOLDER", help="log writers and bare loops to compare with"
    )
    given = parser.parse_args()
    print("| Work | Measured | Target | |\n|---|---|---|---|")
    with (
        tempfile.TemporaryDirectory(prefix="apel-benchmarks-") as folder,
        closing(
            Bench(Path(folder), given.scale, given.rounds, given.peer, given.baseline)
        ) as bench,
    ):
        peaks = {}
        for name in given.only:
            for figure in BENCHMARKS[name](bench):
                show(figure)
            peaks[name] = max(bench.peaks_mb, default=0)
            bench.peaks_mb.clear()
        measured = ", ".join(f"{name} {peak:.0f}" for name, peak in peaks.items() if peak)
        met = max(peaks.values()) <= _MOST_MB
        show(Figure("Peak memory of a process, MB", measured, f"at most {_MOST_MB}", met))


main()
