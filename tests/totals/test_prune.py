"""Old events go, their totals stay, and in the end nobody is named."""

import time

import pytest
from pyarrow import parquet

from apel.db import layout
from apel.db.schema import metadata
from apel.model.times import DAY_S, month_of
from tests.records import APRIL, ad, blah, pbs
from tests.site import Site
from tests.unloader.model import ApelCentre, by_vo

PRUNE = "prune", "--before", "2026-04"
OLD = pbs(1, user="secret1") + pbs(2, user="secret2", wall=50)


def forget_march():
    now = month_of(int(time.time()) // DAY_S)
    return "prune", "--yes", "--identities-older-than", (now // 100 - 2026) * 12 + now % 100 - 4


@pytest.fixture
def site(site):
    site.publish()
    site.write("log", OLD + pbs(3, APRIL))
    site.run("run")
    return site


def test_it_shows_what_it_will_do_and_asks_first(site):
    assert "2026-03: drop the events of 2 jobs" in site.run(*PRUNE, "--dry-run").stdout
    site.run(*PRUNE, input="n\n", status=1)
    site.run(*PRUNE, input="", status=1)
    assert "not over" in site.run("prune", "--yes", "--before", "2999-01", status=2).stderr
    assert "give --before" in site.run("prune", "--yes", status=2).stderr
    assert len(site.jobs()) == 3
    site.run(*PRUNE, input="y\n")
    assert list(site.jobs()) == ["3.srv"]


def test_totals_are_kept_and_nothing_damages_them(site):
    report = "report", "--by", "day,user,vo"
    before, first = site.json(*report), site.take_messages()
    for _ in range(2):
        site.run(*PRUNE, "--yes")
    with site.connection() as conn:
        assert conn.dialect.name == "sqlite" or layout.partitions(conn) == {202604}
    site.write("late", pbs(9) + OLD)
    site.write("blah", blah(1))
    assert site.json("parse")["skipped_by_reason"] == {"sealed": 3}
    site.run("parse", "--replace")
    site.run("parse", site.write("../other", pbs(10)), "--cluster", "new")
    site.run("send")
    assert (site.json(*report), site.take_messages()) == (before, [])
    site.run("send", "--month", "2026-03")
    assert site.take_messages() == first[:2]


def test_a_policy_change_names_the_months_that_it_cannot_reach(site):
    site.publish("[rule:all]\nmatch = true\nvo = moved")
    assert "apel policy apply" in site.run(*PRUNE, "--yes").stderr
    applied = site.json("policy", "apply")
    assert (applied["months"], applied["sealed"]) == (["2026-04"], ["2026-03"])
    site.run("send")
    assert site.by("vo") == {"aurora": 2, "moved": 1}
    assert ApelCentre().load(*site.take_messages()).by_vo() == by_vo(site)


def test_usage_that_can_never_be_sent_is_warned_of_and_then_let_go(lite):
    lite.publish(benchmark="")
    lite.write("log", OLD)
    lite.run("run", status=3)
    assert "can then never be sent" in lite.run(*PRUNE, "--yes").stderr
    lite.run("run", status=3)
    lite.run("run")


def test_unsent_changes_are_warned_of(site):
    site.write("late", pbs(9))
    site.run("parse")
    assert site.run(*PRUNE, "--dry-run").stderr == ""
    assert "run `apel send` first" in site.run(*forget_march(), "--dry-run").stderr


def names_anybody(site):
    with site.connection() as conn:
        rows = [row for table in metadata.tables.values() for row in conn.execute(table.select())]
    files = site.folder.glob("apel.db*")
    return "secret" in str(rows) or any(b"secret" in file.read_bytes() for file in files)


@pytest.mark.slow
def test_identities_are_really_gone_from_a_site(site):
    site.write("blah", blah(1, dn="/CN=secret"))
    site.write("history", ad(5, Owner="secret", AcctGroup="secret", AuthTokenSubject="secret"))
    site.run("run")
    before = site.json("report", "--by", "day,vo,vo_role,cores,benchmark")
    site.take_messages()
    assert names_anybody(site)
    site.run(*forget_march())
    assert not names_anybody(site)
    assert site.json("report", "--by", "day,vo,vo_role,cores,benchmark") == before
    assert site.by("user") == {None: 3, "ann": 1}
    site.run("send", "--month", "2026-03", status=2)
    site.run("send", "--all")
    assert ApelCentre().load(*site.take_messages()).counted() == 1
    site.write("again", pbs(8, user="secret3") + OLD)
    site.run("parse")
    assert not names_anybody(site)
    site.write("later", pbs(7, APRIL, user="secret1"))
    site.run("run")
    assert site.by("user") == {None: 3, "ann": 1, "secret1": 1}


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "reads_the_logs_too"), [("summaries-v0.4", False), ("car", True)])
def test_identities_are_really_gone_from_a_centre(new_site, tmp_path, kind, reads_the_logs_too):
    centre, sender = new_site(), Site(tmp_path / "sender")
    for each in (sender, centre) if reads_the_logs_too else (sender,):
        each.publish(send=f"messages = {kind}")
        each.write("log", OLD + pbs(3, APRIL))
        each.write("blah", blah(1, dn="/CN=secret1") + blah(2, dn="/CN=secret2"))
        each.run("run")
    messages = sender.take_messages()
    centre.receive(*messages)
    centre.run(*forget_march())
    assert not names_anybody(centre)
    centre.receive(*messages)
    assert not names_anybody(centre)
    assert by_vo(centre) == by_vo(sender)


def test_usage_with_no_site_is_warned_of_before_it_is_sealed(tmp_path):
    site = Site(tmp_path, name="")
    site.publish()
    site.write("log", pbs(1))
    site.run("parse")
    result = site.run(*PRUNE, "--dry-run")
    assert "2026-03 has usage with no site" in result.stderr
    assert "the events of 1 job," in result.stdout


def test_what_waits_in_the_logs_is_read_first(lite):
    lite.publish()
    lite.write("log", pbs(1))
    lite.run("run")
    lite.write("log", pbs(2), append=True)
    assert "log" in lite.run("prune", "--before", "2026-04", "--dry-run").stderr
    lite.run("prune", "--before", "2026-04", "--yes")
    assert lite.totals()["jobs"] == 2


def test_nothing_is_pruned_while_a_source_is_missing(lite):
    lite.publish("[source:gone]\npath = gone/log")
    lite.write("log", pbs(1))
    lite.run("parse", status=1)
    lite.run("prune", "--before", "2026-04", "--yes", status=1)
    assert len(lite.jobs()) == 1


def test_a_clock_that_is_years_ahead_seals_nothing_recent(lite, monkeypatch):
    now = int(time.time())
    lite.publish()
    lite.write("log", pbs(1, end=now - 600))
    lite.run("run")
    monkeypatch.setattr(time, "time", lambda: now + 730 * 86_400)
    ahead = time.strftime("%Y-%m", time.gmtime(now + 200 * 86_400))
    assert "--trust-clock" in lite.run("prune", "--before", ahead, "--yes", status=2).stderr
    assert "--trust-clock" in lite.run("prune", "--identities-older-than", 18, "--yes").stderr
    assert len(lite.jobs()) == 1
    lite.run("prune", "--identities-older-than", 18, "--yes", "--trust-clock")
    assert lite.jobs() == {}


def test_the_jobs_can_be_archived_first(lite):
    lite.run("parse", lite.write("log", pbs(1) + pbs(2, end=APRIL)))
    for _ in range(2):  # the second must not empty the archive
        lite.run("prune", "--before", "2026-04", "--yes", "--archive", lite.folder / "archive")
    (path,) = (lite.folder / "archive").iterdir()
    assert parquet.read_table(path)["job"].to_pylist() == ["1.srv"]
