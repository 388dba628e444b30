"""Facts, and a job that is read in two shapes."""

import itertools
import json
import re
import subprocess
import sys

import pytest

from apel.db import bulk, events, schema, skips
from apel.model.events import FACTS, Event, Identity, Node
from apel.parsers import registry
from apel.parsers.base import Options, Parser, Skipped
from tests.paths import ROOT, WRITTEN
from tests.records import MARCH


class Literal(Parser):
    """Each line is an Event's fields, so that a test can give any."""

    type = "slurm"
    signature = re.compile(r'^\{"given"')

    def __init__(self, options=None, head=""):
        super().__init__(Options(job_names=True), head)

    def parse(self, record):
        given = {"job": "7", "started": MARCH - 100, "ended": MARCH, "wall_ms": 100_000}
        given |= {"cpu_ms": None} | json.loads(record)["given"]
        if "skip" in given:
            return Skipped(given["skip"], given["job"], given["ended"])
        who, node = Identity(**given.pop("who", {})), Node(given.pop("host", ""))
        return Event(identity=who, node=node, **given)


@pytest.fixture(autouse=True)
def _literal(monkeypatch):
    monkeypatch.setattr(registry, "BUILT_IN", (Literal, *registry.BUILT_IN))


def lines(*readings):
    return "".join(json.dumps({"given": each}) + "\n" for each in readings)


def stored(site, *names):
    joined = "events JOIN identities i ON i.id = identity_id JOIN nodes n ON n.id = node_id"
    return site.sql(f"SELECT {', '.join(names)} FROM {joined} ORDER BY ended")


def test_every_field_of_an_event_has_its_column():
    columns = set(Event._fields) - {"started", "identity", "node"}
    assert set(events.COLUMNS) - columns == {
        *("cluster_id", "elapsed", "identity_id", "node_id", "log_id", "line", "merged")
    }
    assert columns <= set(events.COLUMNS)
    assert all(schema.events.c[name].nullable for name in FACTS)
    assert set(Identity._fields) <= set(schema.identities.c.keys())


@pytest.mark.parametrize("count", [1, 300])
def test_facts_are_stored_and_what_is_missing_is_null(site, count):
    facts = {"submitted": MARCH - 500, "outcome": "failed", "exit_code": 0, "name": "a\tb\\N"}
    readings = [facts | {"job": str(n), "cpu_ms": 5} for n in range(count)]
    log = site.write("log", lines(*readings, {"job": "x", "ended": MARCH + 1}))
    assert "1 job has no CPU time" in site.run("parse", log).stderr
    rows = stored(site, *facts, "cpu_ms", "energy_j")
    assert rows[0] == (MARCH - 500, 2, 0, "a\tb\\N", 5, None)
    assert rows[-1] == (None,) * 6


def test_an_identity_keeps_the_digest_of_format_0001(lite):
    lite.run("parse", lite.write("log", lines({"who": {"user": "ann"}})))
    assert lite.sql("SELECT digest FROM identities") == [
        (bulk.digest(1, "ann", *[""] * 17, True, "", "", ""),)
    ]


def test_digests_are_the_same_without_hashlib_s_blake2():
    script = (
        "import hashlib; del hashlib.blake2b; from apel.db.bulk import digest; print(digest(1))"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout == "ef6555d139bba0ca2326a50024344e1b\n"


SHAPES = (
    {"started": MARCH - 130, "wall_ms": 130_000, "who": {"group": "aurora"}, "host": "wn1"},
    {"cpu_ms": 20_000, "partial": True, "cores": 4, "exit_code": 3},
    {"cpu_ms": 90_250, "who": {"user": "ann"}, "rss_kib": 8},
)
BOOKS = (
    "elapsed",
    "wall_ms",
    "cpu_ms",
    "cores",
    "rss_kib",
    "exit_code",
    '"user"',
    '"group"',
    "host",
)
WHOLE = [(100, 100_000, 90_250, 4, 8, 3, "ann", "aurora", "wn1")]


@pytest.mark.slow
@pytest.mark.parametrize("order", list(itertools.permutations(SHAPES)))
@pytest.mark.parametrize("one_file", [False, True])
def test_the_fuller_reading_wins_in_any_order_and_outlasts_replace(lite, order, one_file):
    lite.publish()
    for number, some in enumerate([order] if one_file else zip(order)):
        lite.run("parse", lite.write(str(number), lines(*some)))
    assert (stored(lite, *BOOKS), lite.json("conflicts")) == (WHOLE, [])
    assert lite.json("sources")[0]["stored"] == 1
    lite.run("parse", "--replace")
    lite.run("parse", "--replace", lite.logs / "0")
    assert stored(lite, *BOOKS) == WHOLE
    assert [row["state"] for row in lite.json("verify")] == ["agrees"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("one", "other", "conflicts"),
    [
        ({"cpu_ms": 90_000}, {"cpu_ms": 90_400}, 0),
        ({"cpu_ms": 100_000, "partial": True}, {"cpu_ms": 30_000, "partial": True}, 0),
        ({"cpu_ms": 100_000, "partial": True}, {"cpu_ms": 0, "partial": True}, 0),
        ({"cpu_ms": 0, "partial": True}, {"cpu_ms": 30_000, "partial": True}, 0),
        ({"cpu_ms": 90_000}, {"cpu_ms": 92_000}, 1),
    ],
)
def test_only_readings_that_are_equally_sure_conflict(site, one, other, conflicts):
    site.run("parse", site.write("a", lines(one, other | {"job": "8"})))
    result = site.json("parse", site.write("b", lines(other, one | {"job": "8"})))
    assert result["conflicts"] == 2 * conflicts
    expected = {other["cpu_ms"], (one if conflicts else other)["cpu_ms"]}
    assert {cpu_ms for (cpu_ms,) in stored(site, "cpu_ms")} == expected


@pytest.mark.slow
@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(("final_start", "parts"), [(MARCH - 100, []), (MARCH - 50, ["resized"])])
def test_a_resized_row_counts_unless_a_later_row_covers_it(site, step, final_start, parts):
    rows = {"part": "resized", "ended": MARCH - 50}, {"started": final_start}
    for number, row in enumerate(rows[::step]):
        site.run("parse", site.write(str(number), lines(row)))
    assert [part for (part,) in stored(site, "part")] == [*parts, ""]


@pytest.mark.slow
@pytest.mark.parametrize("messages", ["normalised-v0.4", "jobs-v0.4"])
def test_replace_fills_in_facts_and_publishes_nothing(lite, messages):
    lite.publish(send=f"messages = {messages}")
    facts = {"submitted": MARCH - 900, "exit_code": 0, "who": {"group": "aurora", "qos": "fast"}}
    lite.write("log", lines(facts | {"cpu_ms": 5000}))
    lite.run("run")
    assert lite.take_messages()
    lite.sql("UPDATE events SET " + ", ".join(f"{name} = NULL" for name in FACTS))
    lite.sql("UPDATE identities SET qos = '', digest = 'as it was'")
    lite.run("parse", "--replace")
    assert stored(lite, "submitted", "exit_code", "qos") == [(MARCH - 900, 0, "fast")]
    lite.run("send")
    assert lite.take_messages() == []


def test_replace_keeps_the_jobs_of_one_line_that_spans_pieces(lite, monkeypatch):
    monkeypatch.setattr("apel.sources.log.PIECE_BYTES", 500)
    monkeypatch.setattr("apel.ingest.reading._MOST_STEPS", 1)
    export = json.loads((WRITTEN.parent / "slurm/sacct.json").read_text())
    log = lite.write("log", json.dumps(export) + "\n")
    assert lite.json("parse", log)["stored"] == 3
    result = lite.json("parse", log, "--replace")
    assert (result["duplicate"], result["withdrawn"], lite.totals()["jobs"]) == (3, 0, 3)


def test_the_latest_skipped_jobs_can_be_looked_up(site, monkeypatch):
    monkeypatch.setattr(skips, "MOST_KEPT", 3)
    log = site.write("log", lines(*({"job": str(n), "skip": "never started"} for n in range(5))))
    site.run("parse", log)
    with site.connection() as conn:
        assert skips.of_job(conn, "1") == []
        assert skips.of_job(conn, "2") == [("slurm", "2", MARCH, "never started", str(log), 3)]
