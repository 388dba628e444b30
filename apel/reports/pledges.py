"""Work against pledges: by month, and for each pledge year so far."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from apel.db import queries, state
from apel.db.queries import Selection
from apel.model.periods import months_in, overlap, parse_period, seconds_so_far, today
from apel.model.times import DAY_S, add_months, days_of, month_of, month_text
from apel.reports.figures import WORK, Figure, Shown, Units, shown
from apel.reports.kinds import Row
from apel.reports.matching import matched
from apel.reports.reader import Reader
from apel.reports.selecting import ALWAYS
from apel.settings.links import Publishing
from apel.settings.targets import Pledge
from apel.totals.usage import Usage
from apel.unloader.choice import is_wanted, why_held

COLUMNS = (
    "vo", "month", "pledged_s", "delivered_s", "fraction", "pledge", "site", "cluster", "centre_s",
    "centre_fraction", "year", "year_pledged_s", "year_delivered_s", "year_fraction",
    "no_benchmark_core_s",
)  # fmt: skip
FIGURES = (
    Figure("pledged_s", "s", "The pledge times the hours, so far"),
    Figure("delivered_s", "s", "Work, on the days when it ran"),
    Figure("fraction", "share", "Delivered over pledged"),
    Figure("centre_s", "s", "Published work, in the month when its jobs ended"),
    Figure("centre_fraction", "share", "That over pledged"),
)
OF_A_YEAR = ("pledged_s", "delivered_s", "fraction")  # each also has a column year_NAME

_SETTLING_DAYS = 14  # jobs count when they have ended, so a new pledge always starts behind


def figures() -> dict[str, Shown]:
    """How a table shows FIGURES."""
    return {each.name: shown(each, Units()) for each in FIGURES}


def pledges(reader: Reader, days: range = ALWAYS, vos: Sequence[str] = ()) -> list[Row]:
    """Rows of COLUMNS, for each pledge and each month that has begun and has one of the days.

    A pledge with no `from` starts with the first month that has any usage.
    """
    wanted = [
        pledge
        for pledge in reader.settings.pledges
        if not vos or pledge.vo.lower() in map(str.lower, vos)
    ]
    wanted.sort(key=lambda pledge: (pledge.subject, pledge.days.start))
    rows = []
    for _, successive in groupby(wanted, lambda pledge: pledge.subject):
        rows += _with_years([row for each in successive for row in _months(reader, each)])
    return [row for row in rows if overlap(parse_period(row["month"]), days)]


def years(rows: Sequence[Row]) -> list[Row]:
    """The last of these rows in each pledge year, which has the year so far."""
    return list({(_subject(row), row["year"]): row for row in rows}.values())


def by_month(rows: Sequence[Row]) -> dict[str, float | None]:
    """The fraction in each month, of pledges that follow each other and so can share a month."""
    months = ((month, list(own)) for month, own in groupby(rows, lambda row: row["month"]))
    return {
        month: _share(_known(row["delivered_s"] for row in own), sum(r["pledged_s"] for r in own))
        for month, own in months
    }


def title(row: Row) -> str:
    """The VO, with the place if the pledge is for one."""
    return " at ".join(filter(None, (row["vo"], row["cluster"] or row["site"])))


def notes(reader: Reader, rows: Sequence[Row]) -> list[str]:
    found = []
    for pledge in reader.settings.pledges:
        own = [row for row in rows if row["pledge"] == pledge.name]
        if own and not reader.limit:
            found += [f"[pledge:{pledge.name}]: {note}" for note in _selection(reader, pledge)[1]]
        if unrated := sum(row["no_benchmark_core_s"] for row in own):
            found.append(
                f"{unrated / 3600:,.0f} core hours of {pledge.vo} have no benchmark, and are not "
                "counted as work; see `apel hosts`"
            )
    return found


def falling_behind(reader: Reader) -> Iterator[str]:
    """A line for each pledge in force whose year so far is under its `warn_below`."""
    now = today()
    current = {each.name: each for each in reader.settings.pledges if now in each.days}
    for row in pledges(reader, range(now, now + 1)) if current else ():
        pledge, share = current.get(row["pledge"]), row["year_fraction"]
        if not pledge or share is None or share >= pledge.warn_below:
            continue
        if row["year_pledged_s"] >= pledge.value * _SETTLING_DAYS * DAY_S:
            yield (
                f"{title(row)} has had {int(share * 100)}% of its pledge in the pledge year "
                f"{row['year']} so far; see `apel pledges`"
            )


def _selection(reader: Reader, pledge: Pledge) -> tuple[Selection, list[str]]:
    scope = {"vo": pledge.vo, "site": pledge.site, "cluster": pledge.cluster}
    where = {key: [value] for key, value in scope.items() if value}
    return matched(reader, Selection(where=where), every_case=True)


def _months(reader: Reader, pledge: Pledge) -> Iterator[Row]:
    where, now = _selection(reader, pledge)[0].where, time.time()
    if not reader.sees_all_of(where):
        return
    everybody = Reader(reader.conn, reader.settings, memory=reader.memory)
    this_month = days_of(month_of(today()))
    start = pledge.days.start or (everybody.span(Selection(), spread=True) or this_month).start
    days = range(start, min(pledge.days.stop, this_month.stop))
    if not days or start > today():
        return
    selection = Selection(days, where)
    work: defaultdict[str, list[Row]] = defaultdict(list)
    for row in reader.usage(("month", "benchmark"), selection, (WORK, "core_s"), spread=True):
        work[row["month"]].append(row)
    published = reader.memory.recall(
        ("published", repr(selection), reader.settings.publishing),
        lambda: _published(reader, selection),
    )
    for month in months_in(days):
        rows = work[month_text(month)]
        pledged = round(pledge.value * seconds_so_far(overlap(days_of(month), days), now))
        delivered = _known(row[WORK] for row in rows)
        yield {
            "vo": pledge.vo,
            "month": month_text(month),
            "pledged_s": pledged,
            "delivered_s": delivered,
            "fraction": _share(delivered, pledged),
            "pledge": pledge.name,
            "site": pledge.site or None,
            "cluster": pledge.cluster or None,
            "centre_s": published.get(month, 0),
            "centre_fraction": _share(published.get(month, 0), pledged),
            "year": add_months(month, 1 - pledge.year_starts) // 100,
            "no_benchmark_core_s": sum(row["core_s"] or 0 for row in rows if row[WORK] is None),
        }


def _published(reader: Reader, selection: Selection) -> dict[int, int]:
    """Work as a centre makes it from messages: by month of ending, and with the cores they say."""
    last = None if reader.settings.send else state.get(reader.conn, state.PUBLISHING)
    options = Publishing(**last["options"]) if last else reader.settings.publishing
    keys = "month", "site", "cluster", "vo", "infrastructure", "publish", "parallel"
    months = defaultdict(list)
    for row in queries.totals(reader.conn, keys, selection, (WORK, "normalised_wall_s")):
        month = row.month if selection.is_whole_months else month_of(row.day)
        is_sent = is_wanted(row, options) and not why_held(row) and month >= options.first_month
        if is_sent and row.parallel:
            months[month].append(row)
    return {month: Usage(rows).whole(WORK) or 0 for month, rows in months.items()}


def _with_years(rows: list[Row]) -> list[Row]:
    for _, year in groupby(rows, lambda row: row["year"]):
        pledged, delivered = 0, []
        for row in year:
            pledged += row["pledged_s"]
            delivered.append(row["delivered_s"])
            known = _known(delivered)
            row |= {"year_pledged_s": pledged, "year_delivered_s": known}
            row["year_fraction"] = _share(known, pledged)
    return rows


def _known(amounts: Iterable[int | None]) -> int | None:
    """The sum of the work that has a benchmark. None if there was usage, and none has one."""
    listed = list(amounts)
    return sum(filter(None, listed)) or (None if None in listed else 0)


def _subject(row: Row) -> tuple[str, ...]:
    return tuple((row[key] or "").lower() for key in ("vo", "site", "cluster"))


def _share(part: int | None, whole: int) -> float | None:
    return round(part / whole, 4) if whole and part is not None else None
