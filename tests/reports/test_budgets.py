import time

import pytest

from apel.model.times import DAY_S, date_of
from tests.records import pbs

TODAY = int(time.time()) // DAY_S
PRICE = "[price:default]\ncurrency = EUR\ncore_hour = 0.1\n"


def day(offset):
    return str(date_of(TODAY + offset))


def daily(days, group="aurora"):
    """A job that costs 1.00 on each of these days."""
    return "".join(
        pbs(f"{group}{-n}", end=(TODAY + n) * DAY_S + 40_000, wall=36_000, group=group)
        for n in days
    )


def budget(name, amount, *lines):
    return "\n".join([f"[budget:{name}]", f"amount = {amount}", *lines, ""])


def stored(site, log, *sections):
    site.configure(*sections)
    site.run("parse", site.write("log", log))
    return {row["name"]: row for row in site.json("budgets")}


def warned(site):
    findings = site.json("status", status=None)["findings"]
    return [each["text"] for each in findings if each["topic"] == "budget"]


def test_spent_remaining_and_the_day_it_runs_out(site):
    rows = stored(
        site,
        daily(range(-40, 0)) + daily(range(-10, 0), "borealis"),
        PRICE,
        budget("open", 100.5, "where = vo=AURORA"),
        budget("lasts", 100, "where = vo=aurora", f"until = {day(20)}"),
        budget("spent", 35, "where = vo=aurora"),
        budget("young", 20, "where = vo=borealis"),
        budget("past", 100, f"from = {day(-12)}", f"until = {day(-9)}"),
        budget("future", 100, f"from = {day(5)}"),
    )
    names = "spent", "remaining", "per_day", "runs_out"
    assert {name: tuple(map(row.get, names)) for name, row in rows.items()} == {
        "open": (40, 60.5, 1, day(61)),
        "lasts": (40, 60, 1, None),
        "spent": (40, -5, 1, day(-6)),
        "young": (10, 10, 1, day(10)),
        "past": (6, 94, None, None),
        "future": (0, 100, None, None),
    }
    assert list(rows["open"])[:4] == ["name", "amount", "spent", "remaining"]
    assert warned(site) == [
        f"the budget spent ran out on {day(-6)}; see `apel budgets`",
        f"the budget young is 50% spent, and runs out on {day(10)} at the recent rate; "
        "see `apel budgets`",
    ]
    assert "100.50" in site.run("budgets").stdout


@pytest.mark.parametrize(
    ("line", "count"), [("", 1), ("warn_above = 95%", 0), ("warn_above = 0", 0)]
)
def test_an_idle_budget_warns_by_its_share(lite, line, count):
    rows = stored(lite, daily(range(-100, -91)), PRICE, budget("a", 10, line))
    assert (rows["a"]["per_day"], rows["a"]["runs_out"]) == (0, None)
    assert len(warned(lite)) == count


def test_usage_with_no_price_is_not_taken_for_free(lite):
    assert stored(lite, daily([-1]), budget("a", 10))["a"]["spent"] is None
    assert "no price" in lite.run("budgets").stderr


def test_a_slip_in_where_is_named(lite):
    stored(lite, daily([-1]), PRICE, budget("a", 10, "where = vo=aurra"))
    assert "the nearest is aurora" in lite.run("budgets").stderr
    lite.configure(PRICE, budget("a", 10, "where = departmnt=Physics"))
    assert "[budget:a] where: 'departmnt' is no key" in lite.run("budgets", status=2).stderr
    assert "is no key" in warned(lite)[0]
