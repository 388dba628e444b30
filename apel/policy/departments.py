"""Decide which department an attribution's jobs are booked to, day by day."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from apel.policy.model import FOREVER, Member

LEVEL = " / "  # between a faculty and its department, and so on
MATCHED = ("user", "account", "project", "group", "vo")  # the narrowest first


def as_stored(path: str) -> str:
    """A department as somebody typed it, with or without spaces around each slash."""
    return LEVEL.join(filter(None, map(str.strip, path.split("/"))))


class Departments:
    def __init__(self, members: Sequence[Member]) -> None:
        self._by_narrowest = defaultdict(list)
        for member in members:
            name = next(name for name in MATCHED if getattr(member, name))
            self._by_narrowest[name, getattr(member, name)].append(member)

    def spans(self, who: object) -> list[tuple[int, int, str]]:
        """From and until which day, and which department: "" for none. They cover every day."""
        if not self._by_narrowest:
            return [(0, FOREVER, "")]
        values = {name: getattr(who, name).lower() for name in MATCHED}
        fitting = [
            member
            for key in values.items()
            for member in self._by_narrowest.get(key, ())
            if all(getattr(member, name) in ("", value) for name, value in values.items())
        ]
        days = sorted({0, FOREVER, *(day for each in fitting for day in (each.since, each.until))})
        spans: list[tuple[int, int, str]] = []
        for since, until in pairwise(days):
            holding = [each for each in fitting if each.since <= since < each.until]
            department = max(holding, key=precedence).department if holding else ""
            start = spans.pop()[0] if spans and spans[-1][2] == department else since
            spans.append((start, until, department))
        return spans


def precedence(member: Member) -> tuple[int, ...]:
    """The narrowest row wins, and of those the latest to begin."""
    return *(bool(getattr(member, name)) for name in MATCHED), member.since
