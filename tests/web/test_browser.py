"""The example's portal in Chromium, from the overview to one job."""

import base64
import shutil

import pytest

from tests.paths import ROOT
from tests.servers.browser import Browser
from tests.site import Site
from tests.web.portal import served


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """Signed in, with the portal's address as `home`."""
    site = Site(tmp_path_factory.mktemp("example"))
    shutil.copytree(ROOT / "conf/example-logs", site.folder / "example-logs")
    shutil.copy(ROOT / "conf/example.cfg", site.config)
    site.run("run")
    chromium = Browser()
    try:
        with served(site) as link:
            chromium.open(link)
            chromium.home = link.partition("?")[0]
            yield chromium
    finally:
        chromium.close()


def heading_of(page, width):
    """Having held the page to what every page promises."""
    urls = {each["request"]["url"] for each in page.seen("Network.requestWillBeSent")}
    assert all(url.startswith((page.home, "data:")) for url in urls)
    assert page.seen("Log.entryAdded") == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    return page.texts("h1")[0]


@pytest.mark.parametrize("width", [1200, 360])
def test_clicks_lead_from_the_overview_to_one_job(browser, width):
    browser.open(browser.home, width)
    assert heading_of(browser, width) == "EXAMPLE-SITE"
    assert browser.texts("#pledges .rows td:first-child") == ["aurora", "borealis", "cascade"]
    assert {"Utilisation", "Budgets", "Top departments"} < set(browser.texts("h2"))
    browser.click("#vo .chart a .rect")
    assert heading_of(browser, width) == "Core hours by user"
    assert browser.texts(".period, .filters a") == [
        "April 2026",
        "VO: aurora \N{MULTIPLICATION SIGN}",
    ]
    user, *_, jobs, _ = browser.texts("#rows tbody tr:first-child td")
    browser.click("#rows tbody a")
    assert heading_of(browser, width) == "Jobs"
    assert browser.texts("#jobs tbody td:nth-child(2)") == [user] * int(jobs)
    job = browser.texts("#jobs tbody a")[0]
    browser.click("#jobs tbody a")
    assert heading_of(browser, width) == job
    assert "example-logs/slurm/sacct.txt, line" in browser.texts(".story dd")[0]
    browser.click(".facts a")
    assert heading_of(browser, width) == user
    for address in "group?department=Science", "pledges", "health":
        browser.open(browser.home + address, width)
        assert heading_of(browser, width).lower() in address.lower()


def test_the_explorer_works_by_keyboard_and_prints(browser):
    browser.open(f"{browser.home}explore")
    for _ in range(30):
        browser.press("Tab")
        if browser.evaluate("document.activeElement.name") == "period":
            break
    browser.call("Input.insertText", text="2026-Q3")
    browser.events.clear()
    browser.press("Enter")
    browser.wait_for_page()
    assert browser.texts(".period") == ["July 2026 to September 2026"]
    assert base64.b64decode(browser.call("Page.printToPDF")["data"]).startswith(b"%PDF")
    browser.call("Emulation.setEmulatedMedia", media="print")
    shown = "[...document.querySelectorAll('nav, form, .behind table')]"
    printed = browser.evaluate(f"{shown}.filter(n => n.checkVisibility()).map(n => n.localName)")
    browser.call("Emulation.setEmulatedMedia", media="")
    assert printed == ["table"]
