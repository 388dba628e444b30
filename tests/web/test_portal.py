"""The API, the pages' states and limits, and the server."""

import csv
import io
import json
import re
import socket
import urllib.error
import urllib.request
from http.cookiejar import CookieJar

import pytest
from lxml import html
from sqlalchemy import make_url, text

from apel.db import deadline
from apel.reports.figures import MISSING
from apel.web import api
from tests.paths import ROOT
from tests.records import APRIL, ad, pbs
from tests.reports.summaries import storage, summary, sync
from tests.site import Site
from tests.web.portal import SERVE, TOKEN, Portal, served, texts

HOUR = 3600
TARGETS = "[capacity:main]\ncores = 4\n[pledge:a]\nvo = aurora\nvalue = 10\nuntil = 2026-04"


def fill(site, *sections):
    site.publish(TARGETS, *sections)
    site.write(
        "log",
        pbs(1, wall=HOUR, cpu=HOUR, cores=4)
        + pbs(2, wall=2 * HOUR, user="bo")
        + pbs(3, APRIL, HOUR, group="borealis", queue="long"),
    )
    site.run("run")
    return Portal(site)


@pytest.mark.slow
def test_the_api_gives_what_the_commands_do(site):
    portal = fill(site)
    for address, command in {
        "report?": "report",
        "report?by=user&from=2026-03&to=2026-03&vo=AURORA": "report --by user --period 2026-03",
        "report?by=day&spread&where=cores=4": "report --by day --spread --where cores=4",
        "report?by=vo&across=month&total=true": "report --by vo --across month --total",
        "report?by=user&top=1&columns=cpu_s&spread=0": "report --by user --top 1 --columns cpu_s",
        "jobs?": "jobs",
        "jobs?job=2&explain=1": "jobs 2 --explain",
        "jobs?sort=core_s&limit=2&no-blah=1&host=WN1": "jobs --sort core_s --limit 2",
        "pledges?year=2025": "pledges --year 2025",
    }.items():
        assert portal.get(f"api/{address}").json == site.json(*command.split()) != []
        download = site.run(*command.split(), "--format", "csv").stdout_bytes
        assert portal.get(f"api/{address}&format=csv").data == download
    assert portal.get("metrics").text == site.run("status", "--format", "prometheus").stdout


def test_jobs_come_in_pages_and_a_download_is_whole_or_refused(lite, monkeypatch):
    portal, address, seen = fill(lite), "jobs?limit=2&period=2026", []
    while address:
        response = portal.get(f"api/{address}")
        seen.append([row["job"] for row in response.json])
        address = "".join(re.findall("<(.*)>", response.headers.get("Link", "")))
    assert seen == [["1.srv", "2.srv"], ["3.srv"]]
    (following,) = portal.page("jobs?limit=2&period=2026").xpath("//a[.='Next']/@href")
    assert texts(portal.page(following), "//tbody//td[1]") == ["3.srv"]
    monkeypatch.setattr(api, "MOST_JOBS", 2)
    assert "shorter period" in portal.get("api/jobs?format=csv", status=400).json["error"]


@pytest.mark.slow
def test_every_link_leads_somewhere_and_every_page_has_a_download(lite):
    portal = fill(lite, "[price:p]\ncore_hour = 1")
    queue, shapes = ["."], set()
    for address in queue:
        response = portal.get(address.lstrip("."))
        if address.startswith("api/"):
            assert next(csv.reader(io.StringIO(response.text)))
            continue
        links = html.fromstring(response.text).xpath("//a/@href")
        assert any("format=csv" in link for link in links), address
        for link in links:
            shape = re.sub("=[^&]*", "", link)  # one address of each shape
            if shape not in shapes and len(queue) < 45 and not link.startswith("#"):
                shapes.add(shape)
                queue.append(link)
    pages = {address.partition("?")[0] for address in queue}
    assert pages >= {"explore", "group", "person", "jobs", "job", "pledges", "health"}


@pytest.mark.slow
def test_the_explorer_gives_every_figure(lite):
    portal = fill(lite)
    page = portal.page("explore?by=user&columns=cpu_s&period=2026")
    assert texts(page, "//*[@id='rows']//tr") == [
        "User CPU hours Jobs Core hours Efficiency", "ann1.0225.0020%", "bo0.0312.001%",
        "Total1.0537.0015%",
    ]  # fmt: skip
    for figure in page.xpath("//select[@name='columns']/option/@value"):
        assert texts(portal.page(f"explore?columns={figure}&period=2026&by=month"), "//h2")
    moved = portal.get("explore?by=vo&by=&filter=queue&value=long&period=2026", status=302)
    assert moved.location == "explore?period=2026&queue=long&by=vo"


@pytest.mark.slow
def test_new_jobs_show_at_once(site):
    portal = fill(site)
    assert texts(portal.page(""), "//dd")[0] == "3"
    site.write("more", pbs(4))
    site.run("parse")
    assert texts(portal.page(""), "//dd")[0] == "4"


@pytest.mark.slow
def test_names_from_logs_stay_text(lite):
    name = "</title></svg><script>alert(1)</script>\"'&{{7*7}}"
    lite.run("parse", lite.write("log", ad(1, Owner=name)))
    portal = Portal(lite)
    (person,) = portal.page("").xpath("//*[@id='users']//tbody//a/@href")
    (job,) = portal.page("jobs").xpath("//tbody//a/@href")
    for address in "", "explore?by=user", "jobs", person, job:
        response, page = portal.get(address), portal.page(address)
        assert name in page.text_content()
        assert page.xpath("//script") == []
        policy = response.headers["Content-Security-Policy"]
        assert ("default-src 'none'" in policy, "unsafe" in policy) == (True, False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("address", "status", "advice"),
    [
        ("api/report?by=mnth", 400, "nearest is month"),
        ("api/report?perod=2026", 400, "nearest is period"),
        ("api/report?from=03/2026", 400, "YYYY-MM"),
        ("api/report?spread=maybe", 400, "true or false"),
        ("api/report?by=site,vo,user,dn,queue,day,month,year,qos", 400, "up to 8 keys"),
        ("api/jobs?limit=999999999", 400, "from 1 to 20,000"),
        ("api/jobs?job=%00%ff&vo=%00", 200, "[]"),
        ("explore?vo=aurra", 200, "the nearest is aurora"),
        ("?period=2020", 200, "there is usage in 2026-03..2026-04"),
        ("jobs?job=99", 200, "No stored job matches"),
        ("person", 400, "person?user=NAME"),
        ("nowhere/deep", 404, "start again"),
    ],
)
def test_a_mistake_or_an_empty_answer_says_what_to_do(lite, address, status, advice):
    assert advice in fill(lite).get(address, status=status).text


def test_an_empty_database_and_a_missing_one(lite):
    portal = Portal(lite)
    assert "`apel parse`" in portal.get("", status=503).text
    assert "apel.db" not in portal.get("", "ann", status=503).text
    lite.run("upgrade")
    for page in "", "explore", "jobs", "pledges", "health", "sites", "person?user=a", "group?vo=a":
        assert re.search("No (usage|stored job|pledge|job|site)", portal.get(page).text), page


@pytest.mark.slow
def test_a_centre_shows_its_sites_and_their_state(site):
    site.receive(summary("NORTH"), sync("NORTH", 10), summary("SOUTH", cores=1), sync("SOUTH", 12))
    portal = Portal(site)
    page = portal.page("sites")
    assert texts(page, "//*[@id='sync']//tbody//td[position() = 1 or position() = last()]") == [
        "NORTH", "agrees", "SOUTH", "1 month differs",
    ]  # fmt: skip
    assert "apel send --month 2026-03" in texts(page, "//*[@id='differences']//td")
    overview = portal.page("")
    assert texts(overview, "//h1") == ["2 sites"]
    for link in overview.xpath("//*[@id='users' or @id='site']//*[@class='rows']//td[1]/a/@href"):
        assert texts(portal.page(link), "//dd")[0] in ("10", "20")


def test_storage_shows_as_soon_as_it_arrives(lite):
    lite.receive(storage("NORTH", 3, 2))
    cells = texts(Portal(lite).page("sites"), "//*[@id='sync']//tbody//td")
    assert (cells[1:3], cells[-1]) == ([MISSING, MISSING], "storage records")
    portal = Portal(lite)
    assert texts(portal.page(""), "//*[@id='storage']//*[@class='rows']//tbody//td")[2] == "2.00"
    lite.receive(storage("NORTH", 4, 5))
    (link,) = portal.page("").xpath("//nav/a[.='Storage']/@href")
    assert texts(portal.page(link), "//*[@id='rows']//tbody//td")[:3] == ["aurora", "", "5.00"]
    assert portal.get("api/report?kind=storage").json == lite.json("report", "--kind", "storage")
    assert portal.get("api/report?kind=storage", "ann").json == []


def test_a_query_is_stopped_when_its_time_is_up(site):
    site.run("upgrade")
    endless = (
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000000000) "
        "SELECT count(*) FROM n"
    )
    with (
        pytest.raises(deadline.TooSlow, match="shorter period"),
        site.connection() as conn,
        deadline.within(conn, 0.05),
    ):
        conn.execute(text(endless))


@pytest.fixture
def on_postgresql(postgres, tmp_path):
    site = Site(tmp_path, postgres.new_database(migrated=True))
    fill(site, "[price:p]\ncore_hour = 1")
    return site


def test_a_role_that_may_only_read_is_enough(on_postgresql):
    site = on_postgresql
    site.sql("CREATE ROLE portal LOGIN; GRANT SELECT ON ALL TABLES IN SCHEMA public TO portal")
    site.db = make_url(site.db).set(username="portal").render_as_string()
    site.configure(TARGETS)
    portal = Portal(site)
    for address in "", "explore", "person?user=ann", "job?job=1", "health", "metrics":
        portal.get(address)


def test_the_grafana_dashboards_queries_run(on_postgresql):
    dashboard = json.loads((ROOT / "conf/grafana-dashboard.json").read_text())
    vos = on_postgresql.sql(dashboard["templating"]["list"][1]["query"])
    found = {}
    for panel in dashboard["panels"]:
        query = panel["targets"][0]["rawSql"].replace("$vo", ",".join(f"'{vo}'" for (vo,) in vos))
        between = r"\1 BETWEEN '2026-01-01T00:00:00Z' AND '2026-12-31T23:59:59Z'"
        found[panel["title"]] = on_postgresql.sql(
            re.sub(r"\$__timeFilter\((\w+)\)", between, query)
        )
    assert (found["Jobs"], found["Core hours"]) == ([(3,)], [(7,)])
    assert sum(row.value for row in found["Busy cores"]) == pytest.approx(7 / 24)
    assert [title for title, rows in found.items() if not rows] == ["Mean wait by queue"]


def fetch(address, opener=None, **headers):
    opener = opener or urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(urllib.request.Request(address, headers=headers), timeout=60) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()


@pytest.mark.slow
def test_the_printed_link_signs_in_under_a_prefix(lite):
    fill(lite)
    handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor(CookieJar())
    browser = urllib.request.build_opener(*handlers)
    with served(lite, "--prefix", "accounting/") as link:
        home = link.partition("?")[0]
        assert re.fullmatch(r"http://127.0.0.1:\d+/accounting/", home)
        assert fetch(home, browser)[0] == 401
        assert "SITE-A" in fetch(link, browser)[1]
        assert len(json.loads(fetch(f"{home}api/jobs", browser)[1])) == 3
        assert fetch(f"{home}api/jobs")[0] == 401


@pytest.mark.slow
def test_a_service_keeps_its_token_quiet_and_follows_its_settings(lite):
    fill(lite, SERVE, "[viewer:all]\nusers = lea\nwhere = all")
    lea = {"Authorization": f"Bearer {TOKEN}", "X-Remote-User": "lea"}
    with served(lite) as home:
        assert TOKEN not in home
        with lite.connection() as writer:
            writer.execute(text("DELETE FROM events"))
            assert len(json.loads(fetch(f"{home}api/jobs", **lea)[1])) == 3
            writer.rollback()
        lite.publish(SERVE, "[viewer:all]\nusers = lea\nwere = vo=borealis")
        assert fetch(f"{home}api/jobs", **lea)[0] == 503
        lite.publish(SERVE, "[viewer:all]\nusers = lea\nwhere = vo=borealis")
        assert len(json.loads(fetch(f"{home}api/jobs", **lea)[1])) == 1


def test_a_port_that_is_taken_is_one_line(lite):
    lite.run("upgrade")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = lite.run("serve", "--listen", taken.getsockname()[1], status=1)
    assert "Address already in use; choose another" in result.stderr
