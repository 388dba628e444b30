"""The rows of `sacct -P`, job by job."""

import time
from datetime import UTC
from zoneinfo import ZoneInfo

import pytest

from tests.parsers.reading import line_of, read, rows, seconds, usage
from tests.paths import RECORDED, WRITTEN

SLURM = RECORDED / "slurm"
RUNS = [row for row in rows(SLURM / "expected-rows.csv") if row["kind"] == "run"]
ROW = line_of(WRITTEN / "slurm-cpu-time-forms.sacct")
COLUMNS = {
    "JobID": "7",
    "User": "ana",
    "Start": "1773100800",
    "End": "1773104400",
    "AllocCPUS": "2K",
    "TotalCPU": "1-00:00:01",
    "JobName": "fit",
    "NodeList": "wn[08-11],gpu1",
    "AllocTRES": "cpu=2048,gres/gpu=4",
}


def usages(name):
    return [(event.job, *usage(event)[:3]) for event in read(WRITTEN / name, timezone=UTC).kept]


@pytest.mark.parametrize(
    ("name", "zone", "cpu", "has_steps"),
    [
        ("wide-epoch.txt", "Asia/Tokyo", "totalcpu_s", True),
        ("apel-totalcpu-duplicates-header.txt", "UTC", "totalcpu_s", True),
        ("apel-steps.txt", "UTC", "cputimeraw_s", True),
        ("apel-allocations.txt", "UTC", "cputimeraw_s", False),
        ("apel-allocations-zurich.txt", "Europe/Zurich", "cputimeraw_s", False),
    ],
)
def test_each_recorded_run(name, zone, cpu, has_steps):
    reading = read(SLURM / name, timezone=ZoneInfo(zone))
    # The exports with TotalCPU are those made with -D.
    runs = [run for run in RUNS if cpu == "totalcpu_s" or run["state"] != "REQUEUED"]
    jobs = [event for event in reading.kept if not event.part]
    assert not reading.rejected
    assert {
        (event.job, event.started): (event.ended, event.identity.user, *usage(event), event.rss_kib)
        for event in jobs
    } == {
        (run["job"], int(run["start"])): (
            int(run["end"]),
            run["user"],
            *(float(run[column]) for column in ("wall_s", cpu, "ncpus", "nnodes")),
            int(run["max_step_rss_kib"]) if has_steps and run["max_step_rss_kib"] else None,
        )
        for run in runs
    }
    assert len(jobs) == len(runs)
    assert ("allocated CPU" in str(reading.warnings)) == (cpu == "cputimeraw_s")


@pytest.mark.parametrize("piece", [7, 50, 120])
def test_a_job_stays_with_its_steps_under_a_short_header(piece):
    log = "Start|End|NCPUS|TotalCPU|MaxRSS|JobID\n" + "".join(
        f"1773100800|1773104400|1|10:00||{job}\n1773100800|1773104400|1|10:00|{job}K|{job}.0\n"
        for job in range(1, 9)
    )
    assert [event.rss_kib for event in read(log.encode(), piece=piece).kept] == [*range(1, 9)]


def test_counts_from_alloctres_alone():
    header = "JobID|Start|End|TotalCPU|AllocTRES\n"
    event = read(header + "7|1773100800|1773104400|10:00|billing=9,cpu=8,node=2").only
    assert (usage(event), event.gpus) == ((3600, 600, 8, 2), None)


def test_cpu_time_forms():
    assert usages("slurm-cpu-time-forms.sacct") == [
        ("401", 3600, 750.25, 1),
        ("402", 3600, 12_000, 4),
        ("403", 176_400, 1_296_000, 8),
    ]


def test_end_states():
    counted = ("411", "412", "413", "414", "418")
    assert usages("slurm-end-states.sacct") == [(job, 3600, 3000, 1) for job in counted]
    reading = read(WRITTEN / "slurm-end-states.sacct", timezone=UTC)
    assert reading.skipped == {"never started": 2, "not ended yet": 1}
    assert list(reading.warnings) == ["counted despite the unknown state SOME_NEW_STATE"]


def test_each_run_of_a_requeued_job_counts():
    first, second, repeat = read(WRITTEN / "slurm-requeued.sacct", timezone=UTC).kept
    assert (usage(first)[:2], usage(second)[:2], repeat) == ((3600, 3000), (7200, 6600), second)


RESIZED = """JobID|Start|End|ElapsedRaw|TotalCPU|NCPUS|State
1|1772368894|1772368914|20|00:02.276|8|RESIZING
1.batch|1772368894|1772368914|20|00:00:00|7|RESIZING
1.0|1772368894|1772368897|3|00:02.276|7|FAILED
"""
ADJOINING = "1|1772368914|1772368922|8|00:00:00|7|COMPLETED"
COVERING = "1|1772368894|1772368922|28|00:00:00|7|COMPLETED"


def test_usage_from_before_a_resize_is_a_part_of_the_job():
    reading = read(RESIZED + ADJOINING)
    assert [(event.part, *usage(event)[:3]) for event in reading.kept] == [
        ("resized", 20, 2.276, 8),
        ("", 8, 0, 7),
    ]
    assert not reading.warnings


def test_awkward_names():
    jobs = ("441", "442", "443", "444")
    assert usages("slurm-awkward-names.sacct") == [(job, 3600, 3000, 1) for job in jobs]


@pytest.fixture
def machine_in_tokyo(monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.usefixtures("machine_in_tokyo")
def test_local_times_follow_the_source_and_else_the_machine():
    jobs = read(WRITTEN / "slurm-local-time.sacct", timezone=ZoneInfo("Europe/Berlin")).by_job
    assert jobs["451"].ended == seconds("2026-03-31 22:30:00")
    assert jobs["452"].started == seconds("2026-10-25 00:50:00")
    assert jobs["452"].ended == seconds("2026-10-25 01:10:00")
    assert usage(jobs["452"])[:2] == (1200, 900)
    assert read(ROW).only.ended == seconds("2026-03-09 16:00:00")


@pytest.mark.parametrize("first", range(len(COLUMNS)))
@pytest.mark.parametrize(
    ("bar", "end", "case"), [("|", "", str), ("|", "|", str.upper), ("\t", "", str.lower)]
)
def test_a_header_in_any_order_and_case(first, bar, end, case):
    names = [*COLUMNS][first:] + [*COLUMNS][:first]
    row = bar.join(COLUMNS[name] for name in names)
    event = read(f"{case(bar.join(names))}{end}\n{row}{end}").only
    assert (event.job, event.identity.user, event.node.host, event.gpus) == ("7", "ana", "wn08", 4)
    assert usage(event) == (3600, 86_401, 2048, 0)


@pytest.mark.parametrize(
    "start", ["2026-03-10 00:00:00", "2026/03/10 00:00", "1773100800", "2026-03-10T01:00:00+01:00"]
)
def test_other_spellings_of_a_time(start):
    event = read(ROW.replace("2026-03-10T00:00:00", start), timezone=UTC).only
    assert event.started == 1773100800


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (ROW.replace("2026-03-10T00:00:00", "2026-03-10"), "SLURM_TIME_FORMAT"),
        (ROW.replace("2026-03-10T00:00:00", "03/10/2026 00:00"), "SLURM_TIME_FORMAT"),
        (ROW.replace("12:30.250", "INVALID:"), "not a duration"),
        (ROW.replace("|01:00:00|", "|1-02:03|"), "not a duration"),
        (ROW + "|a|b|c", "need a header"),
        (ROW + ROW, "run together"),
    ],
)
def test_what_cannot_be_read_is_rejected(text, reason):
    reading = read(text, "slurm", timezone=UTC)
    assert not reading.kept
    assert reason in reading.rejected[0]


@pytest.mark.parametrize(
    ("resources", "gpus"),
    [
        ("gres/gpu:a100=2,gres/gpu=3", 3),
        ("gres/gpu:a100=2,gres/gpu:t4=1", 3),
        ("gres/gpumem=4G", None),
    ],
)
def test_gpus_are_counted_once_with_or_without_their_types(resources, gpus):
    text = f"JobID|Start|End|TotalCPU|AllocTRES\n1|1772359900|1772361100|01:00|cpu=1,{resources}\n"
    assert read(text).only.gpus == gpus
