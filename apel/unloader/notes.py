"""What a send has to tell."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from sqlalchemy import Connection

from apel.db import state
from apel.db.rows import Total
from apel.model.text import counted
from apel.model.times import month_text
from apel.settings.links import Publishing
from apel.unloader.choice import idle_filters
from apel.unloader.held import Held

_TOLD = "warnings of sends"


class Note(str):
    """Something to know about a send, which is no fault."""

    fact: str
    partial_month: bool  # it is about a month that logs may cover only in part

    def __new__(cls, fact: str, advice: str = "", *, partial_month: bool = False) -> "Note":
        """The advice is in terms of `apel` commands."""
        note = super().__new__(cls, f"{fact}; {advice}" if advice else fact)
        note.fact, note.partial_month = fact, partial_month
        return note


@dataclass(slots=True)
class Filled:
    """The outcome of filling the outbox. Notes are for a person, and warnings for cron too."""

    held: Held = field(default_factory=Held)
    notes: list[Note] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def tell_of_filters(conn: Connection, options: Publishing, filled: Filled) -> None:
    for idle in idle_filters(conn, options):
        _tell(conn, filled, f"no job of {idle.vo}", idle.text)


def tell_of_missing_cpu(
    conn: Connection, filled: Filled, month: int, usage: Iterable[Total]
) -> None:
    if jobs := int(sum(row.jobs for row in usage if row.cpu_ms is None)):
        subject = counted(
            jobs, f"job of {month_text(month)} has", f"jobs of {month_text(month)} have"
        )
        _tell(
            conn,
            filled,
            f"no CPU time in {month}",
            f"{subject} no CPU time, and will be sent with 0",
        )


def _tell(conn: Connection, filled: Filled, subject: str, text: str) -> None:
    """Cron hears of each subject once."""
    if subject in (told := state.get(conn, _TOLD, [])):
        filled.notes.append(Note(text))
    else:
        filled.warnings.append(text)
        state.put(conn, _TOLD, [*told, subject])
