"""`apel import`, from a real MariaDB."""

import pytest

from apel.messages.records import Job, Summary
from tests.legacy.history import GRID, SERVER, History, usage, when
from tests.legacy.installation import CE, Installation
from tests.records import APRIL, MARCH, at, blah, gridengine, pbs
from tests.servers.base import free_port

DAY = 86_400
JANUARY, FEBRUARY = at("2026-01-10 12:00"), at("2026-02-10 12:00")


@pytest.fixture
def apel(mariadb, old):
    old.set("client", unloader={"send_summaries": True})
    return History(mariadb, old)


def test_a_switch_in_mid_month_counts_each_job_once(mariadb, site):
    old = Installation(site)
    old.set("client", unloader={"send_summaries": True})
    apel = History(mariadb, old)
    apel.job("1.srv", FEBRUARY)
    apel.job("2.srv", MARCH - DAY, grid=True)
    apel.job("3.srv", MARCH)
    apel.publish()
    apel.event("4.srv", MARCH + 10)
    apel.line("4.srv", MARCH - 600)
    apel.line("5.srv", MARCH - 300)  # still running
    site.write("acct", pbs(3) + pbs(4, MARCH + 10) + pbs(5, MARCH + 11) + pbs(6, MARCH + DAY))

    result = old.take_over()
    assert "batch.example.org: the logs count from 2026-03-10T12:00:11Z" in result.stderr
    sent = [(each.month, each.submit_host, each.jobs) for each in old.publish(Summary)]
    assert sent == [(202603, "", 2), (202603, CE, 3)]

    assert "jobs here already: 3" in old.take_over().stderr
    assert old.publish(Summary) == []
    site.config.write_text(result.stdout)
    assert site.by("month") == {"2026-02": 1, "2026-03": 5}
    assert site.json("policy", "plan")["changes"] == []
    assert site.run("send", "--dry-run").stdout == ""


def test_no_job_leaves_again_under_a_new_id(apel, old):
    old.set("parser", batch={"type": "SGE"})
    old.set("client", unloader={"send_summaries": False})
    apel.job("1", MARCH - 2 * DAY)
    apel.job("2", MARCH - DAY, UpdateTime=when(MARCH + 1))  # not unloaded yet
    apel.job("3", MARCH)
    apel.job("old", JANUARY, MachineName="retired")
    apel.publish()
    ends = {1: MARCH - 2 * DAY, 2: MARCH - DAY, 3: MARCH, 4: MARCH + 1}
    old.site.write("acct", "".join(gridengine(job, end, task=7) for job, end in ends.items()))
    old.take_over()
    assert [job.job for job in old.publish(Job)] == ["2", "4.7"]


@pytest.mark.parametrize(("local_jobs", "sent"), [(False, []), (True, ["11.srv", "12.srv"])])
def test_unjoined_events_bring_no_sent_job_back(apel, old, local_jobs, sent):
    old.set("client", unloader={"send_summaries": False}, joiner={"local_jobs": local_jobs})
    for day in (1, 2):
        apel.job(f"{day}.srv", MARCH - day * DAY, grid=True)
        apel.event(f"{13 - day}.srv", MARCH - day * DAY + 1)
    apel.publish()
    old.take_over()
    assert [job.job for job in old.publish(Job)] == sent


def test_jobs_that_apel_never_unloaded_all_leave(apel, old):
    old.set("client", unloader={"send_summaries": False})
    apel.job("1.srv")
    old.take_over()
    assert [job.job for job in old.publish(Job)] == ["1.srv"]


def test_a_spec_that_apel_rounded_is_no_edit(apel, old):
    for value, edited in ((10.1235, False), (10.125, True)):
        old.set(
            "client",
            spec_updater={"manual_spec1": f"{CE},HEPSPEC,{value}"},
            joiner={"local_jobs": False},
        )
        apel.spec(CE, 10.1235)
        assert ("not in force" in old.take_over().stderr) == edited


def test_array_tasks_wait_for_the_import(apel, old):
    old.set("parser", batch={"type": "SGE"})
    old.set("client", unloader={"send_summaries": False})
    apel.job("2", APRIL)
    apel.publish()
    ends = {1: MARCH, 2: APRIL, 3: APRIL + 1}
    old.site.write("acct", "".join(gridengine(job, end, task=7) for job, end in ends.items()))
    old.parse()
    assert "Run `apel import`" in old.client(status=3).stderr
    assert old.take_messages() == []
    old.take_over()
    assert [job.job for job in old.publish(Job)] == ["3.7"]
    old.site.config.write_text(old.take_over().stdout)
    assert "line 0" not in old.site.jobs("2", "--explain")["2"]["read_from"]


def test_an_import_of_nothing_is_an_import(apel, old):
    old.take_over()
    assert "nothing was imported" not in old.client().stderr


def test_an_import_after_the_first_run_mends_the_centre(apel, old):
    apel.job("1.srv", MARCH)
    apel.job("2.srv", APRIL, ServiceLevel=8)
    apel.publish()
    old.site.write("acct", pbs(1) + pbs(2, APRIL) + pbs(3, APRIL + 1))
    assert [(each.score, each.jobs) for each in old.publish(Summary)] == [(10, 2)]
    assert "replaced by APEL's: 2" in old.take_over().stderr
    assert [(each.score, each.jobs) for each in old.publish(Summary)] == [(10, 1)]
    assert old.site.totals()["jobs"] == 3


def test_deleted_jobs_keep_their_summaries(apel, old):
    for number, end in enumerate((JANUARY, FEBRUARY, FEBRUARY + DAY, MARCH)):
        apel.job(f"{number}.srv", end, grid=True)
    apel.publish()
    apel.sql("DELETE FROM JobRecords WHERE EndTime <= %s", [when(FEBRUARY)])
    assert "deleted jobs kept as summaries: 2" in old.take_over().stderr
    apel.sql("DELETE FROM JobRecords WHERE EndTime < %s", [when(MARCH)])
    old.take_over()
    assert old.site.by("month") == {"2026-01": 1, "2026-02": 2, "2026-03": 1}
    assert old.publish(Summary) == []
    old.set("client", unloader={"interval": "all"})
    assert [(each.jobs, each.wall_s) for each in old.publish(Summary)] == [
        (1, 100),
        (2, 200),
        (1, 100),
    ]


def test_a_row_that_apel_left_behind_is_cancelled(apel, old):
    apel.job("1.srv")
    apel.publish()
    apel.sql("DELETE FROM JobRecords")
    apel.job("1.srv", grid=True)  # its BLAH line came late
    apel.publish()
    old.take_over()
    assert [(each.infrastructure, each.jobs) for each in old.publish(Summary)] == [("local", 0)]


def test_what_apel_never_sent_is_not_cancelled(apel, old):
    old.set("client", joiner={"local_jobs": False})
    apel.job("1.srv")
    apel.job("2.srv", grid=True)
    apel.publish()
    old.take_over()
    old.client()
    assert old.take_messages() == []


def test_a_client_that_never_unloaded_has_nothing_to_cancel(apel, old):
    old.set("client", unloader={"enabled": False})
    apel.job("1.srv")
    apel.publish()
    old.take_over()
    old.set("client", unloader={"enabled": True})
    assert [each.jobs for each in old.publish(Summary)] == [1]


def test_jobs_keep_what_apel_said_of_them(apel, old):
    apel.job("1.srv", grid=True, VO="moved", VOGroup="/moved", ServiceLevelType="si2k")
    nobody = dict.fromkeys(("GlobalUserName", "VO", "VOGroup", "VORole", "FQAN"), "None")
    apel.job("2.srv", grid=True, **nobody)
    apel.job("3.srv", VO="Zürich') --", StartTime=when(0))
    apel.publish()
    old.site.write("blahp.log", blah(1))
    old.take_over()
    assert old.publish(Summary) == []
    assert old.site.totals()["jobs"] == 3


def test_a_wrong_clock_does_not_move_the_cut_over(apel, old):
    apel.job("1.srv")
    apel.job("2.srv", at("2099-01-01 00:00"))
    said = old.take_over(status=3).stderr
    assert "jobs with an impossible time or value, left out: 1" in said
    assert "count from 2026-03-10T12:00:01Z" in said


def test_each_batch_server_has_its_own_cut_over_whatever_its_case(apel, old):
    apel.job("1.srv", MachineName="BATCH.example.org")
    apel.job("9", APRIL, MachineName="other")
    old.site.write("acct", pbs(1) + pbs(2, MARCH + 1))
    assert "cluster = BATCH.example.org" in old.take_over().stdout
    old.parse()
    assert old.site.by("cluster") == {"BATCH.example.org": 2, "other": 1}


def test_specs_from_the_bdii_go_on_holding(apel, old):
    old.set("client", spec_updater={"manual_spec1": None})
    apel.job("1.srv", FEBRUARY)
    apel.spec(CE, 2000, type="si2k")
    apel.spec(CE, 2500, MARCH - DAY, type="si2k")
    old.site.write("acct", pbs(2, MARCH - 3 * DAY) + pbs(3))
    old.site.write("blahp.log", blah(2, MARCH - 4 * DAY) + blah(3))
    assert "from = 2026-03-09" in old.take_over().stdout
    grid = [each for each in old.publish(Summary) if each.submit_host]
    assert [(each.benchmark, each.score) for each in grid] == [("Si2k", 2000), ("Si2k", 2500)]


def test_months_that_apel_sent_show_as_sent(apel, old):
    apel.job("1.srv")
    apel.publish()
    old.take_over()
    assert [row["sent"] for row in old.site.json("status", status=None)["months"]] == [1]


def test_a_database_that_is_away_or_is_not_apels(mariadb, apel, old):
    old.set("client", db={"port": free_port(), "password": "hush"})
    said = old.take_over(status=1).stderr
    assert "cannot read APEL's database" in said
    assert "hush" not in said
    old.set("client", db={"socket": mariadb.socket, "password": "", "name": "mysql"})
    assert "no APEL database" in old.take_over(status=2).stderr
    assert not (old.folder / "apel.db").exists()


def test_a_servers_records_give_way_to_what_sites_send(mariadb, site):
    old = Installation(site)
    apel = History(mariadb, old, SERVER)
    apel.job("1", JANUARY, grid=True)
    apel.job("2", MARCH, grid=True)
    apel.publish()
    apel.sql("DELETE FROM JobRecords WHERE LocalJobId = '1'")
    march = {"Year": 2026, "Month": 3, "NumberOfJobs": 5}
    apel.add("VSummaries", **usage(Site="SITE-B", ServiceLevel=10, **march | GRID))
    normalised = {"NormalisedWallDuration": 700, "NormalisedCpuDuration": 600}
    apel.add("VNormalisedSummaries", **usage(Site="SITE-C", **march | normalised))
    apel.add("VSyncRecords", Site="SITE-B", SubmitHost=CE, **march)
    apel.add("VSyncRecords", Site="SITE-B", SubmitHost=CE, **march | {"Month": 13})
    old.take_over("--centre")
    assert site.by("site") == {"SITE-A": 2, "SITE-B": 5, "SITE-C": 5}
    assert site.by("site", "normalised_wall_s")["SITE-C"] == 700
    assert [row["state"] for row in site.json("sync") if row["site"] == "SITE-B"] == ["agrees"]

    newer = usage(Site="SITE-B", ServiceLevel=10, **march | GRID | {"NumberOfJobs": 8})
    site.receive(
        "\n".join(["APEL-summary-job-message: v0.2", *map("{0[0]}: {0[1]}".format, newer.items())])
    )
    old.take_over("--centre")
    assert site.by("site") == {"SITE-A": 2, "SITE-B": 8, "SITE-C": 5}


def test_a_forwarding_server_does_not_send_its_history_again(mariadb, old):
    apel = History(mariadb, old, SERVER)
    apel.job("1", JANUARY, grid=True)
    apel.job("2", MARCH, grid=True, UpdateTime=when(MARCH + 1))
    apel.publish()
    options = {"dir_location": old.outgoing.parent, "table_name": "VJobRecords"}
    old.set("unloader", unloader=options)
    old.take_over("--centre")
    old.run("apeldbunloader", "unloader", "-d", old.path("db"))
    assert [job.job for job in old.take(Job)] == ["2"]


def test_a_summary_keeps_apel_s_spelling_of_a_dn_for_that_month(apel, old):
    dn = "/CN=Renée"
    apel.job("1.srv", grid=True, GlobalUserName=dn)
    apel.publish()
    old.site.write("acct", pbs(1) + pbs(2, MARCH + DAY) + pbs(3, APRIL))
    lines = (blah(job, end - 600, dn, ce=CE) for job, end in ((2, MARCH + DAY), (3, APRIL)))
    old.site.write("blahp.log", "".join(lines))
    old.take_over()
    sent = [(each.month, each.dn == dn, each.jobs) for each in old.publish(Summary)]
    assert sent == [(202603, True, 2), (202604, False, 1)]


@pytest.mark.parametrize("read_before", [False, True])
def test_an_imported_job_joins_only_a_line_that_apel_would_have_joined(apel, old, read_before):
    old.set(
        "client", spec_updater={"manual_spec1": f"{CE},HEPSPEC,20", "manual_spec2": "x,HEPSPEC,10"}
    )
    for job in (1, 2, 3):
        apel.job(f"{job}.srv")
    apel.job("4.srv", grid=True)
    apel.publish()
    lines = blah(1, fqan="", ce=CE), blah(2, MARCH - 28 * DAY - 50, ce=CE), blah(3, ce=CE)
    old.site.write("blahp.log", "".join(lines) + blah(4, ce="other"))
    if read_before:
        old.parse()
    old.take_over()
    sent = {(each.submit_host, each.score, each.jobs) for each in old.publish(Summary)}
    assert sent == {("", 10, 2), (CE, 20, 1)}
