"""Stop a connection's queries when their time is up."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from sqlalchemy import Connection, exc

from apel.model.errors import ApelError

_AGAIN_S = 0.02


class TooSlow(ApelError):
    """A question took longer than it may."""


@contextmanager
def within(conn: Connection, seconds: float) -> Iterator[None]:
    """For all queries together: a server's own timeout would start anew with each of them."""
    driver: Any = conn.connection.driver_connection
    stop = driver.interrupt if conn.dialect.name == "sqlite" else driver.cancel
    failure = conn.dialect.loaded_dbapi.Error
    done, late = threading.Event(), threading.Event()

    def watch() -> None:
        while not done.wait(_AGAIN_S if late.is_set() else seconds):
            late.set()
            with suppress(failure):
                stop()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    except (exc.DBAPIError, failure):
        if not late.is_set():
            raise
        raise TooSlow(
            f"this took over {seconds:g} seconds; choose a shorter period, or fewer keys"
        ) from None
    finally:
        done.set()
        watcher.join()
