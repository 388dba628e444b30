"""Make the totals follow a new policy: by relabelling their rows, or else from the events."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import pairwise, product

from sqlalchemy import Connection

from apel.db import clusters, days, policies, totals
from apel.db.queries import LAST_DAY
from apel.db.relabel import relabel
from apel.db.schema import overview
from apel.model.times import days_of, first_day, month_of
from apel.policy.model import FOREVER
from apel.totals.assign import Move, moves
from apel.totals.summariser import months_of, rebuild_months


def of_rates(
    conn: Connection, buckets: set[tuple[int, int]], scopes: set[tuple[str, str]]
) -> set[Move]:
    """What becomes of the rates, when nodes and identities go from each first to each second."""
    held = cache(partial(policies.rates_held, conn))
    return {
        move
        for (old, new), (was, scope) in product(buckets, scopes)
        for move in moves(held(old).get(was, ()), held(new)[scope])
    }


def follow(
    conn: Connection, attributions: set[Move], rates: set[Move], stale_from: int | None
) -> set[int]:
    """Return the days that changed. From the day `stale_from`, none can be relabelled.

    A row is relabelled where all usage with its id goes one way. Where that usage splits, only
    the events can tell the parts.
    """
    by_hour = policies.rates_with_series(conn)  # their CO2 is stored
    changed, split, in_part, vos = set(), set(), set(), set()
    for cluster in clusters.local(conn).values():
        floor = first_day(cluster.sealed_before) if cluster.sealed_before else 0
        for column, given in ("owner_id", attributions), ("rate_id", rates):
            for span, ways in _ways(given, floor):
                whole = {
                    old: min(new)
                    for old, new in ways.items()
                    if len(new) == 1 and not (column == "rate_id" and by_hour & {old, *new})
                }
                changed |= (found := totals.days_with(conn, cluster.id, span, column, ways))
                split |= totals.days_with(conn, cluster.id, span, column, ways.keys() - whole)
                if found and whole:
                    in_part |= _relabel(conn, cluster.id, span, column, whole)
                if found and column == "owner_id":
                    moved = policies.attributions_by_id(conn, [*whole, *whole.values()])
                    vos |= {each.vo for each in moved.values()}
        if stale_from is not None:
            span = range(max(stale_from, floor), FOREVER)
            split |= totals.days_with(conn, cluster.id, span, "rate_id", by_hour)
    days.rebuild(conn, split)
    days.rebuild_overview(conn, split)
    if vos:
        days.rebuild_overview(conn, changed - split, vos)
    months = months_of(changed | split)
    rebuild_months(conn, months, ready=months - in_part - months_of(split))
    return {day for _, day in changed | split}


def _relabel(
    conn: Connection, cluster_id: int, span: range, column: str, new: dict[int, int]
) -> set[tuple[int, int]]:
    """Return the cluster's months of which only some days are in the span, to be rebuilt."""
    first, last = (month_of(min(day, LAST_DAY)) for day in (span[0], span[-1]))
    cut = {month for month in (first, last) if not all(day in span for day in days_of(month))}
    for table in (*totals.DAILY, overview, *totals.MONTHLY):
        if column in table.c:
            within = (
                table.c.day.between(span[0], span[-1])
                if "day" in table.c
                else table.c.month.between(first, last) & table.c.month.not_in(cut)
            )
            relabel(conn, table, column, new, table.c.cluster_id == cluster_id, within)
    return {(cluster_id, month) for month in cut}


def _ways(given: Iterable[Move], floor: int) -> Iterator[tuple[range, dict[int, set[int]]]]:
    """For each stretch of days: the ids that change, each with all that it becomes."""
    moving = {move.old for move in given if move.old != move.new}
    wanted = [move for move in given if move.old in moving and move.until > floor]
    edges = sorted({max(day, floor) for move in wanted for day in (move.since, move.until)})
    for since, until in pairwise(edges):
        ways = defaultdict(set)
        for move in wanted:
            if move.since <= since < move.until:
                ways[move.old].add(move.new)
        if changing := {old: new for old, new in ways.items() if new != {old}}:
            yield range(since, until), changing
