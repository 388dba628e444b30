"""Joining BLAH lines with jobs."""

import time

import pytest

from apel.model.times import DAY_S
from tests.records import MARCH, ad, blah, pbs


@pytest.mark.slow
@pytest.mark.parametrize("order", ["ab", "ba"])
def test_either_may_arrive_first(site, order):
    logs = {"a": pbs(1) + pbs(2), "b": blah(1) + blah(1) + blah(3)}
    results = {name: site.json("parse", site.write(name, logs[name])) for name in order}
    assert (results["b"]["stored"], results["b"]["duplicate"]) == (2, 1)
    assert site.by("vo") == {"borealis": 1, "aurora": 1}
    joined = site.jobs()["1.srv"]
    assert (joined["dn"], joined["submit_host"], joined["infrastructure"]) == (
        "/CN=Ann",
        "ce1:9619/grid",
        "grid",
    )
    assert list(site.jobs("--no-blah")) == ["2.srv"]
    assert [line["job"] for line in site.json("sources", "--unmatched")] == ["3.srv"]


@pytest.mark.slow
@pytest.mark.parametrize("order", ["abc", "cba", "bac"])
def test_an_id_that_comes_round_again_finds_its_own_line(site, order):
    later = MARCH + 20 * DAY_S
    logs = {
        "a": pbs(1) + pbs(1, end=later),
        "b": blah(1),
        "c": blah(1, later - 600, fqan="/corona"),
    }
    for name in order:
        site.run("parse", site.write(name, logs[name]))
    assert [job["vo"] for job in site.json("jobs")] == ["borealis", "corona"]


def test_a_line_of_one_cluster_joins_no_other(site):
    site.run("parse", site.write("a", pbs(1)), "--cluster", "a")
    site.run("parse", site.write("lines", blah(1) + blah(2)), "--cluster", "b")
    site.run("parse", site.write("a2", pbs(2)), "--cluster", "a")
    site.run("parse", site.write("b", pbs(1, cpu=1)), "--cluster", "b")
    rows = site.json("report", "--by", "cluster,vo")
    assert [(row["cluster"], row["vo"], row["jobs"]) for row in rows] == [
        ("a", "aurora", 2),
        ("b", "borealis", 1),
    ]


def test_lines_expire_and_their_jobs_keep_what_they_said(site):
    site.publish()
    site.write("lines", blah(1) + blah(2))
    log = site.write("log", pbs(1))
    site.run("parse")
    site.sql("UPDATE submissions SET read_day = read_day - 61")
    site.sql("DELETE FROM memos WHERE name = 'BLAH lines expired on'")
    site.run("parse")
    assert len(site.json("sources", "--unmatched")) == 1  # the clock alone may be wrong
    site.write("later", pbs(3, end=MARCH + 61 * DAY_S))
    site.sql("DELETE FROM memos WHERE name = 'BLAH lines expired on'")
    site.run("parse")
    assert site.json("sources", "--unmatched") == []
    site.run("parse", log, "--replace")
    assert site.by("vo") == {"borealis": 1, "aurora": 1}


@pytest.mark.slow
@pytest.mark.parametrize("order", ["ab", "ba"])
def test_ids_join_whatever_their_case_and_htcondor_s_without_its_date(site, order):
    lines = blah(1).replace(".srv", ".SRV") + blah(2) + blah(4).replace(".srv", ".Srv")
    lines += blah(7).replace("7.srv", "CE#7.0#")
    logs = {"a": [pbs(1) + pbs(2).replace(".srv", ".Srv"), ad(7) + ad(8)], "b": [lines]}
    for name in order:
        for number, content in enumerate(logs[name]):
            site.run("parse", site.write(f"{name}{number}", content))
    assert site.by("vo")["borealis"] == 3
    assert [line["job"] for line in site.json("sources", "--unmatched")] == ["4.Srv"]


def test_replace_takes_a_mended_line(site):
    site.run("parse", site.write("log", pbs(1)), site.write("lines", blah(1)))
    assert site.json("parse", site.write("mended", blah(1, fqan="/corona")))["duplicate"] == 1
    assert site.json("parse", site.logs / "mended", "--replace")["withdrawn"] == 1
    assert site.by("vo") == {"corona": 1}


def test_old_lines_do_not_bring_back_removed_names(lite):
    lite.publish()
    lite.write("lines", blah(1))
    lite.write("log", pbs(1) + pbs(2, end=int(time.time()) - 60))
    lite.run("run")
    lite.run("prune", "--identities-older-than", 2, "--yes")
    assert lite.json("parse", "--replace")["skipped"] == 2
    assert lite.sql("SELECT id FROM identities WHERE ce_dn <> ''") == []
