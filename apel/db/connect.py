"""Open the database, and run transactions on it."""

import os
import random
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, event, exc, make_url

from apel.db import sqlite_file
from apel.model.errors import ConfigError, Unavailable

T = TypeVar("T")

LOCK_WAIT_S = 3600
CONNECT_WAIT_S = 15
_ATTEMPTS = 10
_DEADLOCK, _DENIED, _READ_ONLY = "40P01", "42501", "25006"
# USER:PASSWORD@HOST/NAME. Only an option may hold another @, and a port is no password.
_ONE_AT = re.compile(r"[^:]*:(?!\d*/[^@]*\?\w+=)[^@]*@(?:[^@]*|[^@?/]*/[^@?/]*\?\w+=.*)")
# Compiling costs more than it saves on statements that each touch one day.
_TUNING = (
    f"SET LOCAL lock_timeout = '{LOCK_WAIT_S}s'; SET LOCAL jit = off; SET LOCAL work_mem = '32MB'"
)


class Unusable(Unavailable):
    """The database cannot be reached, opened or written, whatever its schema."""


class Forbidden(Unusable):
    """This user or role lacks a right."""


def database_url(where: str, password: str = "") -> URL:
    """Of a path or a URL, as the settings give it. Raises ConfigError."""
    if "://" not in where:
        return URL.create("sqlite", database=where)
    scheme, _, rest = where.partition("://")
    try:
        url = make_url(f"{scheme.lower()}://{rest}")
    except (exc.ArgumentError, ValueError):
        raise ConfigError(
            "the database is neither a path nor postgresql://USER@HOST:PORT/NAME"
        ) from None
    if url.get_backend_name() in ("postgresql", "postgres"):
        _check_postgresql(url, rest)
        # SQLAlchemy would choose psycopg 3.
        return url.set(drivername="postgresql+psycopg2", password=password or url.password)
    if url.drivername != "sqlite" or url.database in (None, "", ":memory:"):
        raise ConfigError("the database must be an SQLite file or PostgreSQL")
    if not rest.startswith("/"):
        raise ConfigError("give an SQLite database as a path, or as sqlite:///PATH")
    return url


def _check_postgresql(url: URL, written: str) -> None:
    """No message quotes what may be a piece of a password."""
    from psycopg2 import ProgrammingError
    from psycopg2.extensions import make_dsn

    if url.password is not None and not _ONE_AT.fullmatch(written):
        raise ConfigError(
            "the database's URL has an @ in its password or its options; write that as %40, "
            "or give the password as `password` under [db]"
        )
    if "%00" in written:
        raise ConfigError("the database's URL cannot hold %00")
    for name in url.query:
        try:
            make_dsn(None, **{name: ""})
        except (ProgrammingError, TypeError):
            shown = "" if "password" in url.query else f": {name}"
            raise ConfigError(
                f"the database's URL has an option that PostgreSQL does not know{shown}"
            ) from None


def sqlite_path(engine: Engine) -> Path | None:
    """None for PostgreSQL."""
    return Path(engine.url.database or "") if engine.name == "sqlite" else None


def label(engine: Engine) -> str:
    """The database, without its password."""
    url = engine.url
    return str(
        sqlite_path(engine) or f"postgresql://{url.host or ''}:{url.port or 5432}/{url.database}"
    )


@contextmanager
def opened(url: URL, *, looking: bool = False) -> Iterator[Engine]:
    """The engine, whatever its schema. The driver's errors come out as Unusable.

    `looking` opens another user's SQLite file for reading only, even if its mode allows more.
    """
    onlooker = _onlooker(url, looking)
    try:
        engine = _sqlite(url, onlooker) if url.drivername == "sqlite" else _postgresql(url)
    except (exc.ArgumentError, ValueError):
        raise ConfigError("an option in the database's URL has a wrong value") from None
    try:
        with outages(engine):
            yield engine
    finally:
        engine.dispose()
    if onlooker and onlooker.was_overtaken:
        raise Unusable(f"a run changed the database {label(engine)} as it was read; ask again")


def _onlooker(url: URL, looking: bool) -> sqlite_file.Onlooker | None:
    path = Path(url.database or "")
    if url.drivername != "sqlite" or not os.path.isfile(path):
        return None
    only_reads = sqlite_file.why_unwritable(path) or (looking and sqlite_file.is_anothers(path))
    return sqlite_file.Onlooker(path, LOCK_WAIT_S) if only_reads else None


@contextmanager
def outages(engine: Engine) -> Iterator[None]:
    """Turn those of the driver's errors that are no bug of ours into Unusable."""
    driver = engine.dialect.loaded_dbapi
    try:
        yield
    except (exc.DBAPIError, driver.Error) as error:
        cause = getattr(error, "orig", error)
        if refusal := _refusal(engine, cause):
            raise Forbidden(f"cannot use the database {label(engine)}: {refusal}") from None
        broken = type(cause) is driver.DatabaseError  # not a database, or a corrupt one
        if not (broken or isinstance(cause, driver.OperationalError | driver.InterfaceError)):
            raise
        raise Unusable(f"cannot use the database {label(engine)}: {_reason(cause)}") from None


def _reason(cause: BaseException) -> str:
    """Only the first line: the next ones may quote a row."""
    return " ".join(str(cause).strip().partition("\n")[0].split())


def _refusal(engine: Engine, cause: BaseException) -> str | None:
    """What this user lacks the right to do, if that is the cause."""
    if getattr(cause, "pgcode", "") == _DENIED:
        return (
            f"{_reason(cause)}. A role that only looks needs `GRANT SELECT ON ALL TABLES IN SCHEMA "
            f"public TO {engine.url.username or 'ROLE'}`; one that stores should own the database"
        )
    if getattr(cause, "pgcode", "") == _READ_ONLY:
        return _reason(cause)
    if (path := sqlite_path(engine)) and "READONLY" in getattr(cause, "sqlite_errorname", ""):
        side_files = f"only its owner may write to it, or {path}-wal and -shm are another user's"
        return sqlite_file.why_unwritable(path) or side_files
    return None


def _postgresql(url: URL) -> Engine:
    wanted = {"connect_timeout": CONNECT_WAIT_S, "keepalives_idle": 60, "client_encoding": "utf8"}
    engine = create_engine(
        url,
        connect_args={name: value for name, value in wanted.items() if name not in url.query},
        hide_parameters=True,
        use_native_hstore=False,
    )

    @event.listens_for(engine, "begin")
    def begin(conn: Connection) -> None:
        # Behind a pooler, each transaction may get another session, and must leave it as it was.
        conn.exec_driver_sql(_TUNING)

    return engine


def _sqlite(url: URL, onlooker: sqlite_file.Onlooker | None) -> Engine:
    if onlooker:
        engine = create_engine(
            url, creator=onlooker.connect, poolclass=NullPool, hide_parameters=True
        )
        event.listen(engine, "close", onlooker.closing)
    else:
        options = {"timeout": LOCK_WAIT_S, "isolation_level": None}
        engine = create_engine(url, connect_args=options, hide_parameters=True)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.executescript(
            "PRAGMA synchronous = FULL; PRAGMA cache_size = -16000; PRAGMA threads = 1;"
            "PRAGMA wal_autocheckpoint = 8000"
        )

    @event.listens_for(engine, "begin")
    def begin(conn: Connection) -> None:
        # A deferred transaction that later writes fails at once if another has written.
        writing = conn.get_execution_options().get("writing")
        conn.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")

    return engine


def create_sqlite_file(path: Path) -> None:
    """It holds personal data. SQLite gives its side files the same mode."""
    try:
        if not path.exists():
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o640))
    except OSError as error:
        raise Unusable(f"cannot create the database {path}: {error.strerror}") from None


def transact(engine: Engine, work: Callable[[Connection], T], *, keep: bool = True) -> T:
    """Run `work` in one transaction, again if it lost a deadlock. `keep=False` rolls it back."""
    attempt = 1
    while True:
        try:
            with engine.connect().execution_options(writing=True) as conn, conn.begin() as begun:
                result = work(conn)
                if not keep:
                    begun.rollback()
                return result
        except (exc.DBAPIError, engine.dialect.loaded_dbapi.Error) as error:
            code = getattr(getattr(error, "orig", error), "pgcode", "")
            if code != _DEADLOCK or attempt == _ATTEMPTS:
                raise
            time.sleep(random.random() * attempt / 10)
            attempt += 1
