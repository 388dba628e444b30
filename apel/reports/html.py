"""Usage as one page that has no script, and needs no other file."""

from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from sqlalchemy import Connection

from apel.db import received
from apel.db.queries import Selection
from apel.model.text import counted, printable
from apel.reports import charts, timeline
from apel.reports.charts import Series
from apel.reports.timeline import Timeline
from apel.reports.usage import usage

COLOURS = 8  # any further VOs or sites share one more
TOP = 10
MOST_ROWS = 5000

Rows = list[dict[str, Any]]

_HEADINGS = {"vo": "VO", "vo_group": "VO group", "vo_role": "VO role", "dn": "DN"}


class Breakdown(NamedTuple):
    """Usage by one key."""

    key: str
    rows: Rows  # the largest first, each with its `colour`
    series: list[Series]
    chart: Markup


def page(conn: Connection, by: Sequence[str], selection: Selection) -> str:
    environment = Environment(
        loader=PackageLoader("apel.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "counted": counted, "heading": _heading, "hours": _hours, "name": _name,
        "percent": _percent,
    }  # fmt: skip
    months = usage(conn, ("month",), selection)
    filters = [
        f"{_heading(key)}: {' or '.join(_name(value) for value in values)}"
        for key, values in selection.where.items()
    ]
    return environment.get_template("report.html").render(
        made=_day(datetime.now(UTC)),
        filters=filters,
        has_usage=bool(months),
        **(_Content(conn, selection, months).parts(by) if months else {}),
    )


class _Content:
    def __init__(self, conn: Connection, selection: Selection, months: Rows) -> None:
        self._conn, self._selection = conn, selection
        (self._total,) = self._usage()
        # A site may report no cores at all.
        self._measure = "core_s" if self._total["core_s"] else "wall_s"
        self._unit = "core hours" if self._total["core_s"] else "wall hours"
        self._time = self._timeline(months)
        self._period = self._period_text(months)

    def _usage(self, *keys: str) -> Rows:
        return usage(self._conn, keys, self._selection)

    def _ranked(self, key: str) -> Rows:
        return sorted(self._usage(key), key=lambda row: (-row[self._measure], -row["jobs"]))

    def _timeline(self, months: Rows) -> Timeline:
        monthly = timeline.of_months(months[0]["month"], months[-1]["month"])
        is_short = len(monthly.periods) <= timeline.MOST_DAILY_MONTHS
        days = self._usage("day") if is_short and not received.has_summaries(self._conn) else []
        if days and sum(row["jobs"] for row in days) == self._total["jobs"]:
            return timeline.of_days(days[0]["day"], days[-1]["day"])
        return monthly

    def _period_text(self, months: Rows) -> str:
        if self._selection.is_whole_months:
            ends = [f"{date.fromisoformat(months[n]['month'] + '-01'):%B %Y}" for n in (0, -1)]
        else:
            days = self._usage("day")
            ends = [_day(date.fromisoformat(days[n]["day"])) for n in (0, -1)]
        return " to ".join(dict.fromkeys(ends))

    def parts(self, by: Sequence[str]) -> dict[str, Any]:
        sites, users = self._breakdown("site", charts.abreast), self._ranked("user")
        # A centre is sent DNs, and not always the local names.
        user_key = "user" if any(row["user"] for row in users) else "dn"
        efficiency = self._efficiency()
        benchmarks = self._usage("benchmark")
        return {
            "title": counted(len(sites.rows), "site")
            if len(sites.rows) > 1
            else printable(sites.rows[0]["site"] or ""),
            "period": self._period,
            "total": self._total,
            "measure": self._measure,
            "unit": self._unit,
            "time": self._time,
            "vos": self._breakdown("vo", charts.stacked),
            "sites": sites,
            "efficiency": efficiency,
            "efficiency_chart": charts.percentages(self._time.labels, efficiency),
            "tops": [
                ("users", user_key, users if user_key == "user" else self._ranked("dn")),
                ("queues", "queue", self._ranked("queue")),
            ],
            "top": TOP,
            "by": by,
            "asked": self._usage(*by),
            "most_rows": MOST_ROWS,
            "benchmarks": [row["benchmark"] for row in benchmarks if row["benchmark"]],
            "coreless_jobs": sum(row["jobs"] for row in self._usage("cores") if not row["cores"]),
        }

    def _breakdown(self, key: str, draw: Callable[..., Markup]) -> Breakdown:
        ranked = self._ranked(key)
        named = len(ranked) if len(ranked) <= COLOURS + 1 else COLOURS
        colours = {row[key]: min(rank, COLOURS) for rank, row in enumerate(ranked)}
        names = [_name(row[key]) for row in ranked[:named]]
        names += [f"{len(ranked) - named:,} others"] if named < len(ranked) else []
        rows = self._usage(self._time.key, key)
        series = [
            Series(
                name, n, self._time.sums([r for r in rows if colours[r[key]] == n], self._measure)
            )
            for n, name in enumerate(names)
        ]
        in_hours = [
            each._replace(values=[value and value / 3600 for value in each.values])
            for each in series
        ]
        return Breakdown(
            key,
            [row | {"colour": colours[row[key]]} for row in ranked],
            series,
            draw(self._time.labels, in_hours, self._unit),
        )

    def _efficiency(self) -> Series:
        rows = [
            row | {"used_s": (row["efficiency"] or 0) * row["core_s"]}
            for row in self._usage(self._time.key)
        ]
        pairs = zip(self._time.sums(rows, "used_s"), self._time.sums(rows, "core_s"), strict=True)
        values = [100 * (used or 0) / held if held else None for used, held in pairs]
        return Series("CPU efficiency", 0, values)


def _day(when: date) -> str:
    return f"{when.day} {when:%B %Y}"


def _heading(key: str) -> str:
    return _HEADINGS.get(key) or key.replace("_", " ").capitalize()


def _name(value: Any) -> str:
    return "(none)" if value in (None, "") else printable(str(value))


def _hours(seconds: float | None) -> str:
    if seconds is None:
        return "\N{EN DASH}"
    if 0 < seconds < 18:
        return "<0.01"
    return f"{seconds / 3600:,.{2 if 0 < seconds < 36_000 else 0}f}"


def _percent(share: float | None) -> str:
    if share is None:
        return "\N{EN DASH}"
    return "<1%" if 0 < share < 0.005 else f"{share:,.0%}"
