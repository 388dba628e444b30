"""Create an empty database's schema, and bring an older one up to date."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Engine, exc, inspect, text

from apel.db import connect, grants, locks, sqlite_file
from apel.db.schema import REVISION, metadata
from apel.model.errors import Unavailable

MIGRATIONS = Path(__file__).with_name("migrations")
_HAS_DEPENDANTS = "2BP01"


@contextmanager
def database(
    where: str, password: str = "", *, create: bool = True, looking: bool = False
) -> Iterator[Engine]:
    """Open a database that has today's schema. `looking` is as for `connect.opened`."""
    with connect.opened(connect.database_url(where, password), looking=looking) as engine:
        found = revision(engine)
        if found is None and create:
            upgrade(engine)
        else:
            check_revision(engine, found)
        yield engine


def revision(engine: Engine) -> str | None:
    """None if there is no schema yet. Nothing is created."""
    if (path := connect.sqlite_path(engine)) and not _exists(path):
        return None
    with engine.connect() as conn:
        return _revision(conn)


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError as error:
        raise connect.Unusable(f"cannot use the database {path}: {error.strerror}") from None


def _revision(conn: Connection) -> str | None:
    if not inspect(conn).has_table("alembic_version"):
        return None
    return conn.scalar(text("SELECT version_num FROM alembic_version"))  # type: ignore[no-any-return]


def check_revision(engine: Engine, found: str | None) -> None:
    """Raise Unavailable, with what to do, unless the schema is this release's."""
    if found == REVISION:
        return
    name = connect.label(engine)
    if found is None:
        raise Unavailable(
            f"there is no database at {name}; mend the name, or let `apel parse` create it"
        )
    if found.isdecimal() and found < REVISION:
        raise Unavailable(
            f"the database {name} is from an older apel; back it up, then run `apel upgrade`"
        )
    raise Unavailable(
        f"the database {name} is from a newer apel (schema {found}, not {REVISION}); "
        "upgrade apel on this host"
    )


def upgrade(engine: Engine, *, renew_views: bool = False) -> None:
    """Create the schema, or migrate it, in one transaction. A migration always renews the views."""
    if path := connect.sqlite_path(engine):
        if reason := sqlite_file.why_unwritable(path):
            raise connect.Forbidden(f"cannot use the database {path}: {reason}")
        connect.create_sqlite_file(path)
        _use_write_ahead_log(path)
    connect.transact(engine, lambda conn: _upgrade(conn, renew_views))


def _use_write_ahead_log(path: Path) -> None:
    """SQLite does not wait for the lock that this needs."""
    for attempts_left in reversed(range(100)):
        try:
            with closing(sqlite3.connect(path)) as connection:
                connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or not attempts_left:
                raise
            time.sleep(0.1)


def _upgrade(conn: Connection, renew_views: bool) -> None:
    from apel.db import views

    locks.schema(conn)
    found = _revision(conn)
    if found is None:
        _create_tables(conn)
        views.create(conn)
    elif found != REVISION or renew_views:
        if not any(MIGRATIONS.glob(f"versions/{found}_*.py")):
            check_revision(conn.engine, found)
        with grants.kept(conn, {name.lower() for name in views.NAMES}):
            with _blaming_own_views():
                views.drop(conn)
            if found != REVISION:
                run_migrations(conn)
            views.create(conn)


def _create_tables(conn: Connection) -> None:
    """Without Alembic, which would slow every first run and scratch report."""
    if clashes := sorted(set(inspect(conn).get_table_names()) & set(metadata.tables)):
        raise Unavailable(
            f"the database {connect.label(conn.engine)} has another program's table "
            f"{clashes[0]}; give apel an empty one"
        )
    metadata.create_all(conn, checkfirst=False)
    conn.exec_driver_sql(
        "CREATE TABLE IF NOT EXISTS alembic_version (version_num VARCHAR(32) NOT NULL, "
        "CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num))"
    )
    conn.execute(text("INSERT INTO alembic_version VALUES (:revision)"), {"revision": REVISION})


def run_migrations(conn: Connection, until: str = "head") -> None:
    """Bring the tables, and only them, to that revision."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": conn})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, until)


@contextmanager
def _blaming_own_views() -> Iterator[None]:
    """PostgreSQL drops no view that another is built on, and CASCADE would lose the site's."""
    try:
        yield
    except exc.DBAPIError as error:
        cause: Any = error.orig
        if getattr(cause, "pgcode", "") != _HAS_DEPENDANTS:
            raise
        which = "; ".join(cause.diag.message_detail.splitlines())
        raise Unavailable(
            f"apel's views must be made anew, but {which}. "
            "Nothing was upgraded; drop yours, run `apel upgrade`, and make them again"
        ) from None
