"""The one way from a report to stored usage, and so the one place where a viewer's limit holds."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from sqlalchemy import Connection

from apel.db import names, queries, received
from apel.db.queries import Selection
from apel.db.rows import RatedEvent
from apel.model.benchmarks import BENCHMARKS
from apel.model.periods import parse_period
from apel.policy.departments import LEVEL
from apel.reports import figures, usage
from apel.reports.figures import WORK, Shown, Units
from apel.reports.kinds import JOBS, Kind, Row
from apel.settings.model import Settings

T = TypeVar("T")
Where = Mapping[str, Sequence[Any]]


class Memory:
    """Answers that have been worked out. This one is for a single command."""

    def __init__(self) -> None:
        self._answers: dict[Hashable, Any] = {}

    def recall(self, question: Hashable, work_out: Callable[[], T]) -> T:
        if question not in self._answers:
            self._answers[question] = work_out()
        answer: T = self._answers[question]
        return answer


@dataclass(frozen=True, slots=True)
class Reader:
    """Whatever it is asked, it gives only usage within `limit`. Do not change the rows it gives."""

    conn: Connection
    settings: Settings
    limit: Where = field(default_factory=dict)
    memory: Memory = field(default_factory=Memory)

    def usage(
        self,
        keys: Sequence[str],
        selection: Selection,
        figures: Sequence[str],
        spread: bool = False,
        kind: Kind = JOBS,
    ) -> list[Row]:
        return self._ask(kind.usage, kind, keys, selection, figures, spread)

    def notes(
        self,
        keys: Sequence[str],
        selection: Selection,
        figures: Sequence[str],
        spread: bool = False,
        kind: Kind = JOBS,
    ) -> list[str]:
        """What must be said beside that usage."""
        return self._ask(kind.notes, kind, keys, selection, figures, spread)

    def events(self, selection: Selection, **options: Any) -> Iterator[RatedEvent]:
        """The options are those of `queries.single_events`."""
        if allowed := self._allowed(selection, JOBS):
            yield from queries.single_events(self.conn, allowed, **options)

    def first_events(self, selection: Selection, limit: int, **options: Any) -> list[RatedEvent]:
        """As `events`, but few enough to be remembered."""
        question = "events", self._allowed(selection, JOBS), limit, options
        return self.memory.recall(
            repr(question), lambda: list(self.events(selection, limit=limit, **options))
        )

    def unlimited(self) -> "Reader":
        """Only to learn which months and queues there are. Show none of its figures or names."""
        return replace(self, limit={})

    def sees_all_of(self, where: Where) -> bool:
        """Whether the limit hides none of that usage, as a pledge or a budget needs."""
        return is_within(where, self.limit)

    def _ask(
        self,
        function: Callable[..., list[T]],
        kind: Kind,
        keys: Sequence[str],
        selection: Selection,
        figures: Sequence[str],
        spread: bool,
    ) -> list[T]:
        if not (allowed := self._allowed(selection, kind)):
            return []
        question = tuple(keys), allowed, tuple(dict.fromkeys(figures)), spread
        return self.memory.recall(
            (function, repr(question)), lambda: function(self.conn, *question)
        )

    def _allowed(self, selection: Selection, kind: Kind) -> Selection | None:
        """What is both wanted and within the limit. None if that is nothing."""
        where = dict(selection.where)
        for key, allowed in self.limit.items():
            wanted = where.get(key, allowed)
            both = [value for value in wanted if _is_within(key, value, allowed)]
            both += [value for value in allowed if _is_within(key, value, wanted)]
            if not both or key not in kind.keys:
                return None
            where[key] = list(dict.fromkeys(both))
        return replace(selection, where=where) if selection.days else None

    def span(self, selection: Selection, kind: Kind = JOBS, spread: bool = False) -> range:
        """The days from the first month with such usage to the last."""
        rows = self.usage(("month",), selection, (kind.main,), spread, kind)
        return parse_period(f"{rows[0]['month']}..{rows[-1]['month']}") if rows else range(0)

    def has_summaries(self) -> bool:
        """Whether sites have sent summaries, which have no days."""
        return self.memory.recall("summaries", lambda: received.has_summaries(self.conn))

    def shown(self, figure: str, kind: Kind = JOBS) -> Shown:
        """In the site's units."""
        measure, units = kind.measures[figure], Units()
        if measure.unit == "money":
            units = Units(money=self.memory.recall("money", lambda: usage.currency(self.conn)))
        elif figure == WORK:
            units = Units(work=self.work_unit())
        return figures.shown(measure, units)

    def work_unit(self) -> str:
        """HEPSPEC and HEPscore23 share a scale, and Si2k is converted to it."""
        used = self.memory.recall("benchmarks", lambda: names.benchmarks(self.conn))
        if BENCHMARKS[0] in used:
            return BENCHMARKS[0]
        return BENCHMARKS[1] if used else Units().work


def is_within(where: Where, wider: Where) -> bool:
    """Whether all usage that meets the first conditions meets the wider ones too."""
    return all(
        where.get(key) and all(_is_within(key, value, allowed) for value in where[key])
        for key, allowed in wider.items()
    )


def department_path(department: str) -> list[str]:
    """Each department from the top down to this one."""
    levels = department.split(LEVEL)
    return [LEVEL.join(levels[: depth + 1]) for depth in range(len(levels))]


def _is_within(key: str, value: Any, values: Sequence[Any]) -> bool:
    above = department_path(value) if key.startswith("department") else [value]
    return any(each in values for each in above)
