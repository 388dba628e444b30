"""Whose jobs they are."""

import pytest

from apel.classad import expressions
from apel.model.events import Identity
from apel.policy.attribution import Attributor
from apel.policy.model import Policy, Rule
from tests.paths import WRITTEN
from tests.records import ad, pbs
from tests.unloader.model import of_table

ISSUERS = """
[rule:aurora]
match = Issuer == "https://auth.aurora.example.org/"
vo = aurora
[rule:shared]
match = Issuer == "https://auth.shared.example.org/"
"""


def whose(site, *names):
    return {
        job.partition("#")[2][:3] or job[:3]: tuple(row[name] for name in names)
        for job, row in site.jobs().items()
    }


def test_tokens_and_a_rule_added_later(lite):
    lite.publish(ISSUERS)
    (log,) = lite.copy(WRITTEN / "htcondor-token-identity.history")
    lite.run("run")
    assert whose(lite, "vo", "vo_group", "vo_role", "infrastructure", "wall_s", "cpu_s") == {
        "331": ("aurora", "/aurora", "Role=pilot", "grid", 1000, 910),
        "332": ("aurora", None, None, "grid", 1000, 910),
        "333": ("borealis", "/borealis/prod", None, "grid", 1000, 910),
        "334": (None, None, None, "grid", 1000, 910),
    }
    sent = of_table("summaries", lite.take_messages())
    assert sorted(each["VO"] for each in sent) == ["None", "aurora", "aurora", "borealis"]
    log.unlink()
    lite.publish(ISSUERS, '[rule:guest]\nmatch = regexp("unknown", Issuer)\nvo = guest')
    lite.run("policy", "apply")
    assert lite.by("vo") == {"aurora": 2, "borealis": 1, "guest": 1}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("", {"aurora": 1, None: 3}),
        (ISSUERS + "[policy]\ntrust_routed_tokens = no", {"aurora": 1, None: 3}),
        ('[rule:b]\nmatch = regexp("borealis", TokenGroups)\nvo = b', {"aurora": 1, None: 3}),
        (
            '[rule:b]\nmatch = stringListMember("/borealis", TokenGroups)\nvo = b' + ISSUERS,
            {"aurora": 2, "b": 1, None: 1},
        ),
    ],
)
def test_a_token_is_believed_only_as_far_as_the_policy_says(lite, policy, expected):
    lite.publish(policy)
    lite.copy(WRITTEN / "htcondor-token-identity.history")
    lite.run("parse")
    assert lite.by("vo") == expected


def test_the_first_fqan_of_a_blah_line_decides(lite):
    lite.publish()
    lite.copy(WRITTEN / "blah-several-fqans.log", WRITTEN / "pbs-mixed-durations.log")
    lite.run("parse")
    found = whose(lite, "vo", "vo_group", "vo_role", "infrastructure")
    assert found.pop("204")[3] == "local"
    assert found == {
        "201": ("aurora", "/aurora/sim", "Role=production", "grid"),
        "202": ("aurora", "/aurora", None, "grid"),
        "203": ("aurora", "/aurora/sim", None, "grid"),
    }
    assert "," in whose(lite, "dn")["203"][0]
    assert [job[:3] for job in lite.jobs("--no-blah")] == ["204"]


def test_blah_lines_with_no_certificate(lite):
    lite.publish()
    lite.copy(WRITTEN / "blah-no-certificate.log", WRITTEN / "pbs-core-lists.log")
    assert lite.json("parse")["stored"] == 7
    found = whose(lite, "dn", "vo", "vo_role", "infrastructure")
    group = whose(lite, "group")["211"][0]
    assert found["211"] == found["212"] == (None, group, None, "local")
    assert found["213"] == (None, "aurora", "Role=pilot", "grid")
    lite.publish('[rule:aurora]\nmatch = User == "aur001"\nvo = aurora')
    lite.run("policy", "apply")
    found = whose(lite, "dn", "vo", "vo_role")
    assert found["211"] == found["212"] == (None, "aurora", None)
    assert found["213"] == (None, "aurora", "Role=pilot")


def owner(identity, *rules):
    policy = Policy(rules=tuple(Rule(name=str(n), **rule) for n, rule in enumerate(rules)))
    return Attributor(policy).attribution(identity, "batch", "SITE")


def test_the_first_matching_rule_wins_and_sets_only_what_it_says():
    found = owner(
        Identity(user="ann", fqan="/aurora/sim/Role=pilot"),
        {"match": 'Queue != "x"', "vo": "undefined is no match"},
        {"match": 'user == "ANN"', "role": "admin", "site": "B", "submit_host": "ce"},
        {"match": "true", "vo": "other", "publish": False},
    )
    assert (found.vo, found.vo_group, found.vo_role) == ("aurora", "/aurora/sim", "Role=admin")
    assert (found.site, found.submit_host, found.publish, found.rules) == ("B", "ce", True, "1\n2")


def test_another_vo_drops_the_fqan_s_group_and_role():
    found = owner(Identity(fqan="/aurora/sim/Role=pilot"), {"match": "true", "vo": "borealis"})
    assert (found.vo, found.vo_group, found.vo_role) == ("borealis", "", "")


def test_the_unix_group_is_the_last_resort_for_grid_jobs_too():
    marked = owner(Identity(group="aurora"), {"match": "true", "infrastructure": "grid"})
    certified = owner(Identity(group="aurora", ce_dn="/CN=Ann"))
    assert (marked.vo, marked.infrastructure) == ("aurora", "grid")
    assert (certified.vo, certified.infrastructure) == ("aurora", "grid")


def test_a_name_cannot_act_as_an_expression():
    assert owner(Identity(user='x" || true || "\\'), {"match": 'User == "a"', "vo": "v"}).vo == ""


def test_rules_are_evaluated_for_identities_and_not_for_jobs(lite, monkeypatch):
    lite.publish('[rule:a]\nmatch = User == "ann"\nvo = a')
    lite.write("log", "".join(pbs(n, user=("ann", "bo")[n % 2]) for n in range(500)))
    calls, evaluate = [], expressions.evaluate
    monkeypatch.setattr(expressions, "evaluate", lambda *given: calls.append(1) or evaluate(*given))
    lite.run("parse")
    assert len(calls) < 10
    assert lite.by("vo") == {"a": 250, "aurora": 250}


def test_source_expressions_and_glidein_keys(lite):
    source = """
constraint = Owner != "probe"
cores = MATCH_EXP_JOB_GLIDEIN_Cpus
scaling = Speed / 10.0
attribute.Campaign = toLower(JobBatchName)
attribute.Priority = JobPrio
"""
    lite.publish('[rule:sim]\nmatch = Campaign is "sim" && Priority > 3\nvo = sim', source=source)
    ads = (
        ad(1, Owner="probe"),
        ad(2, JobBatchName="SIM", JobPrio=5, Speed=20, MATCH_EXP_JOB_GLIDEIN_Cpus="8",
           MATCH_EXP_JOB_GLIDEIN_Site="North", MATCH_EXP_JOB_GLIDEIN_Factory="f1"),
        ad(3, JobBatchName="SIM", JobPrio=1, MachineAttrGLIDEIN_Site0="South",
           MATCH_GLIDEIN_Entry_Name="e2"),
    )  # fmt: skip
    lite.write("history", "".join(ads))
    lite.run("parse")
    keys = "glidein_site", "glidein_entry", "glidein_factory", "vo"
    assert [
        tuple(row[name] for name in (*keys, "core_s", "scaled_wall_s"))
        for row in lite.json("report", "--by", ",".join(keys))
    ] == [("North", None, "f1", "sim", 800, 200), ("South", "e2", None, None, 100, 100)]
