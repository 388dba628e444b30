"""Prices, watts, carbon and the table of departments, as people write them."""

from datetime import date

import pytest
from openpyxl import Workbook

from apel.settings import carbon, departments
from tests.records import APRIL, MARCH, at, pbs

PRICE = "[price:default]\ncore_hour = 0.02\ncurrency = EUR\n"
TABLE = (
    "group,user,faculty,department,from,until\n"
    "aurora,,Science,Physics,,2026-03-31\n"
    "aurora,,Science,Génie,2026-04-13,\n"
    ",bo,Medicine,,,\n"
)


def members(tmp_path, content, name="table.csv"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return departments.read(tmp_path / name)


def loaded(site, *sections):
    site.publish(*sections)
    (site.folder / "departments.csv").write_text(TABLE)
    jobs = pbs(1, wall=3600, cores=4), pbs(2, wall=1800, user="bo"), pbs(3, APRIL, wall=3600)
    site.write("log", "".join(jobs))
    site.run("run")
    return site


def test_with_no_rate_a_figure_is_missing(lite):
    (row,) = loaded(lite).json("report", "--by", "site")
    assert (row["cost"], row["energy_kwh"], row["co2_kg"]) == (None, None, None)


def test_a_plan_shows_who_pays_more_and_applying_it_sends_nothing(lite):
    loaded(lite, PRICE).take_messages()
    lite.publish(PRICE, "[price:dearer]\ncore_hour = 0.05\nfrom = 2026-04")
    (row,) = lite.json("policy", "plan")["costs"]
    assert (row["vo"], row["cost_before"], row["cost_after"]) == ("aurora", 0.11, 0.14)
    assert lite.by("month", "cost") == {"2026-03": 0.09, "2026-04": 0.02}
    lite.run("policy", "apply")
    assert lite.by("month", "cost") == {"2026-03": 0.09, "2026-04": 0.05}
    lite.run("send")
    assert lite.take_messages() == []


def test_a_price_from_a_day_on_leaves_the_earlier_usage_out_and_says_so(lite):
    loaded(lite, f"{PRICE}from = 2026-04")
    assert lite.by("month", "cost") == {"2026-03": None, "2026-04": 0.02}
    assert "no price" in lite.run("report", "--by", "vo", "--format", "csv").stderr


def test_departments_at_any_depth(site):
    loaded(site, "[policy]\ndepartments = departments.csv")
    assert site.by("department") == {None: 1, "Medicine": 1, "Science / Physics": 1}
    assert site.by("department1") == {None: 1, "Medicine": 1, "Science": 1}
    for name, jobs in ("Science", ["1.srv"]), ("Science/Physics", ["1.srv"]), ("", ["3.srv"]):
        assert list(site.jobs("--where", f"department={name}")) == jobs
    assert sorted(site.sql("SELECT job, department FROM jobs"))[0] == ("1.srv", "Science / Physics")


def test_a_job_in_an_hour_that_the_series_lacks_has_no_co2(lite):
    (lite.folder / "grid.csv").write_text(
        "time,g_per_kwh\n2026-03-10 10:00,100\n2026-03-10 11:00,300\n"
    )
    loaded(lite, "[power:all]\ncore_watts = 1000", "[carbon:grid]\nfile = grid.csv")
    assert lite.by("month", "co2_kg") == {"2026-03": 1.35, "2026-04": None}


@pytest.mark.parametrize(
    ("sections", "said"),
    [
        ("[price:a]\ncurrency = EUR", "needs `core_hour`"),
        ("[price:a]\ncore_hour = 0,02", "no comma"),
        (f"{PRICE}[price:b]\ngpu_hour = 1\ncurrency = CHF", "a site has one"),
        (f"{PRICE}[price:b]\ncore_hour = 1", "overlaps"),
        ("[power:a]\npue = 0.8", "from 1 to 10"),
        ("[carbon:a]\nfrom = 2026-01", "either"),
        ("[policy]\ndepartments = nowhere.csv", "cannot read"),
    ],
)
def test_a_slip_is_refused(lite, sections, said):
    lite.configure(sections)
    assert said in lite.run("policy", "plan", status=2).stderr


@pytest.mark.parametrize(
    "saved",
    [
        TABLE.replace("\n", "\r\n").encode("utf-8-sig"),
        TABLE.replace(",", "\t").encode("utf-16"),
        ("sep=;\n" + TABLE.replace(",", ";")).encode("cp1252"),
        "Groups of 2026,,,,,\n,,,,,\n"
        + TABLE.replace("group,user", "Unix Group, Login")
        + ",,,,,\n",
        TABLE.replace("2026-03-31", "31/03/2026").replace("2026-04-13", "13/04/2026"),
        TABLE.replace("2026-03-31", "3/31/26").replace("2026-04-13", "4/13/26"),
        TABLE.replace("2026-03-31", "Mar 2026").replace("2026-04-13", "13.04.2026"),
        "department,faculty,until,from,user,group\nPhysics,Science,2026-03-31,,,aurora\n"
        "Génie,Science,,2026-04-13,,aurora\n,Medicine,,,bo,\n",
        TABLE.replace("until", "until,notes").replace("aurora", '"AURORA"'),
    ],
)
def test_a_table_reads_the_same_however_it_is_saved(tmp_path, saved):
    assert members(tmp_path, saved) == members(tmp_path, TABLE)


def test_a_workbook_too(tmp_path):
    book = Workbook()
    for line in TABLE.splitlines():
        cells = line.split(",")
        book.active.append([date.fromisoformat(c) if c[:2] == "20" else c or None for c in cells])
    book.save(tmp_path / "table.xlsx")
    assert departments.read(tmp_path / "table.xlsx") == members(tmp_path, TABLE)


def test_a_group_below_a_department_is_a_level(tmp_path):
    (member,) = members(tmp_path, "user,faculty,department,group\nann,Science,Physics,Optics\n")
    assert (member.group, member.department) == ("", "Science / Physics / Optics")


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ("user,department,from\nann,A,03/04/2026\n", "line 2: .* either way round"),
        ("user,department,from\nann,A,soon\n", "line 2: 'soon' is no date"),
        ("user,department\nann,A\nAnn,B\n", "line 3: line 2 says otherwise"),
        ("user,department\n,A\n", "line 2: it names no user"),
        ("user,department\nann,Arts, Crafts\n", "line 2 has more cells"),
        ("user,faculty,department\nann,,Physics\n", "merged"),
        ("ann,Physics\n", "names the columns"),
    ],
)
def test_an_unclear_table_is_refused_by_line(tmp_path, table, said):
    with pytest.raises(ValueError, match=said):
        members(tmp_path, table)


def test_a_series_in_the_steps_and_columns_that_publishers_use(tmp_path):
    def read(text, column=""):
        (tmp_path / "series.csv").write_text(text)
        return carbon.read(tmp_path / "series.csv", column)

    hour = MARCH // 3600
    both = (
        "Datetime (UTC),Zone id,Carbon intensity gCO₂eq/kWh (direct),"
        "Carbon intensity gCO₂eq/kWh (Life cycle),Data estimated\n"
        "2026-03-10 12:00:00,DE,300,370,false\n2026-03-10 12:30:00,DE,310,380\n"
    )
    assert read(both, "Life cycle") == ((hour, hour + 1, 375),)
    with pytest.raises(ValueError, match="choose one with `column`"):
        read(both)
    march, april, may = (at(f"2026-{month:02}-01") // 3600 for month in (3, 4, 5))
    monthly = "month;g_per_kwh\n2026-03;250,5\n2026-04;200\n"
    assert read(monthly) == ((march, april, 250.5), (april, may, 200))
