"""Joining BLAH lines with jobs."""

import pytest

from apel.model.times import DAY_S
from tests.records import MARCH, blah, pbs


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
    assert site.json("sources", "--unmatched") == []
    site.run("parse", log, "--replace")
    assert site.by("vo") == {"borealis": 1}
