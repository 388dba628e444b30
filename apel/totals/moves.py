"""Make the totals follow a new policy: by relabelling their rows, or else from the events."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import pairwise, product

from sqlalchemy import Connection

from apel.db import clusters, days, policies, totals
from apel.db.relabel import relabel
from apel.model.times import first_day
from apel.totals.assign import Move, moves
from apel.totals.summariser import roll_up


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
    changed, split = set(), set()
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
                for table in totals.DAILY if found - split else ():
                    within = (
                        table.c.cluster_id == cluster.id,
                        table.c.day.between(span[0], span[-1]),
                    )
                    relabel(conn, table, column, whole, *within)
        if stale_from is not None:
            span = range(max(stale_from, floor), 2**31 - 1)
            split |= totals.days_with(conn, cluster.id, span, "rate_id", by_hour)
    days.rebuild(conn, split)
    roll_up(conn, changed | split)
    return {day for _, day in changed | split}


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
