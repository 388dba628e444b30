"""Windows and resuming, against a stand-in for sacct. tests/live has the real one."""

import json
import sys
import time
from datetime import date

import pytest

from apel.model.events import Event
from apel.model.times import DAY_S, day_of
from apel.parsers import registry
from apel.parsers.base import Options
from apel.sources import sacct
from apel.sources.live import Live

SINCE = date(2025, 6, 1)
START = day_of(SINCE) * DAY_S

# Like sacct, it leaves out the steps that ended before --starttime, and their CPU time.
STAND_IN = """
import json, os, sys
from datetime import datetime
given = dict(word[2:].partition("=")[::2] for word in sys.argv[2:])
low, high = (datetime.fromisoformat(given[name]).timestamp() for name in ("starttime", "endtime"))
columns = given["format"].split(",")
bar = given.get("delimiter", "|")
if "jobs" not in given and high - low > int(os.environ.get("WIDEST_S", 10**9)):
    sys.exit("sacct: error: Too wide of a date range in query")
print(os.environ.get("COMPLAINT", ""), file=sys.stderr)
print(bar.join(columns))
for number, start, end, steps in json.load(open(sys.argv[1])):
    if low <= end <= high and str(number) in given.get("jobs", str(number)).split(","):
        steps = [step for step in steps if step[0] >= low]
        row = dict(JobID=number, JobIDRaw=number, Start=start, End=end, NCPUS=1, State="FAILED")
        row |= dict(Submit=start - 5, Group="astro", JobName=os.environ.get("JOB_NAME", ""))
        rows = [row | dict(TotalCPU=f"00:{sum(cpu or 0 for _, cpu in steps):02}")]
        for index, (ended, cpu) in enumerate(steps):
            step = f"{number}.{index}"
            used = "00:00:00" if cpu is None else f"00:{cpu:02}.001"
            rows.append(row | dict(JobID=step, JobIDRaw=step, TotalCPU=used))
        for row in rows[: 1 if "allocations" in given else None]:
            print(bar.join(str(row.get(name, "")) for name in columns))
"""


class Cluster:
    def __init__(self, folder):
        self.folder, self.now, self.runs, self.resume = folder, START + 3600, [], {}
        self.options = Options()

    def end(self, number, ended, steps=None, wall=10):
        self.runs.append([number, ended - wall, ended, steps or [[ended, 1]]])

    def fetch(self, *command, timeout=30, since=SINCE):
        (self.folder / "runs").write_text(json.dumps(self.runs))
        command = command or (sys.executable, "-IS", "-c", STAND_IN, str(self.folder / "runs"))
        live = Live(sacct=command, since=since, timeout=timeout)
        return sacct.fetch(live, self.options, self.resume, self.folder)

    def read(self, **live):
        """Return each run that came, as its number and CPU seconds."""
        self.events, self.gaps = [], []
        for got in self.fetch(**live):
            assert not got.failure
            self.gaps += [got.gap] if got.gap else []
            self.resume = {got.origin: got.resume}
            if got.path:
                text = got.path.read_text()
                parser = registry.recognise(text, "slurm")(self.options, text)
                outcomes = [parser.parse(record) for _, record in parser.records(text)]
                self.events += [each for each in outcomes if isinstance(each, Event)]
        return sorted((int(event.job), event.cpu_ms // 1000) for event in self.events)


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    cluster = Cluster(tmp_path)
    monkeypatch.setattr(time, "time", lambda: cluster.now)
    monkeypatch.setenv("TZ", "XXX+11")
    return cluster


def test_each_run_is_in_one_window_with_all_of_its_steps(cluster):
    border = START + DAY_S
    cluster.end(1, START - 1)
    cluster.end(2, border - 1)
    cluster.end(3, border)
    cluster.end(4, border + 500, [[border - 100, 20], [border + 500, 3]], wall=9000)
    cluster.end(5, border - 8000, [[border - 8000, 7]])
    cluster.end(5, border + 5, [[border + 5, 2]])  # the same job, requeued
    cluster.now = border + 900
    assert cluster.read() == [(2, 1), (3, 1), (4, 23), (5, 2), (5, 7)]


def test_jobs_that_slurmdbd_learns_of_days_late_are_read(cluster):
    cluster.end(1, START + 100)
    cluster.read()
    cluster.now += 3 * DAY_S
    cluster.read()
    cluster.end(2, START + 90)
    cluster.end(3, START + DAY_S)
    assert (cluster.read(), cluster.gaps) == ([(1, 1), (2, 1), (3, 1)], [])
    assert cluster.read() == [(3, 1)]


def test_a_job_waits_for_the_usage_of_its_steps_but_not_for_ever(cluster):
    cluster.end(1, cluster.now - 5, [[cluster.now - 5, None]])
    cluster.end(2, cluster.now - 5, [[cluster.now - 5, None]])
    assert cluster.read() == []
    cluster.runs[0][3][0][1] = 9
    assert cluster.read() == [(1, 9)]
    cluster.now += sacct.STEPS_DUE_S
    assert cluster.read() == [(1, 9), (2, 0)]


def test_a_first_reading_starts_with_last_month(cluster):
    cluster.end(1, START - 31 * DAY_S - 1)
    cluster.end(2, START - 31 * DAY_S + 60)
    assert cluster.read(since=None) == [(2, 1)]


@pytest.mark.slow
@pytest.mark.parametrize("late_s", [2 * 3600, 3 * DAY_S, 40 * DAY_S])
def test_a_job_that_is_recorded_long_after_later_ones_is_read_once(cluster, late_s):
    cluster.now += 41 * DAY_S
    cluster.end(1, START + 50)
    cluster.end(2, cluster.now - 60)
    cluster.read()
    cluster.end(3, cluster.now - 60 - late_s)
    assert cluster.read() == [(2, 1), (3, 1)]
    assert cluster.read() == [(2, 1)]


def test_a_busy_cluster_is_counted_again_in_full_once_a_day(cluster, monkeypatch):
    monkeypatch.setattr(sacct, "RECOUNTED_RUNS", 0)
    cluster.now += 5 * DAY_S
    cluster.end(1, cluster.now - 60)
    cluster.read()
    cluster.end(2, START + 50)
    assert cluster.read() == [(1, 1)]
    cluster.now += DAY_S + 1
    assert cluster.read() == [(1, 1), (2, 1)]


@pytest.mark.slow
@pytest.mark.parametrize("stored_by_3_0_0", [False, True])
def test_an_earlier_since_fetches_the_older_jobs_once(cluster, stored_by_3_0_0):
    cluster.end(1, START - 80 * DAY_S)
    cluster.end(2, START + 100)
    assert cluster.read() == [(2, 1)]
    if stored_by_3_0_0:
        cluster.resume = {"sacct": str(START + 100)}
    assert cluster.read(since=date(2025, 3, 1)) == [(1, 1), (2, 1)]
    assert cluster.read(since=date(2025, 3, 1)) == [(2, 1)]


def test_windows_narrow_to_what_slurmdbd_allows(cluster, monkeypatch):
    monkeypatch.setenv("WIDEST_S", str(7 * 3600))
    cluster.now += DAY_S
    cluster.end(1, START + 6 * 3600)
    cluster.end(2, START + DAY_S)
    assert cluster.read() == [(1, 1), (2, 1)]


def test_a_complaint_that_comes_with_every_answer_is_harmless(cluster, monkeypatch):
    monkeypatch.setenv("COMPLAINT", "sacct: error: Ignoring ControlMachine")
    cluster.now += 2 * DAY_S
    cluster.end(1, cluster.now - 60)
    assert cluster.read() == [(1, 1)]


def test_an_error_that_comes_only_without_jobs_keeps_the_checkpoint(cluster):
    cluster.now += 2 * DAY_S
    answer = f"'1|1|{cluster.now - 9}|{cluster.now}|||'"
    script = f"case $* in *time=2025-06-01*) echo 'error: odd' >&2;; *) echo {answer};; esac"
    [got] = cluster.fetch("sh", "-c", HEADER + script, "sacct")
    assert (got.path, got.resume, got.failure) == (None, "", "sh failed: error: odd")


def test_a_name_stays_a_name(cluster, monkeypatch):
    forged = f"9|9|{START}|{START + 99}|01:39|||eve|cms" + "|" * 17
    monkeypatch.setenv("JOB_NAME", f'a"|b\n{forged}')
    cluster.options = Options(job_names=True)
    cluster.end(1, START + 100)
    assert cluster.read() == [(1, 1)]
    [event] = cluster.events
    assert (event.name, event.identity.group) == (f'a"|b {forged}', "astro")
    assert event.submitted == START + 85


def test_purged_jobs_are_a_gap(cluster):
    cluster.end(1, START + 100)
    cluster.read()
    cluster.runs.clear()
    cluster.end(3, START + 200)
    assert cluster.read() == [(3, 1)]
    assert "after 2025-06-01T00:01:40Z may be missing" in cluster.gaps[0]
    cluster.read()
    assert cluster.gaps == []


HEADER = 'for word; do case $word in --format=*) echo "${word#*=}" | tr , "|";; esac; done; '


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("echo down >&2; exit 1", "failed with status 1: down"),
        (HEADER + "echo 'sacct: error: Problem talking to the database' >&2", "error: Problem"),
        ("echo JobID JobName", "did not print the header"),
        (HEADER + "echo Welcome", "not a job"),
        (HEADER + "echo '1|1|2025-06-01T00:00:00|2025-06-01T00:00:09|||'", "SLURM_TIME_FORMAT"),
    ],
)
def test_a_failure_keeps_the_checkpoint(cluster, script, said):
    cluster.resume = {"sacct": str(START)}
    [got] = cluster.fetch("sh", "-c", script, "sacct")
    assert (got.path, got.resume) == (None, str(START))
    assert said in got.failure
    assert sacct.probe(Live(sacct=("sh", "-c", script, "sacct"))) == [f"sacct: {got.failure}"]


def test_a_missing_or_frozen_sacct_is_reported(cluster):
    [missing] = cluster.fetch(str(cluster.folder / "sacct"))
    [frozen] = cluster.fetch("sh", "-c", "sleep 60; true", timeout=0.2)
    assert missing.failure.endswith("cannot be run: No such file or directory")
    assert frozen.failure == "sh gave no answer within 0.2 s"
