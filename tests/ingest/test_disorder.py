"""Each job is stored once, whatever happens to the logs and to the parser."""

import gzip
import itertools
import json
import random
import time
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import pytest

from apel.db import logs
from benchmarks.logs import write_log
from tests.paths import RECORDED, WRITTEN
from tests.records import MARCH, ad, gridengine, pbs
from tests.site import BENCHMARK


class Crash(Exception):
    pass


class Scheduler:
    """Writes a log in bursts that end at any byte, and has it rotated."""

    def __init__(self, site, record):
        self.site, self.record = site, record
        self.walls, self.unwritten = [], b""
        self.names = itertools.count()

    def append(self, size):
        while len(self.unwritten) < size:
            number = len(self.walls) + 1
            self.walls.append(1000 + number)
            self.unwritten += self.record(
                number, MARCH + number // 3 * 500_000, 1000 + number
            ).encode()
        self.site.write("log", self.unwritten[:size], append=True, aged=False)
        self.unwritten = self.unwritten[size:]

    def stall(self, _):
        self.site.write("log", b"", append=True)

    def rename(self, _):
        self.append(len(self.unwritten))
        (self.site.logs / "log").rename(self.site.logs / f"log.{next(self.names)}")

    def copytruncate(self, _):
        self.append(len(self.unwritten))
        self.site.write(
            f"log.{next(self.names)}", (self.site.logs / "log").read_bytes(), aged=False
        )
        self.site.write("log", b"", aged=False)

    def compress(self, _):
        for path in self.site.logs.glob("log.*[0-9]"):
            self.site.write(f"{path.name}.gz", gzip.compress(path.read_bytes()), aged=False)
            path.unlink()

    def parse(self, _):
        self.site.run("parse", status=None)

    def crash(self, size):
        """At the last moment before one of the commits."""
        calls, real = itertools.count(), logs.note_files

        def note_files(*arguments):
            real(*arguments)
            if next(calls) == size % 3:
                raise Crash

        with patch.object(logs, "note_files", note_files), suppress(Crash):
            self.parse(size)


ACTIONS = (
    "append",
    "append",
    "append",
    "parse",
    "parse",
    "crash",
    "stall",
    "rename",
    "copytruncate",
    "compress",
)


@pytest.mark.parametrize(
    ("kind", "record"), [("pbs", pbs), ("gridengine", gridengine), ("htcondor", ad)]
)
@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_each_job_is_stored_once_with_its_values(site, kind, record, seed):
    chance = random.Random(f"{kind} {seed}")
    site.publish(source=f"type = {kind}")
    scheduler = Scheduler(site, record)
    with patch("apel.sources.log.PIECE_BYTES", 300), patch("apel.ingest.reading._MOST_STEPS", 2):
        for action in (*chance.choices(ACTIONS, k=20), "rename", "parse"):
            getattr(scheduler, action)(chance.randint(1, 500))
    assert [
        job["wall_s"] for job in sorted(site.json("jobs"), key=lambda job: job["wall_s"])
    ] == scheduler.walls
    assert site.totals()["wall_s"] == sum(scheduler.walls)
    assert site.json("rejects") == site.json("conflicts") == []


SAMPLES = [
    *(
        path
        for path in sorted(filter(Path.is_file, WRITTEN.iterdir()))
        if path.suffix != ".msg" and path.stat().st_size < 50_000
    ),
    *(
        RECORDED / "htcondor/tool-output" / name
        for name in ("six.xml", "six.long-new", "history.json")
    ),
    RECORDED / "gridengine/accounting",
    RECORDED / "slurm/wide-epoch.txt",
]
SPLINTERS = (
    b"\0",
    b"\xff",
    b"\n",
    b"\r",
    b"-",
    b"9" * 30,
    b"e400",
    b"nan",
    b'"',
    b"\\",
    b":",
    b"|",
    b" ",
    b"\t",
)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_damaged_logs_are_accounted_for(site, seed):
    site.publish(source="timezone = UTC")
    chance = random.Random(seed)
    for sample, copy in itertools.product(SAMPLES, range(3)):
        data = bytearray(sample.read_bytes())
        for _ in range(chance.randint(1, 12)):
            place = chance.randrange(len(data))
            data[place : place + chance.choice((0, 1, 1, 40))] = chance.choice(SPLINTERS)
        site.write(f"{sample.name}.{copy}", bytes(data))
    result = site.json("parse", status=None)
    assert min(result[name] for name in ("stored", "duplicate", "skipped", "rejected")) > 0
    ((rows,),) = site.sql(
        "SELECT (SELECT count(*) FROM events) + (SELECT count(*) FROM submissions)"
    )
    assert rows == result["stored"]
    assert (
        0 < len(site.json("rejects")) <= result["rejected"] == site.json("sources")[0]["rejected"]
    )
    assert site.json("parse", status=None)["read"] == 0
    assert site.totals()["jobs"] == len(site.json("jobs"))


def stored(site):
    with suppress(Exception):  # the tables may not be there yet
        return site.sql("SELECT coalesce(max(position), 0) FROM logs")[0][0]
    return 0


@pytest.mark.slow
def test_kill_9_loses_and_doubles_nothing(site):
    totals = write_log("gridengine", site.logs / "log", 90_000)
    site.publish()
    killed = 0
    for delay in (0, 0.01, 0.03):
        before, process = stored(site), site.start("parse")
        while stored(site) == before and process.poll() is None:
            time.sleep(0.005)
        time.sleep(delay)
        process.kill()
        process.communicate(timeout=60)  # its workers hold the pipes, so they are gone too
        killed += process.returncode == -9
    site.run("parse")
    assert killed
    assert site.totals() == totals._asdict()
    assert site.json("sources")[0]["read"] == totals.jobs


@pytest.mark.slow
def test_eight_parsers_and_a_summariser_on_an_empty_database(site):
    """They share clusters, files and even jobs."""
    site.configure("[source:batch]\npath = logs", BENCHMARK, "[send]\nto = spool:spool")
    expected = [write_log("pbs", site.logs / str(n), 6000, first_job=6000 * n) for n in range(4)]
    lines = (site.logs / "0").read_text().splitlines(keepends=True)
    site.write("4", "".join(reversed(lines)))
    write_log("blah", site.logs / "5", 6000)
    work = [
        ("0", "a"),
        ("0", "a"),
        ("4", "a"),
        ("1", "a"),
        ("2", "b"),
        ("2", "b"),
        ("3", "c"),
        ("5", "a"),
    ]
    parsers = [
        site.start("parse", site.logs / name, "--cluster", cluster, "--format", "json")
        for name, cluster in work
    ]
    while any(parser.poll() is None for parser in parsers):
        site.run("send")
        time.sleep(0.1)
    results = [(*parser.communicate(), parser.returncode) for parser in parsers]
    assert {result[1:] for result in results} == {("", 0)}
    assert sum(json.loads(result[0])["stored"] for result in results) == 30_000
    assert list(site.totals().values()) == list(map(sum, zip(*expected, strict=True)))
    assert site.by("infrastructure") == {"grid": 6000, "local": 18_000}
