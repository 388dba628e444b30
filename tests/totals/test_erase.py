import sys
import zlib
from contextlib import suppress
from pathlib import Path

import pytest
from sqlalchemy import inspect

from apel.model.erased import STAND_IN, Erased, kept_name
from tests.cloud_examples import message, vm
from tests.records import APRIL, MARCH, ad, blah, pbs

pytestmark = pytest.mark.slow

NAME, DN = "qwilfred", "/DC=org/O=R&D/CN=Zebedée Quux"
TRACES = (NAME, "quux")
FIGURES = ("jobs", "wall_s", "cpu_s", "normalised_wall_s", "cost")
PRICE = "[price:default]\ncore_hour = 3.6\n[policy]\ndepartments = departments.csv\n"
BLAH = "[source:ce]\ntype = blah\npath = ce.log\n"
TABLE = f"user,group,department\n{NAME},,Medicine/{NAME} lab\n,aurora,Physics\n"


def naming(site, traces=TRACES):
    """Where a name stands: in any column of any table, packed or not, or in any file of SQLite."""
    found = set()

    def look(place, data):
        with suppress(zlib.error):
            data = zlib.decompress(data)
        found.update([place] * any(each.encode() in data.lower() for each in traces))

    with site.connection() as conn:
        for table in inspect(conn).get_table_names():
            for row in conn.exec_driver_sql(f'SELECT * FROM "{table}"').mappings():
                for column, value in row.items():
                    is_binary = isinstance(value, bytes | memoryview)
                    look(f"{table}.{column}", bytes(value) if is_binary else str(value).encode())
    if "://" not in site.db:
        for path in site.folder.glob(f"{Path(site.db).name}*"):
            look(path.name, path.read_bytes())
    return found


def figures(site, by="month,vo,department,infrastructure"):
    """With the name and its stand-in made alike."""
    rows = site.json("report", "--by", by)
    texts = (str([row[each] for each in (*by.split(","), *FIGURES)]) for row in rows)
    return sorted(STAND_IN.sub(NAME, text) for text in texts)


def erase(site, name=NAME, *options, status=0):
    return site.run("erase", "--user", name, "--yes", *options, status=status)


def grid_site(site, *sections, send=""):
    """Their jobs are 1, with a DN, and 2, in a group of their own."""
    (site.folder / "departments.csv").write_text(TABLE)
    (site.folder / "ce.log").write_text(blah(1, dn=DN) + blah(3))
    site.publish(PRICE, BLAH, *sections, source="type = pbs\njob_names = true\n", send=send)
    named = pbs(4, user="bob").replace("queue=", f"jobname=for_{NAME} queue=")
    own = pbs(2, user=NAME, group=NAME).replace("queue=", f"jobname={NAME}job queue=")
    site.write("log", pbs(1, user=NAME) + own + pbs(3) + named + pbs(5, APRIL, user=NAME))
    site.run("run")
    return site


def deliver(site, centre):
    site.run("send")
    bodies = sorted(path for path in site.spool.glob("*") if path.is_file())
    sent = b"".join(path.read_bytes() for path in bodies)
    if bodies:
        centre.run("receive", "--drain", "--from", f"spool:{site.spool}", "--allow-unsigned")
    return sent.decode().lower()


def test_no_trace_stays_or_comes_back_and_no_total_moves(site):
    rule = f'[rule:{NAME}]\nmatch = User == "{NAME}" && Group == "aurora"\nvo = special\n'
    grid_site(site, rule)
    site.write("log", pbs(6, user=NAME, wall=-5), append=True)
    site.run("run", status=3)
    site.receive(f"APEL-nonsense\nGlobalUserName: {DN}\n", status=3)
    before = figures(site)
    assert {"identities.ce_dn", "rejects.record", "refused.body", "outbox.kept"} <= naming(site)

    said = erase(site).stdout
    assert DN in said
    assert "at the centre: 2 summaries of 2026-03" in said
    assert (naming(site), figures(site)) == (set(), before)

    assert "differ" not in str(site.json("status", status=None)["findings"])
    site.run("parse", "--replace", status=3)
    site.run("rejects", "--retry", status=None)
    site.receive(f"APEL-nonsense\nGlobalUserName: {DN}\n\n", status=3)
    site.run("verify")
    assert (naming(site), figures(site)) == (set(), before)

    # The office takes the person out of its table, and the administrator out of the rules.
    (site.folder / "departments.csv").write_text("group,department\naurora,Physics\n")
    site.publish(PRICE, BLAH, source="type = pbs\njob_names = true\n")
    site.run("policy", "apply")
    assert figures(site) == before
    site.write("late", pbs(7, user=NAME))
    site.run("run")
    costs = {STAND_IN.sub("X", name): cost for name, cost in site.by("department", "cost").items()}
    assert (naming(site), costs) == (set(), {"Medicine / X lab": 0.4, "Physics": 0.2})
    assert site.by("vo")["special"] == 3
    assert "erased already" in erase(site, NAME.upper()).stdout


def test_a_rule_that_went_by_a_pattern_still_holds_and_others_can_be_added(lite):
    rule = '[rule:q]\nmatch = regexp("^qw", User) && Group == "aurora"\nvo = special\n'
    before = figures(grid_site(lite, rule))
    erase(lite)
    lite.run("parse", "--replace")
    assert figures(lite) == before
    lite.publish(PRICE, BLAH, rule, '[rule:all]\nmatch = Queue == "grid"\nvo = rest\n')
    lite.run("policy", "apply")
    assert lite.by("vo") == {"special": 2, "rest": 3}


def test_a_rule_that_needs_the_name_for_others_stops_it(lite):
    lite.publish('[rule:q]\nmatch = regexp("^ann", User)\nvo = special\n')
    lite.write("log", pbs(1) + pbs(2, user="annette"))
    lite.run("run")
    assert "[rule:q] needs that name" in erase(lite, "ann", status=2).stderr
    assert set(lite.by("user")) == {"ann", "annette"}


@pytest.mark.parametrize("kind", ["normalised-v0.4", "jobs-v0.4"])
def test_the_centre_counts_nothing_twice(lite, tmp_path, kind):
    centre = type(lite)(tmp_path / "centre")
    grid_site(lite, send=f"messages = {kind}")
    assert "quux" in deliver(lite, centre)
    erase(lite, DN)
    moved = f'[rule:moved]\nmatch = Group == "{NAME}"\nvo = aurora\n'
    for step in "send", "late", "all", "correction":
        if step == "late":
            (lite.folder / "ce.log").write_text(blah(1, dn=DN) + blah(3) + blah(8, dn=DN))
            lite.write("late", pbs(8, user=NAME, wall=7, cpu=7) + pbs(9, user=NAME, group=NAME))
            lite.run("parse")
        elif step == "all":
            lite.run("send", "--all")
        elif step == "correction":
            lite.publish(PRICE, BLAH, moved, source="type = pbs\n", send=f"messages = {kind}")
            lite.run("policy", "apply")
        sent = deliver(lite, centre)
        assert not any(each in sent for each in TRACES), step
        assert centre.totals() == lite.totals(), step
        centre.run("sync")
    assert naming(lite) == set()


def test_a_job_whose_id_held_the_name_is_not_sent_again(lite, tmp_path):
    centre = type(lite)(tmp_path / "centre")
    lite.publish(source="type = htcondor\n", send="messages = jobs-v0.4")
    lite.write("history", ad(1, Owner=NAME, GlobalJobId=f"{NAME}@ap#1.0#1") + ad(2, Owner=NAME))
    lite.run("parse")
    deliver(lite, centre)
    erase(lite)
    lite.run("parse", "--replace")
    lite.run("send", "--all")
    deliver(lite, centre)
    assert (naming(lite), lite.totals()["jobs"], centre.totals()["jobs"]) == (set(), 2, 2)
    assert centre.by("user")[NAME] == 1


def blocked(site):
    site.take_messages()
    site.spool.write_text("a file, so that nothing can be sent")


@pytest.mark.parametrize("kind", ["summaries-v0.4", "jobs-v0.3", "car"])
def test_waiting_messages_lose_the_name(lite, tmp_path, kind):
    centre = type(lite)(tmp_path / "centre")
    lite.publish(BLAH, source="type = pbs\n", send=f"messages = {kind}")
    (lite.folder / "ce.log").write_text(blah(1, dn=DN))
    lite.write("log", pbs(1, user=NAME) + pbs(2, user=NAME, group=NAME))
    blocked(lite)
    lite.run("run", status=1)
    assert "outbox.body" in naming(lite)
    erase(lite)
    assert naming(lite) == set()
    lite.spool.unlink()
    lite.write("late", pbs(3, user=NAME, group=NAME))
    lite.run("parse")
    assert "quux" not in deliver(lite, centre)
    assert centre.totals() == lite.totals()


@pytest.mark.parametrize("kind", ["normalised-v0.4", "jobs-v0.4"])
def test_at_a_centre_messages_that_come_again_bring_no_name_back(new_site, lite, kind):
    centre, bodies = new_site(), grid_site(lite, send=f"messages = {kind}").take_messages()
    centre.receive(*bodies)
    before = figures(centre)
    erase(centre, DN, "--user", NAME)
    assert (naming(centre), figures(centre)) == (set(), before)
    centre.receive(*bodies)
    assert (naming(centre), figures(centre)) == (set(), before)


def test_a_centre_that_has_erased_a_vo_still_agrees_with_the_site(lite, tmp_path):
    centre = type(lite)(tmp_path / "centre")
    deliver(grid_site(lite), centre)
    erase(centre)
    assert {row["state"] for row in centre.json("sync")} == {"agrees"}


def test_it_waits_while_the_centre_has_an_older_figure_under_the_name(lite):
    blocked(grid_site(lite))
    lite.write("late", pbs(9, user=NAME, group=NAME) + pbs(10, user="bob", group="bob"))
    lite.run("run", status=1)
    before = naming(lite)
    assert "run `apel send` first" in erase(lite, status=1).stderr
    assert naming(lite) == before
    erase(lite, "bob")


def test_withholding_dns_afterwards_doubles_nothing(lite, tmp_path):
    centre = type(lite)(tmp_path / "centre")
    deliver(grid_site(lite), centre)
    erase(lite)
    lite.publish(PRICE, BLAH, source="type = pbs\n", send="withhold_dns = true")
    deliver(lite, centre)
    assert centre.totals() == lite.totals()


def test_a_sealed_month_loses_the_name_too(lite):
    grid_site(lite).run("prune", "--before", "2026-04", "--yes", "--trust-clock")
    before = figures(lite)
    erase(lite)
    assert (naming(lite), figures(lite)) == (set(), before)


def test_it_shows_first_and_asks(lite):
    before = naming(grid_site(lite))
    assert f"the vo {NAME}" in lite.run("erase", "--user", NAME, "--dry-run").stdout
    assert DN in lite.run("erase", "--user", NAME, input="n\n", status=1).stdout
    assert f"the nearest is {NAME}" in erase(lite, "qwilfrid", status=2).stderr
    assert naming(lite) == before
    lite.run("erase", "--user", NAME, input="y\n")
    assert naming(lite) == set()


def test_other_people_keep_their_names(lite):
    lite.publish(BLAH, source="type = pbs\n")
    pool = blah(4, dn=DN) + blah(5, dn="/CN=Other", fqan="/alice/Role=pilot")
    (lite.folder / "ce.log").write_text(pool)
    users = "ann", "ann-marie", "joanna", "pool1", "pool1", "alice"
    lite.write("log", "".join(pbs(n, user=u, group=u) for n, u in enumerate(users, 1)))
    lite.run("run")
    assert "here: pool1, which" in erase(lite, DN).stdout
    erase(lite, "ann")
    assert "only the person goes" in erase(lite, "alice").stderr
    lite.run("parse", "--replace")
    kept = {name for name in lite.by("user") if not STAND_IN.search(name)}
    assert kept == {"ann-marie", "joanna", "pool1"}
    assert {"alice", "ann-marie", "joanna"} < set(lite.by("vo"))


def test_with_yes_it_still_shows_before_it_erases(lite, monkeypatch):
    before = naming(grid_site(lite))
    monkeypatch.setattr("apel.cli.erase._show", lambda *_: sys.exit(9))
    erase(lite, status=9)
    assert naming(lite) == before


def test_a_longer_name_in_a_reject_is_left_alone(lite):
    other = f"{NAME}a"
    lite.publish(source="type = pbs\n")
    bad = pbs(3, user=other, group=NAME, wall=-5)
    lite.write("log", pbs(1, user=NAME) + pbs(2, user=other) + bad)
    lite.run("parse", status=3)
    erase(lite)
    ((record,),) = lite.sql("SELECT record FROM rejects")
    assert f"user={other} group=erased-" in record.decode()


def test_a_long_name_goes_from_within_a_job_name(lite):
    lite.publish(source="type = pbs\njob_names = true\n")
    titles = f"{NAME}2026", f"run{NAME.title()}", f"{NAME}a1"
    named = (pbs(n, user=f"{NAME}a").replace("queue=", f"jobname={title} queue=")
             for n, title in enumerate(titles, 2))  # fmt: skip
    lite.write("log", pbs(1, user=NAME) + "".join(named))
    lite.run("parse")
    lite.write("log", pbs(9, wall=-5), append=True)  # so that the log's head is kept
    lite.run("parse", status=3)
    erase(lite)
    for _ in "erased", "read again":
        names = lite.sql("SELECT name FROM events WHERE name IS NOT NULL")
        assert {STAND_IN.sub("X", name) for (name,) in names} == {"X2026", "runX", f"{NAME}a1"}
        assert naming(lite, [f"{NAME}2026"]) == set()
        lite.run("parse", "--replace", status=3)


def test_a_user_named_as_a_column_leaves_the_log_readable(lite):
    lite.publish(source="type = slurm\n")
    line = "{}|{}|2026-03-02T10:00:00|2026-03-02T10:01:40|00:01:40|00:01:00|1|COMPLETED\n".format
    lite.write("log", "JobID|User|Start|End|Elapsed|TotalCPU|NCPUS|State\n" + line(1, "user"))
    lite.run("parse")
    erase(lite, "user")
    lite.write("log", line(2, "bob"), append=True)
    lite.run("parse")
    assert {STAND_IN.sub("X", name) for name in lite.by("user")} == {"X", "bob"}


def test_budgets_keep_what_was_spent(lite):
    conditions = f"user={NAME}", f"group={NAME}", f"department=Medicine/{NAME} lab"
    budgets = (f"[budget:b{n}]\namount = 5\nwhere = {each}\n" for n, each in enumerate(conditions))
    erase(grid_site(lite, *budgets))
    assert [row["spent"] for row in lite.json("budgets")] == [0.3, 0.1, 0.3]


def test_a_user_name_that_two_sites_have_does_not_join_two_people(lite, tmp_path):
    for name, dn in ("A", DN), ("B", "/CN=Other"):
        site = type(lite)(tmp_path / name, name=name)
        (site.folder / "ce.log").write_text(blah(1, dn=dn))
        site.publish(BLAH, source="type = pbs\n", send="messages = jobs-v0.4")
        site.write("log", pbs(1, user=NAME))
        site.run("parse")
        deliver(site, lite)
    said = erase(lite, NAME, "--dry-run")
    assert "here: /CN=Other, which" in said.stdout
    assert "each of several sites" in said.stderr


def test_cloud_records_lose_the_name(lite):
    lite.receive(message(vm(5, LocalUserId=NAME, GlobalUserName=DN)))
    before = lite.json("report", "--kind", "cloud")
    erase(lite)
    assert (naming(lite), lite.json("report", "--kind", "cloud")) == (set(), before)


def test_a_token_subject(lite):
    token = {"AuthTokenIssuer": "https://auth.example.org", "AuthTokenSubject": "4f1e-quux-77"}
    lite.run("parse", lite.write("history", ad(1, MARCH, Owner=NAME, **token) + ad(2)))
    erase(lite, "4f1e-quux-77")
    assert (naming(lite), lite.by("infrastructure")) == (set(), {"grid": 1, "local": 1})


def test_a_filter_by_their_own_vo_stops_it(lite):
    grid_site(lite, send=f"exclude_vos = {NAME}")
    assert "[send] chooses by the VO" in erase(lite, status=2).stderr


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ann", "X"),
        ("ann=ann", "ann=X"),
        ("/home/Ann/run_ann.sh", "/home/X/run_X.sh"),
        ("planning anna ann2", "planning anna ann2"),
        ('"dn=/CN=Ann Lee" x/CN=Ann Leeds', '"dn=Y" x/CN=X Leeds'),
    ],
)
def test_a_name_is_found_as_a_whole_word(text, expected):
    names = [kept_name("salt", "ann", "X"), kept_name("salt", "/CN=Ann Lee", "Y")]
    assert Erased("salt", [names]).text(text) == expected
