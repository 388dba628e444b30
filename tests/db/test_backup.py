"""A backup is whole and private, harms nothing, and can be restored."""

import os
import re
import resource
import shlex
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from tests.paths import ROOT
from tests.records import pbs
from tests.site import Site


def ran(site, jobs=2):
    site.publish()
    site.write("log", "".join(pbs(number) for number in range(1, jobs + 1)))
    site.run("run")
    return site


def files(folder):
    return {each: each.is_file() and each.read_bytes() for each in folder.rglob("*")}


def test_a_restored_backup_reads_on_from_where_it_was(lite):
    copy = lite.folder / "a copy?#%41.db"
    assert ran(lite).run("backup", copy).output == ""
    assert copy.stat().st_mode & 0o777 == 0o600
    lite.write("log", pbs(3), append=True)
    lite.run("run")
    shutil.copy(copy, lite.db)
    assert lite.totals()["jobs"] == 2
    assert lite.sql("PRAGMA journal_mode") == [("wal",)]
    assert lite.json("parse")["read"] == 1
    assert lite.totals()["jobs"] == 3


def test_it_has_what_is_committed_and_does_not_wait_for_a_writer(lite):
    copy = lite.folder / "copy"
    with closing(sqlite3.connect(ran(lite).db, isolation_level=None)) as writer:
        writer.executescript("CREATE TABLE t (x); INSERT INTO t VALUES (1)")  # only in its log
        writer.executescript("BEGIN IMMEDIATE; INSERT INTO t VALUES (2)")
        lite.run("backup", copy)
        writer.execute("COMMIT")
    with closing(sqlite3.connect(copy)) as reader:
        assert reader.execute("SELECT x FROM t").fetchall() == [(1,)]


def test_it_replaces_an_earlier_backup_behind_a_link(lite):
    copy, link = lite.folder / "copy", lite.folder / "link"
    ran(lite).run("backup", copy)
    link.symlink_to(copy)
    ran(lite, jobs=3).run("backup", link)
    assert link.is_symlink()
    assert len(lite.json("jobs", "--db", copy)) == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "status", "reason"),
    [
        ("apel.db", 2, "the database's own file"),
        ("logs/../apel.db-wal", 2, "the database's own file"),
        ("soft", 2, "the database's own file"),
        ("hard", 2, "the database's own file"),
        ("apel.cfg", 2, "no earlier backup"),
        ("logs", 2, "no earlier backup"),
        ("pipe", 2, "no earlier backup"),
        ("other.db", 2, "in use"),
        ("nowhere/copy", 1, "No such file"),
    ],
)
def test_it_overwrites_nothing_else(lite, name, status, reason):
    lite.run("upgrade")
    (lite.folder / "soft").symlink_to(lite.db)
    (lite.folder / "hard").hardlink_to(lite.db)
    (lite.folder / "other.db-wal").touch()
    os.mkfifo(lite.folder / "pipe")
    before = files(lite.folder)
    assert reason in lite.run("backup", lite.folder / name, status=status).stderr
    assert files(lite.folder) == before


def test_a_missing_database_is_not_made(lite):
    before = files(lite.folder)
    assert "no database" in lite.run("backup", lite.folder / "copy", status=1).stderr
    assert files(lite.folder) == before


def test_a_damaged_database_does_not_replace_a_good_backup(lite):
    ran(lite).run("backup", lite.folder / "copy")
    ((page,),) = lite.sql("SELECT rootpage FROM sqlite_master WHERE name = 'events'")
    ((size,),) = lite.sql("PRAGMA page_size")
    with open(lite.db, "r+b") as file:
        file.seek((page - 1) * size)
        file.write(bytes(size))
    before = files(lite.folder)
    assert "damaged" in lite.run("backup", lite.folder / "copy", status=1).stderr
    assert files(lite.folder) == before


@pytest.mark.slow
def test_a_lack_of_room_leaves_the_earlier_backup(lite):
    ran(lite).run("backup", lite.folder / "copy")
    before = files(lite.folder)
    room = (Path(lite.db).stat().st_size // 2,) * 2
    run = lite.start(
        "backup",
        lite.folder / "copy",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, room),
    )
    assert re.fullmatch(r"apel: cannot copy .*\n", run.communicate(timeout=60)[1])
    assert (run.returncode, files(lite.folder)) == (1, before)


def test_the_manuals_lines_restore_postgresql(postgres, tmp_path):
    site = ran(Site(tmp_path, postgres.new_database(migrated=True)))
    assert "pg_dump" in site.run("backup", tmp_path / "copy", status=2).stderr
    restored = Site(tmp_path, postgres.new_database())
    restored.publish()
    manual = (ROOT / "docs/install.md").read_text().replace("/srv/backup", str(tmp_path))
    for program, url in ("pg_dump", site.db), ("pg_restore", restored.db):
        line = re.search(f"(?m)^{program} (.*)", manual)[1]
        words = shlex.split(line.replace("--dbname=apel", f"--dbname={url}"))
        subprocess.run([postgres.programs / program, *words], check=True, timeout=60)
    assert restored.sql("SELECT count(*) FROM jobs") == [(2,)]
    restored.write("log", pbs(3), append=True)
    assert restored.json("parse")["read"] == 1
    assert restored.totals()["jobs"] == 3
