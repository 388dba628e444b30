"""What one check found."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from apel.db.sqlite_file import network_file_system
from apel.model.errors import ApelError


class Verdict(NamedTuple):
    """One line of `apel check`: all is well, a warning, or a fault."""

    subject: str
    text: str
    mend: str = ""  # what to do, where the text does not say
    error: ApelError | None = None  # what a run would fail with
    is_warning: bool = False

    @property
    def level(self) -> str:
        return "fault" if self.error else "warning" if self.is_warning else "ok"


def fault(subject: str, error: ApelError, mend: str = "") -> Verdict:
    """What would stop a run."""
    return Verdict(subject=subject, text=str(error), mend=mend, error=error)


def warning(subject: str, text: str, mend: str = "") -> Verdict:
    """What a run outlasts."""
    return Verdict(subject=subject, text=text, mend=mend, is_warning=True)


def on_network(database: Path) -> Iterator[Verdict]:
    """A warning, if an SQLite file lies where other hosts can open it too."""
    if kind := network_file_system(database):
        yield warning(
            "database",
            f"{database} is on a network file system ({kind}), where SQLite's locks do not hold "
            "between hosts: even a report from another host can corrupt it",
            "move it to a local disk and set `url` under [db], or use PostgreSQL",
        )


def exposure(subject: str, path: Path | None, holds: str) -> Iterator[Verdict]:
    """A warning, if everyone may read the path."""
    if path and os.path.exists(path) and path.stat().st_mode & 0o004:
        yield warning(subject, f"everyone may read {path}, which holds {holds}", "chmod o= it")
