"""A site and a centre with a spool between them, whose clocks and databases can be meddled with."""

import shutil
import sqlite3
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

DAY = 86_400
TOPICS = "sync", "statement", "dropped", "held", "filter"
KEYS = "site,month,submit_host,vo"
FIGURES = "jobs", "scaled_wall_s", "scaled_cpu_s", "normalised_wall_s"


@contextmanager
def clock(offset_s):
    now_ns = time.time_ns
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: now_ns() + offset_s * 10**9)
        patch.setattr(time, "time", lambda: now_ns() / 1e9 + offset_s)
        yield


def sent(site, *command, status=0):
    """Run a command, and take the files that it spooled, with their names."""
    site.run(*command or ["run"], status=status)
    files = [(path.name, path.read_bytes()) for path in sorted(site.spool.glob("*"))]
    shutil.rmtree(site.spool, ignore_errors=True)
    return files


def deliver(centre, files, status=0):
    """In the order given, whatever their names say. Returns the counts."""
    inbox = centre.folder / "inbox"
    inbox.mkdir(exist_ok=True)
    for number, (name, body) in enumerate(files):
        (inbox / f"{number:016}{name[16:]}").write_bytes(body)
    origin = "--from", f"spool:{inbox}", "--allow-unsigned"
    return centre.json("receive", "--drain", *origin, status=status)


def books(site):
    rows = site.json("report", "--by", KEYS)
    return {tuple(row[key] for key in KEYS.split(",")): [row[n] for n in FIGURES] for row in rows}


def warnings(site):
    """What `apel status` warns of in the exchange, by topic."""
    return {
        each["topic"]: each["text"]
        for each in site.json("status", status=None)["findings"]
        if each["level"] != "OK" and each["topic"] in TOPICS
    }


def back_up(site):
    with closing(sqlite3.connect(site.db)) as live:
        copy = site.folder / f"backup-{len(list(site.folder.glob('backup-*.db')))}.db"
        with closing(sqlite3.connect(copy)) as target:
            live.backup(target)
    return copy


def restore(site, backup):
    """With no backup, the database is lost."""
    for suffix in "", "-wal", "-shm":
        Path(site.db + suffix).unlink(missing_ok=True)
    if backup:
        shutil.copyfile(backup, site.db)
