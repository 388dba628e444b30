"""`apel upgrade` backs up first, and roles keep their rights."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import inspect

from apel.db import grants, migrate
from tests.db.test_released import DUMPS, set_up
from tests.site import Site


@pytest.fixture
def old(lite):
    set_up(lite)
    with closing(sqlite3.connect(lite.db)) as connection:
        connection.executescript(DUMPS[0].read_text())
    return lite


def content(path):
    with closing(sqlite3.connect(path)) as connection:
        return list(connection.iterdump())


def backups(site):
    return list(site.folder.glob("*.backup"))


@pytest.mark.slow
def test_the_database_as_it_was_is_kept_and_can_be_upgraded_again(old):
    before = content(old.db)
    said = old.run("upgrade").stderr
    (copy,) = backups(old)
    assert str(copy) in said
    assert content(copy) == before
    assert old.run("upgrade").stderr == ""
    assert content(copy) == before
    totals = old.totals()
    copy.replace(old.db)
    assert old.run("upgrade", "--no-backup").stderr == ""
    assert (old.totals(), backups(old)) == (totals, [])


def test_without_its_backup_nothing_is_upgraded(old):
    before = content(old.db)
    Path(f"{old.db}.schema-0001.backup").symlink_to("nowhere/copy")
    assert "--no-backup" in old.run("upgrade", status=1).stderr
    assert content(old.db) == before


def test_check_tells_whether_it_is_due(old):
    before = content(old.db)
    assert "is due" in old.run("upgrade", "--check", status=3).stdout
    assert (content(old.db), backups(old)) == (before, [])
    assert old.run("upgrade").stdout == old.run("upgrade", "--check").stdout


def test_a_new_database_and_a_newer_one_are_not_backed_up(lite):
    assert "no database" in lite.run("upgrade", "--check").stdout
    assert not Path(lite.db).exists()
    lite.run("upgrade")
    lite.sql("UPDATE alembic_version SET version_num = '9999'")
    for flags in [], ["--check"]:
        assert "newer apel" in lite.run("upgrade", *flags, status=1).stderr
    assert backups(lite) == []


def test_only_roles_that_had_all_get_what_is_new(postgres, tmp_path):
    site = Site(tmp_path, postgres.new_database())
    views = "CREATE VIEW a AS SELECT 1 AS vo, 2 AS dn; CREATE VIEW b AS SELECT 1;"
    roles = "all_views", "one_view", "one_column", "all_tables", "one_table"
    site.sql("".join(f"CREATE ROLE {role};" for role in roles))
    site.sql(f"""{views}
        CREATE TABLE sources (); CREATE TABLE events (); CREATE TABLE the_sites_own ();
        GRANT SELECT ON a, b TO all_views;
        GRANT SELECT ON a TO one_view WITH GRANT OPTION;
        GRANT SELECT (vo) ON a TO one_column;
        GRANT SELECT, INSERT ON sources, events TO all_tables;
        GRANT SELECT ON sources TO one_table
    """)
    with site.connection() as conn, grants.kept(conn, {"a", "b", "c"}):
        conn.exec_driver_sql(
            f"DROP VIEW a, b; {views} CREATE VIEW c AS SELECT 1; CREATE TABLE runs (id serial)"
        )

    def who(kind, *asked):
        question = f"SELECT has_{kind}_privilege('{{}}', {', '.join(map(repr, asked))})"
        return [role for role in roles if site.sql(question.format(role))[0][0]]

    assert who("column", "a", "vo", "SELECT") == ["all_views", "one_view", "one_column"]
    assert who("column", "a", "dn", "SELECT") == ["all_views", "one_view"]
    assert who("table", "a", "SELECT WITH GRANT OPTION") == ["one_view"]
    assert who("table", "b", "SELECT") == who("table", "c", "SELECT") == ["all_views"]
    assert who("table", "runs", "SELECT") == who("table", "runs", "INSERT") == ["all_tables"]
    assert who("table", "runs", "DELETE") == []
    assert who("sequence", "runs_id_seq", "USAGE") == ["all_tables"]


def test_a_view_that_is_built_on_ours_is_named_and_kept(postgres, tmp_path):
    site = Site(tmp_path, postgres.new_database(migrated=True))
    site.sql("CREATE VIEW mine AS SELECT * FROM jobs")
    site.sql("UPDATE alembic_version SET version_num = '0001'")
    assert "view mine depends on view jobs" in site.run("upgrade", status=1).stderr
    assert site.sql("SELECT count(*) FROM mine") == [(0,)]


def test_the_views_are_renewed_though_the_schema_is_current(site):
    site.run("upgrade")
    site.sql("DROP VIEW jobs")
    site.sql("CREATE VIEW jobs AS SELECT 1 AS stale")
    site.run("upgrade")
    assert site.sql("SELECT vo FROM jobs") == []


def tables(conn):
    found = inspect(conn)
    return {
        name: {
            "columns": {
                each["name"]: (str(each["type"]), each["nullable"], each["default"])
                for each in found.get_columns(name)
            },
            "key": found.get_pk_constraint(name)["constrained_columns"],
            "indexes": {
                e["name"]: (e["column_names"], e["unique"]) for e in found.get_indexes(name)
            },
            "unique": sorted(each["column_names"] for each in found.get_unique_constraints(name)),
        }
        for name in found.get_table_names()
    }


@pytest.mark.no_template
def test_the_migrations_give_the_tables_of_a_new_database(site):
    with site.connection() as conn:
        migrate.run_migrations(conn)
        migrated = tables(conn)
        conn.rollback()
    site.run("upgrade")
    with site.connection() as conn:
        assert tables(conn) == migrated
