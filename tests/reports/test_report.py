"""`apel report`, `apel jobs` and `apel hosts`."""

import csv
import io

import pytest

from apel.reports import tables
from apel.reports.usage import KEYS
from tests.records import APRIL, MARCH, ad, blah, gridengine, pbs
from tests.reports.summaries import summary

HOUR = 3600


def busy(site, **settings):
    site.publish(**settings)
    site.write(
        "pbs",
        pbs(1, wall=HOUR, cpu=3 * HOUR, cores=4).replace(" end=", " Resource_List.ngpus=2 end=")
        + pbs(2, end=MARCH + 24 * HOUR, wall=HOUR, cpu=HOUR, user="bo", host="wn2")
        + pbs(3, end=APRIL, wall=2 * HOUR, cpu=HOUR, group="borealis", queue="long"),
    )
    site.run("parse")
    return site


@pytest.mark.slow
def test_every_key_groups_and_filters(site):
    busy(site)
    (first, *_) = rows = site.json("report", "--by", ",".join(KEYS))
    assert sum(row["jobs"] for row in rows) == 3
    conditions = [f"--where={key}={'' if first[key] is None else first[key]}" for key in KEYS]
    assert site.json("report", "--by", ",".join(KEYS), *conditions) == [first]
    assert list(site.jobs(*conditions)) == ["1.srv"]
    assert site.by("day") == {"2026-03-10": 1, "2026-03-11": 1, "2026-04-10": 1}
    assert site.by("cores", "core_s") == {1: 3 * HOUR, 4: 4 * HOUR}
    assert site.by("month", "gpu_s") == {"2026-03": 2 * HOUR, "2026-04": 0}
    assert site.by("month", "efficiency") == {"2026-03": 0.8, "2026-04": 0.5}
    for arguments, jobs in {
        "--to 2026-03": 2,
        "--from 2026-03-11": 2,
        "--from 2026-03-11 --to 2026-03-11": 1,
        "--vo aurora --vo borealis": 3,
        "--vo aurora --user bo": 1,
        "--queue ';--": 0,
    }.items():
        assert sum(row["jobs"] for row in site.json("report", *arguments.split())) == jobs


def test_a_table_is_in_hours(lite):
    lines = busy(lite).run("report", "--by", "vo").stdout.splitlines()
    assert lines[2].split() == ["aurora", "2", "2.00", "4.00", "5.00", "80%", "2.00", "50.00"]
    assert lines[0].split()[-1] == "HEPscore23_hours"
    assert "gpu" not in lite.run("report", "--vo", "borealis").stdout
    assert lite.run("report", "--vo", "nobody").stdout.split()[:3] == ["month", "vo", "jobs"]


def test_a_large_sites_tables_fit_100_columns(lite):
    big = {"wall": 4_000_000, "cpu": 3_000_000_000, "cores": 1000}
    lite.publish()
    lite.write("log", "".join(pbs(n, **big) for n in range(3)))
    lite.run("run")
    lite.publish("[rule:all]\nmatch = User != Group\nvo = vo.example.org")
    lite.run("policy", "apply")
    lite.publish(
        "[rule:all]\nmatch = User != Group\nvo = aurora",
        benchmark="[benchmark:default]\ntype = HEPscore23\nvalue = 1234",
    )
    for command in "report", "policy plan", "hosts", "jobs":
        lines = lite.run(*command.split()).stdout.splitlines()
        assert 50 < max(len(line) for line in lines if line.startswith("---")) <= 100, command


def test_a_wide_table_breaks_its_headings_and_changes():
    row = {"name": "n" * 76, "normalised_wall_hours": "1,000,000,000 -> 2,000,000,000"}
    assert [line[76:] for line in tables.table([row], list(row)).splitlines()] == [
        "        normalised",
        "        wall_hours",
        "  ----------------",
        "     1,000,000,000",
        "  -> 2,000,000,000",
    ]


def test_names_stay_text_in_csv_and_on_a_terminal(lite):
    names = ["=1+1", "<script>", "@SUM(A1)", 'a,"b"', "\x1b[2J"]
    lite.run("parse", lite.write("log", "".join(ad(n, Owner=x) for n, x in enumerate(names))))
    for command in ("report", "--by", "user"), ("jobs",):
        rows = csv.DictReader(io.StringIO(lite.run(*command, "--format", "csv").stdout))
        assert {row["user"] for row in rows} == {
            "'=1+1",
            "<script>",
            "'@SUM(A1)",
            'a,"b"',
            "\\x1b[2J",
        }
        assert "\\x1b[2J" in lite.run(*command).stdout


def test_a_report_on_logs_stores_nothing(lite):
    (row,) = lite.json("report", lite.write("log", pbs(1)))
    assert (row["jobs"], row["normalised_wall_s"]) == (1, None)
    assert not list(lite.folder.glob("apel.db*"))


def test_a_report_on_a_missing_log_is_an_error_and_no_table(lite):
    result = lite.run("report", lite.logs / "missing", status=1)
    assert (result.stdout, "missing" in result.stderr) == ("", True)


def test_a_centre_says_that_summaries_have_no_days(lite):
    lite.receive(summary("NORTH"))
    assert "have no days" in lite.run("report", "--by", "day").stderr
    assert lite.totals() == {"jobs": 10, "wall_s": 36_000, "cpu_s": 108_000, "core_s": 144_000}


def test_jobs_are_listed_and_explained(site):
    busy(
        site,
        benchmark="[benchmark:fast]\ntype = HEPSPEC\nvalue = 2\n"
        '[rule:b]\nmatch = User == "bo"\nvo = x',
    )
    assert list(site.jobs("--limit", 2)) == ["1.srv", "2.srv"]
    assert list(site.jobs("--host", "wn2")) == list(site.jobs("2")) == ["2.srv"]
    job = site.jobs("2", "--explain")["2.srv"]
    assert job["read_from"].startswith(f"{site.logs}/pbs, line 2, by the source batch")
    assert (job["rule"], job["published"], job["normalised_cpu_s"]) == ("[rule:b]", "not yet", 7200)
    assert job["rated_by"].startswith("[benchmark:fast]")
    site.run("send")
    assert "its summary for 2026-03 left at" in site.run("jobs", "1", "--explain").stdout
    assert "no stored job matches" in site.run("jobs", "%").stderr


def test_a_job_says_why_it_was_not_sent(lite):
    busy(lite, benchmark="", send="exclude_vos = borealis").run("send", status=3)
    assert "benchmark" in lite.jobs("1", "--explain")["1.srv"]["published"]
    assert "leave it out" in lite.jobs("3", "--explain")["3.srv"]["published"]


def test_a_job_of_a_month_covered_in_part_says_so(lite):
    busy(lite, send="first_month = covered").run("send")
    assert "may cover only a part" in lite.jobs("1", "--explain")["1.srv"]["published"]


def test_a_centre_explains_a_job_by_its_message(new_site):
    sender, centre = busy(new_site(), send="messages = jobs-v0.4"), new_site("CENTRE")
    sender.run("send")
    assert "left at" in sender.jobs("3", "--explain")["3.srv"]["published"]
    centre.receive(*sender.take_messages())
    (job,) = centre.json("jobs", "3", "--explain")
    assert "signed by nobody" in job["read_from"]
    assert job["published"] == "no: what was received is not forwarded"


def test_parts_and_jobs_without_blah_lines(lite):
    lite.publish()
    lite.write("ge", gridengine(7) + gridengine(7, pe_task="1.wn1"))
    lite.write("pbs", pbs(1) + pbs(2))
    lite.write("blah", blah(1))
    lite.run("parse")
    assert len(lite.json("jobs", "--parts")) == len(lite.json("jobs")) + 1 == 4
    assert set(lite.jobs("--no-blah")) == {"7", "2.srv"}


def test_hosts_with_no_benchmark_are_named(site):
    busy(site, benchmark="[benchmark:one]\nhosts = wn1\ntype = HEPscore23\nvalue = 10")
    rows = [(row["score"], row["hosts"], row["core_s"]) for row in site.json("hosts")]
    assert rows == [(None, ["wn2"], HOUR), (10, ["wn1"], 6 * HOUR)]
    assert site.run("hosts").stdout.endswith("Hosts with no benchmark:\n  wn2\n")
    assert site.run("hosts", "--format", "csv", "--from", "2026-04").stdout.endswith(",wn1\n")


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("report --by mnth", "nearest is month"),
        ("report --from 03/2026", "YYYY-MM"),
        ("report --from 2026-02-30", "day"),
        ("report --from 2026-04 --to 2026-03", "before"),
        ("report --where cores=many", "whole number"),
        ("report --where vo", "KEY=VALUE"),
        ("report --where month=2026-03 --from 2026-04", "no day in common"),
        ("jobs --explain", "needs a job"),
        ("jobs --limit 0", "range"),
        ("hosts --format html", "csv"),
    ],
)
def test_a_mistake_is_explained(lite, arguments, advice):
    assert advice in lite.run(*arguments.split(), status=2).stderr
