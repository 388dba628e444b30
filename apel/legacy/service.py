"""Run as APEL's programs do: with a log file, and as a daemon with a pidfile."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from logging.handlers import WatchedFileHandler
from pathlib import Path

import click

from apel.cli.exits import reported, say, transcript
from apel.legacy.cfg import Cfg, location
from apel.model.errors import Unavailable

_LEVELS = ("DEBUG", "INFO", "WARN", "WARNING", "ERROR", "CRITICAL")


@contextmanager
def logged(cfg: Cfg) -> Iterator[None]:
    """Copy all that is said to the file under [logging]. Problems go to stderr as well."""
    with ExitStack() as stack:
        if path := location(cfg["logging"], "logfile"):
            try:
                handler = WatchedFileHandler(path, encoding="utf-8", errors="backslashreplace")
            except OSError as error:
                say(f"warning: cannot write the log {path}: {error.strerror}")
            else:
                stack.callback(handler.close)
                handler.setFormatter(logging.Formatter("%(asctime)s - %(message)s"))
                stack.callback(transcript.setLevel, transcript.level)
                transcript.setLevel(logging.INFO)
                for logger in (transcript, logging.getLogger("apel")):
                    logger.addHandler(handler)
                    stack.callback(logger.removeHandler, handler)
        try:
            with reported():
                yield
        except Exception:
            transcript.exception("stopped by a bug")  # a daemon has no stderr
            raise


def inform(cfg: Cfg, text: str) -> None:
    """Say what was done, where [logging] asks for that."""
    section = cfg["logging"]
    if section.choice("level", _LEVELS, "INFO") in ("DEBUG", "INFO"):
        transcript.info("%s", text)
        if section.flag("console", False):
            click.echo(text)


@contextmanager
def daemon(pidfile: Path, foreground: bool) -> Iterator[threading.Event]:
    """The caller's process exits once the pidfile is written. The event is set on SIGTERM."""
    _refuse_second(pidfile)
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    with pidfile.open("w") as file:
        if not foreground:
            sys.stdout.flush()
            if child := os.fork():
                print(child, file=file, flush=True)
                os._exit(0)
            _detach()
        else:
            print(os.getpid(), file=file)
    try:
        yield stop
    finally:
        pidfile.unlink(missing_ok=True)


def _refuse_second(pidfile: Path) -> None:
    """A file that a dead process has left is no hindrance."""
    with suppress(FileNotFoundError, ValueError, OverflowError, ProcessLookupError):
        pid = int(pidfile.read_text())
        if pid > 0 and pid != os.getpid():
            with suppress(PermissionError):  # then it is there, and another user's
                os.kill(pid, 0)
            raise Unavailable(f"{pidfile} names the process {pid}, which still runs; stop it first")


def _detach() -> None:
    os.setsid()
    os.chdir("/")
    with open(os.devnull, "r+b") as nothing:
        for descriptor in range(3):
            os.dup2(nothing.fileno(), descriptor)
