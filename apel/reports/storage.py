"""Storage, grouped by any keys. It is a level: places add up, and times never do."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any

from sqlalchemy import Connection

from apel.db import storage
from apel.db.queries import Selection
from apel.model import storage_levels as levels
from apel.model.storage_levels import Level, Series, Track
from apel.model.text import listed
from apel.model.times import DAY_S, date_of, days_of, first_day, month_of, month_text, time_text
from apel.reports.cloud import Standing
from apel.reports.figures import Figure

KEYS = (
    "site", "year", "month", "day", "vo", "vo_group", "vo_role", "user", "group", "dn", "system",
    "share", "media", "storage_class", "path",
)  # fmt: skip
MEASURES = {
    each.name: each
    for each in (
        Standing("used_bytes", "bytes", "Space used by all copies, as last measured"),
        Standing("mean_used_bytes", "bytes", "Its mean over the time that was measured"),
        Standing("allocated_bytes", "bytes", "Space allocated, as last measured"),
        Standing("mean_allocated_bytes", "bytes", "Its mean over the time that was measured"),
        Standing("logical_bytes", "bytes", "The size of the files, each once, as last measured"),
        Standing("files", "count", "Files, as last measured"),
        Figure("used_byte_days", "byte days", "Space used times the days that were measured"),
        Standing("measured_days", "days", "How much of the period the longest series covers"),
    )
}
FIGURES = tuple(MEASURES)
BRIEF = ("used_bytes", "mean_used_bytes", "allocated_bytes", "measured_days")
MAIN = "used_bytes"

_TIMES = ("day", "month", "year")  # the finest first
_PLACES = ("share", "media", "storage_class")
_GAP_S = 2 * DAY_S

Key = tuple[Any, ...]


def usage(
    conn: Connection,
    keys: Sequence[str],
    selection: Selection,
    figures: Sequence[str] = FIGURES,
    spread: bool = False,
) -> list[dict[str, Any]]:
    """Each row has the keys and the figures. What is missing is None."""
    sums: dict[Key, dict[str, Any]] = defaultdict(dict)
    for system in _systems(conn, keys, selection):
        for key, tracks in _tracks(system, keys, selection).items():
            found = sums[key]
            for name, value in levels.figures(tracks):
                found[name] = found.get(name, 0) + value
            days = round(max(each.covered_s for each in tracks) / DAY_S, 2)
            found["measured_days"] = max(days, found.get("measured_days", 0))
    for found in sums.values():
        if "used_byte_days" in found:
            found["used_byte_days"] = round(found["used_byte_days"])
    return [
        {key: value or None for key, value in zip(keys, values, strict=True)}
        | {name: sums[values].get(name) for name in figures}
        for values in sorted(sums)
    ]


def _systems(
    conn: Connection, keys: Sequence[str], selection: Selection
) -> Iterator[list[list[tuple[Series, Level]]]]:
    """For each system: the selected series, in which each byte and each second is once."""
    where, named = selection.where, {*keys, *selection.where}
    # Which records repeat others can be told only from all of a system's.
    early = {key: where[key] for key in ("site", "system") if key in where}
    seconds = range(selection.days.start * DAY_S, selection.days.stop * DAY_S)
    for system in storage.systems(conn, early, seconds):
        system = list(levels.one_view(system, by_person=bool(named & {"user", "dn"})))
        lines = defaultdict(list)
        for series, own in levels.less_details(system, with_extras=named.isdisjoint(_PLACES)):
            if own and all(getattr(series, key) in values for key, values in where.items()):
                lines[series.line].append((series, own))
        yield [_line(parts) for parts in lines.values()]


def _line(parts: list[levels.Measured]) -> list[tuple[Series, Level]]:
    by_end = {level.end: (series, level) for series, own in parts for level in own}
    in_order = sorted((level for _, level in by_end.values()), key=attrgetter("end"))
    found = [(by_end[end][0], part) for end, part in levels.without_overlaps(in_order)]
    return sorted(found, key=lambda pair: pair[1].start)


def _tracks(
    system: list[list[tuple[Series, Level]]], keys: Sequence[str], selection: Selection
) -> dict[Key, list[Track]]:
    finest = next((key for key in _TIMES if key in keys), "")
    by_key: defaultdict[Key, list[Track]] = defaultdict(list)
    for line in system:
        tracks: dict[Key, Track] = {}
        known: dict[tuple[int, int], Track] = {}
        for series, level in line:
            for day, part in _cut(level, finest, selection.days):
                if not (track := known.get((series.id, day))):
                    key = tuple(_value(name, series, day) for name in keys)
                    track = tracks.setdefault(key, Track(part, bool(series.volume)))
                    known[series.id, day] = track
                track.add(part)
        for key, track in tracks.items():
            by_key[key].append(track)
    return by_key


def _cut(level: Level, unit: str, within: range) -> Iterator[tuple[int, Level]]:
    """Its parts in each day, month or year, each with the first day of that."""
    time, end = max(level.start, within.start * DAY_S), min(level.end, within.stop * DAY_S)
    while time < end:
        day, month = time // DAY_S, month_of(time // DAY_S)
        if unit == "year":
            days = range(first_day(month // 100 * 100 + 1), days_of(month // 100 * 100 + 12).stop)
        else:
            days = range(day, day + 1) if unit == "day" else days_of(month) if unit else within
        start, time = time, min(end, days.stop * DAY_S)
        yield days.start, Level(start, time, level.sizes)


def _value(key: str, series: Series, day: int) -> Any:
    if key in ("month", "year"):
        return month_text(month_of(day)) if key == "month" else str(month_of(day) // 100)
    return date_of(day).isoformat() if key == "day" else getattr(series, key)


def notes(
    conn: Connection,
    keys: Sequence[str],
    selection: Selection,
    figures: Sequence[str] = FIGURES,
    spread: bool = False,
) -> list[str]:
    """Where a system sent nothing for days on end, or has stopped."""
    gaps: Counter[str] = Counter()
    ends: dict[str, int] = {}
    for system in _systems(conn, keys, selection):
        covered = sorted({(level.start, level.end) for line in system for _, level in line})
        if not covered:
            continue
        last, series = covered[0][0], system[0][0][0]
        for start, end in covered:
            if start - last >= _GAP_S:
                gaps[f"{series.system} from {time_text(last)}"] = start - last
            last = max(last, end)
        ends[f"{series.system} at {series.site} since {time_text(last)}"] = last
    named = [f"{place} for {seconds // DAY_S} days" for place, seconds in gaps.most_common()]
    said = [f"means leave out gaps in the records: {listed(named, 3)}"] if named else []
    long_ago = max(ends.values(), default=0) - levels.GONE_AFTER_S
    if silent := [place for place, last in ends.items() if last < long_ago]:
        said.append(
            "a system that has stopped reporting still counts at its last level in any row whose "
            f"period it was in, even if it has been replaced: {listed(silent, 3)}"
        )
    return said
