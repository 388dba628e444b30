"""APEL's commands, on APEL's files."""

import gzip
from decimal import Decimal

import pytest
from click.testing import CliRunner

from apel.legacy import commands, translate
from apel.legacy.cfg import Cfg
from apel.messages.records import Job, Summary, Sync
from apel.settings.load import load
from tests.legacy.installation import CE
from tests.paths import RECORDED
from tests.records import APRIL, at, blah, gridengine, pbs

JOBS = b"APEL-individual-job-message: "


@pytest.fixture
def logs(old):
    """March is covered in part. April has a grid job and a local one."""
    old.site.write("acct.1", pbs(1) + pbs(2, APRIL, cores=4) + pbs(3, APRIL + 60))
    old.site.write("blahp.log-1", blah(2, APRIL - 600))
    old.set("client", unloader={"send_summaries": True})


@pytest.mark.parametrize(
    ("program", "defaults"),
    [
        ("apelparser", "parser.cfg"),
        ("apelclient", "client.cfg sender.cfg"),
        ("apelsummariser", "summariser.cfg db.cfg"),
        ("apeldbunloader", "unloader.cfg db.cfg"),
        ("apeldbloader", "loader.cfg db.cfg"),
        ("ssmsend", "sender.cfg"),
        ("ssmreceive", "receiver.cfg dns"),
    ],
)
def test_usual_flags_and_files(program, defaults):
    command = getattr(commands, program)
    shown = CliRunner().invoke(command, ["-h"]).output
    assert all(f"/etc/apel/{name}" in shown for name in defaults.split())
    assert "--log_config" in shown
    assert "version" in CliRunner().invoke(command, ["-v"]).output


@pytest.mark.usefixtures("logs")
def test_summaries_have_apels_keys(old):
    assert [each[:13] for each in old.publish(Summary)] == [
        ("SITE-A", 202604, "", "aurora", "", "", "", "local", "", "HEPSPEC", 10, 1, 1),
        ("SITE-A", 202604, "/CN=Ann", "borealis", "/borealis", "Role=pilot", CE, "grid", "",
         "HEPSPEC", 10, 1, 4),
    ]  # fmt: skip
    assert old.publish(Summary) == []


@pytest.mark.slow
@pytest.mark.usefixtures("logs")
@pytest.mark.parametrize(
    ("options", "start"),
    [
        ({"send_summaries": False}, JOBS + b"v0.3"),
        ({"send_summaries": False, "dict_benchmark_type": True}, JOBS + b"v0.4"),
        ({"send_summaries": False, "send_ur": True}, b"<?xml"),
        ({}, b"APEL-summary-job-message: v0.2"),
        ({"dict_benchmark_type": True}, b"APEL-summary-job-message: v0.4"),
    ],
)  # fmt: skip
def test_the_kind_of_message_is_kept(old, options, start):
    old.set("client", unloader=options)
    old.parse()
    old.client()
    usage, counts = old.take_messages()
    assert usage.startswith(start)
    assert counts.startswith(b"APEL-sync-message")


@pytest.mark.usefixtures("logs")
def test_apels_defaults_leave_out_local_jobs_and_cores(old):
    old.set("parser", batch={"parallel": None})
    old.set("client", joiner={"local_jobs": False}, unloader={"send_summaries": False})
    assert [(job.job, job.cores, job.nodes) for job in old.publish(Job)] == [("2.srv", 0, 0)]


def test_parallel_has_no_bearing_on_slurm(old):
    old.set("parser", batch={"type": "SLURM", "parallel": False})
    cfg = Cfg(old.path("parser"))
    assert translate.settings(cfg, translate.parser(cfg)).sources[0].parallel


@pytest.mark.usefixtures("logs")
def test_include_vos_overrides_exclude_vos(old):
    old.set("client", unloader={"include_vos": "aurora, x", "exclude_vos": "aurora"})
    assert [each.vo for each in old.publish(Summary)] == ["aurora"]


@pytest.mark.usefixtures("logs")
def test_a_month_covered_in_part_waits_to_be_asked_for(old):
    old.set("client", unloader={"interval": "all"})
    old.parse()
    assert "2026-03 of batch.example.org is not published" in old.client().stderr
    assert {each.month for each in old.take(Summary)} == {202604}
    assert {each.month for each in old.publish(Summary)} == {202604}
    gap = {"interval": "gap", "gap_start": "2026-03-01", "gap_end": "2026-03-31"}
    old.set("client", unloader=gap)
    assert {each.month for each in old.publish(Summary)} == {202603}


@pytest.mark.usefixtures("logs")
def test_a_sealed_month_is_not_offered_again(old):
    gap = {"interval": "gap", "gap_start": "2026-03-01", "gap_end": "2026-03-31"}
    old.set("client", unloader=gap | {"send_summaries": False})
    old.publish(Job)
    old.site.configure("")
    old.site.run("prune", "--before", "2026-04", "--yes")
    assert old.client().stderr.endswith("has no single jobs left to send\n")


def test_a_site_with_no_array_tasks_need_not_import(old):
    old.set("parser", batch={"type": "SGE"})
    old.site.write("acct", gridengine(1) + gridengine(2, APRIL))
    old.parse()
    assert [job.job for job in old.publish(Job)] == ["2"]


def test_array_tasks_leave_once_the_site_says_that_apel_sent_none(old):
    old.set("parser", batch={"type": "SGE"})
    old.site.write("acct", gridengine(1, task=7) + gridengine(2, APRIL, task=7))
    old.parse()
    assert "under new ids" in old.take_over("--settings-only").stderr
    assert "remove `name` from [db]" in old.client(status=3).stderr
    old.set("unloader", unloader={"table_name": "VJobRecords", "dir_location": old.outgoing.parent})
    old.run("apeldbunloader", "unloader", "-d", old.path("db"), status=3)
    assert old.take_messages() == []
    old.set("client", db={"name": None})
    assert [job.job for job in old.publish(Job)] == ["2.7"]


@pytest.mark.slow
@pytest.mark.parametrize(("local_jobs", "key"), [(True, ("", "local")), (False, (CE, "grid"))])
def test_a_blah_line_that_names_nobody(old, local_jobs, key):
    old.site.write("acct.1", pbs(1) + pbs(2, APRIL))
    old.site.write("blahp.log", blah(2, APRIL - 600, dn="", fqan=""))
    old.set("client", joiner={"local_jobs": local_jobs})
    assert [(job.submit_host, job.infrastructure) for job in old.publish(Job)] == [key]


@pytest.mark.usefixtures("logs")
def test_local_jobs_take_the_last_manual_spec_as_in_apel(old):
    old.set("client", spec_updater={"spec_value": 3, "manual_spec2": "ce2,HEPscore23,12.5"})
    old.parse()
    assert "local jobs take the value of manual_spec2" in old.client().stderr
    local = next(each for each in old.take(Summary) if each.infrastructure == "local")
    assert (local.benchmark, local.score) == ("HEPscore23", Decimal("12.5"))


@pytest.mark.slow
@pytest.mark.usefixtures("logs")
def test_an_edited_spec_waits_and_then_holds_from_its_day(old):
    old.set("client", joiner={"local_jobs": False})
    old.publish(Summary)
    old.set("client", spec_updater={"manual_spec1": f"{CE},HEPSPEC,20"})
    assert "--apply-specs" in old.client().stderr
    old.site.write("acct.2", pbs(4, at("2026-04-20 12:00")))
    old.site.write("blahp.log-2", blah(4, at("2026-04-20 11:00")))
    old.parse()
    old.client("--apply-specs", "2026-04-15")
    assert [(each.score, each.jobs) for each in old.take(Summary)] == [(20, 1)]
    assert old.client().output == ""


@pytest.mark.usefixtures("logs")
def test_the_bdii_is_named_and_a_first_spec_needs_no_applying(old):
    old.set("client", spec_updater={"enabled": True, "manual_spec1": None})
    old.parse()
    said = old.client(status=3).stderr
    assert "BDII look-up is not supported" in said
    assert "manual_specN" in said
    old.take_messages()
    old.set("client", spec_updater={"manual_spec1": f"{CE},HEPSPEC,10"})
    assert [each.submit_host for each in old.publish(Summary)] == [CE]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "jobs"),
    [
        ({}, {"1.srv", "2.srv"}),
        ({"subdirs": True}, {"1.srv", "2.srv", "3.srv"}),
        ({"filename_prefix": ""}, {"1.srv", "2.srv", "4.srv"}),
        ({"filename_prefix": "acct."}, {"1.srv", "2.srv"}),
        ({"filename_prefix": None, "filename_pattern": r"\d{8}$"}, {"4.srv"}),
        ({"filename_prefix": "(x|y)"}, set()),
    ],
)
def test_files_are_chosen_as_apel_chooses_them(old, options, jobs):
    old.site.write("acct.1", pbs(1))
    old.site.write("acct-2.gz", gzip.compress(pbs(2).encode()))
    old.site.write("deep/acct.3", pbs(3))
    old.site.write("20260310", pbs(4))
    old.set("parser", batch=options, blah={"enabled": False})
    old.parse()
    assert set(old.site.jobs()) == jobs


def test_reparse_replaces_what_was_stored(old):
    old.site.write("acct.1", pbs(1))
    old.parse()
    old.site.write("acct.1", pbs(1, cpu=50))
    old.set("parser", batch={"reparse": True})
    old.parse()
    assert old.site.totals(("jobs", "cpu_s")) == {"jobs": 1, "cpu_s": 50}


def test_the_log_file_has_the_work_and_the_problems(old):
    log = old.folder / "parser.log"
    old.set("parser", logging={"logfile": log, "level": "INFO", "console": False})
    old.site.write("acct.1", pbs(1) + pbs(2, wall=-5))
    result = old.parse(status=3)
    assert result.stdout == ""
    assert "records rejected: 1" in result.stderr
    assert "read 2: stored 1" in log.read_text()
    assert "records rejected: 1" in log.read_text()


@pytest.mark.parametrize(
    ("program", "name", "change", "said"),
    [
        ("apelparser", "parser", {"db": {"url": None}}, "[db] needs `url`"),
        ("apelparser", "parser", {"batch": {"type": "CSV"}}, "[batch] type = CSV"),
        ("apelparser", "parser", {"batch": {"filename_prefix": "("}}, "no regular expression"),
        ("apelclient", "client", {"db": {"type": "tape"}}, "[db] type = tape"),
        ("apelclient", "client", {"spec_updater": {"manual_spec1": "ce,1"}}, "CE,TYPE,VALUE"),
        ("apelclient", "client", {"spec_updater": {"manual_spec1": "ce,Si2k,0"}}, "above 0"),
        ("apelclient", "client", {"unloader": {"interval": "gap"}}, "needs `gap_start`"),
        ("ssmsend", "sender", {"broker": {"bdii": "ldap://bdii"}}, "set `host` and `port`"),
    ],
)
def test_wrong_settings_are_named(old, program, name, change, said):
    old.set(name, **change)
    assert said in old.run(program, name, status=2).stderr


def test_values_are_read_as_apel_reads_them(old):
    old.path("db").write_text(
        "[DEFAULT]\na = x\n[db]\npassword = #1 ;%% %(a)s\nurl = p://u:%40@h\n"
    )
    section = Cfg(old.path("db"))["db"]
    assert (section.text("password"), section.text("url")) == ("#1 ;% x", "p://u:%40@h")


def test_a_centre_forwards_what_it_has_loaded(old):
    old.site.receive((RECORDED / "apel/messages/job-v0.3.txt").read_bytes())
    db = "-d", old.path("db")
    old.set("summariser", summariser={"pidfile": "unused"})
    old.run("apelsummariser", "summariser", *db)
    options = {"dir_location": old.outgoing.parent, "local_jobs": True}
    old.set("unloader", unloader=options | {"table_name": "VSyncRecords"})
    assert "sync = true" in old.run("apeldbunloader", "unloader", *db, status=2).stderr
    old.set("unloader", unloader={"table_name": "VNormalisedSuperSummaries"})
    old.run("apeldbunloader", "unloader", *db)
    assert sum(each.jobs for each in old.take(Summary)) == old.site.totals()["jobs"] > 0
    old.set("unloader", unloader={"sync": True})
    old.run("apeldbunloader", "unloader", *db)
    assert sum(each.jobs for each in old.take(Sync)) == old.site.totals()["jobs"]


def test_printed_settings_do_the_same_and_hold_no_secret(old):
    old.set(
        "sender",
        sender={"protocol": "AMS"},
        broker={"host": "localhost"},
        messaging={"ams_project": "accounting", "destination": "gLite-APEL", "token": "hush"},
    )
    old.set("client", db={"url": "postgresql://apel:hush@localhost/apel"})
    printed = old.take_over("--settings-only").stdout
    assert "hush" not in printed
    old.site.config.write_text(printed)
    settings = load(old.site.config)
    assert settings.db == "postgresql://apel@localhost/apel"
    assert str(settings.send.addresses[0]) == "ams://localhost/accounting/gLite-APEL"
    assert (settings.publishing.messages, settings.publishing.covered_only) == ("jobs-v0.3", True)
    assert [(each.type, each.submit_host) for each in settings.sources] == [
        ("pbs", "None"),
        ("blah", ""),
    ]
    assert [each.submit_host for each in settings.policy.benchmarks] == [CE, "None"]


@pytest.mark.parametrize(
    ("query", "left"),
    [
        ("?password=hush", ""),
        ("?password=hush&sslmode=require", "?sslmode=require"),
        ("?sslmode=require&password=hush", "?sslmode=require"),
    ],
)
def test_a_password_leaves_the_rest_of_its_url_whole(old, query, left):
    old.set("client", db={"url": f"postgresql://localhost/apel{query}"})
    assert f"url = postgresql://localhost/apel{left}\n" in old.take_over("--settings-only").stdout
