"""Jobs that are sent one by one."""

import pytest

from tests.records import APRIL, MARCH, gridengine, pbs
from tests.unloader.model import ApelCentre, by_vo, of_table

JOBS = "messages = jobs-v0.4"
DAY = 86_400


@pytest.fixture
def site(site):
    site.publish(send=JOBS)
    return site


@pytest.fixture
def lite(lite):
    lite.publish(send=JOBS)
    return lite


def sent(site, *command, status=0):
    site.run(*command or ["run"], status=status)
    jobs = of_table("jobs", site.take_messages())
    return [(job["LocalJobId"], int(job["WallDuration"]), int(job["CpuDuration"])) for job in jobs]


def test_only_what_changed_is_sent_again(site):
    site.write("log", pbs(1) + pbs(2, user="bo") + pbs(3, APRIL))
    assert len(sent(site)) == 3
    site.write("log", pbs(4), append=True)
    assert sent(site) == [("4.srv", 100, 90)]
    site.publish('[rule:bo]\nmatch = User == "bo"\nvo = borealis', send=JOBS)
    site.run("policy", "apply")
    assert sent(site) == [("2.srv", 100, 90)]
    assert sent(site) == []


def test_a_range_of_days_is_sent_on_request(lite):
    lite.write("log", "".join(pbs(n, MARCH + n * DAY) for n in range(4)))
    sent(lite)
    again = sent(lite, "send", "--since", "2026-03-11", "--until", "2026-03-12")
    assert [job for job, *_ in again] == ["1.srv", "2.srv"]
    assert sent(lite) == []


def test_tasks_are_added_to_their_job_each_at_its_own_host_s_rate(site):
    site.publish("[multipliers:fast]\nhosts = wn2\ncpu = 2", send=JOBS)
    site.write("log", gridengine(1, pe_task="1.wn2", host="wn2", cpu=10) + gridengine(1))
    assert sent(site) == [("1", 100, 110)]
    site.write("log", gridengine(1, MARCH - 5, wall=50, pe_task="1.wn3", cpu=7), append=True)
    assert sent(site) == [("1", 100, 117)]


def test_a_task_counts_for_one_of_two_runs_that_follow_closely(lite):
    first, second = MARCH, MARCH + 100
    lite.write(
        "log",
        gridengine(1, first, wall=20, pe_task="1.a", cpu=1)
        + gridengine(1, first)
        + gridengine(1, second, wall=100, pe_task="1.a", cpu=5)
        + gridengine(1, second),
    )
    assert sent(lite) == [("1", 100, 91), ("1", 100, 95)]


def test_a_requeued_run_read_later_changes_its_job_in_another_month(site):
    site.write("april", pbs(1, APRIL) + pbs(1, APRIL + DAY))
    site.run("run")
    centre = ApelCentre().load(*site.take_messages())
    site.write("march", pbs(1, MARCH, wall=30, cpu=20, letter="R"))
    site.run("run")
    assert (
        centre.load(*site.take_messages()).by_vo() == by_vo(site) == {"aurora": (2, 230, 200, 2300)}
    )
    assert centre.counted() == 2


def test_array_tasks_that_end_in_one_second_stay_distinct(lite):
    lite.write("log", "".join(gridengine(7, task=task) for task in (1, 2, 3)))
    assert [job for job, *_ in sent(lite)] == ["7.1", "7.2", "7.3"]


@pytest.mark.slow
def test_two_clusters_with_one_id_and_end_stay_two_jobs_through_a_rename(new_site):
    site, ours, theirs = new_site(), new_site(), ApelCentre()
    site.publish(send=JOBS)
    for cluster, wall in ("a", 100), ("b", 200):
        site.run("parse", site.write(f"../{cluster}", pbs(1, wall=wall)), "--cluster", cluster)
    for old, new in ("a", "a"), ("a", "c"), ("b", "d"):
        site.run("rename-cluster", old, new)
        site.run("send")
        messages = site.take_messages()
        ours.receive(*messages)
        assert by_vo(ours) == theirs.load(*messages).by_vo() == {"aurora": (2, 300, 180, 3000)}


def test_a_job_that_a_centre_would_refuse_holds_up_no_other(lite):
    lite.write("log", pbs(1) + pbs(2, wall=30 * DAY, cores=1024, cpu=2**31) + pbs(3))
    assert "would refuse the job 2.srv: CpuDuration" in lite.run("run", status=3).stderr
    assert [job["LocalJobId"] for job in of_table("jobs", lite.take_messages())] == [
        "1.srv",
        "3.srv",
    ]
    assert sent(lite, status=3) == []
    assert (
        "held back 1 job of 2026-03: a centre would refuse" in lite.run("status", status=1).stdout
    )


def test_a_sealed_month_says_that_it_has_no_jobs_to_send(lite):
    lite.write("log", pbs(1))
    sent(lite)
    lite.run("prune", "--before", "2026-04", "--yes")
    assert "2026-03 is sealed" in lite.run("send", "--month", "2026-03").stderr
    assert ApelCentre().load(*lite.take_messages()).counted() == 1
