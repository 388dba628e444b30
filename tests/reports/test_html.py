"""The HTML report, as Chromium shows it."""

import base64

import pytest

from tests.records import APRIL, MARCH, ad, at, pbs
from tests.reports.summaries import summary
from tests.servers.browser import Browser

HOUR = 3600
JUNE = at("2026-06-10 12:00")


@pytest.fixture(scope="module")
def browser():
    chromium = Browser()
    yield chromium
    chromium.close()


@pytest.fixture
def show(browser):
    """Open a site's report, and hold it to what every page promises."""

    def open_report(site, *arguments):
        path = site.folder / "report.html"
        path.write_bytes(site.run("report", "--format", "html", *arguments).stdout_bytes)
        for width, size in (360, "narrow"), (1200, "wide"):
            browser.open(path, width)
            urls = {each["request"]["url"] for each in browser.seen("Network.requestWillBeSent")}
            assert urls - {"data:,"} == {path.as_uri()}
            assert browser.seen("Log.entryAdded") == []  # such as a request that was blocked
            assert browser.texts("script, img, a, iframe") == []
            assert browser.evaluate("document.documentElement.scrollWidth") <= width
            charts = "[...document.querySelectorAll('svg.chart')]"
            shown = f"{charts}.filter(svg => svg.checkVisibility()).map(svg => svg.classList[1])"
            assert set(browser.evaluate(shown)) <= {size}
            marks = f"[...document.querySelectorAll('.{size} :is(.rect, .dot)')]"
            assert browser.evaluate(f"{marks}.every(mark => mark.checkVisibility())")
        return browser

    return open_report


def load(site, *records, **settings):
    site.publish(**settings)
    site.write("log", "".join(records))
    site.run("parse")
    return site


def tiles(page):
    return dict(zip(page.texts("dt"), page.texts("dd"), strict=True))


def test_charts_and_tables_give_the_same_figures(site, show):
    load(
        site,
        pbs(1, wall=10 * HOUR, cpu=30 * HOUR, cores=4),
        pbs(2, end=APRIL, wall=20 * HOUR, cpu=10 * HOUR, group="borealis", user="bo", queue="long"),
        pbs(3, end=JUNE, wall=20 * HOUR, cpu=20 * HOUR),
    )
    page = show(site, "--by", "vo,queue")
    assert page.texts("h1, .period") == ["SITE-A", "March 2026 to June 2026"]
    assert tiles(page) == {
        "Jobs": "3", "Core hours": "80", "HEPscore23 hours": "800", "Efficiency": "75%",
    }  # fmt: skip
    assert page.texts("#vo .wide .series title") == [
        "aurora, Mar 2026: 40 core hours",
        "aurora, Jun 2026: 20 core hours",
        "borealis, Apr 2026: 20 core hours",
    ]
    bars = "[...document.querySelectorAll('#vo .wide .rect')].filter(bar => bar.getBBox().height)"
    heights = page.evaluate(f"{bars}.map(bar => bar.getBoundingClientRect().height)")
    assert heights == pytest.approx([2 * heights[1], heights[2], heights[2]], abs=0.1)
    fills = page.evaluate(f"{bars}.map(bar => getComputedStyle(bar).fill)")
    swatches = "[...document.querySelectorAll('#vo .legend i')]"
    assert fills[1:] == page.evaluate(f"{swatches}.map(i => getComputedStyle(i).backgroundColor)")
    assert page.texts("#vo .behind td:last-child") == ["40", "20", "0", "20"]
    assert page.texts("#efficiency .behind td:last-child") == ["75%", "50%", "\N{EN DASH}", "100%"]
    assert page.texts("#users td.text") == ["ann", "bo"]
    assert page.texts("#queues td.text") == ["grid", "long"]
    assert page.texts("#asked tbody td.text") == ["aurora", "grid", "borealis", "long"]
    assert page.texts("#pledges, #utilisation, #waits, #outcomes, #costs") == []
    assert page.texts("#site") == []


def test_names_stay_text(lite, show):
    names = [
        "<script>alert(1)</script>",
        "=1+1",
        "</title></svg><img src=x>",
        "{{ 7*7 }}",
        "W" * 200,
    ]
    load(lite, *(ad(n, Owner=name, x509UserProxyFirstFQAN="/v") for n, name in enumerate(names)))
    assert sorted(show(lite, "--by", "user").texts("#asked tbody td.text")) == sorted(names)
    rules = (f'[rule:r{n}]\nmatch = User == "{name}"\nvo = {name}' for n, name in enumerate(names))
    lite.publish(*rules, source=f"site = {names[2]}")
    lite.run("policy", "apply")
    page = show(lite, *(f"--vo={name}" for name in names))
    assert sorted(page.texts("#vo .legend li")) == sorted(names)
    assert page.texts("h1") == [names[2]]


def test_a_centre_has_its_sites_side_by_side(site, show):
    site.receive(summary("NORTH"), summary("NORTH", 4), summary("SOUTH", cores=1, cpu=18_000))
    page = show(site)
    assert page.texts("h1") == ["2 sites"]
    assert page.texts("#site .rows td:is(.text, :nth-child(4))") == ["NORTH", "75%", "SOUTH", "50%"]
    assert page.texts("#site .behind tbody tr:first-child td") == ["Mar 2026", "40", "10", "50"]
    assert page.texts("#users td.text") == ["/CN=Pilot of aurora"]
    assert page.texts("#queues") == []


def test_with_no_cores_wall_time_is_shown(lite, show):
    lite.receive(summary("NORTH", cores=0))
    page = show(lite)
    assert tiles(page) == {"Jobs": "10", "Wall hours": "10"}
    assert page.texts("#efficiency") == []
    assert "No core count is known for 10 jobs" in page.texts("footer")[0]


def test_one_month_is_shown_by_day_and_no_benchmark_is_said(lite, show):
    page = show(load(lite, pbs(1), pbs(2, end=MARCH + 48 * HOUR), benchmark=""))
    assert page.texts("#vo .behind td.time") == ["10 Mar", "11 Mar", "12 Mar"]
    assert not any("HEP" in text or "Normalised" in text for text in page.texts("dt, th"))
    assert "no benchmark" in page.texts("footer")[0]
    assert show(lite, "--from", "2026-03-12").texts(".period") == ["12 March 2026"]


def test_many_vos_share_a_colour_and_many_months_become_years(lite, show):
    ends = at("2019-05-05"), MARCH
    jobs = (pbs(n, end=ends[n % 2], wall=n * HOUR, group=f"vo{n}") for n in range(1, 31))
    page = show(load(lite, *jobs))
    assert page.texts("#vo .legend li") == [*(f"vo{n}" for n in range(30, 22, -1)), "22 others"]
    assert len(page.texts("#vo .rows tbody tr")) == 30
    assert page.texts("#vo .behind td:last-child") == ["240", *["0"] * 6, "225"]
    printed = base64.b64decode(page.call("Page.printToPDF")["data"])
    assert printed.startswith(b"%PDF")
    page.call("Emulation.setEmulatedMedia", media="print")
    page.open(lite.folder / "report.html", 690)  # A4 within its margins
    width = page.evaluate("document.documentElement.scrollWidth")
    page.call("Emulation.setEmulatedMedia", media="")
    assert width <= 690


def test_no_usage_and_usage_of_no_length(lite, show):
    lite.run("upgrade")
    assert show(lite).texts("h2") == ["No usage"]
    page = show(load(lite, pbs(1, wall=0, cpu=0)), "--by", "")
    assert tiles(page)["Jobs"] == "1"
    assert show(lite, "--vo", "nobody").texts(".period, h2") == ["VO: nobody", "No usage"]


def test_the_page_follows_by_and_has_a_managers_panels(lite, show):
    lite.publish(
        "[capacity:c]\ncores = 1\n[pledge:p]\nvo = aurora\nvalue = 1\nuntil = 2026-03",
        "[price:p]\ncore_hour = 2\ncurrency = EUR",
    )
    facts = f" ctime={MARCH - 94 * HOUR} qtime={MARCH - 94 * HOUR} Exit_status=1 end="
    lite.write("log", pbs(1, wall=93 * HOUR).replace(" end=", facts))
    lite.run("parse")
    page = show(lite, "--by", "year,queue")
    assert page.texts("h2")[:3] == ["Usage by queue", "Work against pledge", "Utilisation"]
    assert page.texts("#pledges .behind td") == ["Mar 2026", "125%"]
    assert page.texts("#utilisation .behind td") == ["2026", "12%"]
    assert page.texts("#waits tbody td:not(.meter)") == ["grid", "60 min", "60 min"]
    assert page.texts("#outcomes td.text") == ["failed"]
    assert tiles(page)["Cost (EUR)"] == page.texts("#costs td.figure")[0] == "186.00"


def test_a_page_can_name_nobody(lite):
    load(lite, pbs(1, user="annabel"), pbs(2, user="boris", group="boris"))
    options = "report", "--format", "html", "--user", "annabel", "--user", "boris"
    assert all(name in lite.run(*options).stdout for name in ("annabel", "boris"))
    page = lite.run(*options, "--no-names").stdout
    assert [name in page for name in ("annabel", "boris", "aurora")] == [False, False, True]
    assert "names people" in lite.run(*options, "--no-names", "--by", "dn", status=2).stderr
