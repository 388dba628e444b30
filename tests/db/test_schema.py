"""Creating, checking and reaching the database."""

import stat

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from apel.db import migrate, schema
from tests.records import APRIL, pbs
from tests.servers.base import free_port
from tests.site import Site


def test_the_migrations_give_the_schema_that_the_code_uses(site):
    assert ScriptDirectory(str(migrate.MIGRATIONS)).get_current_head() == schema.REVISION
    with site.connection() as conn:
        migrate.run_migrations(conn)
        assert compare_metadata(MigrationContext.configure(conn), schema.metadata) == []


@pytest.mark.parametrize(
    ("revision", "advice"), [("0000", "apel upgrade"), ("9999", "upgrade apel")]
)
def test_another_version_says_what_to_do(site, revision, advice):
    site.run("upgrade")
    site.sql(f"UPDATE alembic_version SET version_num = '{revision}'")
    assert advice in site.run("report", status=1).stderr


def test_a_newer_database_is_not_upgraded(site):
    site.run("upgrade")
    site.sql("UPDATE alembic_version SET version_num = '9999'")
    assert "newer" in site.run("upgrade", status=1).stderr


def test_another_programs_tables_are_left_alone(site):
    site.sql("CREATE TABLE events (x integer)")
    assert "another program" in site.run("upgrade", status=1).stderr


def test_events_are_partitioned_by_month(postgres, tmp_path):
    site = Site(tmp_path, postgres.new_database())
    site.run("parse", site.write("log", pbs(1) + pbs(2, end=APRIL)))
    assert site.sql("SELECT job FROM events_202604") == [("2.srv",)]


def test_an_sqlite_file_is_private(lite):
    lite.run("upgrade")
    assert not (lite.folder / "apel.db").stat().st_mode & stat.S_IRWXO


def test_a_report_leaves_no_database_behind(lite):
    assert lite.run("report", "--format", "json", status=1).stdout == ""
    assert not (lite.folder / "apel.db").exists()


def test_a_database_that_is_not_there_exits_1_and_shows_no_password(lite):
    log = lite.write("log", pbs(1))
    for where in (
        f"postgresql://apel:hunter2@127.0.0.1:{free_port()}/apel",
        lite.folder / "gone/a.db",
        log,
        lite.logs,
    ):
        for command in (("parse", log), ("report",)):
            said = lite.run(*command, "--db", where, status=1).stderr
            assert "database" in said
            assert "hunter2" not in said
    assert log.read_text() == pbs(1)


@pytest.mark.parametrize(
    "where", ["mysql://apel:hunter2@localhost/apel", "://hunter2", "sqlite://"]
)
def test_another_kind_of_database_is_wrong_usage(lite, where):
    assert "hunter2" not in lite.run("report", "--db", where, status=2).stderr
