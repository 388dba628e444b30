"""What is kept of a job beside its usage, and what is left out as impossible."""

from collections import Counter

import pytest

from apel.model.events import FACTS, Event
from apel.parsers import plausible
from tests import records
from tests.parsers.reading import line_of, read
from tests.parsers.samples import CONDOR, GE_JSON, SLURM
from tests.paths import RECORDED, WRITTEN

GIB = 2**20
START = records.MARCH - 100


def facts(event):
    """Those that are not missing."""
    values = {name: getattr(event, name) for name in (*FACTS, "gpus")}
    return {name: value for name, value in values.items() if value != Event._field_defaults[name]}


def gridengine(failed=0, status=0, category="NONE", tail="", **values):
    fields = records.gridengine(1, **values).strip().split(":")
    fields[11], fields[12], fields[39] = str(failed), str(status), category
    return read(":".join(fields) + tail).only


def pbs(items, **options):
    return read(records.pbs(1, cores=4).replace(" end=", f" {items} end="), **options).only


def ad(**attributes):
    return read(records.ad(1, **attributes)).only


@pytest.mark.parametrize(
    ("paths", "wait_s", "outcomes"),
    [
        (
            [RECORDED / "gridengine/accounting"],
            82,
            {"completed": 25, "failed": 2, "timeout": 1, "requeued": 1},
        ),
        (sorted(CONDOR.glob("spool/history*")), 67, {"completed": 19, "failed": 2, "cancelled": 2}),
        ([WRITTEN / "pbs-mixed-durations.log"], 240, {"completed": 4}),
        ([WRITTEN / "pbs-core-lists.log"], 240, {"completed": 4}),
        ([WRITTEN / "pbs-forms.log"], 1120, {"completed": 6, "node_failure": 1}),
        ([WRITTEN / "pbs-many-vnodes.log"], 60, {"completed": 1}),
        ([WRITTEN / "lsf-hosts-and-quotes.acct"], 240, {"completed": 4}),
    ],
)
def test_the_samples_waits_and_outcomes(paths, wait_s, outcomes):
    events = [event for path in paths for event in read(path).kept]
    assert sum(event.started - event.submitted for event in events if event.submitted) == wait_s
    assert Counter(event.outcome for event in events if event.outcome) == outcomes


@pytest.mark.parametrize(
    ("log", "name"),
    [
        (WRITTEN / "ge-colon-in-name.acct", "fit"),
        (GE_JSON, "fit"),
        (WRITTEN / "pbs-forms.log", "sweep"),
        (WRITTEN / "lsf-hosts-and-quotes.acct", "fit"),
        (records.ad(1, JobBatchName="fit"), "fit"),
    ],
    ids=["gridengine", "json", "pbs", "lsf", "htcondor"],
)
def test_a_name_is_kept_only_if_the_source_asks(log, name):
    assert {event.name for event in read(log).kept} == {""}
    assert read(log, job_names=True).kept[0].name == name


@pytest.mark.parametrize(
    ("given", "ending"),
    [
        ((0, 137), ("failed", 137, None)),
        ((100, 137), ("failed", None, 9)),
        ((100, 138, "-l h_rt=200,s_rt=101"), ("timeout", None, 10)),
        ((37, 137, "-l h_rt=102"), ("failed", None, 9)),
        ((46, 137), ("out_of_memory", None, 9)),
        ((24, 0), ("requeued", 0, None)),
        ((100, 137, "NONE", ":NONE:ann@login"), ("cancelled", None, 9)),
        ((100, 137, "NONE", ":NONE:execd@wn1"), ("failed", None, 9)),
        (("?", "?"), ("", None, None)),
    ],
)
def test_how_a_grid_engine_job_ended(given, ending):
    event = gridengine(*given)
    assert (event.outcome, event.exit_code, event.signal) == ending


@pytest.mark.parametrize(
    ("category", "asked"),
    [
        ("-q a -l h_rt=600,h_vmem=1G,gpu=2 -pe smp 4", (600, 4 * GIB, 2)),
        ("-l s_rt=1:00:00,h_vmem=1024k", (3600, 4000, None)),
        ("-l h_rt=INFINITY -soft -l h_vmem=1G", (None, None, None)),
        ("-scope master -hard -l h_rt=5 -scope global -hard -l h_rt=9", (9, None, None)),
        ("-l h_rt=999999999999,gpu=999999999999", (None, None, None)),
    ],
)
def test_what_a_grid_engine_job_asked_for(category, asked):
    event = gridengine(category=category, slots=4)
    assert (event.requested_wall_s, event.requested_kib, event.gpus) == asked


def test_the_facts_of_a_json_line():
    more = '"submission_time":1773100740000000,"category":"-l h_rt=900",'
    more += '"deleted_by":"ann@a","failed":100'
    assert facts(read(line_of(GE_JSON).replace('"failed":0', more)).only) == {
        "submitted": 1773100740, "outcome": "cancelled", "exit_code": 0, "requested_wall_s": 900,
    }  # fmt: skip


@pytest.mark.parametrize(
    ("items", "expected"),
    [
        ("", {}),
        ("Exit_status=2", {"outcome": "failed", "exit_code": 2}),
        ("Exit_status=271", {"outcome": "cancelled", "signal": 15}),
        ("Exit_status=265", {"outcome": "failed", "signal": 9}),
        (
            "Exit_status=271 Resource_List.walltime=0:01:40",
            {"outcome": "timeout", "signal": 15, "requested_wall_s": 100},
        ),
        ("Exit_status=-10", {"outcome": "out_of_memory"}),
        ("Exit_status=-11", {"outcome": "timeout"}),
        ("Exit_status=-11 run_count=1", {"outcome": "failed"}),
        ("Exit_status=-29 run_count=1", {"outcome": "timeout"}),
        (
            f"ctime={START - 9} qtime=1 etime={START - 2}",
            {"submitted": START - 9, "eligible": START - 2},
        ),
        (f"ctime={START + 1} etime=0 Resource_List.walltime=long Resource_List.mem=-1", {}),
        ("Resource_List.mem=1gb Resource_List.pmem=1gb", {"requested_kib": GIB}),
        ("Resource_List.pmem=1gb", {"requested_kib": 4 * GIB}),
        ("resources_used.energy=0.5", {"energy_j": 1_800_000}),
        ("resources_used.energy_used=900", {"energy_j": 900}),
        ("resources_used.energy_used=0", {}),
    ],
)
def test_the_facts_of_a_pbs_job(items, expected):
    assert facts(pbs(items)) == expected


def test_a_pbs_jobs_qos_and_gpu_model():
    identity = pbs("Resource_List.qos=high Resource_List.gpu_type=a100").identity
    assert (identity.qos, identity.gpu_model) == ("high", "a100")


HELD = {"JobStatus": 3, "LastJobStatus": 5}


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({}, {}),
        ({"ExitCode": 0, "ExitSignal": 15}, {"outcome": "completed", "exit_code": 0}),
        ({"ExitCode": 2, "JobSuccessExitCode": 2}, {"outcome": "completed", "exit_code": 2}),
        (
            {"ExitCode": 0, "ExitBySignal": True, "ExitSignal": 9},
            {"outcome": "failed", "signal": 9},
        ),
        ({"JobStatus": 3, "LastJobStatus": 2, "LastHoldReasonCode": 46}, {"outcome": "cancelled"}),
        (HELD | {"LastHoldReasonCode": 1}, {"outcome": "cancelled"}),
        (HELD | {"HoldReasonCode": 47, "LastHoldReasonCode": 1}, {"outcome": "timeout"}),
        (HELD | {"HoldReasonCode": 34, "HoldReasonSubCode": 102}, {"outcome": "out_of_memory"}),
        (HELD | {"HoldReasonCode": 34, "HoldReason": "over Memory"}, {"outcome": "out_of_memory"}),
        (HELD | {"HoldReasonCode": 34, "HoldReasonSubCode": 104}, {"outcome": "failed"}),
        ({"maxWallTime": 10, "AllowedJobDuration": 5}, {"requested_wall_s": 600}),
        ({"RequestMemory": 64, "MemoryProvisioned": 128}, {"requested_kib": 64 * 1024}),
        ({"RequestMemory": (1, 2), "MemoryProvisioned": 128}, {"requested_kib": 128 * 1024}),
        ({"QDate": "soon", "ExitCode": -1, "BatchRuntime": 1e99}, {}),
    ],
)
def test_the_facts_of_an_ad(attributes, expected):
    assert facts(ad(**attributes)) == expected


@pytest.mark.parametrize(
    ("status", "waited", "info", "ending"),
    [
        (32, 65280, 0, ("failed", 255, None)),
        (32, 9, 5, ("timeout", None, 9)),
        (32, 2, 14, ("cancelled", None, 2)),
        (64, 0, 16, ("completed", 0, None)),
        (4, -1, 0, ("", None, None)),
    ],
)
def test_how_an_lsf_job_ended(status, waited, info, ending):
    line = line_of(WRITTEN / "lsf-hosts-and-quotes.acct") + f' "gold" 0 "" {info}'
    event = read(line.replace(" 64 ", f" {status} ").replace('t" 0 4', f't" {waited} 4')).only
    assert (event.outcome, event.exit_code, event.signal) == ending
    assert event.identity.qos == "gold"


@pytest.mark.parametrize("write", [records.pbs, records.gridengine, records.ad])
@pytest.mark.parametrize(
    ("wall", "cpu", "fate"),
    [
        (1000, 8000, None),
        (0, 30, None),
        (1000, 46_000, "kept"),
        (1000, 1_100_000, "left out"),
        (1000, 2**63, "left out"),
    ],
)
def test_cpu_time_that_no_job_can_have_used(write, wall, cpu, fate):
    reading = read(write(41, wall=wall, cpu=cpu))
    assert reading.only.wall_ms == wall * 1000
    assert reading.only.cpu_ms == (None if fate == "left out" else cpu * 1000)
    assert [f"is {fate} (job {reading.only.job})" in text for text in reading.warnings] == [
        True
    ] * bool(fate)


def test_a_skipped_job_is_named():
    logs = records.ad(1, JobUniverse=12), records.pbs("2[]"), line_of(GE_JSON, 3)
    assert [reason.job for log in logs for reason in read(log).skipped] == [
        "ce#1.0#1",
        "2[].srv",
        "124",
    ]


def test_each_fact_that_is_a_number_has_bounds():
    numbers = {name for name in FACTS if Event._field_defaults[name] is None}
    assert set(plausible._RANGES) == numbers, "give the bounds in apel/parsers/plausible.py"


def test_each_fact_is_given_by_some_parser():
    paths = [*RECORDED.glob("slurm/wide-epoch.txt"), *SLURM.glob("*.sacct"), GE_JSON]
    events = [event for path in paths for event in read(path, job_names=True).kept]
    events.append(pbs("resources_used.energy=1.5"))
    assert set(FACTS) - {name for event in events for name in facts(event)} == set()
