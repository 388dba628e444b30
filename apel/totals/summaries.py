"""Group a month's usage into summaries, by the key that an APEL centre has for them."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any

from apel.db.rows import Attributed, Total
from apel.messages.records import Summary
from apel.messages.safe import centre_key
from apel.model.benchmarks import exact
from apel.totals.usage import Usage

WITHHELD = "withheld"


def heading(row: Attributed, month: int, family: str, withhold_dns: bool = False) -> Summary:
    """The summary that some usage belongs to, with no figures yet."""
    return Summary(
        site=row.site,
        month=month,
        dn=WITHHELD if withhold_dns else row.dn,
        vo=row.vo,
        vo_group=row.vo_group,
        vo_role=row.vo_role,
        submit_host=row.submit_host,
        infrastructure=row.infrastructure,
        description=row.description,
        benchmark="" if family == "normalised-v0.3" else row.benchmark,
        score=exact(row.score) if family == "plain" and row.score is not None else None,
        nodes=row.nodes if row.parallel else 0,
        cores=row.cores if row.parallel else 0,
        first_end=None,
        last_end=None,
        jobs=0,
        wall_s=0,
        cpu_s=0,
        normalised_wall_s=None,
        normalised_cpu_s=None,
    )


def summaries(
    rows: Iterable[Total], month: int, family: str, withhold_dns: bool = False
) -> list[Summary]:
    """The centre replaces, and does not add, rows whose keys it cannot tell apart."""
    groups: defaultdict[Hashable, list[tuple[Summary, Total]]] = defaultdict(list)
    for row in rows:
        summary = heading(row, month, family, withhold_dns)
        groups[centre_key(summary)].append((summary, row))
    return sorted((_merged(group, family) for group in groups.values()), key=_order)


def _order(summary: Summary) -> tuple[Any, ...]:
    return *summary[:10], summary.score or 0, summary.nodes, summary.cores


def _merged(group: list[tuple[Summary, Total]], family: str) -> Summary:
    headings, rows = zip(*group, strict=True)
    usage, plain = Usage(rows), family == "plain"
    first: Summary = min(headings, key=_order) if headings[1:] else headings[0]
    return first._replace(
        first_end=min([row.first_end for row in rows if row.first_end], default=None),
        last_end=max([row.last_end for row in rows if row.last_end], default=None),
        jobs=usage.whole("jobs") or 0,
        wall_s=usage.whole("scaled_wall_s") or 0,
        cpu_s=usage.whole("scaled_cpu_s") or 0,
        normalised_wall_s=None if plain else usage.whole("normalised_wall_s"),
        normalised_cpu_s=None if plain else usage.whole("normalised_cpu_s"),
    )
