"""Turn errors into a line on stderr and an exit status."""

import atexit
import gc
import io
import logging
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import TracebackType
from typing import NoReturn

import click

from apel.model.errors import ApelError, ConfigError, Unavailable
from apel.model.text import printable

UNFINISHED, WRONG_USAGE, NEEDS_ATTENTION = 1, 2, 3

transcript = logging.getLogger("transcript")  # silent, unless a command keeps a log file


def say(text: str) -> None:
    """A diagnostic. Whatever a log or a sender put into it cannot act on the terminal."""
    click.echo(f"apel: {printable(text)}", err=True)
    transcript.info("%s", printable(text))


def status_of(error: ApelError) -> int:
    """The exit status that an error calls for."""
    if isinstance(error, ConfigError):
        return WRONG_USAGE
    return UNFINISHED if isinstance(error, Unavailable) else NEEDS_ATTENTION


def gravest(statuses: Iterable[int]) -> int:
    """Wrong settings, then unfinished work, then rejects."""
    found = set(statuses)
    return next((each for each in (WRONG_USAGE, UNFINISHED, NEEDS_ATTENTION) if each in found), 0)


def leave(statuses: Iterable[int]) -> NoReturn:
    """Exit with the gravest."""
    sys.exit(gravest(statuses))


def prepare_process() -> None:
    """Set the umask, logging and the collector, once, for a command's own process."""
    # Loading SQLAlchemy and bulk rows makes many objects and few cycles.
    gc.set_threshold(100_000, 20, 20)
    atexit.register(gc.freeze)  # or the interpreter looks at them all once more as it exits
    os.umask(os.umask(0) | 0o007)  # whatever is written may name people
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("apel: %(message)s"))
    logging.getLogger("apel").addHandler(handler)
    logging.getLogger().addHandler(logging.NullHandler())  # libraries' own logs may quote secrets
    sys.excepthook = _show_bug


def _show_bug(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    """When a server hangs up in mid-COPY, psycopg2 prints the error, with a job's row, and goes on.

    Its next call raises, and that is told in one line.
    """
    if not (kind is SystemError and type(error.__cause__).__module__.startswith("psycopg2")):
        sys.__excepthook__(kind, error, trace)


@contextmanager
def reported() -> Iterator[None]:
    """An expected error ends the command with one line. A bug keeps its traceback."""
    try:
        yield
    except ApelError as error:
        say(str(error))
        sys.exit(status_of(error))
    except BrokenPipeError:
        raise  # click leaves quietly
    except OSError as error:  # such as a full disk
        say(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        sys.exit(UNFINISHED)
