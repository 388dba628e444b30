"""Read an address's parameters, which are the options of the commands."""

from collections.abc import Callable, Collection
from typing import TypeVar

from werkzeug.datastructures import MultiDict

from apel.db.queries import Selection
from apel.model.errors import ConfigError
from apel.model.periods import overlap, parse_period
from apel.reports import jobs, request, selecting
from apel.reports.jobs import Search
from apel.reports.kinds import JOBS
from apel.reports.request import Request
from apel.reports.selecting import ALWAYS, KEYS, PERIOD_KEYS, one_of
from apel.settings.section import nearest

T = TypeVar("T")

MOST_PARAMETERS = 200
MOST_KEYS = 8
MOST_OFFSET = 10**9

_FLAGS = dict.fromkeys(("", "1", "true", "yes", "on"), True)
_FLAGS |= dict.fromkeys(("0", "false", "no", "off"), False)


class Parameters:
    """It remembers which were asked for, so that `finish` can refuse others.

    All that it refuses, it refuses with ConfigError.
    """

    def __init__(self, given: "MultiDict[str, str]") -> None:
        pairs = [(name.lower().replace("-", "_"), text) for name, text in given.items(multi=True)]
        if len(pairs) > MOST_PARAMETERS:
            raise ConfigError(f"an address may have {MOST_PARAMETERS} parameters")
        self._given: MultiDict[str, str] = MultiDict(pairs)
        self._known = {"view"}

    def each(self, name: str) -> list[str]:
        self._known.add(name)
        return self._given.getlist(name)

    def text(self, name: str) -> str:
        """Several make a list with commas."""
        return ",".join(filter(None, self.each(name)))

    def value(self, name: str, convert: Callable[[str], T], default: T) -> T:
        """`convert` raises ValueError."""
        try:
            return convert(text) if (text := self.text(name)) else default
        except ValueError as error:
            raise ConfigError(f"{name}: {error}") from None

    def choice(self, name: str, choices: Collection[str]) -> str:
        """The first is the default."""
        return self.value(name, lambda text: one_of(text, choices, name), next(iter(choices)))

    def flag(self, name: str) -> bool:
        given = self.each(name)
        if given and given[-1].lower() not in _FLAGS:
            raise ConfigError(f"{name}: write true or false")
        return bool(given) and _FLAGS[given[-1].lower()]

    def count(self, name: str, most: int, least: int = 1) -> int | None:
        def convert(text: str) -> int | None:
            if not (text.isdecimal() and len(text) < 20 and least <= int(text) <= most):
                raise ValueError(f"give a whole number from {least} to {most:,}")
            return int(text)

        return self.value(name, convert, None)

    def finish(self) -> None:
        for name in self._given:
            if name not in self._known:
                typed = name[:100]
                raise ConfigError(
                    f"{typed!r} is no parameter; the nearest is {nearest(typed, self._known)}"
                )

    def days(self, default: range = ALWAYS) -> range:
        """Of `period`, `from` and `to`."""
        if not "".join(map(self.text, ("period", "from", "to"))):
            return default
        whole, first, last = (self.value(n, parse_period, ALWAYS) for n in ("period", "from", "to"))
        if not (days := overlap(whole, range(first.start, last.stop))):
            raise ConfigError("the period ends before it starts")
        return days

    def selection(self, default: range = ALWAYS) -> Selection:
        """Every key is short for `where`."""
        days = self.days(default if self._given.keys().isdisjoint(PERIOD_KEYS) else ALWAYS)
        self._known.update(KEYS)
        typed = [f"{key}={text}" for key, text in self._given.items(multi=True) if key in KEYS]
        try:
            conditions = list(map(selecting.condition, [*typed, *self.each("where")]))
        except ValueError as error:
            raise ConfigError(str(error)) from None
        return selecting.selection(days, conditions)

    def request(self, selection: Selection, by: str | None = None) -> Request:
        """`by` stands for the command's default keys."""
        found = request.parse(
            selection,
            kind=self.text("kind") or JOBS.name,
            by=self.text("by") if self.each("by") else by,
            spread=self.flag("spread"),
            columns=self.text("columns"),
            sort=self.text("sort"),
            top=self.count("top", MOST_OFFSET),
            total=self.flag("total"),
            across=self.text("across"),
        )
        if len(found.by) > MOST_KEYS:
            raise ConfigError(f"by: give up to {MOST_KEYS} keys; `apel report` takes more")
        return found

    def search(self, selection: Selection, most: int) -> Search:
        return Search(
            selection=selection,
            job=self.text("job"),
            hosts=list(filter(None, self.each("host"))),
            no_blah=self.flag("no_blah"),
            parts=self.flag("parts"),
            explain=self.flag("explain"),
            columns=self.value("columns", jobs.parse_columns, ()),
            sort=self.value("sort", jobs.parse_sort, ""),
            offset=self.count("offset", MOST_OFFSET, least=0) or 0,
            limit=self.count("limit", most) or self.count("top", most),
        )
