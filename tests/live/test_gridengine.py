"""The books agree with qacct."""

import time
from collections import Counter
from contextlib import closing

import pytest

from tests.live.books import Books
from tests.servers.base import wait_for
from tests.servers.gridengine import ACCOUNTING, CPU_FACTOR, WALL_FACTOR, GridEngine

JOBS = """
echo 'timeout 2 sha1sum /dev/zero; true' > burn
echo 'qrsh -inherit -nostdin $(hostname) bash burn; sleep 1' > parallel
echo 'sleep 1; [ $RESTARTED != 0 ] || exit 99' > rerun
qsub burn
qsub -t 1-4 -b y sleep 1
qsub -pe tight 3 -cwd parallel
qsub rerun
qsub -l h_rt=2 -b y sleep 60
qsub -l h_rt=0:10:0,h_vmem=1G -b y exit 3
qsub -wd /no/such/folder burn
"""
# By what qacct shows as `failed` and `exit_status`.
OUTCOMES = {
    ("0", "0"): "completed",
    ("0", "3"): "failed",
    ("25", "99"): "requeued",
    ("37", "137"): "timeout",
}


@pytest.fixture(scope="module")
def cluster():
    with closing(GridEngine()) as cluster:
        yield cluster


def seconds(row, name):
    return float(row[name].removesuffix("s"))


def moment(text):
    return time.mktime(time.strptime(text))


def test_grid_engine(cluster, tmp_path):
    books = Books(cluster, tmp_path, f"type = gridengine\npath = {ACCOUNTING}")
    cluster.shell(JOBS)
    wait_for(cluster.qacct, "the first job")
    first = books("parse")
    # A job, 4 array tasks, a parallel job and its task, 2 runs, a kill, a failure, a failed start.
    wait_for(lambda: len(cluster.qacct()) == 12, "the jobs to end", 120)
    second = books("parse")

    ran = [row for row in cluster.qacct() if row["start_time"] != "-/-"]
    # qacct does not show which row is the parallel task's, but it is the shorter.
    task = min(
        (row for row in ran if row["slots"] == "3"), key=lambda r: seconds(r, "ru_wallclock")
    )
    jobs = [row for row in ran if row is not task]
    wall_s = sum(seconds(row, "ru_wallclock") for row in jobs)
    cpu_s = sum(seconds(row, "cpu") for row in ran)
    assert [first[name] + second[name] for name in ("read", "stored", "skipped")] == [12, 11, 1]
    assert cpu_s > 0.5
    expected = {
        "jobs": 10,
        "wall_s": wall_s,
        "cpu_s": cpu_s,
        "core_s": sum(seconds(row, "ru_wallclock") * int(row["slots"]) for row in jobs),
        "scaled_wall_s": wall_s * WALL_FACTOR,
        "scaled_cpu_s": cpu_s * CPU_FACTOR,
    }
    totals = books.totals()
    # A report is in whole seconds.
    assert {name: totals[name] for name in expected} == pytest.approx(expected, abs=0.5)
    assert books.jobs("user", "cores", "wall_s") == sorted(
        (row["owner"], int(row["slots"]), seconds(row, "ru_wallclock")) for row in jobs
    )
    assert books("parse")["read"] == 0

    assert totals["wait_s"] == sum(
        moment(row["start_time"]) - moment(row["qsub_time"]) for row in jobs
    )
    by_outcome = {
        row["outcome"]: row["jobs"] for row in books("report", "--by", "outcome") if row["jobs"]
    }
    assert by_outcome == Counter(
        OUTCOMES[row["failed"].split()[0], row["exit_status"].split()[0]] for row in jobs
    )
    assert set(by_outcome) == set(OUTCOMES.values())
