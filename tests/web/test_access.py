"""Nobody sees more than is theirs, on any route."""

import re
from urllib.parse import parse_qsl, quote, urlsplit

import pytest

from apel.reports.usage import KEYS
from apel.web.app import ROUTES
from apel.web.parameters import MOST_KEYS
from tests.records import APRIL, pbs
from tests.reports.summaries import storage, summary
from tests.web.portal import SERVE, TOKEN, Portal, texts

HOUR = 3600
VIEWERS = """
[viewer:aurora]
users = lea, both, mixed
where = vo=aurora
[viewer:zephyr]
users = both
where = vo=zephyr
[viewer:science]
users = dean
where = department=Science
[viewer:slow]
users = mixed
where = queue=zqueue, user=zoe
[viewer:managers]
users = boss
where = all
"""
POLICY = """
[policy]
departments = departments.csv
[price:default]
core_hour = 1
[capacity:main]
cores = 10
[pledge:aurora]
vo = aurora
value = 10
[budget:zbudget]
where = vo=zephyr
amount = 5
[budget:ours]
where = vo=aurora
amount = 5
[pledge:zpledge]
vo = zephyr
value = 10
"""
# All that belongs to the other VO's job, to a skipped one, and to another site.
OTHERS = (
    "zoe", "zephyr", "zqueue", "zhost", "Zoology", "zpledge", "zbudget", "7777", "8888", "ZSITE",
    "logs/z",
)  # fmt: skip
COLLEAGUES = "bob", "bqueue", "2222", "Chemistry", ">ours<"


def fill(site):
    (site.folder / "departments.csv").write_text(
        "user,department\nann,Science/Physics\nbob,Science/Chemistry\nzoe,Science and Zoology\n"
    )
    site.publish(SERVE, VIEWERS, POLICY)
    site.write("a", pbs(1111, wall=HOUR) + pbs(2222, wall=2 * HOUR, user="bob", queue="bqueue"))
    other = {"user": "zoe", "group": "zephyr", "queue": "zqueue", "host": "zhost"}
    site.write("z", pbs(7777, APRIL, 4 * HOUR, **other) + pbs(8888, letter="Q", **other))
    site.run("parse")
    site.receive(
        summary("ZSITE", vo="zephyr"), storage("ZSITE", 3, 1).replace(b"aurora", b"zephyr")
    )
    return Portal(site)


@pytest.fixture
def portal(lite):
    return fill(lite)


def test_a_stranger_gets_nothing_from_any_route(portal):
    assert {rule.rule for rule in portal.app.url_map.iter_rules()} == set(ROUTES)
    for path in [*ROUTES, "/missing", f"/api/report?token={TOKEN}", "/?token=wrong", "/?token="]:
        for token in None, "wrong", TOKEN[:-1], "\N{LATIN SMALL LETTER E WITH ACUTE}":
            response = portal.get(path[1:], "boss", status=401, token=token)
            assert not re.search("SITE-A|aurora|zephyr", response.text)
            assert "Set-Cookie" not in response.headers


def asked_of(path):
    """Addresses that name what is another's, in whole or in part, and that name nothing."""
    yield from ("", "user=zoe", "vo=ZEPHYR&vo=zephy&vo=aurora")
    if path in ("/jobs", "/job", "/api/jobs"):
        yield from ("job=7777", "job=7777&explain=1", "job=8888", "job=2222", "host=zhos")
        yield from ("host=*&period=2026", "parts=1&sort=core_s&period=2026", "department=Science")
    if path in ("/explore", "/api/report"):
        yield from ("by=user,vo&total=1&spread=1", "across=user", "by=cluster&columns=utilisation")
        yield from (
            "kind=storage&by=site",
            "by=department&department=Science+and",
            "by=site&view=managers",
            "department1=",
        )
    if path == "/api/report":
        for start in range(0, len(KEYS), MOST_KEYS):
            keys = ",".join(KEYS[start : start + MOST_KEYS])
            yield f"by={keys}&columns=jobs,median_wait_s,cost&format=csv"
    if path == "/group":
        yield from ("vo=zephyr", "department=Science")


@pytest.mark.slow
@pytest.mark.parametrize(("user", "hidden"), [("ann", OTHERS + COLLEAGUES), ("lea", OTHERS)])
def test_no_route_shows_a_user_or_a_leader_what_is_not_theirs(portal, user, hidden):
    for path in ("", "api/report?by=user,vo", "explore", "pledges"):  # these are now remembered
        assert "zephyr" in portal.get(path).text
    shown = ""
    for path in ROUTES:
        for query in asked_of(path):
            response = portal.get(f"{path[1:]}?{query}", user, status=None)
            assert response.status_code in (200, 400, 403, 404), (path, query)
            text = re.sub(r"(?s)<svg.*?</svg>|sha256-\S+", "", response.text)
            text += " ".join(re.findall(r"<title>.*?</title>|href=\S+", response.text))
            text += response.headers.get("Apel-Notes", "")
            typed = [value for _, value in parse_qsl(query)]
            assert [w for w in hidden if w in text and w not in typed] == [], (path, query)
            shown += text
    assert all(word in shown for word in ("1111.srv", "ann", "Physics"))
    assert all(word in shown for word in COLLEAGUES) == (user == "lea")


@pytest.mark.slow
def test_the_figures_are_those_of_the_limit(site):
    portal = fill(site)
    for user, view, jobs in (
        (None, "", 13), ("boss", "", 13), ("boss", "own", 0), ("ann", "managers", 1),
        ("lea", "", 2), ("dean", "", 2), ("both", "", 13), ("mixed", "", 2), ("mixed", "slow", 1),
        ("nobody", "", 0), ("ANN", "", 0), ("/CN=Pilot of zephyr", "", 10),
    ):  # fmt: skip
        rows = portal.get(f"api/report?by=&view={view}", user).json
        assert sum(row["jobs"] for row in rows) == jobs, (user, view)
    for query, jobs in {
        "user=zoe": [],
        "user=zoe&user=bob": ["2222.srv"],
        f"department={quote('science/physics')}": ["1111.srv"],
        "department=Science+and+Zoology": [],
        "department=": [],
        "job=7777": [],
    }.items():
        assert [row["job"] for row in portal.get(f"api/jobs?{query}", "dean").json] == jobs


def test_a_viewer_can_have_a_department_with_a_slash_in_its_name(lite):
    (lite.folder / "d.csv").write_text("user,faculty,department\nann,Arts,Film/TV\nbo,Arts,Film\n")
    viewer = "[viewer:v]\nusers = dean\nwhere = department=Arts / Film/TV"
    lite.configure(SERVE, viewer, "[policy]\ndepartments = d.csv")
    lite.run("parse", lite.write("log", pbs(1) + pbs(2, user="bo")))
    assert [row["user"] for row in Portal(lite).get("api/jobs", "dean").json] == ["ann"]


@pytest.mark.slow
def test_health_and_whole_pledges_need_a_wide_enough_view(portal):
    for path in "health", "sites", "metrics", "api/status", "api/sync":
        portal.get(path, "lea", status=403)
        portal.get(path, "boss")
    for user, vos in ("boss", {"aurora", "zephyr"}), ("lea", {"aurora"}), ("ann", set()):
        assert {row["vo"] for row in portal.get("api/pledges", user).json} == vos


def test_anothers_job_looks_like_none(portal):
    answers = [portal.get(f"job?job={job}", "ann", status=404).text for job in (7777, 8888, 9999)]
    assert len(set(answers)) == 1


def test_a_proxy_that_names_nobody_opens_nothing(portal):
    assert "named nobody" in portal.get("api/report", " ", status=403).text


def test_links_keep_the_chosen_view(portal):
    page = portal.page("?view=slow", "mixed")
    assert texts(page, "//nav[@aria-label='Whose usage']/a") == ["aurora", "slow", "my own jobs"]
    links = page.xpath("//main//a/@href")
    assert links
    assert all(dict(parse_qsl(urlsplit(link).query))["view"] == "slow" for link in links)


@pytest.mark.parametrize(
    ("section", "advice"),
    [
        ("[viewer:v]\nusers = a", "needs `where`"),
        ("[viewer:v]\nusers = a\nwhere = aurora", "KEY=VALUE"),
        ("[viewer:v]\nusers = a\nwhere = ,", "KEY=VALUE"),
        ("[viewer:v]\nusers = a\nwhere = voo=aurora", "nearest is vo"),
        ("[viewer:v]\nusers = a\nwhere = year=2026", "period"),
        ("[serve]\nuser_header = X_Remote_User", "hyphens"),
        ("[serve]\ntoken_file = empty", "token under [serve] is empty"),
        ("[serve]\nlisten = everywhere", "HOST:PORT"),
    ],
)
def test_a_slip_in_the_settings_never_widens_access(lite, section, advice):
    (lite.folder / "empty").write_text("\n")
    lite.configure(section)
    assert advice in lite.run("serve", status=2).stderr
