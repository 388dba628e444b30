"""Nothing that looks like a mistake is published in silence."""

import re

import pytest

from apel.settings.load import load
from tests.health.test_status import PATIENT, findings, ran
from tests.records import ad, pbs

ISSUER = "https://tokens.example.org/aurora"
SCORE = "type = HEPscore23\nvalue = 30\n"


def rule_in(output):
    return re.search(r"(?m)^\[rule:.*\n.*\nvo = ", output)[0]


@pytest.mark.slow
@pytest.mark.parametrize("prefix", ["", "orig_"])
def test_token_jobs_with_no_vo_come_with_a_rule_that_mends_them(site, prefix):
    token = {"AuthTokenIssuer": "https://ce.example.org", f"{prefix}AuthTokenIssuer": ISSUER}
    site.publish(source=PATIENT)
    site.write("log", ad(1, **token))
    checked = site.run("check").stdout
    assert "a first send would publish the VO None (1 job)" in checked
    assert rule_in(site.run("run").stderr) == rule_in(checked)
    assert ISSUER in findings(site, 1)["token_no_vo"]
    site.publish(rule_in(checked) + "aurora", source=PATIENT)
    site.run("policy", "apply")
    assert "a send publishes the VO aurora (1 job)" in site.run("check").stdout
    assert findings(site, 0) == {}


def test_cron_is_told_of_each_doubt_once(lite):
    lite.publish()
    said = []
    for job, user in enumerate(["bo", "bo", "cy"], 1):
        lite.write(f"log{job}", pbs(job, user=user, group=user))
        said.append(lite.run("run").stderr)
    assert ("group: bo;" in said[0], said[1], "group: bo, cy;" in said[2]) == (True, "", True)
    assert "2 logins" in lite.run("run", "-v").stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("other", "send", "rule", "is_doubted"),
    [
        ("", "", "", True),
        (pbs(2, user="cy", group="bo"), "", "", False),
        ("", "include_vos = bo", "", False),
        ("", "local_jobs = false", "", False),
        ("", "", '[rule:a]\nmatch = User == "bo"\nvo = bo', False),
        ("", "", "[rule:a]\nmatch = User == Group\npublish = false", False),
    ],
)
def test_which_groups_are_taken_for_logins(lite, other, send, rule, is_doubted):
    lite.publish(rule, source=PATIENT, send=send)
    lite.write("log", pbs(1, user="bo", group="bo") + other)
    lite.run("run")
    assert ("login_as_vo" in findings(lite, None)) == is_doubted


def test_a_login_in_another_case_than_its_group_is_a_login(lite):
    ran(lite, pbs(1, user="Bo", group="bo"))
    assert "login_as_vo" in findings(lite, 1)


@pytest.mark.parametrize(
    ("line", "said"), [("vo = NAME", "put the true name"), ("vo = cms, lhcb", "taken as one name")]
)
def test_a_rule_that_would_publish_no_true_vo_draws_a_warning(lite, line, said):
    lite.publish(f"[rule:a]\nmatch = true\n{line}")
    lite.write("log", pbs(1))
    assert said in lite.run("check").stdout


def test_a_list_that_goes_on_after_a_backslash_excludes_each_vo(lite):
    lite.publish(send="exclude_vos = <cms> & lhcb\\\n  alice")
    assert load(lite.config).publishing.exclude_vos == ("cms", "lhcb", "alice")


def test_a_host_without_its_domain_is_nearest_to_its_whole_name(lite):
    lite.publish(f"[benchmark:a]\n{SCORE}hosts = n1")
    lite.write("log", pbs(1, host="n1.example.org") + pbs(2, host="cn1"))
    assert "the nearest is n1.example.org" in lite.run("check").stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("section", "said"),
    [
        ('[rule:a]\nmatch = Group == "aurrora"', 'nearest to "aurrora" is "aurora"'),
        ('[rule:a]\nmatch = User == "ANN" && Queue == "gird"', 'nearest to "gird" is "grid"'),
        ('[rule:a]\nmatch = Issuer == "x"', "none has a value for Issuer"),
        ('[rule:a]\nmatch = true\n[rule:b]\nmatch = User == "ann"', "go to [rule:a]"),
        (f"[benchmark:a]\n{SCORE}hosts = wn1 gpu-*", "gpu-* matches no job; the nearest is gpu01"),
        (f"[benchmark:a]\n{SCORE}cluster = pbz", "pbz matches no job; the nearest is pbs"),
        (
            "[price:a]\ncore_hour = 2\nqueue = gird",
            "queue = gird matches no job; the nearest is grid",
        ),
        ("[multipliers:a]\ncpu = 2\nsubmit_host = ce", "[multipliers:a] submit_host = ce matches"),
    ],
)
def test_what_matches_nothing_names_the_nearest_value(lite, section, said):
    lite.publish(section, source=PATIENT)
    lite.write("log", pbs(1) + pbs(2, host="gpu01"))
    assert said in lite.run("check").stdout
    assert said not in lite.run("run").stderr
    assert said in lite.run("check").stdout
    assert said in findings(lite, 0)["matches_nothing"]


def test_a_misspelt_vo_is_named_before_and_after_the_first_send(lite):
    lite.publish(source=PATIENT, send="exclude_vos = aurrora")
    lite.write("log", pbs(1))
    assert "the nearest VO is aurora" in lite.run("check").stdout
    lite.run("run")
    assert "the nearest VO is aurora" in lite.run("check").stdout
    assert "aurrora" in findings(lite, 1)["filter"]


def test_what_matches_draws_no_word(site):
    rule = '[rule:a]\nmatch = Queue == "grid"\nvo = x'
    site.publish(rule, f"[benchmark:a]\n{SCORE}hosts = WN*\ncluster = PBS", source=PATIENT)
    site.write("log", pbs(1))
    assert site.run("run", "-v").stderr == ""


def test_a_new_source_is_tried_before_its_first_run(lite):
    ran(lite, pbs(1))
    lite.write("../other/log", pbs(2, group="borealis"))
    lite.publish("[source:new]\npath = other\ncluster = new")
    assert "the new sources would publish the VO borealis (1 job)" in lite.run("check").stdout


def test_a_long_trial_takes_the_newest_logs_and_says_so(lite, monkeypatch):
    monkeypatch.setattr("apel.admin.preview.TRIAL_S", 0)
    lite.publish()
    lite.write("old", pbs(1))
    lite.write("new", pbs(2, group="borealis"), aged=False)
    shown = lite.run("check").stdout
    assert "in as much of the logs as" in shown
    assert "the VO borealis (1 job)" in shown
