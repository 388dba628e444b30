"""Work, waits and waste, from the totals."""

from apel.db import days
from apel.db.measures import MEASURES
from apel.db.queries import Selection
from apel.reports.usage import notes, usage
from tests.paths import ROOT
from tests.records import APRIL, MARCH, ad, pbs


def rows(site, *keys, **options):
    with site.connection() as conn:
        return usage(conn, keys, Selection(), list(MEASURES), **options)


def test_waits_waste_and_requests(site):
    site.publish()
    waits = [ad(n, QDate=MARCH - 100 - 10 * n, ExitCode=0) for n in range(1, 21)]
    failed = ad(
        21, ExitCode=1, RequestCpus=4, RequestMemory=4, ResidentSetSize=1024, BatchRuntime=400
    )
    site.write("history", "".join(waits) + failed)
    site.run("parse")
    (row,) = rows(site, "year")
    assert [row[f"{name}wait_s"] for name in ("", "mean_", "median_", "p95_")] == [
        2100,
        105,
        100,
        190,
    ]
    assert [row[f"{name}_core_s"] for name in ("idle", "failed", "wasted")] == [510, 400, 600]
    assert (row["memory_used"], row["wall_used"], row["normalised_core_s"]) == (0.25, 0.25, 24_000)
    assert {each["outcome"]: each["p95_wait_s"] for each in rows(site, "outcome")} == {
        "completed": 190, "failed": None,
    }  # fmt: skip

    site.run("prune", "--before", "2026-04", "--yes")
    assert rows(site, "year") == [row | {"median_wait_s": None, "p95_wait_s": None}]
    with site.connection() as conn:
        assert "pruned" in notes(conn, ["year"], Selection(), ["p95_wait_s"])[0]


def test_a_job_with_no_cpu_time_stays_out_of_efficiency(site):
    site.write("log", pbs(1) + pbs(2, APRIL).replace("resources_used.cput=90 ", ""))
    site.run("parse", site.logs)
    assert [(row["cpu_s"], row["efficiency"]) for row in rows(site, "month")] == [
        (90, 0.9),
        (None, None),
    ]
    assert [(row["core_s"], row["efficiency"]) for row in rows(site, "site")] == [(200, 0.9)]


def test_a_centre_has_work_from_summaries_and_does_not_spread_them(lite, new_site):
    lite.publish()
    lite.write("log", pbs(1, end=APRIL, wall=20 * 86_400, cores=8))
    lite.run("run")
    centre = new_site("CENTRE")
    centre.receive(*lite.take_messages())
    work = [(row["month"], row["normalised_core_s"]) for row in rows(centre, "month", spread=True)]
    assert work == [("2026-04", 20 * 86_400 * 8 * 10)]
    with centre.connection() as conn:
        assert "cannot be spread" in notes(conn, ["month"], Selection(), spread=True)[0]


def test_a_correction_that_splits_no_group_reads_no_event(lite, monkeypatch):
    lite.publish()
    lite.write("log", pbs(1) + pbs(2, user="bo", host="wn2"))
    lite.run("parse")
    rebuilt, rebuild = [], days.rebuild
    monkeypatch.setattr(
        days, "rebuild", lambda conn, dirty: rebuilt.extend(dirty) or rebuild(conn, dirty)
    )
    score = "[benchmark:default]\ntype = HEPscore23\nvalue = 20\n"
    lite.publish('[rule:bo]\nmatch = User == "bo"\nvo = borealis', benchmark=score)
    lite.run("policy", "apply")
    assert (lite.by("vo", "normalised_wall_s"), rebuilt) == ({"aurora": 2000, "borealis": 2000}, [])
    lite.publish("[benchmark:fast]\ntype = HEPscore23\nvalue = 30\nhosts = wn2", benchmark=score)
    lite.run("policy", "apply")
    assert (lite.by("vo", "normalised_wall_s"), len(rebuilt)) == ({"aurora": 5000}, 1)


def test_the_manual_explains_every_figure():
    manual = "".join(
        (ROOT / "docs" / page).read_text() for page in ("reports.md", "costs.md", "sql.md")
    )
    assert [name for name in MEASURES if f"`{name}`" not in manual] == []
