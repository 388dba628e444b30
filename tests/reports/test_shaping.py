"""Periods, filters, the shape of a report, waste, and Parquet."""

import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from io import BytesIO

import pytest
from pyarrow import parquet as arrow_parquet

from apel.model import periods
from apel.model.events import FACTS
from apel.model.periods import parse_period, period_text
from apel.reports import parquet
from tests.records import APRIL, MARCH, ad, at, pbs

HOUR = 3600


@pytest.fixture
def busy(lite):
    lite.publish("[price:p]\ncore_hour = 0.1")
    facts = f" ctime={MARCH - 2 * HOUR} qtime={MARCH - 2 * HOUR} Exit_status=%d end="
    lite.write(
        "log",
        pbs(1, wall=HOUR, cpu=3 * HOUR, cores=4, host="wn1.example.org").replace(" end=", facts % 0)
        + pbs(2, wall=HOUR, cpu=2 * HOUR, cores=2, user="bo", host="wn2").replace(
            " end=", facts % 1
        )
        + pbs(3, APRIL, 8 * HOUR, 8 * HOUR, user="cy", group="total", host="WN10.example.org"),
    )
    lite.run("parse")
    return lite


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("2026", "2026"), ("2026-q1", "2026-Q1"), ("2026Q4", "2026-Q4"), ("2026/3", "2026-03"),
        ("2024.2.29", "2024-02-29"), ("2025-Q4..2026-01", "2025-10..2026-01"),
        ("last-month", "2025-12"), ("Last month", "2025-12"), ("this-quarter", "2026-Q1"),
        ("last-quarter", "2025-Q4"), ("last-year", "2025"), ("yesterday", "2026-01-14"),
        ("last-7-days", "2026-01-08..2026-01-14"), ("last-12-months", "2025"),
    ],
)  # fmt: skip
def test_periods(monkeypatch, typed, meant):
    monkeypatch.setattr(periods, "today", lambda: at("2026-01-15") // 86_400)
    assert period_text(parse_period(typed)) == meant


@pytest.mark.parametrize("typed", ["", "26", "2026-00", "2026-13", "2026-03-00", "2027..2026"])
def test_what_is_no_period(typed):
    with pytest.raises(ValueError, match=r"period|month|day|ends"):
        parse_period(typed)


def test_every_command_takes_a_period(busy):
    for command in "report", "jobs", "hosts":
        rows = busy.json(command, "--period", "2026-Q2")
        assert sum(row.get("jobs", 1) for row in rows) == 1


def test_filters_ignore_case_and_name_the_nearest(busy):
    assert list(busy.jobs("--vo", "AURORA", "--user", "Bo")) == ["2.srv"]
    for command in "report", "jobs", "hosts", "waste":
        assert "vo=aurra; the nearest is aurora" in busy.run(command, "--vo", "aurra").stderr
    assert "there is usage in 2026-03..2026-04" in busy.run("report", "--period", "2025").stderr
    for host, jobs in {
        "WN1": "1",
        "wn2.example.org": "2",
        "wn1*": "13",
        "wn1.other.org": "",
    }.items():
        assert "".join(job[0] for job in busy.jobs("--host", host)) == jobs
    assert "the nearest is wn2" in busy.run("jobs", "--host", "wm2").stderr


def test_of_two_stored_spellings_the_typed_one_is_meant(lite):
    lite.run("parse", lite.write("log", pbs(1, user="ann") + pbs(2, user="Ann")))
    assert list(lite.jobs("--user", "Ann")) == ["2.srv"]
    assert len(lite.jobs("--user", "ANN")) == 2


def test_sort_top_columns_and_total(busy):
    def users(*options):
        return [row["user"] for row in busy.json("report", "--by", "user", *options)]

    assert users("--sort", "core_hours") == users("--top", 9) == ["cy", "ann", "bo"]
    assert users("--sort", "efficiency:asc,-user") == ["ann", "cy", "bo"]
    assert users("--sort", "wait_s:asc") == users("--sort", "wait_s") == ["ann", "bo", "cy"]
    assert busy.json("report", "--by=user", "--columns=efficiency,work", "--top=1", "--total") == [
        {"user": "bo", "efficiency": 1, "normalised_core_s": 20 * HOUR},
        {"user": "total", "efficiency": round(13 / 14, 4), "normalised_core_s": 140 * HOUR},
    ]


def test_a_key_across_the_columns(busy):
    options = "report", "--by", "month", "--across", "vo", "--total"
    assert busy.json(*options, "--columns", "efficiency") == [
        {"month": "2026-03", "aurora": 0.8333, "vo=total": None, "total": 0.8333},
        {"month": "2026-04", "aurora": None, "vo=total": 1, "total": 1},
        {"month": "total", "aurora": 0.8333, "vo=total": 1, "total": 0.9286},
    ]
    assert busy.run(*options).stdout.splitlines()[-1].split() == ["total", "6.00", "8.00", "14.00"]


def test_a_name_in_a_heading_stays_text(lite):
    lite.run("parse", lite.write("log", ad(1, Owner="=1+\x1b")))
    text = lite.run("report", "--by", "", "--across", "user", "--format", "csv").stdout
    assert text.splitlines() == ["'=1+\\x1b", "100"]


def test_jobs_have_their_facts_and_can_be_ranked(busy):
    job = busy.jobs("2")["2.srv"]
    assert set(FACTS) < set(job)
    assert (job["outcome"], job["exit_code"], job["wait_s"]) == ("failed", 1, HOUR)
    assert (job["submitted"], job["cost"], job["name"]) == ("2026-03-10T10:00:00Z", 0.2, None)
    assert busy.json("jobs", "--sort", "core_s", "--top", 2, "--columns", "job,cores") == [
        {"job": "3.srv", "cores": 1},
        {"job": "1.srv", "cores": 4},
    ]


def test_a_skipped_job_is_explained(lite):
    lite.run("parse", lite.write("log", ad(1) + ad(2, JobUniverse=7)))
    said = lite.run("jobs", "2.0", "--explain").stderr
    assert ("was skipped" in said, f"{lite.logs}/log, line" in said) == (True, True), said


def test_a_report_on_a_log_counts_its_unended_last_record(lite):
    (row,) = lite.json("report", lite.write("log", pbs(1) + pbs(2).rstrip(), aged=False))
    assert row["jobs"] == 2


def test_waste_lists_the_worst_users_and_jobs(busy):
    found = busy.json("waste")
    wasted = [("bo", 2 * HOUR), ("ann", HOUR)]
    for name in "users", "jobs":
        assert [(row["user"], row["wasted_core_s"]) for row in found[name]] == wasted
    assert [row["vo"] for row in busy.json("waste", "--by", "vo", "--only", "users")] == ["aurora"]
    assert len(busy.run("waste", "--top", 1, "--format", "csv").stdout.splitlines()) == 2
    assert max(map(len, busy.run("waste").stdout.splitlines())) <= 100


def test_waste_says_that_pruned_jobs_are_not_listed(lite):
    lite.run("parse", lite.write("log", pbs(1, MARCH) + pbs(2, APRIL)))
    lite.run("prune", "--before", "2026-04", "--yes", "--trust-clock")
    assert "before 2026-04 have been pruned" in lite.run("waste").stderr
    assert "pruned" not in lite.run("waste", "--only", "users").stderr
    assert "pruned" not in lite.run("waste", "--period", "2026-04").stderr


def read(site, *arguments):
    return arrow_parquet.read_table(BytesIO(site.run(*arguments, "--format=parquet").stdout_bytes))


def test_parquet_has_the_rows_of_json_with_proper_types(busy, monkeypatch):
    monkeypatch.setattr(parquet, "_BATCH_ROWS", 1)
    monkeypatch.setattr(parquet, "_BATCHES_A_GROUP", 2)
    table, listed = read(busy, "jobs"), busy.json("jobs")
    assert (table.num_rows, table.column_names) == (3, list(listed[0]))
    first = table.to_pylist()[0]
    assert {name: first[name] for name in first if first[name] != listed[0][name]} == {
        "submitted": datetime(2026, 3, 10, 10, tzinfo=UTC),
        "started": datetime(2026, 3, 10, 11, tzinfo=UTC),
        "ended": datetime(2026, 3, 10, 12, tzinfo=UTC),
        "cost": Decimal("0.4"),
    }
    types = [str(table.schema.field(name).type) for name in ("energy_j", "name", "wall_s")]
    assert types == ["int64", "string", "double"]
    assert read(busy, "jobs", "--period", "2020").schema == table.schema
    assert read(busy, "report", "--by", "day,year", "--columns", "jobs,cost").to_pylist()[0] == {
        "day": date(2026, 3, 10), "year": 2026, "jobs": 2, "cost": Decimal("0.6"),
    }  # fmt: skip


def test_an_archive_never_replaces_a_file(busy):
    folder = busy.folder / "archive"
    with busy.connection() as conn:
        paths = [parquet.archive_month(conn, month, folder) for month in (202603, 202603, 202605)]
    assert paths == [folder / "jobs-2026-03.parquet", folder / "jobs-2026-03.2.parquet", None]
    assert len(list(folder.iterdir())) == 2
    assert arrow_parquet.read_table(paths[0])["job"].to_pylist() == ["1.srv", "2.srv"]


def test_without_pyarrow_the_extra_is_named(busy, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    assert "apel[parquet]" in busy.run("jobs", "--format", "parquet", status=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("report --columns cor_s", "nearest is core_s"),
        ("report --sort user", "name it in --by"),
        ("report --sort jobs:up", "NAME:asc"),
        ("report --across vo --columns jobs,cost", "one figure"),
        ("report --no-names", "--format html"),
        ("report --total --format parquet", "leave out --total"),
        ("report --kind storage --by queue", "is no key"),
        ("jobs --where media=disk", "no key of jobs"),
        ("jobs --sort efficiency", "no figure that ranks jobs"),
    ],
)
def test_a_mistake_is_explained(lite, arguments, advice):
    lite.run("upgrade")
    assert advice in lite.run(*arguments.split(), status=2).stderr
