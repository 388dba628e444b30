"""Plan a change of policy, apply it, and see every centre follow."""

import shutil
import socket

import pytest

from apel.db.schema import metadata
from tests.records import APRIL, MARCH, blah, pbs
from tests.site import Site
from tests.unloader.model import ApelCentre, by_vo, of_table

LOG = pbs(1) + pbs(2, user="bo", wall=3600) + pbs(3, group="AURORA") + pbs(4, APRIL, group="ops")
RULE = '[rule:bo]\nmatch = User == "bo"\nvo = borealis'
SCORE = "[benchmark:default]\ntype = HEPSPEC\nvalue = 12.5"


@pytest.fixture
def sent(lite):
    return after_a_run(lite)


def after_a_run(site):
    site.publish()
    site.write("log", LOG)
    site.run("run")
    return site


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["normalised-v0.4", "jobs-v0.4"])
def test_with_the_logs_deleted_both_centres_end_with_the_site_s_totals(new_site, kind):
    site, ours, theirs = new_site(), new_site("CENTRE"), ApelCentre()

    def send():
        site.run("send")
        messages = site.take_messages()
        ours.receive(*messages)
        assert by_vo(ours) == theirs.load(*messages).by_vo() == by_vo(site)
        assert theirs.counted() == 5

    site.publish(send=f"messages = {kind}")
    site.write("log", LOG + pbs(5))
    site.write("blah", blah(5, fqan="/Typo/Role=pilot"))
    site.run("parse")
    send()
    shutil.rmtree(site.logs)
    rules = RULE, '[rule:typo]\nmatch = regexp("Typo", FQAN)\nvo = OPS'
    site.publish(*rules, benchmark=SCORE, send=f"messages = {kind}")
    site.run("policy", "apply")
    send()
    assert theirs.by_vo() == {
        "aurora": (2, 200, 180, 2500),
        "borealis": (1, 3600, 90, 45000),
        "ops": (2, 200, 180, 2500),
    }
    site.publish(send=f"messages = {kind}")
    site.run("policy", "apply")
    send()


def everything(site):
    with site.connection() as conn:
        tables = metadata.tables.items()
        return {name: sorted(map(repr, conn.execute(table.select()))) for name, table in tables}


def test_a_plan_shows_what_apply_does_and_changes_nothing(site):
    sent = after_a_run(site)
    sent.publish(RULE, '[rule:any]\nmatch = Group == "aurora"\npublish = false')
    before = everything(sent)
    plan = sent.json("policy", "plan")
    assert "2 -> 1" in sent.run("policy", "plan").stdout
    assert everything(sent) == before
    assert plan["months"] == ["2026-03"]
    names = "vo", "jobs_before", "jobs_after", "published_jobs_after", "wall_hours_after"
    assert [tuple(row[name] for name in names) for row in plan["usage"]] == [
        ("AURORA", 1, 1, 0, 0.03),
        ("aurora", 2, 1, 0, 0.03),
        ("borealis", 0, 1, 1, 1),
    ]
    assert [tuple(row.values())[:4] for row in plan["rules"]] == [
        ("bo", 1, 1, 0),
        ("any", 3, 2, 2),
        ("(no rule)", 1, 1, 1),
    ]
    assert sent.json("policy", "apply") == plan
    assert sent.json("policy", "plan")["changes"] == []


def test_only_what_changed_is_sent_with_zeros_for_a_key_that_vanished(sent):
    sent.take_messages()
    sent.publish('[rule:ops]\nmatch = Group == "ops"\nvo = dteam')
    sent.run("policy", "apply")
    sent.run("send")
    message, _counts = sent.take_messages()
    names = "Month", "VO", "NumberOfJobs", "WallDuration", "NormalisedCpuDuration"
    assert {tuple(each[name] for name in names) for each in of_table("summaries", [message])} == {
        ("4", "dteam", "1", "100", "900"),
        ("4", "ops", "0", "0", "0"),
    }


def test_settings_only_propose_and_the_difference_is_reported(sent):
    sent.take_messages()
    sent.publish(RULE)
    sent.write("more", pbs(9, user="bo"))
    for command in ("run",), ("send",), ("send", "--dry-run"):
        assert "apel policy apply" in sent.run(*command).stderr
    assert "apel policy apply" in sent.run("status", status=1).stdout
    assert "borealis" not in sent.by("vo")
    sent.run("policy", "apply")
    assert sent.run("run").output == ""
    assert sent.by("vo")["borealis"] == 2


def test_settings_with_no_policy_leave_the_one_in_force(sent):
    sent.publish(benchmark="")
    assert sent.run("run").output == ""
    assert "propose no policy" in sent.run("policy", "apply").stderr
    assert sent.by("benchmark") == {"HEPscore23": 4}


def test_the_history_says_who_changed_what_and_when(sent, monkeypatch):
    monkeypatch.setenv("SUDO_USER", "admin")
    sent.publish(RULE, benchmark=SCORE)
    for _ in range(2):
        sent.run("policy", "apply")
    first, *later = sent.json("policy", "history")
    assert first["change"] == "added [benchmark:default] type = HEPscore23; value = 10.0"
    assert [(row["by"], row["change"].partition("]")[0]) for row in later] == [
        (f"admin@{socket.gethostname()}", "added [rule:bo"),
        (f"admin@{socket.gethostname()}", "changed [benchmark:default"),
    ]
    assert later[0]["applied_at"] >= first["applied_at"]


@pytest.mark.slow
def test_a_site_s_name_is_corrected_like_a_rule(sent, tmp_path):
    centre = Site(tmp_path / "centre")
    sent.name = "SITE-B"
    sent.publish()
    assert "apel policy apply" in sent.run("run").stderr
    sent.run("policy", "apply")
    sent.run("send")
    centre.receive(*sent.take_messages())
    assert centre.by("site") == sent.by("site") == {"SITE-B": 4}


def test_a_late_job_republishes_its_own_month_whole(sent):
    centre = ApelCentre().load(*sent.take_messages())
    sent.write("late", pbs(8, MARCH - 86_400))
    sent.run("run")
    messages = sent.take_messages()
    assert [(r["Month"], r["NumberOfJobs"]) for r in of_table("summaries", messages)] == [
        ("3", "4")
    ]
    assert centre.load(*messages).by_vo() == by_vo(sent)


def test_a_plan_warns_of_jobs_that_were_sent_one_by_one(lite):
    lite.publish(send="messages = car")
    lite.write("log", LOG)
    lite.run("run")
    lite.publish(RULE, send="messages = car")
    assert "jobs of 2026-03 were sent one by one" in lite.run("policy", "plan").stderr
