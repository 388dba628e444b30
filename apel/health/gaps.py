"""Find months with no job between months that have some: logs that were lost, or never read."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

from apel.db import clusters
from apel.health.model import Books, Finding, Level
from apel.model.times import DAY_S, add_months, month_of, month_text

_BUSY_JOBS = 10  # with fewer on either side, an empty month is no surprise
_RECENT_MONTHS = 12


def gaps(books: Books) -> Iterator[Finding]:
    """A warning where this site can still mend it, and otherwise a note."""
    jobs: defaultdict[int, Counter[int]] = defaultdict(Counter)
    for row in books.usage:
        jobs[row.cluster_id][row.month] += int(row.jobs)
    recent = add_months(month_of(books.now // DAY_S), -_RECENT_MONTHS)
    for cluster in clusters.by_id(books.conn, jobs).values():
        months = +jobs[cluster.id]
        floor = max(recent, cluster.sealed_before, books.settings.publishing.first_month)
        for before, after in pairwise(sorted(months)):
            empty = sorted(set(_between(before, after)) - books.settings.idle_months)
            if not empty:
                continue
            busy = min(months[before], months[after]) >= _BUSY_JOBS
            warn = busy and empty[-1] >= floor and not cluster.remote
            when = " to ".join(dict.fromkeys(map(month_text, (empty[0], empty[-1]))))
            mend = "ask the site" if cluster.remote else "read that time's logs"
            yield Finding(
                Level.WARNING if warn else Level.OK,
                "gap",
                f"{cluster.site if cluster.remote else cluster.name} has no job in {when}, but has "
                f"before and after; {mend}, or list it in `idle_months` under [site]",
            )


def _between(before: int, after: int) -> Iterator[int]:
    while (before := add_months(before, 1)) < after:
        yield before
