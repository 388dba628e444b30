"""Cost against budgets: what is spent, and when each runs out."""

import math
from collections.abc import Iterator, Sequence
from decimal import Decimal

from apel.db import erased
from apel.db.measures import MONEY, SHARE
from apel.db.queries import Selection
from apel.model.benchmarks import exact
from apel.model.errors import ConfigError
from apel.model.periods import overlap, parse_period, today
from apel.model.times import date_of
from apel.policy.model import FOREVER
from apel.reports import selecting
from apel.reports.figures import Figure, Shown, Units, shown
from apel.reports.kinds import JOBS, Row
from apel.reports.matching import matched
from apel.reports.reader import Reader
from apel.settings.budgets import Budget

COLUMNS = (
    "name", "amount", "spent", "remaining", "fraction", "per_day", "runs_out", "from", "until",
    "where",
)  # fmt: skip
FIGURES = (
    Figure("amount", MONEY, "The budget"),
    Figure("spent", MONEY, "The cost of the jobs that ended in its period"),
    Figure("remaining", MONEY, "The amount less that"),
    Figure("fraction", SHARE, "Spent over the amount"),
    Figure("per_day", MONEY, "The mean cost of the last 30 days"),
)
RECENT_DAYS = 30
NOTICE_DAYS = 14  # before it runs out


def figures() -> dict[str, Shown]:
    """How a table shows FIGURES."""
    return {each.name: shown(each, Units()) for each in FIGURES}


def budgets(reader: Reader) -> list[Row]:
    """Rows of COLUMNS, for each budget of whose usage the reader may see all.

    Raises ConfigError for a `where` that names no key.
    """
    return [row for budget in reader.settings.budgets if (row := _row(reader, budget))]


def notes(reader: Reader) -> Iterator[str]:
    """Why `spent` may be too low."""
    for budget in reader.settings.budgets:
        selection, unknown = _selection(reader, budget)
        found = reader.notes((), selection, ("cost",))
        if _cost(reader, selection) is None:
            found = ["its usage has no price; add [price:NAME], and run `apel policy apply`"]
        yield from (f"[budget:{budget.name}]: {note}" for note in [*unknown, *found])


def warnings(reader: Reader) -> Iterator[str]:
    """A line for each budget in force that is spent or nearly so, or cannot be worked out."""
    soon = str(date_of(today() + NOTICE_DAYS))
    for budget in reader.settings.budgets:
        try:
            row = _row(reader, budget) if budget.warn_above and today() in budget.days else None
        except ConfigError as error:
            yield str(error)
            continue
        if not row or row["spent"] is None:
            continue
        name, day = f"the budget {budget.name}", row["runs_out"]
        if row["remaining"] <= 0:
            yield f"{name} ran out on {day}; see `apel budgets`"
        elif row["fraction"] >= budget.warn_above or (day and day <= soon):
            outlook = f", and runs out on {day} at the recent rate" if day else ""
            share = min(round(row["fraction"] * 100), 99)
            yield f"{name} is {share}% spent{outlook}; see `apel budgets`"


def _selection(reader: Reader, budget: Budget) -> tuple[Selection, list[str]]:
    try:
        conditions = list(map(selecting.condition, budget.where))
        for key, _ in conditions:
            selecting.one_of(key, JOBS.keys, "key")
            if key in selecting.PERIOD_KEYS:
                raise ValueError("give a period as `from` and `until`")
    except ValueError as error:
        raise ConfigError(f"[budget:{budget.name}] where: {error}") from None
    names = erased.known(reader.conn)  # what was spent under an erased name stays spent
    conditions = [
        (key, names.field("department" if key.startswith("department") else key, value))
        for key, value in conditions
    ]
    selection = selecting.selection(overlap(budget.days, selecting.ALWAYS), conditions)
    return matched(reader, selection, every_case=True)


def _row(reader: Reader, budget: Budget) -> Row | None:
    selection = _selection(reader, budget)[0]
    if not reader.sees_all_of(selection.where):
        return None
    days = budget.days
    row: Row = dict.fromkeys(COLUMNS) | {
        "name": budget.name,
        "amount": float(budget.amount),
        "from": str(date_of(days.start)) if days.start else None,
        "until": str(date_of(days[-1])) if days.stop < FOREVER else None,
        "where": ", ".join(budget.where) or None,
    }
    if (spent := _cost(reader, selection)) is None:
        return row
    remaining, rate = budget.amount - spent, _per_day(reader, selection)
    if remaining <= 0:
        last = _day_reached(reader, selection, budget.amount)
    else:
        last = today() + math.ceil(remaining / rate) if rate else FOREVER
    return row | {
        "spent": float(spent),
        "remaining": float(remaining),
        "fraction": round(float(spent / budget.amount), 4),
        "per_day": None if rate is None else round(float(rate), 6),
        "runs_out": str(date_of(last)) if last in selection.days else None,
    }


def _costs(reader: Reader, keys: Sequence[str], selection: Selection) -> list[Row]:
    return reader.usage(keys, selection, ("cost",))


def _cost(reader: Reader, selection: Selection) -> Decimal | None:
    """0 where there is no usage, and None where none of it has a price."""
    rows = _costs(reader, (), selection)
    if not rows:
        return Decimal()
    return None if rows[0]["cost"] is None else exact(rows[0]["cost"])


def _per_day(reader: Reader, selection: Selection) -> Decimal | None:
    """Over whole days, and none from before the budget or its first job."""
    if today() not in selection.days or not (span := reader.span(selection)):
        return None
    recent = overlap(selection.days, range(today() - RECENT_DAYS, today()))
    if span.start + 31 > recent.start:
        first = _costs(reader, ("day",), selection)[:1]
        recent = overlap(recent, parse_period(f"{first[0]['day']}..8000")) if first else recent
    cost = _cost(reader, Selection(recent, selection.where)) if recent else None
    return None if cost is None else cost / len(recent)


def _day_reached(reader: Reader, selection: Selection, amount: Decimal) -> int:
    """The month is found first, as monthly totals are far fewer."""
    days = selection.days
    for key in "month", "day":
        for row in _costs(reader, (key,), Selection(days, selection.where)):
            reached, cost = parse_period(row[key]), exact(row["cost"] or 0)
            if cost >= amount:
                break
            amount -= cost
        days = overlap(days, reached)
    return days.start
