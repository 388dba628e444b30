"""Who can reach the database, through what, and what looking leaves behind."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import closing

import pytest

from apel.db import connect, locks, migrate, sqlite_file
from apel.model.errors import ConfigError
from tests.health.test_status import ran
from tests.paths import ROOT
from tests.records import pbs
from tests.servers.base import free_port, need
from tests.site import Site


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://apel:top@s3cret@127.0.0.1:1/apel",
        "postgresql://apel:top@s3cret/x@127.0.0.1:1/apel",
        "postgresql://apel:top@s3cret?x=y@127.0.0.1:1/apel",
        "postgresql://127.0.0.1:1/apel?password=top@s3cret",
        "postgresql://127.0.0.1:1/apel?password=top&s3cret=x",
        "postgresql://apel:s3cret@127.0.0.1:1/apel?sslmod=require",
        "postgresql://apel:s3cret%00@127.0.0.1:1/apel",
        "postgresql:/apel:s3cret@127.0.0.1:1/apel",
        "apel:s3cret@127.0.0.1:1/apel",
        "host=127.0.0.1 password=s3cret",
        "sqlite://data/apel.db",
        "sqlite:///apel.db?timeout=long",
    ],
)
def test_a_slip_in_the_url_is_wrong_usage_and_shows_no_password(lite, url):
    assert "s3cret" not in lite.run("report", "--db", url, status=2).output


@pytest.mark.parametrize(
    ("url", "password"),
    [
        ("postgresql://apel:a%40b@127.0.0.1/apel", "a@b"),
        ("PostgreSQL://apel:a/b?c#d@127.0.0.1/apel", "a/b?c#d"),
        ("postgres://apel@site:a@127.0.0.1:5432/apel?application_name=x@y", "a"),
    ],
)
def test_urls_with_marks_that_are_no_slips(url, password):
    found = connect.database_url(url)
    assert (found.host, found.password) == ("127.0.0.1", password)


def test_an_unknown_option_is_named():
    with pytest.raises(ConfigError, match="sslmod"):
        connect.database_url("postgresql://127.0.0.1/apel?sslmod=require")


def test_a_connection_lost_in_mid_copy_is_one_line(postgres, tmp_path):
    site = Site(tmp_path, postgres.new_database(migrated=True))
    site.sql(
        "CREATE FUNCTION cut() RETURNS trigger LANGUAGE plpgsql"
        " AS 'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()); RETURN NEW; END';"
        "CREATE TRIGGER cut BEFORE INSERT ON events FOR EACH ROW EXECUTE FUNCTION cut()"
    )
    process = site.start("parse", site.write("log", "".join(map(pbs, range(1, 15_000)))))
    (line,) = process.communicate(timeout=120)[1].splitlines()
    assert (process.returncode, ".srv" in line) == (1, False)
    assert line.startswith("apel: cannot use the database")


@pytest.fixture
def pooled(postgres, tmp_path):
    """A database, directly and through pgbouncer in transaction mode."""
    direct, port = postgres.new_database(), free_port()
    (tmp_path / "pool.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=apel\n[pgbouncer]\n"
        f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
        f"pool_mode = transaction\nuser = {postgres.user or ''}\n"
    )
    program = need(shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer"), "pgbouncer")
    with subprocess.Popen([program, "-q", tmp_path / "pool.ini"]) as pooler:
        ready = [postgres.programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]
        for _ in range(300):
            if not subprocess.run(ready, check=False).returncode:
                break
            time.sleep(0.1)
        yield direct, direct.replace(f":{postgres.port}/", f":{port}/")
        pooler.kill()


@pytest.mark.slow
def test_a_pooler_keeps_neither_our_lock_nor_our_settings(pooled, tmp_path):
    direct, site = Site(tmp_path / "a", pooled[0]), Site(tmp_path / "b", pooled[1])
    held = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"
    assert len(ran(site, pbs(1)).take_messages()) == 2
    assert direct.sql(held) == [(0,)]
    with connect.opened(connect.database_url(site.db)) as engine:
        with locks.sending(engine):
            assert direct.sql(held) == [(1,)]
        assert site.sql("SHOW lock_timeout") == [("1h",)]
        with closing(engine.raw_connection()) as raw, raw.cursor() as cursor:
            cursor.execute("SHOW lock_timeout")
            assert cursor.fetchone() == ("0",)


def test_a_role_that_only_looks(postgres, tmp_path):
    site = ran(Site(tmp_path, postgres.new_database(migrated=True)), pbs(1))
    site.sql("CREATE ROLE probe LOGIN")
    as_probe = "--db", site.db.replace("apel@", "probe@")
    grant = "GRANT SELECT ON ALL TABLES IN SCHEMA public TO probe"
    assert grant in site.run("report", *as_probe, status=1).stderr
    site.sql(grant)
    for name in "status", "report", "jobs", "hosts", "sources", "rejects", "outbox", "sync":
        assert site.run(name, *as_probe).stderr == ""


def test_an_upgrade_keeps_the_grants(postgres, tmp_path):
    site = Site(tmp_path, postgres.new_database())
    with site.connection() as conn:
        migrate.run_migrations(conn, "0001")
    site.sql(
        'CREATE VIEW jobs AS SELECT 1; CREATE ROLE "A %b" LOGIN; CREATE ROLE viewer LOGIN;'
        'GRANT SELECT ON ALL TABLES IN SCHEMA public TO "A %b"; GRANT SELECT ON jobs TO viewer'
    )
    site.run("upgrade")
    may = "SELECT has_table_privilege('{}', '{}', 'SELECT')"
    asked = ("A %b", "runs"), ("A %b", "jobs"), ("viewer", "jobs"), ("viewer", "runs")
    assert [site.sql(may.format(*each))[0][0] for each in asked] == [True, True, True, False]


def test_looking_creates_no_schema(postgres, tmp_path):
    site = Site(tmp_path, postgres.new_database())
    assert "there is no database" in site.run("report", status=1).stderr
    assert site.sql("SELECT to_regclass('events')") == [(None,)]


@pytest.mark.slow
@pytest.mark.parametrize("folder_mode", [0o550, 0o770])
def test_a_user_who_may_not_write_can_look_and_leaves_nothing(lite, folder_mode):
    ran(lite, pbs(1))
    (lite.folder / "apel.db").chmod(0o440)
    lite.folder.chmod(folder_mode)
    before = sorted(lite.folder.iterdir())
    # File modes bind root only without this capability.
    bound = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    start = [*(bound if os.geteuid() == 0 else []), sys.executable, "-m", "apel"]
    done = [
        subprocess.run(
            [*start, name, "-c", lite.config], cwd=ROOT, capture_output=True, text=True, check=False
        )
        for name in ("status", "report", "run")
    ]
    lite.folder.chmod(0o750)
    assert [each.returncode for each in done] == [0, 0, 1]
    assert "this user may not write to the f" in done[2].stderr
    assert sorted(lite.folder.iterdir()) == before


@pytest.fixture
def another_user(lite, monkeypatch):
    ran(lite, pbs(1))
    monkeypatch.setattr(sqlite_file, "is_anothers", lambda _: True)
    return lite


@pytest.mark.slow
def test_another_user_sees_what_a_running_writer_has_committed(another_user):
    script = (
        "import sqlite3, sys; db = sqlite3.connect(sys.argv[1], isolation_level=None);"
        "db.execute('UPDATE monthly_totals SET jobs = 7'); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, another_user.db], **pipes) as writer:
        writer.stdout.readline()
        jobs = another_user.totals()["jobs"]
        writer.communicate(b"\n", timeout=60)
    assert jobs == 7


@pytest.mark.slow
def test_a_run_that_ends_meanwhile_does_not_disturb_another_user(another_user):
    another_user.write("more", pbs(2))
    with migrate.database(another_user.db, looking=True) as engine, engine.connect() as conn:
        assert another_user.start("run").communicate(timeout=120) == ("", "")
        assert conn.exec_driver_sql("SELECT count(*) FROM events").scalar() == 1
    assert another_user.totals()["jobs"] == 2


def test_a_file_that_changes_under_another_user_is_not_trusted(another_user):
    def look():
        with migrate.database(another_user.db, looking=True) as engine, engine.connect():
            os.utime(another_user.db, (0, 0))

    with pytest.raises(connect.Unusable, match="ask again"):
        look()


def test_a_network_file_system_is_found_by_check_and_avoided_by_init(lite, tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite_file, "MOUNTS", tmp_path / "mounts")
    monkeypatch.setattr("apel.cli.init._SYSTEM_DATABASE", tmp_path / "local/apel.db")
    home = tmp_path / "our home"
    place = str(home).replace(" ", r"\040")
    (tmp_path / "mounts").write_text(
        f"/dev/a / ext4 rw 0 0\nauto {place} autofs rw 0 0\nfiler:/home {place} nfs4 rw 0 0\n"
    )
    assert "network file system" not in lite.run("check", status=None).stdout
    site = Site(home)
    assert "network file system (nfs4)" in site.run("check", status=None).stdout
    assert "not safe on nfs4" in site.run("init", site.logs, "--force").stderr
    assert f"url = {tmp_path}/local/apel.db" in site.config.read_text()
    assert "(nfs4)" in site.run("init", site.logs, "--force", "--db", home / "a.db").stderr
