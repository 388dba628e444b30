"""What `apel status` has to say about sending and receiving."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from sqlalchemy import Connection

from apel.centre.compare import compare, quiet_sites, remedy
from apel.centre.kinds.base import OLDER, SEALED
from apel.centre.statements import WITHDRAWN
from apel.db import clusters, received, state, streams
from apel.db.queries import LAST_DAY
from apel.model.text import counted, listed
from apel.model.times import DAY_S, first_day, month_text
from apel.settings.model import Settings
from apel.unloader import held
from apel.unloader.choice import idle_filters

_SHOWN_S = 14 * DAY_S  # longer than a site takes to send its counts again
_MOST_NAMED = 10
WHY_DROPPED = {
    OLDER: "dropped as older than what is here",
    SEALED: "skipped, as the month is sealed here",
    WITHDRAWN: "withdrawn, as the site's whole month does not have them",
}


class Attention(NamedTuple):
    warning: bool  # or else it is only worth knowing
    topic: str
    text: str


def attention(conn: Connection, settings: Settings, now: int) -> Iterator[Attention]:
    """Everything, for a site and for a centre."""
    if settings.send:
        for text in held.described(held.stored(conn), _MOST_NAMED):
            yield Attention(True, "held", f"the last send {text}")
        for idle in idle_filters(conn, settings.publishing):
            yield Attention(idle.likely_a_slip, "filter", idle.text)
    for quiet in quiet_sites(conn, now, settings.sites_quiet_after_days):
        yield Attention(True, "quiet_site", quiet.text)
    sealed = state.get(conn, state.SEALED_BEFORE, 197001)
    if rows := [row for row in compare(conn, range(first_day(sealed), LAST_DAY)) if row.differs]:
        sites, empty = _listed(row.site for row in rows), any(row.disowned for row in rows)
        advice = _remedy({row.month for row in rows}, empty)
        text = f"the counts of {sites} differ from what arrived; see `apel sync`, and {advice}"
        yield Attention(True, "sync", text)
    yield from losses(conn, now)


def losses(conn: Connection, now: int) -> Iterator[Attention]:
    """Statements that have not arrived whole, and records that lately did not count."""
    known, sealed_before = clusters.by_id(conn), state.get(conn, state.SEALED_BEFORE, 0)
    for stream in streams.unfinished(conn):
        sites = _listed(known[host.cluster_id].site for host in streams.hosts(conn, [stream.id]))
        if stream.month >= sealed_before:
            yield Attention(
                True,
                "statement",
                f"the whole of {month_text(stream.month)} from {sites or stream.sender} lacks "
                f"{counted(stream.parts_missing, 'message')}; if no more come, "
                f"{_remedy([stream.month])}",
            )
    groups, astray = defaultdict(list), streams.months_with_strays(conn)
    for drop in received.drops(conn):
        # What a label has put in doubt stays so until it is cleared, whatever the clock says.
        lasting = drop.reason == OLDER and drop.month >= sealed_before and drop.month in astray
        doubted = drop.doubted_at is not None and (lasting or abs(now - drop.doubted_at) < _SHOWN_S)
        if doubted or abs(now - drop.last_at) < _SHOWN_S:
            groups[doubted, drop.reason].append(drop)
    for (doubted, reason), drops in sorted(groups.items()):
        sites = _listed(known[drop.cluster_id].site for drop in drops)
        records = counted(sum(drop.records for drop in drops), "record")
        text = f"{records} of {sites} {WHY_DROPPED[reason]}; see `apel sync --dropped`"
        if doubted and reason == OLDER:
            text += f". After a restore or a wrong clock, {_remedy({d.month for d in drops})}"
        yield Attention(doubted, "dropped", text)


def _remedy(months: Collection[int], empty: bool = False) -> str:
    return f"have the site run `{remedy(months, empty)}`"


def _listed(names: Iterable[str]) -> str:
    return listed(sorted(set(names)), _MOST_NAMED)
