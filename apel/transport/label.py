"""What a site says about a message: whose it is, and where it stands among its month's.

APEL's formats have no room for this. It is written into the parcel's name, which every transport
carries and other centres ignore, or into a header under the signature.
"""

import re
from typing import NamedTuple

from apel.messages.checksum import Checksum

LABEL_HEADER = "APEL-Label"
SENDER = re.compile(r"[0-9a-f]{12}")
STATEMENTS_NAMED = 4
NO_LATER_MONTH = 899912

_MONTH = r"(?:19[7-9]\d|[2-8]\d{3})(?:0[1-9]|1[0-2])"
_LABEL = re.compile(
    rf"\.v1\.(?P<sender>{SENDER.pattern})\.(?P<month>{_MONTH})"
    r"\.f(?P<follows>\d{1,15})\.r(?P<order>\d{1,15})"
    r"\.p(?P<part>\d{1,7})of(?P<parts>\d{1,7})"
    rf"(?:\.s(?P<statements>\d{{1,15}}(?:_\d{{1,15}}){{0,{STATEMENTS_NAMED - 1}}}))?"
    r"(?:\.d(?P<first_day>\d\d?))?"
    rf"(?:\.n(?P<next_month>{_MONTH})(?P<states_gap>e)?)?"
    r"(?:\.c(?P<checksum>\d{1,24}(?:_\d{1,24}){3}))?"
    r"(?P<all_counts>\.all)?\.end",
    re.ASCII,
)


class Label(NamedTuple):
    """A batch is the messages about one month that one send queued."""

    sender: str  # the database that sent it
    month: int
    follows: int  # the order of the month's batch before this one, or 0
    order: int  # the time in ms, or later than the last batch's if the clock has gone back
    part: int = 1
    parts: int = 1
    statements: tuple[int, ...] = ()  # the orders of the month's last statements, newest first
    first_day: int = 1  # a statement says nothing about single jobs before this day of the month
    next_month: int = 0  # the sender has no usage after this batch's month and before that one
    states_gap: bool = False  # a statement is about those empty months too
    all_counts: bool = False  # it holds every count that the sender has for the month
    checksum: Checksum | None = None  # of the usage that those counts stand for

    @property
    def is_statement(self) -> bool:
        """Whether the batch is the whole month, and not only what has changed."""
        return self.statements[:1] == (self.order,)

    def __str__(self) -> str:
        return (
            f".v1.{self.sender}.{self.month}.f{self.follows}.r{self.order}"
            + f".p{self.part}of{self.parts}"
            + (f".s{'_'.join(map(str, self.statements))}" if self.statements else "")
            + (f".d{self.first_day}" if self.first_day > 1 else "")
            + (f".n{self.next_month}{'e' * self.states_gap}" if self.next_month else "")
            + (f".c{'_'.join(map(str, self.checksum))}" if self.checksum else "")
            + (".all.end" if self.all_counts else ".end")
        )


def label_in(text: str | None) -> Label | None:
    """The label in a name or a header. One that has been cut short counts as none."""
    found = _LABEL.search(text or "")
    if not found or not 1 <= int(found["part"]) <= int(found["parts"]):
        return None
    return Label(
        sender=found["sender"],
        month=int(found["month"]),
        follows=int(found["follows"]),
        order=int(found["order"]),
        part=int(found["part"]),
        parts=int(found["parts"]),
        statements=_numbers(found["statements"]),
        first_day=max(int(found["first_day"] or 1), 1),
        next_month=int(found["next_month"] or 0),
        states_gap=bool(found["states_gap"]),
        all_counts=bool(found["all_counts"]),
        checksum=Checksum(*_numbers(found["checksum"])) if found["checksum"] else None,
    )


def without_label(name: str) -> str:
    return _LABEL.sub("", name)


def _numbers(text: str | None) -> tuple[int, ...]:
    return tuple(map(int, text.split("_"))) if text else ()
