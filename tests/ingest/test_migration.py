"""What format 0001 stored of reading opens whole."""

from alembic import command
from alembic.config import Config
from sqlalchemy import text

from apel.db import migrate
from tests.site import Site


def test_events_stay_and_waiting_lines_get_the_spelling_that_joins(site, tmp_path):
    if not site.db.startswith("postgresql"):
        site = Site(tmp_path / "old")
    with site.connection() as conn:
        if conn.dialect.name == "postgresql":
            conn.exec_driver_sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        config = Config(attributes={"connection": conn})
        config.set_main_option("script_location", str(migrate.MIGRATIONS))
        command.upgrade(config, "0001")
        if conn.dialect.name == "postgresql":
            conn.exec_driver_sql(
                "CREATE TABLE events_197001 PARTITION OF events FOR VALUES FROM (0) TO (99)"
            )
        conn.exec_driver_sql("CREATE INDEX events_job ON events (job)")
        conn.exec_driver_sql(
            "INSERT INTO events VALUES (1, 50, '7.srv', '', 9, 1, 1, 4, 1, 0, 1, 3, 9, 80, 5, 6)"
        )
        for job in ("7.SRV", "7.srv", "8.É.Srv", "CE#9.0#123"):
            conn.execute(
                text("INSERT INTO submissions VALUES (:job, 5, 1, 1, 1, 1, 1)"), {"job": job}
            )
        command.upgrade(config, "0002")
    assert site.sql("SELECT job, cores, cpu_ms, vmem_kib, outcome, partial FROM events") == [
        ("7.srv", 4, 80, 6, None, False)
    ]
    assert sorted(site.sql("SELECT job, logged_job FROM submissions")) == [
        ("7.srv", None),
        ("8.É.srv", "8.É.Srv"),
        ("ce#9.0#", "CE#9.0#123"),
    ]
    site.sql("UPDATE events SET cpu_ms = NULL")
    if site.db.endswith(".db"):
        assert (
            "WITHOUT ROWID" in site.sql("SELECT sql FROM sqlite_master WHERE name = 'events'")[0][0]
        )
