"""What storage records say of a period: each byte once, as a last level and as a mean."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from apel.model.times import DAY_S

Sizes = tuple[int | None, ...]  # as SIZES names them

SIZES = ("used_bytes", "allocated_bytes", "logical_bytes", "files")
GONE_AFTER_S = 7 * DAY_S  # for which its system has reported without a series
_SAME_RUN_S = 3600


class Series(NamedTuple):
    """A place and an owner."""

    id: int
    line: int  # the same for the parts of a series that has lost its old names
    site: str
    system: str
    share: str
    media: str
    storage_class: str
    path: str
    volume: str
    user: str
    group: str
    dn: str
    vo: str
    vo_group: str
    vo_role: str
    attributes: str
    personal: bool


class Level(NamedTuple):
    """Sizes that held from one second up to another."""

    start: int
    end: int
    sizes: Sizes


Measured = tuple[Series, list[Level]]  # in order of end


def less_details(system: Sequence[Measured], with_extras: bool) -> Iterator[Measured]:
    """dCache adds a record with no media, which repeats the sum of a group's other records.

    It keeps only what they do not account for. Its extras are the figures that it alone has.
    """
    details = defaultdict(list)
    for series, levels in system:
        if series.media:
            details[_owner(series)].append((series, levels))
    for series, levels in system:
        parts = defaultdict(list)
        for other, own in () if series.media else details.get(_owner(series), ()):
            for level in own if series.share in ("", other.share) else ():
                parts[level.end].append(level.sizes)
        rest = [_less(each, parts[each.end]) if each.end in parts else each for each in levels]
        yield series, [e for e in rest if with_extras or e.end not in parts or e.sizes[0]]


def _owner(series: Series) -> tuple[Any, ...]:
    who = series.user, series.group, series.dn, series.vo, series.vo_group, series.vo_role
    return *who, series.personal, series.path, series.volume


def _less(level: Level, parts: list[Sizes]) -> Level:
    told = (sum(filter(None, each)) for each in zip(*parts, strict=True))
    pairs = zip(level.sizes, told, strict=True)
    return level._replace(sizes=tuple(whole and max(whole - part, 0) for whole, part in pairs))


def one_view(system: Sequence[Measured], by_person: bool) -> Iterator[Measured]:
    """DPM reports the same bytes by user and by group. Where a run has both, one of them counts."""
    ends: defaultdict[tuple[bool, str | None], set[int]] = defaultdict(set)
    for series, levels in system:
        if not series.volume:
            for vo in series.vo, None:
                ends[series.personal, vo].update(level.end for level in levels)
    for series, levels in system:
        if series.volume or series.personal == by_person:
            yield series, levels
            continue
        # A user's record with no group may be about any group's bytes.
        vos = (series.vo, "") if by_person else (series.vo or None,)
        others = sorted(set().union(*(ends[by_person, vo] for vo in vos)))
        yield series, [level for level in levels if not _is_near(level.end, others)]


def _is_near(time: int, times: list[int]) -> bool:
    place = bisect_left(times, time - _SAME_RUN_S)
    return place < len(times) and times[place] <= time + _SAME_RUN_S


def without_overlaps(levels: Iterable[Level]) -> Iterator[tuple[int, Level]]:
    """Each second goes to the first record that covers it. They come in order of end.

    Each part is given with the end of its record.
    """
    covered: list[tuple[int, int]] = []
    for level in levels:
        start, free_until = level.start, level.end
        while covered and covered[-1][1] >= level.start:
            first, last = covered.pop()
            if last < free_until:
                yield level.end, Level(last, free_until, level.sizes)
            start, free_until = min(start, first), first
        if level.start < free_until:
            yield level.end, Level(level.start, free_until, level.sizes)
        covered.append((start, level.end))


class Track:
    """One series within one period."""

    __slots__ = "covered_s", "is_volume", "last", "seconds", "start", "weighted"

    def __init__(self, first: Level, is_volume: bool) -> None:
        self.start, self.last, self.is_volume = first.start, first, is_volume
        self.covered_s = 0
        self.seconds, self.weighted = [0] * len(SIZES), [0] * len(SIZES)

    def add(self, level: Level) -> None:
        self.last, length = level, level.end - level.start
        self.covered_s += length
        for index, size in enumerate(level.sizes):
            if size is not None:
                self.seconds[index] += length
                self.weighted[index] += size * length


def figures(tracks: Sequence[Track]) -> Iterator[tuple[str, int | Fraction]]:
    """What one system's series give to a period, to be added up by name.

    A gap lowers no mean. But a series is empty before it appears and once it has gone.
    """
    start, end = min(each.start for each in tracks), max(each.last.end for each in tracks)
    # cASO lists every volume in every run, so one that a run lacks has been deleted.
    run_s = max((e.last.end - e.last.start for e in tracks if e.is_volume), default=0)
    for track in tracks:
        grace_s = min(run_s, DAY_S) // 2 if track.is_volume else GONE_AFTER_S
        is_gone = end - track.last.end > grace_s
        first = track.start if track.start - start > grace_s else start
        life = Fraction((track.last.end if is_gone else end) - first, end - start)
        for index, name in enumerate(SIZES):
            if (last := track.last.sizes[index]) is not None:
                yield name, 0 if is_gone else last
            if seconds := track.seconds[index]:
                yield f"mean_{name}", round(life * track.weighted[index] / seconds)
        if track.seconds[0]:
            yield "used_byte_days", Fraction(track.weighted[0], DAY_S)
