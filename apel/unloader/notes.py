"""What a send has to tell."""

from dataclasses import dataclass, field

from apel.unloader.held import Held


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
