"""What to ask a running scheduler, and what comes back."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import NamedTuple


@dataclass(frozen=True, slots=True, kw_only=True)
class Live:
    """The settings of a source that asks a scheduler."""

    schedds: tuple[str, ...] = ()
    collectors: tuple[str, ...] = ()
    schedd_constraint: str = ""
    sacct: tuple[str, ...] = ()  # the command and its own arguments
    arc: tuple[str, ...] = ()  # ARC CE's accounting databases, or the folders that hold them
    since: date | None = None  # how far back a first reading goes
    timeout: float = 300

    @property
    def type(self) -> str:
        """The type of the records that come back."""
        return "slurm" if self.sacct else "htcondor" if self.asks_htcondor else "arc"

    @property
    def asks_htcondor(self) -> bool:
        return bool(self.schedds or self.collectors or self.schedd_constraint)


class Fetched(NamedTuple):
    """One daemon's answer."""

    origin: str  # a schedd's name, or "sacct"
    path: Path | None  # records in a form that the parsers recognise
    resume: str  # opaque, stored once the records are
    gap: str  # "" or what may have been missed
    failure: str  # "" or why it could not be asked
