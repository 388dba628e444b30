"""Compare what each site says it has sent with what is here."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlalchemy import Connection

from apel.db import clusters, received, streams
from apel.db.received import Count, Usage
from apel.messages.checksum import Checksum
from apel.messages.safe import compared
from apel.model.benchmarks import exact
from apel.model.erased import has_stand_in
from apel.model.times import DAY_S, month_of, month_text, time_text
from apel.transport.label import label_in

AGREES = "agrees"
NO_COUNT = "no count sent"
USAGE_DIFFERS = "usage differs"

_Key = tuple[str, int, str]


@dataclass(slots=True)
class Comparison:
    """One site's month, for one submit host."""

    site: str
    month: int
    submit_host: str
    counted: int | None = None
    sender: str | None = None  # known if its messages have labels
    usage: list[Checksum] = field(default_factory=list)
    read_here: bool = False
    usage_differs: bool = False
    renamed: bool = False  # a VO has lost an erased name, which the sender's mark rests on
    disowned: bool = False  # its sender has no usage at all in that month

    @property
    def arrived(self) -> int:
        return sum(each.jobs for each in self.usage)

    @property
    def state(self) -> str:
        if self.counted is None:
            return NO_COUNT
        if gap := self.counted - self.arrived:
            return f"{abs(gap):,} {'missing' if gap > 0 else 'too many'}"
        return USAGE_DIFFERS if self.usage_differs else AGREES

    @property
    def differs(self) -> bool:
        return self.counted is not None and (self.counted != self.arrived or self.usage_differs)

    @property
    def remedy(self) -> str | None:
        """The command for the site to run."""
        return remedy([self.month], self.disowned) if self.differs else None


def remedy(months: Collection[int], empty: bool = False) -> str:
    """The command that sends these months whole, with `empty` even those with no usage."""
    first, last = month_text(min(months)), month_text(max(months))
    period = f"--month {first}" if first == last else f"--since {first} --until {last}"
    return f"apel send {period}{' --empty' * empty}"


def compare(conn: Connection, days: range) -> list[Comparison]:
    """For the whole months that the days lie in."""
    known, months = clusters.by_id(conn), (month_of(days[0]), month_of(days[-1]))
    sites = {cluster.name: cluster.site for cluster in known.values() if cluster.remote}
    if not sites:
        return []
    rows: dict[_Key, Comparison] = {}
    for usage in received.usage(conn, *months):
        key = _key(usage)
        row = rows.setdefault(
            key, Comparison(sites.get(key[0], ""), usage.month, usage.submit_host)
        )
        row.usage.append(_checksum(usage))
        row.renamed |= has_stand_in([usage.vo])
        row.read_here |= not known[usage.cluster_id].remote
    by_message = defaultdict(list)
    for count in received.counts(conn, *months):
        key = _key(count)
        row = rows.setdefault(
            key, Comparison(sites.get(key[0], ""), count.month, count.submit_host)
        )
        row.counted = count.jobs
        by_message[count.message_id].append(count)
    names = {number: cluster.name for number, cluster in known.items()}
    _apply_labels(conn, rows, list(by_message.values()), names)
    _apply_disowned(conn, rows, names)
    return [row for _, row in sorted(rows.items()) if row.site and (row.counted or row.usage)]


def _apply_labels(
    conn: Connection,
    rows: dict[_Key, Comparison],
    messages: list[list[Count]],
    sites: dict[int, str],
) -> None:
    """A message with all of a sender's counts also says that it has nothing else."""
    latest = {}
    for counts in sorted(messages, key=lambda each: each[0].revision):
        if label := label_in(counts[0].label):
            for count in counts:
                rows[_key(count)].sender = label.sender
            if label.all_counts and counts[0].stream_id:
                latest[counts[0].stream_id] = label, counts
    counted_by = {_key(count): count for counts in messages for count in counts}
    for host in streams.hosts(conn, latest):
        label, counts = latest[host.stream_id]
        key = sites[host.cluster_id], label.month, host.submit_host
        last, revision = counted_by.get(key), counts[0].revision
        given_up = not last or (last.stream_id == host.stream_id and last.revision < revision)
        if key in rows and given_up and host.revision < revision:
            rows[key].counted, rows[key].sender = 0, label.sender
    for label, counts in latest.values():
        own = [rows[_key(count)] for count in counts]
        here = Checksum.total(each for row in own for each in row.usage)
        comparable = label.checksum and label.checksum.jobs == sum(count.jobs for count in counts)
        if label.checksum and comparable and not any(row.read_here or row.differs for row in own):
            theirs = label.checksum
            if any(row.renamed for row in own):
                theirs = theirs._replace(mark=here.mark)
            for row in own:
                row.usage_differs = here != theirs


def _apply_disowned(conn: Connection, rows: dict[_Key, Comparison], sites: dict[int, str]) -> None:
    """The counts that a sender gave for a month which it no longer has are void."""
    by_id = {stream.id: stream for stream in streams.disowned(conn)}
    for host in streams.hosts(conn, by_id):
        stream = by_id[host.stream_id]
        row = rows.get((sites[host.cluster_id], stream.month, host.submit_host))
        if row and not row.read_here and row.sender in (None, stream.sender):
            row.counted, row.sender, row.disowned = 0, stream.sender, True


class Quiet(NamedTuple):
    site: str
    text: str


def quiet_sites(conn: Connection, now: int, after_days: float) -> list[Quiet]:
    """Those that have stopped sending altogether, or one kind of record."""
    known, since = clusters.by_id(conn), now - after_days * DAY_S
    silent = [
        (each.site, "nothing", each.heard_at)
        for each in known.values()
        if each.heard_at and each.heard_at < since
    ]
    silent += [
        (known[each.cluster_id].site, f"no {each.kind} records", each.heard_at)
        for each in received.last_heard(conn)
        if each.heard_at < since <= (known[each.cluster_id].heard_at or 0)
    ]
    return [
        Quiet(site, f"{site} has gone quiet: it has sent {what} since {time_text(last)}")
        for site, what, last in silent
    ]


def _key(row: Usage | Count) -> _Key:
    return compared("site", row.site), row.month, compared("submit_host", row.submit_host)


def _checksum(usage: Usage) -> Checksum:
    return Checksum.of(
        vo=usage.vo,
        score=None if usage.score is None else exact(usage.score),
        cores=usage.cores,
        jobs=int(usage.jobs),
        wall_s=int(usage.wall_ms) // 1000,
        cpu_s=int(usage.cpu_ms or 0) // 1000,
        normalised_wall_s=int(usage.normalised_wall_s or 0),
    )
