"""Work and storage against pledges: by month, and for each pledge year so far."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from apel.db import queries, state
from apel.db.queries import Selection
from apel.model.periods import months_in, overlap, parse_period, seconds_so_far, today
from apel.model.times import DAY_S, add_months, days_of, month_of, month_text
from apel.reports.figures import WORK, Figure, Shown, Units, shown
from apel.reports.kinds import JOBS, STORAGE, Row
from apel.reports.matching import matched
from apel.reports.reader import Reader, Where
from apel.reports.selecting import ALWAYS
from apel.settings.links import Publishing
from apel.settings.targets import Pledge
from apel.totals.usage import Usage
from apel.unloader.choice import is_wanted, why_held

_LEVELS = ("used_bytes", "mean_used_bytes", "allocated_bytes")
COLUMNS = (
    "vo", "month", "pledged_s", "delivered_s", "fraction", "pledge", "site", "cluster", "centre_s",
    "centre_fraction", "year", "year_pledged_s", "year_delivered_s", "year_fraction",
    "no_benchmark_core_s", "media", "pledged_bytes", *_LEVELS,
)  # fmt: skip
FRACTION = Figure("fraction", "share", "Delivered over pledged")
_OF_WORK = (
    Figure("pledged_s", "s", "The pledge times the hours, so far"),
    Figure("delivered_s", "s", "Work, on the days when it ran"),
    FRACTION,
    Figure("centre_s", "s", "Published work, in the month when its jobs ended"),
    Figure("centre_fraction", "share", "That over pledged"),
)
_OF_STORAGE = (
    Figure("pledged_bytes", "bytes", "The pledge"),
    STORAGE.measures["mean_used_bytes"],
    FRACTION,
    STORAGE.measures["used_bytes"],
    STORAGE.measures["allocated_bytes"],
)
_SETTLING_DAYS = 14  # jobs count when they have ended, so a new pledge always starts behind


class Month(NamedTuple):
    """One pledge in one month."""

    pledge: Pledge
    row: Row  # of COLUMNS
    seconds: float  # for which the pledge has held
    delivered: float | None  # times seconds, as work is
    is_measured: bool  # if not, it is left out of its year


class Year(NamedTuple):
    """Some months of one pledge year, of pledges that follow each other."""

    months: Sequence[Month]

    @property
    def pledge(self) -> Pledge:
        return self.months[-1].pledge

    @property
    def rows(self) -> list[Row]:
        return [month.row for month in self.months]

    @property
    def number(self) -> int:
        return int(self.months[-1].row["year"])

    @property
    def figures(self) -> dict[str, Shown]:
        """Those of a table."""
        return {
            f.name: shown(f, Units()) for f in (_OF_STORAGE if self.pledge.storage else _OF_WORK)
        }

    @property
    def so_far(self) -> Row:
        """Those figures, from the year's start to the last of these months."""
        return {name: self.months[-1].row.get(f"year_{name}") for name in self.figures}

    def fractions(self) -> dict[str, float | None]:
        """By month. Two pledges can share one."""
        months = groupby(self.months, lambda month: month.row["month"])
        return {text: _fraction(list(own)) for text, own in months}


def years(
    reader: Reader, days: range = ALWAYS, vos: Sequence[str] = (), year: int | None = None
) -> list[Year]:
    """With each month that has begun and has one of the days, of pledges that the reader may see.

    A pledge with no `from` starts with the first month that has any usage.
    """
    wanted = [
        pledge
        for pledge in reader.settings.pledges
        if (not vos or pledge.vo.lower() in map(str.lower, vos)) and overlap(_reach(pledge), days)
    ]
    wanted.sort(key=lambda pledge: (pledge.subject, pledge.days.start))
    every = (month for pledge in wanted for month in _months(reader, pledge))
    found = []
    for (_, number), grouped in groupby(every, lambda m: (m.pledge.subject, m.row["year"])):
        months = _with_sums(list(grouped))
        months = [each for each in months if overlap(parse_period(each.row["month"]), days)]
        found += [Year(months)] if months and year in (None, number) else []
    return found


def rows(found: Iterable[Year]) -> list[Row]:
    return [row for year in found for row in year.rows]


def notes(reader: Reader, found: Sequence[Year]) -> list[str]:
    said = []
    for pledge in dict.fromkeys(month.pledge for year in found for month in year.months):
        said += [f"[pledge:{pledge.name}]: {note}" for note in _selection(reader, pledge)[1]]
        own = (row for row in rows(found) if row["pledge"] == pledge.name)
        if unrated := sum(row["no_benchmark_core_s"] or 0 for row in own):
            said.append(
                f"{unrated / 3600:,.0f} core hours of {pledge.vo} have no benchmark, and are not "
                "counted as work; see `apel hosts`"
            )
    for month in (month for year in found for month in year.months):
        if not (month.is_measured or month.pledge.storage):
            said.append(
                f"[pledge:{month.pledge.name}] has only a part of {month.row['month']}, and "
                "summaries have no days; its year leaves that month out"
            )
    return said


def falling_behind(reader: Reader) -> Iterator[str]:
    """A line for each pledge in force whose year so far is under its `warn_below`."""
    now = today()
    for year in years(reader, range(now, now + 1)):
        pledge, row = next(
            ((m.pledge, m.row) for m in year.months if now in m.pledge.days), (None, {})
        )
        if not pledge or row["year_fraction"] is None or row["year_s"] < _SETTLING_DAYS * DAY_S:
            continue
        if row["year_fraction"] < pledge.warn_below:
            yield (
                f"{pledge.title} has had {row['year_fraction'] * 100:.0f}% of its pledge in the "
                f"pledge year {year.number} so far; see `apel pledges`"
            )


def _reach(pledge: Pledge) -> range:
    """The days whose pledge year it can be a part of."""
    return range(pledge.days.start - 31, pledge.days.stop + 366)


def _selection(reader: Reader, pledge: Pledge) -> tuple[Selection, list[str]]:
    kind = STORAGE if pledge.storage else JOBS
    return matched(reader, Selection(where=pledge.where), kind, every_case=True)


def _months(reader: Reader, pledge: Pledge) -> Iterator[Month]:
    where, now = _selection(reader, pledge)[0].where, time.time()
    if not reader.sees_all_of(where):
        return
    everybody, kind = reader.unlimited(), STORAGE if pledge.storage else JOBS
    this_month = days_of(month_of(today()))
    start = pledge.days.start or (everybody.span(Selection(), kind, True) or this_month).start
    days = range(start, min(pledge.days.stop, this_month.stop))
    if not days or start > today():
        return
    measured = (_storage if pledge.storage else _work)(reader, Selection(days, where))
    for month in months_in(days):
        seconds = seconds_so_far(overlap(days_of(month), days), now)
        row: Row = dict.fromkeys(COLUMNS) | {key: values[0] for key, values in pledge.where.items()}
        row |= {"month": month_text(month), "pledge": pledge.name, **measured.get(month, {})}
        row["year"] = add_months(month, 1 - pledge.year_starts) // 100
        if pledge.storage:
            row["pledged_bytes"], mean = round(pledge.value), row["mean_used_bytes"]
            delivered = None if mean is None else mean * seconds
        else:
            row["pledged_s"] = round(pledge.value * seconds)
            row["centre_fraction"] = _share(row["centre_s"], row["pledged_s"])
            delivered = row["delivered_s"]
        is_measured = delivered is not None if pledge.storage else month in measured
        found = Month(pledge, row, seconds, delivered, is_measured)
        row["fraction"] = _fraction([found])
        yield found


def _storage(reader: Reader, selection: Selection) -> dict[int, Row]:
    found = reader.usage(("month",), selection, _LEVELS, kind=STORAGE)
    return {month_of(parse_period(row["month"]).start): row for row in found}


def _work(reader: Reader, selection: Selection) -> dict[int, Row]:
    """Summaries have no days. So whole months are read apart, and a part of one may be unknown."""
    days, months = selection.days, months_in(selection.days)
    ends = {days_of(month) for month in (months[0], months[-1])}
    cut = [month for month in ends if overlap(month, days) != month]
    whole = [month for month in map(days_of, months) if month not in cut]
    parts = [range(whole[0].start, whole[-1].stop)] if whole else []
    parts += [overlap(each, days) for each in cut if _has_days(reader, each, selection.where)]
    found = (_work_in(reader, Selection(part, selection.where)) for part in parts)
    return {month: row for each in found for month, row in each.items()}


def _has_days(reader: Reader, month: range, where: Where) -> bool:
    """Whether all of this usage in a month is known by day."""

    def jobs(key: str) -> int:
        return sum(row["jobs"] for row in reader.usage((key,), Selection(month, where), ("jobs",)))

    return not reader.has_summaries() or jobs("day") == jobs("month")


def _work_in(reader: Reader, selection: Selection) -> dict[int, Row]:
    work = defaultdict(list)
    for row in reader.usage(("month", "benchmark"), selection, (WORK, "core_s"), spread=True):
        work[row["month"]].append(row)
    published = reader.memory.recall(
        ("published", repr(selection)), lambda: _published(reader, selection)
    )
    return {
        month: {
            "delivered_s": _known(row[WORK] for row in own),
            "centre_s": published.get(month, 0),
            "no_benchmark_core_s": sum(row["core_s"] or 0 for row in own if row[WORK] is None),
        }
        for month, own in ((each, work[month_text(each)]) for each in months_in(selection.days))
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
    return {month: Usage(own).whole(WORK) or 0 for month, own in months.items()}


def _with_sums(months: list[Month]) -> list[Month]:
    """Give each row the figures of its year so far."""
    for count, month in enumerate(months, 1):
        so_far = [each for each in months[:count] if each.is_measured]
        month.row.update(year_fraction=_fraction(so_far), year_s=sum(m.seconds for m in so_far))
        if not month.pledge.storage:
            month.row["year_pledged_s"] = sum(each.row["pledged_s"] for each in so_far)
            month.row["year_delivered_s"] = _known(each.delivered for each in so_far)
    return months


def _fraction(months: Sequence[Month]) -> float | None:
    counting = [each for each in months if each.is_measured]
    pledged = sum(each.pledge.value * each.seconds for each in counting)
    return _share(_known(each.delivered for each in counting), pledged)


def _known(amounts: Iterable[float | None]) -> float | None:
    """The sum of those that are known. None if all that there was is unknown."""
    listed = list(amounts)
    return sum(filter(None, listed)) or (None if None in listed else 0)


def _share(part: float | None, whole: float) -> float | None:
    return round(part / whole, 4) if whole and part is not None else None
