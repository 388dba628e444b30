"""The history of runs, and what `apel status` makes of it."""

import time

import pytest

from apel.db import runs
from tests.health.test_status import PATIENT, findings, ran
from tests.records import at, pbs

HOUR = 3600


@pytest.fixture
def clock(monkeypatch):
    """Moves the time on by some hours."""
    now = [time.time()]
    monkeypatch.setattr(time, "time", lambda: now[0])

    def move(hours):
        now[0] += hours * HOUR

    return move


def test_runs_are_listed_newest_first_and_only_the_newest_are_kept(site, monkeypatch):
    monkeypatch.setattr(runs, "KEPT", 2)
    ran(site, pbs(1), benchmark="", status=3)
    site.write("more", pbs(2) + pbs(3) + pbs(4, wall=-5))
    site.run("run", status=3)
    site.publish(source=PATIENT)
    site.run("run")
    keys = "command", "exit_status", "stored", "rejected", "messages", "held_back"
    listed = [tuple(map(run.get, keys)) for run in site.json("status", status=1)["runs"]]
    assert listed == [("run", 0, 0, 0, 2, 0), ("run", 3, 2, 1, 0, 3)]
    assert "held" in site.run("status", "--runs", status=1).stdout
    assert 'command="run"' in site.run("status", "--format", "prometheus", status=1).stdout


@pytest.mark.slow
@pytest.mark.parametrize(("every", "fine", "late"), [(1, 2.5, 3.5), (24, 48, 50), (0, 48, 50)])
def test_cron_has_stopped_when_two_runs_are_missed(lite, clock, every, fine, late):
    ran(lite, pbs(1))
    for _ in range(2):
        clock(every)
        lite.run("run")
    clock(fine)
    assert findings(lite, 0) == {}
    clock(late - fine)
    assert "see that cron" in findings(lite, 1)["stopped"]
    lite.run("run")
    assert findings(lite, 0) == {}


def test_a_pause_in_the_schedule_can_be_allowed(lite, clock):
    lite.name += "\nstopped_after_hours = 70"
    ran(lite, pbs(1))
    clock(69)
    assert findings(lite, 0) == {}
    clock(2)
    assert set(findings(lite, 1)) == {"stopped"}


def test_a_host_that_only_sends_is_watched_too(lite, clock):
    lite.configure("[benchmark:a]\ntype = Si2k\nvalue = 1\n[send]\nto = spool:spool")
    lite.run("parse", lite.write("log", pbs(1)))
    lite.run("run")
    clock(50)
    assert "has not run `send`" in findings(lite, 1)["stopped"]


@pytest.mark.slow
def test_a_schedule_of_two_minutes_is_a_schedule(lite, clock):
    ran(lite, pbs(1))
    for _ in range(15):
        clock(2 / 60)
        lite.run("run")
    clock(4)
    assert set(findings(lite, 1)) == {"stopped"}


def test_sending_is_watched_while_reading_goes_on(lite, clock):
    ran(lite, pbs(1))
    clock(50)
    lite.run("parse")
    assert "has not run `send`" in findings(lite, 1)["stopped"]


def test_a_run_in_the_future_is_named(lite, clock):
    clock(100)
    ran(lite, pbs(1))
    clock(-100)
    assert "a clock is or was wrong" in findings(lite, 1)["clock"]


def test_a_run_that_an_error_ends_is_critical_until_one_succeeds(lite):
    ran(lite, pbs(1))
    lite.publish(source=PATIENT, send="messages = jobs-v0.4")
    lite.run("run", status=2)
    assert "was published as summaries" in findings(lite, 2)["run"]
    ran(lite, pbs(1))
    assert findings(lite, 0) == {}


def test_runs_that_never_end_are_noticed(lite, clock, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    ran(lite, pbs(1))
    monkeypatch.setattr("apel.cli.reading.read", killed)
    for _ in range(3):
        clock(0.6)
        assert findings(lite, 0) == {}
        lite.run("run", status=1)
    assert "the last 3 runs" in findings(lite, 1)["run"]


def months(*counts):
    """So many jobs in January 2026, February, and so on."""
    ends = (at(f"2026-{n:02}-10") for n, count in enumerate(counts, 1) for _ in range(count))
    return (pbs(job, end=end) for job, end in enumerate(ends, 1))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("counts", "today", "settings", "said"),
    [
        ((10, 0, 10), "2026-05-01", "", "WARNING pbs has no job in 2026-02,"),
        ((10, 0, 0, 10), "2026-05-01", "", "WARNING pbs has no job in 2026-02 to 2026-03,"),
        (
            (10, 0, 0, 10),
            "2026-05-01",
            "idle_months = 2026-02",
            "WARNING pbs has no job in 2026-03,",
        ),
        ((10, 0, 10), "2026-05-01", "idle_months = 2026-02", ""),
        ((2, 0, 10), "2026-05-01", "", "OK pbs has no job in 2026-02,"),
        ((10, 0, 10), "2028-01-01", "", "OK pbs has no job in 2026-02,"),
    ],
)
def test_a_gap_in_the_months(lite, clock, counts, today, settings, said):
    clock((at(today) - time.time()) / HOUR)
    lite.name += f"\n{settings}"
    ran(lite, *months(*counts))
    assert findings(lite, int("WARNING" in said)).get("gap", "").partition(" but")[0] == said
