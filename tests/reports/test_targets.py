"""Utilisation and pledges."""

import time

import pytest

from tests.records import APRIL, MARCH, at, pbs
from tests.reports.summaries import storage, summary

HOUR, DAY = 3600, 86_400
PLEDGE = "[pledge:p]\nvo = Aurora\nvalue = 20\n"


@pytest.fixture
def on_20_april(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: at("2026-04-20 12:00"))


def utilisation(site, by, *options, figure="utilisation"):
    rows = site.json("report", "--spread", "--by", by, *options)
    return {row.get(by): row[figure] for row in rows}


def share(part, whole):
    return round(part / whole, 4)


def test_a_long_job_fills_the_days_when_it_ran(site):
    site.publish(
        "[capacity:old]\ncores = 8\ngpus = 4\nuntil = 2026-03-31",
        "[capacity:new]\ncores = 12\nfrom = 2026-04\n[capacity:more]\ncores = 4\nfrom = 2026-04-02",
    )
    job = pbs(1, at("2026-04-02 12:00"), 3 * DAY, cores=4)
    site.write("log", job.replace(" end=", " Resource_List.ngpus=1 end="))
    site.run("parse")
    days = utilisation(site, "day")
    assert list(days.values()) == [0.25, 0.5, 0.3333, 0.125]
    assert utilisation(site, "day", "--period", "2026-03-31") == {"2026-03-31": 0.5}
    months = {"2026-03": share(6, 8 * 31), "2026-04": share(6, 12 + 16 * 29)}
    assert utilisation(site, "month") == months
    assert utilisation(site, "vo") == {"aurora": share(12, 8 * 31 + 12 + 16 * 29)}
    gpus = utilisation(site, "month", figure="gpu_utilisation")
    assert gpus == {"2026-03": share(1.5, 4 * 31), "2026-04": None}
    assert site.run("report", "--spread").stdout.count("utilisation") == 1


@pytest.mark.slow
def test_a_place_has_only_its_own_capacity(lite):
    def configured(*sections):
        lite.configure(*(f"[capacity:c{n}]\n{each}" for n, each in enumerate(sections)))
        return [utilisation(lite, by, "--period", "2026-03-10") for by in ("", "cluster", "queue")]

    for cluster, queue in ("a", "x"), ("a", "y"), ("b", "y"):
        log = lite.write(
            cluster + queue, pbs(f"{cluster}{queue}", wall=6 * HOUR, cores=4, queue=queue)
        )
        lite.run("parse", log, "--cluster", cluster)
    parts = "cores = 4\ncluster = A", "cores = 2\ncluster = a\nqueue = x"
    assert configured("cores = 10", *parts) == [
        {None: 0.3}, {"a": 0.5, "b": None}, {"x": 0.5, "y": None},
    ]  # fmt: skip
    idle = "cores = 3\ncluster = idle"
    assert configured("cores = 4\ncluster = a", "cores = 5\ncluster = b", idle)[0] == {None: 0.25}
    assert configured("cores = 4\ncluster = a")[0] == {None: None}
    assert "usage of b has no [capacity:NAME]" in lite.run("report", "--spread").stderr
    assert utilisation(lite, "day", "--cluster", "a") == {"2026-03-10": 0.5}
    assert configured()[0] == {None: None}
    assert "needs a [capacity" in lite.run("report", "--columns", "utilisation").stderr


def test_a_capacity_that_starts_within_a_month(lite):
    for cluster, end in ("a", "2026-03-03"), ("b", "2026-03-21"):
        log = lite.write(cluster, pbs(cluster, at(end), DAY, cores=2))
        lite.run("parse", log, "--cluster", cluster)
    sections = "[capacity:a]\ncores = 4\ncluster = a\n[capacity:b]\ncores = 4\ncluster = b\nfrom = "
    lite.configure(f"{sections}2026-03-20")
    days = utilisation(lite, "day")
    assert (days["2026-03-02"], days["2026-03-20"]) == (0.5, 0.25)
    assert utilisation(lite, "year") == {"2026": share(4, 4 * 31 + 4 * 12)}
    lite.configure(f"{sections}2026-03-25")
    assert utilisation(lite, "cluster") == {"a": share(2, 4 * 31), "b": None}


@pytest.mark.usefixtures("on_20_april")
def test_a_period_under_way_has_its_hours_so_far(lite):
    lite.publish("[capacity:c]\ncores = 2", PLEDGE)
    lite.write("log", pbs(1, APRIL, 9 * DAY + 12 * HOUR, cores=2))
    lite.run("parse")
    assert utilisation(lite, "month") == {"2026-04": share(9.5, 19.5)}
    (row,) = lite.json("pledges")
    assert (row["pledged_s"], row["fraction"]) == (20 * 19.5 * DAY, share(9.5, 19.5))


def test_pledges_by_month_and_year_beside_the_centre(new_site):
    site, centre = new_site(), new_site("CENTRE")
    pledges = (
        f"{PLEDGE}until = 2026-04-15\n"
        "[pledge:q]\nvo = aurora\nvalue = 2000000\nfrom = 2026-04-16\nuntil = 2026-05"
    )
    site.publish(pledges, '[rule:own]\nmatch = User == "bo"\npublish = false')
    site.write(
        "log",
        pbs(1, at("2026-04-02"), 3 * DAY, cores=4)
        + pbs(2, wall=HOUR, user="bo")
        + pbs(3, group="borealis"),
    )
    site.run("run")
    rows = site.json("pledges")
    names = "pledge", "month", "year", "pledged_s", "delivered_s", "centre_s"
    assert [tuple(row[name] for name in names) for row in rows] == [
        ("p", "2026-03", 2025, 20 * 31 * DAY, 80 * DAY + 10 * HOUR, 0),
        ("p", "2026-04", 2026, 20 * 15 * DAY, 40 * DAY, 120 * DAY),
        ("q", "2026-04", 2026, 2_000_000 * 15 * DAY, 0, 0),
        ("q", "2026-05", 2026, 2_000_000 * 31 * DAY, 0, 0),
    ]
    assert rows[1]["fraction"] == rows[1]["year_fraction"] == share(40, 300)
    assert rows[3]["year_pledged_s"] == sum(row["pledged_s"] for row in rows[1:])
    assert site.json("pledges", "--period", "2026-05") == rows[3:]
    assert site.json("pledges", "--year", 2025) == rows[:1]
    table = site.run("pledges", "--year", 2025).stdout.splitlines()
    assert table[0] == "Aurora, pledge year 2025, in HEPscore23 hours"
    assert table[-1].split() == ["year", "so", "far", "14,880", "1,930.00", "13%", "-", "-"]
    centre.receive(*site.take_messages())
    centre.configure(f"{PLEDGE}from = 2026-04\nuntil = 2026-04\nsite = site-a")
    assert [row["delivered_s"] for row in centre.json("pledges")] == [rows[1]["centre_s"]]


def test_summaries_count_for_a_pledge_that_starts_and_ends_within_months(new_site):
    site, centre = new_site(), new_site("CENTRE")
    site.publish()
    site.write("log", pbs(1, MARCH, HOUR) + pbs(2, APRIL, 9 * DAY))
    site.run("run")
    centre.receive(*site.take_messages())
    centre.configure(f"{PLEDGE}from = 2026-03-02\nuntil = 2026-05-10")
    rows = centre.json("pledges")
    assert [row["delivered_s"] for row in rows] == [None, 90 * DAY, 0]
    assert [row["centre_s"] for row in rows] == [None, 90 * DAY, 0]
    assert (rows[2]["year_pledged_s"], rows[2]["year_fraction"]) == (800 * DAY, share(90, 800))
    assert rows[0]["year_fraction"] is None
    assert "has only a part of 2026-03" in centre.run("pledges").stderr


def test_usage_with_no_benchmark_stands_apart(lite):
    benchmark = "[benchmark:b]\nhosts = wn1\ntype = HEPSPEC\nvalue = 10"
    lite.publish(f"{PLEDGE}until = 2026-04", benchmark=benchmark)
    lite.write("log", pbs(1) + pbs(2, host="wn2") + pbs(3, APRIL, 2 * HOUR, host="wn2"))
    lite.run("parse")
    found = [(row["delivered_s"], row["no_benchmark_core_s"]) for row in lite.json("pledges")]
    assert found == [(1000, 100), (None, 2 * HOUR)]
    result = lite.run("pledges")
    assert "in HEPSPEC hours" in result.stdout
    assert "2 core hours of Aurora have no benchmark" in result.stderr


@pytest.mark.slow
@pytest.mark.usefixtures("on_20_april")
def test_status_warns_of_a_pledge_that_is_behind_and_gives_core_hours(lite):
    def warnings(more):
        lite.publish(PLEDGE + more)
        findings = lite.json("status", status=None)["findings"]
        return [each["text"] for each in findings if each["topic"] == "pledge"]

    lite.publish()
    lite.write("log", pbs(1, APRIL, 9 * DAY + 18 * HOUR, cores=2) + pbs(2, MARCH, HOUR))
    lite.run("run")
    (text,) = warnings("")
    assert text.startswith("Aurora has had 49% of its pledge in the pledge year 2026")
    metrics = lite.run("status", "--format", "prometheus", status=None).stdout
    assert 'apel_core_hours{month="2026-04",site="SITE-A",vo="aurora"} 468.0' in metrics
    assert 'apel_pledge_fraction{pledge="p",vo="Aurora"} 0.4872' in metrics
    for more in "warn_below = 40%", "warn_below = 0", "from = 2026-04-12", "until = 2026-04-19":
        assert warnings(more) == []
    assert "in the pledge year 2025" in warnings("year_starts = October")[0]


def test_a_storage_pledge_is_a_level(lite):
    lite.receive(storage("NORTH", 4, 3), storage("NORTH", 6, 1), summary("NORTH"))
    lite.configure("[pledge:d]\nvo = aurora\nterabytes = 4\nmedia = Disk\nuntil = 2026-06")
    rows = lite.json("pledges")
    assert [row["month"] for row in rows] == ["2026-04", "2026-05", "2026-06"]
    first = rows[0]
    assert (first["pledged_bytes"], first["fraction"], first["pledged_s"]) == (4e12, 0.75, None)
    assert (rows[1]["fraction"], rows[2]["year_fraction"]) == (None, 0.5)
    assert "aurora, Disk, pledge year 2026\n" in lite.run("pledges").stdout


@pytest.mark.parametrize(
    ("section", "advice"),
    [
        ("[capacity:c]\ncluster = a", "needs `cores` or `gpus`"),
        ("[pledge:p]\nvo = a", "needs `value`"),
        ("[pledge:p]\nvo = a\nvalue = 1\nmedia = disk", "only for storage"),
        (f"{PLEDGE}[pledge:q]\nvo = aurora\nvalue = 1\nfrom = 2026", "overlaps [pledge:p]"),
        (f"{PLEDGE}warn_below = 0.8", "such as 80%"),
        (f"{PLEDGE}from = 2027\nuntil = 2026", "before"),
    ],
)
def test_a_slip_is_refused(lite, section, advice):
    lite.configure(section)
    assert advice in lite.run("pledges", status=2).stderr


def test_no_pledge_and_a_mistyped_vo_are_said(lite):
    lite.run("parse", lite.write("log", pbs(1)))
    assert "no [pledge:NAME]" in lite.run("pledges").stderr
    lite.configure("[pledge:p]\nvo = aurra\nvalue = 1")
    assert "the nearest is aurora" in lite.run("pledges").stderr
    assert "the nearest is aurra" in lite.run("pledges", "--vo", "x").stderr
