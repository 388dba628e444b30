"""The views, and the manual's queries on them."""

import re
from contextlib import closing

import psycopg2
import pytest
from psycopg2.errors import InsufficientPrivilege
from sqlalchemy import text

from apel.db import apel_views, views
from tests.paths import ROOT
from tests.records import APRIL, blah, gridengine, pbs
from tests.site import Site

MANUAL = (ROOT / "docs/sql.md").read_text()
*QUERIES, ROLE = re.findall(r"```sql\n(.*?)```", MANUAL, re.DOTALL)
OF_JOBS = [name for name in views.NAMES if name not in apel_views.NAMES]

KEY = "UpdateTime Site Month Year GlobalUserName VO VOGroup VORole SubmitHost"
TIMES = "NodeCount Processors EarliestEndTime LatestEndTime WallDuration CpuDuration"
PLAIN = f"""{KEY} InfrastructureType InfrastructureDescription ServiceLevelType ServiceLevel
    {TIMES} NumberOfJobs"""
NORMALISED = f"""{KEY} Infrastructure InfrastructureDescription ServiceLevelType {TIMES}
    NormalisedWallDuration NormalisedCpuDuration NumberOfJobs"""
APEL_COLUMNS = {
    "VJobRecords": """UpdateTime Site SubmitHost MachineName Queue LocalJobId LocalUserId
        GlobalUserName FQAN VO VOGroup VORole WallDuration CpuDuration Processors NodeCount
        StartTime EndTime InfrastructureDescription InfrastructureType MemoryReal MemoryVirtual
        ServiceLevelType ServiceLevel""",
    "VSummaries": PLAIN,
    "VSuperSummaries": PLAIN,
    "VNormalisedSummaries": NORMALISED,
    "VNormalisedSuperSummaries": NORMALISED,
    "VSyncRecords": "UpdateTime Site SubmitHost NumberOfJobs Month Year",
}


def filled(site):
    site.publish("[multipliers:half]\nhosts = slow\ncpu = 0.5\nwall = 0.5")
    site.write("pbs", pbs(1, wall=3600, cores=4, user="bo") + pbs(2, APRIL, wall=5, host="slow"))
    site.write("blah", blah(1))
    site.write("accounting", gridengine(3) + gridengine(3, pe_task="1.wn1", cpu=10))
    site.run("parse")
    return site


def test_the_columns_are_apel_s_and_the_manual_s(site):
    with filled(site).connection() as conn:
        found = {name: conn.execute(text(f"SELECT * FROM {name}")).keys() for name in OF_JOBS}
    for name, columns in APEL_COLUMNS.items():
        assert [each.lower() for each in found.pop(name)] == columns.lower().split()
        assert site.sql(f"SELECT {', '.join(columns.split())} FROM {name}")
    for name, columns in found.items():
        places = f"all|`{name}`" + ("|summaries" if name.endswith("summaries") else "")
        cells = re.findall(rf"^\| (?:{places}) \|([^|]*)", MANUAL, re.MULTILINE)
        assert sorted(columns) == sorted(re.findall(r"\w+", " ".join(cells)))


def test_the_views_agree_with_the_report(site):
    names = "wall_s", "cpu_s", "core_s", "scaled_cpu_s", "normalised_wall_s", "normalised_cpu_s"
    totals = tuple(filled(site).totals(names).values())
    for view in "jobs", "monthly_summaries":
        assert site.sql(f"SELECT {', '.join(f'sum({n})' for n in names)} FROM {view}") == [totals]
    for view in list(APEL_COLUMNS)[1:]:
        assert site.sql(f"SELECT sum(NumberOfJobs) FROM {view}") == [(3,)]
    columns = "LocalJobId, EndTime, WallDuration, GlobalUserName, VO"
    rows = site.sql(f"SELECT {columns} FROM VJobRecords ORDER BY LocalJobId")
    assert [tuple(map(str, row)) for row in rows] == [
        ("1.srv", "2026-03-10 12:00:00", "3600", "/CN=Ann", "borealis"),
        ("2.srv", "2026-04-10 12:00:00", "3", "None", "aurora"),
        ("3", "2026-03-10 12:00:00", "100", "None", "aurora"),
    ]


def test_the_manual_s_queries(site):
    by_day, by_month, idle, by_host, normalised = map(filled(site).sql, QUERIES)
    assert (str(by_day[0][0]), by_day[0][1]) == ("2026-03-10", pytest.approx(145_000 / 3600))
    assert [(str(month), *rest) for month, *rest in by_month][1] == ("2026-03-01", "borealis", 1, 4)
    assert idle[0] == ("bo", pytest.approx(3.975))
    assert [row[:2] for row in by_host] == [("wn1", 2)]
    assert normalised[-1] == ("SITE-A", 2026, 4, "aurora", 1, 25)


def test_the_manual_s_role_reads_the_views_and_nothing_else(tmp_path, postgres):
    site = filled(Site(tmp_path, postgres.new_database()))
    site.sql(ROLE)
    with closing(psycopg2.connect(site.db.replace("apel@", "apel_reader@"))) as conn:
        conn.autocommit, cursor = True, conn.cursor()
        for query in (*QUERIES, *(f"SELECT * FROM {name}" for name in OF_JOBS)):
            cursor.execute(query)
            assert cursor.fetchall()
        for statement in "SELECT * FROM events", "DELETE FROM daily_totals", "DROP VIEW jobs":
            with pytest.raises(InsufficientPrivilege):
                cursor.execute(statement)


def test_a_job_s_row_rounds_as_its_message_does(site):
    site.publish("[multipliers:odd]\ncpu = 1.15\nwall = 1.15", send="messages = jobs-v0.4")
    site.write("pbs", pbs(1, wall=50))
    site.run("run")
    assert b"WallDuration: 58\n" in site.take_messages()[0]
    assert site.sql("SELECT WallDuration FROM VJobRecords") == [(58,)]
