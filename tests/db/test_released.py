"""What a release stored still opens, whole. `released` holds a dump for each schema."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.records import APRIL, ad, blah, gridengine, pbs

DUMPS = sorted(Path(__file__).with_name("released").glob("*.sql"))


def set_up(site):
    """The dumps are of one `apel run` on this. Never change it."""
    site.publish('[rule:bob]\nmatch = User == "bob"\nvo = corona')
    site.write("pbs", pbs(1) + pbs(2, user="bob") + "nonsense\n")
    site.write("blah", blah(1))
    site.write("gridengine", gridengine(1, end=APRIL) + gridengine(1, end=APRIL, pe_task="1.wn2"))
    site.write("htcondor", ad(1, x509userproxyfirstfqan="/dorado"))


@pytest.mark.slow
@pytest.mark.parametrize("dump", DUMPS, ids=lambda dump: dump.stem)
def test_it_keeps_its_jobs_its_place_in_the_logs_and_what_it_published(lite, dump):
    set_up(lite)
    with closing(sqlite3.connect(lite.db)) as connection:
        connection.executescript(dump.read_text())
    lite.run("upgrade")
    assert lite.by("vo", "cpu_s") == {"aurora": 180, "borealis": 90, "corona": 90, "dorado": 90}
    assert len(lite.jobs()) == 4
    assert len(lite.json("rejects")) == 1
    assert lite.json("policy", "plan")["changes"] == []
    assert lite.json("parse")["read"] == 0
    assert lite.json("parse", "--replace", status=3)["duplicate"] >= 5  # one may gain facts
    assert len(lite.jobs()) == 4
    lite.run("send")
    # Counts are sent again as the dump grows old.
    assert [body for body in lite.take_messages() if not body.startswith(b"APEL-sync")] == []


def test_open_months_gain_spread_usage_and_facts_come_from_the_logs(lite):
    set_up(lite)
    with closing(sqlite3.connect(lite.db)) as connection:
        connection.executescript(DUMPS[0].read_text())
    lite.run("upgrade")
    assert lite.sql("SELECT sum(spread_core_s), sum(wait_s) FROM daily_summaries") == [(400, None)]
    assert lite.sql("SELECT DISTINCT is_spread FROM daily_totals") == [(True,)]
    lite.run("parse", "--replace", status=3)
    assert lite.by("outcome") == {None: 3, "completed": 1}
