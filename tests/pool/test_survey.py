"""The counts of jobs and slots, and the recorded pool."""

import gzip

import pytest

from apel.model.errors import ConfigError, Unavailable
from apel.policy.model import Policy, Rule
from apel.pool.question import Question
from apel.pool.snapshot import take
from apel.pool.survey import survey
from apel.settings.sources import Source
from apel.sources.live import Live
from tests.pool.ads import NOW, SAVED_JOBS, SAVED_SLOTS, column, counted, job, slot
from tests.servers.base import free_port

GLIDEIN = {
    "GLIDEIN_Entry_Name": '"CE1"',
    "GLIDEIN_Name": '"gfactory"',
    "GLIDEIN_Factory": '"Example"',
    "GLIDEIN_Schedd": '"glideins3@factory.example.org"',
}
ENTRY = "CE1@gfactory@Example@factory.example.org"


def saved(jobs=(SAVED_JOBS,), slots=(SAVED_SLOTS,), live=None, **asked):
    question = Question(**asked)
    return survey(take(question, [Source(live=live)], jobs, slots), question, Policy())


def test_the_recorded_pool():
    found = saved(by="GLIDEIN_Entry_Name", jobs_by=("schedd", "user"), older_than_s=10)

    hours = round(13 * (8 + 4) / 3600, 4)
    counts = {"idle": 4, "old": 4, "running": 2, "core_hours": hours}
    assert found.jobs == [{"schedd": "batch@ce01.example.org", "user": "alice", **counts}]
    # The slot names its entry, but no factory.
    assert found.entries == [{"name": "UNKNOWN", "running": 2, "core_hours": hours}]
    # The 8-core job fits the busy 8-core slot.
    assert found.groups == [
        {"name": "CMS_T2_XX_Example_ce01", "slots": 3, "idle_slots": 1, "running_slots": 2}
        | {"matching": 1, "share": 1, "unique": 1, "running": 2}
    ]
    assert found.unmatched == 3
    assert column(found.clauses, "jobs", "clause") == {
        "stringListMember(TARGET.GLIDEIN_CMSSite,DESIRED_Sites)": 1,
        "TARGET.Memory >= RequestMemory": 1,
        "MaxWallTimeMins * 60 < TARGET.GLIDEIN_Max_Walltime": 1,
    }


def test_no_idle_job_of_the_recorded_pool_fits_what_is_free():
    found = saved(slot_constraint='State == "Unclaimed"')
    assert found.unmatched == 4
    assert column(found.clauses, "jobs", "clause")["TARGET.Cpus >= RequestCpus"] == 1


def test_the_recorded_pool_under_an_expression():
    found = saved(match="stringListMember(TARGET.GLIDEIN_CMSSite, MY.DESIRED_Sites)", by="SlotType")
    assert found.unmatched == 1
    assert column(found.groups, "matching") == {"Dynamic": 3, "Partitionable": 3}
    assert column(found.groups, "share") == {"Dynamic": 2, "Partitionable": 2}
    assert column(found.groups, "running") == {"Dynamic": 2, "Partitionable": 0}


def test_an_ad_that_is_given_twice_counts_once():
    assert saved([SAVED_JOBS] * 2, [SAVED_SLOTS] * 2) == saved()


def test_saved_output_may_be_compressed(tmp_path):
    (tmp_path / "jobs").write_bytes(gzip.compress(SAVED_JOBS.read_bytes()))
    assert saved([tmp_path / "jobs"]) == saved()


def test_files_the_wrong_way_round_are_refused():
    with pytest.raises(ConfigError, match="holds no job ads"):
        saved(jobs=[SAVED_SLOTS])
    with pytest.raises(ConfigError, match="holds no slot ads"):
        saved(slots=[SAVED_JOBS])


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(Unavailable, match="nowhere: cannot be read"):
        saved(jobs=[tmp_path / "nowhere"])


def test_an_empty_pool_differs_from_no_word_on_slots(tmp_path):
    (tmp_path / "empty").write_text("\n")
    assert saved(slots=[tmp_path / "empty"]).unmatched == 4
    assert saved(slots=[]).unmatched is None
    (tmp_path / "idle").write_text("All queues are empty\n")
    assert saved(jobs=[tmp_path / "idle"]).unmatched == 0


def test_a_broken_ad_is_reported_and_the_rest_are_counted(tmp_path):
    path = tmp_path / "jobs"
    path.write_bytes(b'[ JobStatus = 1; Owner = "\xe9" ]\n[ JobStatus = 1; Owner = "a ]\n')
    found = saved(jobs=[path], jobs_by=("user",))
    assert column(found.jobs, "idle", "user") == {r"\xe9": 1}
    assert sum(found.faults.values()) == 1


def test_a_dead_collector_is_named_and_saved_jobs_are_still_counted():
    dead = f"127.0.0.1:{free_port()}"
    found = saved(slots=[], live=Live(collectors=(dead,), timeout=30))
    assert (list(found.unreachable), found.totals["idle"], found.unmatched) == ([dead], 4, None)


def test_jobs_by_the_vo_that_the_policy_gives():
    policy = Policy(rules=(Rule(name="a", match='User == "ann"', vo="aurora"),))
    jobs = [
        job(Owner='"ann"', EnteredCurrentStatus=NOW - 3601),
        job(Owner='"ann"', EnteredCurrentStatus=NOW - 3600, QDate=NOW - 9999),
        job(Owner='"bob"', x509UserProxyFirstFQAN='"/lyra/Role=pilot"', JobStatus=2),
    ]
    assert counted(jobs, [], policy).jobs == [
        {"vo": "aurora", "idle": 2, "old": 1, "running": 0, "core_hours": 0},
        {"vo": "lyra", "idle": 0, "old": 0, "running": 1, "core_hours": 0},
    ]


def test_core_hours_take_in_earlier_attempts_and_provisioned_cores():
    rerun = job(
        JobStatus=2, JobStartDate=NOW - 99_999, JobCurrentStartDate=NOW - 1800,
        RemoteWallClockTime="3600.0", RequestCpus=3, CpusProvisioned=4,
    )  # fmt: skip
    assert counted([rerun], []).totals["core_hours"] == 6


def test_jobs_that_the_books_will_not_count_are_left_out():
    jobs = [job(JobUniverse=universe) for universe in (5, 7, 9, 12)]
    jobs += [job(RoutedToJobId='"1.0"'), job(JobStatus=5), job(Owner='"bob"')]
    assert counted(jobs, [], job_constraint='Owner =!= "bob"').totals["idle"] == 1


def test_running_jobs_are_placed_through_their_slots():
    slots = [slot(Name='"a"', **GLIDEIN), slot(Name='"b"'), slot(Name='"C"', Hide=1, **GLIDEIN)]
    jobs = [job(JobStatus=2, RemoteHost=name) for name in ('"a"', '"b"', '"c"', '"gone"', None)]

    found = counted(jobs, slots, slot_constraint="Hide =!= 1")

    assert column(found.entries, "running") == {ENTRY: 2, "UNKNOWN": 3}
    assert column(found.groups, "running") == {ENTRY: 1, "UNKNOWN": 1}


def test_slot_states():
    states = "Unclaimed/Idle Unclaimed/Benchmarking Claimed/Busy Claimed/Retiring Claimed/Idle"
    pairs = (state.split("/") for state in f"{states} Drained/Retiring Owner/Idle".split())
    slots = [slot(State=f'"{state}"', Activity=f'"{activity}"') for state, activity in pairs]
    slots += [slot(IS_MONITOR_VM="True"), slot(MyType='"Scheduler"')]
    totals = counted([], slots).totals
    assert (totals["slots"], totals["idle_slots"], totals["running_slots"]) == (7, 1, 2)


@pytest.mark.parametrize(("frontend", "slots"), [("", 4), ("fe", 2), ("fe.main", 1), ("f", 0)])
def test_one_front_ends_slots(frontend, slots):
    clients = ('"fe.main"', '"fe.gpu"', '"fermi.main"', None)
    found = counted([], [slot(GLIDECLIENT_Name=name) for name in clients], frontend=frontend)
    assert found.totals["slots"] == slots


def test_groups_by_an_expression():
    found = counted([], [slot(Cpus=8), slot(Cpus=1), slot()], by="Cpus > 1")
    assert column(found.groups, "slots") == {"UNKNOWN": 1, "false": 1, "true": 1}


@pytest.mark.parametrize("name", ["match", "by", "job_constraint", "slot_constraint"])
@pytest.mark.parametrize("text", ["1 +", "__import__(1)"])
def test_a_wrong_expression_is_refused(name, text):
    with pytest.raises(ConfigError, match="--" + name.replace("_", "-")):
        Question(**{name: text})
