"""Find the usage that APEL's summaries hold, and whose jobs it has deleted."""

from collections.abc import Hashable, Iterable, Iterator
from operator import attrgetter, sub
from typing import Any

from apel.messages.records import Job, Summary
from apel.messages.safe import centre_key
from apel.model.times import DAY_S, month_of

Figures = tuple[int, int, int]  # jobs, wall, CPU

_SHARED = [name for name in Summary._fields if name in Job._fields and not name.endswith("_s")]
_shared = attrgetter(*_SHARED)
_BLANK: dict[str, Any] = dict.fromkeys(Summary._fields)


class Shortfall:
    """Is shown each job as it streams by."""

    def __init__(self, summaries: Iterable[Summary]) -> None:
        self.summaries = [each for each in summaries if each.jobs]
        self._counted: dict[Hashable, Figures] = {}
        self._keys: dict[Hashable, Hashable] = {}
        self._unseen = {end for summary in self.summaries for end in _ends(summary)}

    def count(self, job: Job) -> None:
        month = month_of(job.ended // DAY_S)
        who = month, _shared(job)
        if who not in self._keys:
            fields = _BLANK | {name: getattr(job, name) for name in _SHARED}
            fields["month"] = month
            self._keys[who] = centre_key(Summary(**fields))
        jobs, wall, cpu = self._counted.get(key := self._keys[who], (0, 0, 0))
        self._counted[key] = jobs + 1, wall + job.wall_s, cpu + job.cpu_s
        self._unseen.discard((job.site, job.ended))

    def remainders(self) -> Iterator[Summary]:
        """A summary whose first and last jobs are still there is only stale.

        APEL leaves such a row behind when a local job turns out to be a grid job.
        """
        for summary in self.summaries:
            counted = self._counted.get(centre_key(summary), (0, 0, 0))
            jobs, wall, cpu = map(sub, (summary.jobs, summary.wall_s, summary.cpu_s), counted)
            if jobs > 0 and self._unseen.intersection(_ends(summary)):
                yield summary._replace(jobs=jobs, wall_s=max(wall, 0), cpu_s=max(cpu, 0))


def _ends(summary: Summary) -> list[tuple[str, int | None]]:
    return [(summary.site, summary.first_end), (summary.site, summary.last_end)]
