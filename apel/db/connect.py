"""Open the database, and run transactions on it."""

import os
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, make_url

from apel.model.errors import ConfigError, Unavailable

T = TypeVar("T")

LOCK_WAIT_S = 3600
CONNECT_WAIT_S = 15
_ATTEMPTS = 10
_DEADLOCK = "40P01"


class Unusable(Unavailable):
    """The database cannot be reached, opened or written, whatever its schema."""


def database_url(where: str, password: str = "") -> URL:
    """Of a path or a URL, as the settings give it. Raises ConfigError."""
    if "://" not in where:
        return URL.create("sqlite", database=where)
    try:
        url = make_url(where)
    except (exc.ArgumentError, ValueError):
        raise ConfigError(
            "the database is neither a path nor postgresql://USER@HOST/NAME"
        ) from None
    if url.get_backend_name() in ("postgresql", "postgres"):
        # SQLAlchemy would choose psycopg 3.
        return url.set(drivername="postgresql+psycopg2", password=password or url.password)
    if url.drivername != "sqlite" or url.database in (None, "", ":memory:"):
        raise ConfigError("the database must be an SQLite file or PostgreSQL")
    return url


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
def opened(url: URL) -> Iterator[Engine]:
    """The engine, whatever its schema. The driver's errors come out as Unusable."""
    engine = _sqlite(url) if url.drivername == "sqlite" else _postgresql(url)
    try:
        with outages(engine):
            yield engine
    finally:
        engine.dispose()


@contextmanager
def outages(engine: Engine) -> Iterator[None]:
    """Turn those of the driver's errors that are no bug of ours into Unusable."""
    driver = engine.dialect.loaded_dbapi
    try:
        yield
    except (exc.DBAPIError, driver.Error) as error:
        cause = getattr(error, "orig", error)
        denied = getattr(cause, "pgcode", "") in ("42501", "25006")
        broken = type(cause) is driver.DatabaseError  # not a database, or a corrupt one
        if not (
            denied or broken or isinstance(cause, driver.OperationalError | driver.InterfaceError)
        ):
            raise
        reason = " ".join(str(cause).split())
        raise Unusable(f"cannot use the database {label(engine)}: {reason}") from None


def _postgresql(url: URL) -> Engine:
    wanted = {"connect_timeout": CONNECT_WAIT_S, "keepalives_idle": 60, "client_encoding": "utf8"}
    engine = create_engine(
        url,
        connect_args={name: value for name, value in wanted.items() if name not in url.query},
        hide_parameters=True,
        use_native_hstore=False,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        # Compiling costs more than it saves on statements that each touch one day.
        connection.cursor().execute(
            f"SET lock_timeout = '{LOCK_WAIT_S}s'; SET jit = off; SET work_mem = '32MB'"
        )
        connection.commit()

    return engine


def _sqlite(url: URL) -> Engine:
    engine = create_engine(
        url, connect_args={"timeout": LOCK_WAIT_S, "isolation_level": None}, hide_parameters=True
    )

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
