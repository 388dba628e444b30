"""ARC CE's accounting database, made with the schema of ARC's own package."""

import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from apel.parsers.base import Options
from apel.sources import arc
from apel.sources.live import Live
from tests.paths import ROOT
from tests.servers.base import need

SCHEMA = Path(
    os.environ.get("APEL_ARC_ROOT", "/"),
    "usr/share/arc/sql-schema/arex_accounting_db_schema_v1.sql",
)
# What ARC 7 adds. Debian 12 has only ARC 6.
TO_SCHEMA_2 = """
    CREATE TABLE FQANs (ID INTEGER PRIMARY KEY, Name TEXT);
    CREATE TABLE Benchmarks (ID INTEGER PRIMARY KEY, Name TEXT);
    ALTER TABLE AAR ADD FQANID INTEGER;
    ALTER TABLE AAR ADD BenchmarkID INTEGER;
    UPDATE DBConfig SET KeyValue = '2';
"""
END = 1773104400
URL = "https://ce.example.org:443/arex"
FIGURES = (
    "ExitCode", "NodeCount", "CPUCount", "UsedMemory", "UsedVirtMem", "UsedWalltime", "UsedScratch",
    "UsedCPUUserTime", "UsedCPUKernelTime", "StageInVolume", "StageOutVolume",
)  # fmt: skip


class ComputeElement:
    """Writes as A-REX does: a transaction for each table, and a row that is finished later."""

    def __init__(self, path, version=1):
        self.path, self.version = Path(path), version
        is_new = not self.path.exists()
        self.db = sqlite3.connect(path, isolation_level=None, timeout=30)
        self.db.execute("PRAGMA synchronous = OFF")
        if is_new:
            self.db.executescript(SCHEMA.read_text() + (TO_SCHEMA_2 if version == 2 else ""))

    def _insert(self, table, **values):
        marks = ",".join("?" * len(values))
        statement = f"INSERT INTO {table} ({','.join(values)}) VALUES ({marks})"
        return self.db.execute(statement, [*values.values()]).lastrowid

    def _named(self, table, name):
        found = self.db.execute(f"SELECT ID FROM {table} WHERE Name = ?", [name]).fetchall()
        return found[0][0] if found else self._insert(table, Name=name)

    def accept(
        self, name, user="/CN=Ann O%27Neil", fqans=("/aurora/Role=pilot", "/aurora"), **more
    ):
        record = self._insert(
            "AAR",
            JobID=f"arc{name}",
            LocalJobID="",
            EndpointID=self._insert("Endpoints", Interface="org.nordugrid.arcrest", URL=URL),
            QueueID=self._named("Queues", "grid"),
            UserID=self._named("Users", user),
            VOID=self._named("WLCGVOs", fqans[0].split("/")[1] if fqans else ""),
            StatusID=self._named("Status", "in-progress"),
            SubmitTime=more.get("submitted", END - 7200),
            EndTime=0,
            **dict.fromkeys(FIGURES, 1),
        )
        attributes = [("vomsfqan", fqan) for fqan in fqans] + more.get("claims", [])
        if fqans and self.version == 1:
            attributes[0] = "mainfqan", fqans[0]
        for key, value in attributes:
            self._insert("AuthTokenAttributes", RecordID=record, AttrKey=key, AttrValue=value)
        return record

    def finish(self, record, local_id, end=END + 60, lrms="SLURM"):
        self.db.execute(
            "UPDATE AAR SET LocalJobID = ?, EndTime = ?, StatusID = ? WHERE RecordID = ?",
            [str(local_id), end, self._named("Status", "completed"), record],
        )
        if lrms:
            self._insert("JobExtraInfo", RecordID=record, InfoKey="lrms", InfoValue=lrms)

    def run(self, number, end=END + 60, **who):
        self.finish(self.accept(number, **who), number, end)


@pytest.fixture
def new_ce(tmp_path):
    need(SCHEMA.exists(), "nordugrid-arc-arex")
    made = []

    def make(version=1):
        (tmp_path / "accounting").mkdir(exist_ok=True)
        made.append(ComputeElement(tmp_path / "accounting" / arc.FILE_NAMES[version - 1], version))
        return made[-1]

    yield make
    for each in made:
        each.db.close()


def sacct(*numbers):
    rows = (f"{n}|pool1|pool|{END - 3600}|{END}|50:00.000|1|COMPLETED\n" for n in numbers)
    return "JobID|User|Group|Start|End|TotalCPU|NCPUS|State\n" + "".join(rows)


def configure(site, path, more=""):
    site.configure("[source:batch]\npath = logs", f"[source:ce]\ntype = arc\npath = {path}\n{more}")


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("jobs_first", [False, True])
def test_batch_jobs_get_their_submitters_and_count_once(lite, new_ce, version, jobs_first):
    ce = new_ce(version)
    configure(lite, ce.path.parent)
    if jobs_first:
        lite.write("a", sacct(1, 2, 3))
        lite.run("parse")
    ce.run(1)
    ce.run(2, user="https://iam.example.org//a1b2", fqans=(), claims=[("group", "/borealis")])
    ce.finish(ce.accept("refused"), "")
    ce.accept("waiting")
    lite.run("parse")
    lite.write("a", sacct(1, 2, 3))
    lite.run("parse")

    fields = "dn", "vo", "submit_host", "infrastructure"
    assert {job: [row[name] for name in fields] for job, row in lite.jobs().items()} == {
        "1": ["/CN=Ann O'Neil", "aurora", f"arcrest:{URL}", "grid"],
        "2": ["a1b2", "pool", f"arcrest:{URL}", "grid"],
        "3": [None, "pool", "slurm", "local"],
    }
    assert lite.totals() == {"jobs": 3, "wall_s": 10_800, "cpu_s": 9000, "core_s": 10_800}
    tokens = lite.sql("SELECT DISTINCT issuer, token_groups FROM identities WHERE subject = 'a1b2'")
    assert tokens == [("https://iam.example.org/", "/borealis")]


def test_an_htcondor_job_is_found_by_its_host_and_cluster(site, new_ce):
    ce = new_ce()
    ce.finish(ce.accept(1), "12.ce.example.org", lrms="condor")
    ad = (
        'GlobalJobId = "ce.example.org#{}.0#1773097200"\nOwner = "pool1"\nJobStatus = 4\n'
        f"JobStartDate = {END - 3600}\nCompletionDate = {END}\nRemoteWallClockTime = 3600\n"
        "RemoteUserCpu = 1\nRemoteSysCpu = 1\nRequestCpus = 1\n*** Offset = 0\n"
    )
    site.run("parse", site.write("history", ad.format(12) + ad.format(123)))
    site.run("parse", ce.path)
    assert [row["dn"] for _, row in sorted(site.jobs().items())] == ["/CN=Ann O'Neil", None]


def test_a_reading_takes_only_what_has_ended_lately(lite, new_ce):
    ce = new_ce()
    configure(lite, ce.path, "since = 2026-03-01")
    early = ce.accept(1)
    ce.run(2, END - 30 * 86_400)
    ce.run(3, END - 86_400)
    ce.run(4)
    assert lite.json("parse")["stored"] == 2
    ce.finish(early, 1, END)
    read = lite.json("parse")
    assert (read["stored"], read["duplicate"]) == (1, 1)
    configure(lite, ce.path, "since = 2026-01-01")
    assert lite.json("parse")["stored"] == 1


def test_rows_that_arc_7_has_migrated_are_duplicates(lite, new_ce):
    old, new = new_ce(1), new_ce(2)
    old.run(1)
    new.run(2)
    new.run(1)
    configure(lite, old.path.parent.parent)
    read = lite.json("parse")
    assert (read["stored"], read["duplicate"]) == (2, 1)


def test_a_row_waits_for_its_extras(new_ce, tmp_path):
    ce = new_ce()
    ce.finish(ce.accept(1), "12.ce.example.org", int(time.time()) - 5, lrms="")
    assert not list(arc.fetch(Live(arc=(str(ce.path),)), Options(), {}, tmp_path))


WRITER = """
import sys, time
from tests.sources.test_arc import END, ComputeElement
ce = ComputeElement(sys.argv[1])
records = [ce.accept(number) for number in range(1, 301)]
for number in range(300, 0, -1):
    ce.finish(records[number - 1], number, END + (300 - number) // 7)
    time.sleep(0.002)
    if number % 100 == 50:
        print(flush=True)
"""


@pytest.mark.slow
@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_while_another_process_writes(lite, new_ce, journal, monkeypatch):
    monkeypatch.setattr(arc, "ROWS_AT_ONCE", 5)
    ce = new_ce()
    ce.db.execute(f"PRAGMA journal_mode = {journal}")
    configure(lite, ce.path)
    lite.write("a", sacct(*range(1, 301)))
    command = [sys.executable, "-c", WRITER, ce.path]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE) as writer:
        for _ in writer.stdout:
            lite.run("parse")
    lite.run("parse")
    assert writer.returncode == 0
    assert lite.by("vo") == {"aurora": 300}


def test_the_database_is_left_as_it_was_and_free_to_write(new_ce, tmp_path, monkeypatch):
    monkeypatch.setattr(arc, "_ROWS_IN_A_FILE", 1)
    ce = new_ce()
    ce.run(1)
    ce.run(2)
    before = ce.path.read_bytes()
    ce.db.execute("PRAGMA busy_timeout = 0")
    for fetched in arc.fetch(Live(arc=(str(ce.path),)), Options(), {}, tmp_path):
        assert not fetched.failure
        ce.db.executescript("BEGIN EXCLUSIVE; ROLLBACK")
    assert (ce.path.read_bytes(), [*ce.path.parent.iterdir()]) == (before, [ce.path])


def test_what_cannot_be_read_is_named(new_ce, tmp_path):
    ce = new_ce()
    ce.db.execute("UPDATE DBConfig SET KeyValue = '3'")
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE t (x)")
    paths = str(ce.path), str(tmp_path / "other.db"), str(tmp_path / "absent")
    assert [arc.is_database(path) for path in paths] == [True, False, False]
    newer, foreign, absent = arc.probe(Live(arc=paths))
    assert "its schema is 3, and apel reads 1 and 2" in newer
    assert "cannot be read as ARC's database: no such table" in foreign
    assert "there is no accounting.db" in absent
    assert not (tmp_path / "absent").exists()


def test_init_knows_a_folder_that_is_named_for_arc_s(lite, new_ce):
    ce = new_ce()
    ce.run(1)
    lite.config.unlink()
    lite.run("init", ce.path.parent.parent, "--site", "SITE-A")
    assert lite.json("parse")["stored"] == 1
