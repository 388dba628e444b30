"""The pages for those who may see everything: the books' health, and a centre's sites."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from werkzeug.exceptions import Forbidden

from apel.centre import compare
from apel.centre.kinds.batch import Jobs
from apel.db import clusters, received
from apel.db.queries import Selection
from apel.health import history
from apel.health.model import Level
from apel.health.status import STAGES, Status, status
from apel.model.text import counted
from apel.model.times import month_text, time_text
from apel.reports import layout, panels, tables
from apel.reports.figures import MISSING, heading
from apel.reports.kinds import Row
from apel.reports.layout import Cell, Column, Grid, Line, Panel
from apel.reports.request import Request
from apel.reports.sheet import Sheet
from apel.web.visit import Visit

SYNC_COLUMNS = ("site", "month", "submit_host", "counted", "arrived", "state", "remedy")

_MONTHS_SHOWN, _RUNS_SHOWN, _DIFFERENCES_SHOWN = 24, 20, 200
_TIMES = ("month", "started", "last_heard")
_PROSE = ("finding", "problem", "state")


class Brief(NamedTuple):
    """The status in one line."""

    level: str
    text: str
    link: str


def unlimited(visit: Visit) -> None:
    """Findings, runs and counts are about everybody's jobs, and no limit can be put on them."""
    if visit.reader.limit:
        raise Forbidden("this is only for those who may see all usage; ask the administrator")


def read(visit: Visit, *, with_usage: bool = False) -> Status:
    unlimited(visit)
    return status(visit.reader.conn, visit.reader.settings, with_usage=with_usage)


def in_brief(visit: Visit) -> Brief:
    found = visit.reader.memory.recall(("status", visit.minute), lambda: read(visit))
    grave = [each.text for each in found.findings if each.level > Level.OK]
    text = layout.name(grave[0]) if grave else "nothing needs attention"
    text += f", and {len(grave) - 1} more" if len(grave) > 1 else ""
    return Brief(found.level.name, text, visit.links.of("health"))


def findings(found: Status) -> list[Row]:
    return [
        {
            "level": each.level.name if each.level else "NOTE",
            "topic": each.topic,
            "finding": each.text,
        }
        for each in found.findings
    ]


def page(visit: Visit) -> str:
    found = read(visit)
    visit.given.finish()

    def panel(
        id: str, title: str, about: str, rows: Sequence[Row], columns: Sequence[str]
    ) -> Panel:
        link = Cell("CSV", visit.links.of("api/status", table=id, format="csv"))
        grid = _grid(rows, columns) if rows else None
        return Panel(id=id, title=title, about=about, grid=grid, links=[link])

    months, runs = found.months[::-1][:_MONTHS_SHOWN], history.rows(found.runs[:_RUNS_SHOWN])
    return visit.render(
        "page.html",
        "Health",
        about=f"Status: {found.level.name}",
        panels=[
            panel(
                "findings",
                "Findings",
                "The gravest first." if found.findings else "Nothing needs attention.",
                findings(found),
                ("level", "finding"),
            ),
            panel(
                "months",
                "From read to sent",
                "Each month's jobs at each stage."
                if months
                else "No job is stored; run `apel run`.",
                months,
                ("month", *STAGES),
            ),
            panel(
                "runs",
                "Recent runs",
                "The newest first. Times are UTC." if runs else "No run has been noted.",
                runs,
                history.COLUMNS,
            ),
        ],
    )


def comparisons(visit: Visit, days: range) -> list[Row]:
    """Rows of SYNC_COLUMNS."""
    unlimited(visit)
    return [
        {name: getattr(each, name) for name in SYNC_COLUMNS} | {"month": month_text(each.month)}
        for each in compare.compare(visit.reader.conn, days)
    ]


def sites(visit: Visit) -> str:
    days = visit.given.days(visit.usual_days())
    compared = comparisons(visit, days)
    visit.given.finish()
    sheet = Sheet(visit.reader, Request(selection=Selection(days)), visit.links)
    differing = [row for row in compared if row["remedy"]]
    links = [Cell("CSV", visit.links.of("api/sync", Selection(days), format="csv"))]
    found = [panels.breakdown(sheet, "site")] if sheet.days else []
    if states := _states(visit, compared, differing):
        about = "Each site's own count of its jobs, against those that arrived for the same months."
        grid = _grid(states, list(states[0]))
        found.append(Panel(id="sync", title="In step?", about=about, grid=grid, links=links))
    if differing:
        about = "The remedy is for the site to run."
        grid = _grid(differing[-_DIFFERENCES_SHOWN:], SYNC_COLUMNS)
        found.append(Panel(id="differences", title="Differences", about=about, grid=grid))
    notes = [] if states else ["no site has sent anything yet; `apel receive` loads what they send"]
    return visit.render("page.html", "Sites", Selection(days), panels=found, notes=notes)


def _states(visit: Visit, compared: Sequence[Row], differing: Sequence[Row]) -> list[Row]:
    conn, settings = visit.reader.conn, visit.reader.settings
    quiet = compare.quiet_sites(conn, visit.minute * 60, settings.sites_quiet_after_days)
    rows, months, kinds = defaultdict(list), defaultdict(set), defaultdict(list)
    for heard in received.last_heard(conn):
        kinds[heard.cluster_id].append(heard.kind)
    for row in compared:
        rows[row["site"]].append(row)
    for row in differing:
        months[row["site"]].add(row["month"])
    states = []
    for site in sorted(
        (c for c in clusters.by_id(conn).values() if c.remote), key=lambda c: c.site
    ):
        counts = [row for row in rows[site.site] if row["counted"] is not None]
        state = compare.AGREES if counts else compare.NO_COUNT
        arrived = sum(row["arrived"] for row in counts or rows[site.site])
        if kinds[site.id] and Jobs.name not in kinds[site.id] and not rows[site.site]:
            state, arrived = f"{' and '.join(kinds[site.id])} records", None  # they have no counts
        if months[site.site]:
            state = counted(len(months[site.site]), "month differs", "months differ")
        states.append(
            {
                "site": site.site,
                "counted": sum(row["counted"] for row in counts) if counts else None,
                "arrived": arrived,
                "last_heard": time_text(site.heard_at),
                "state": f"{state}; has gone quiet"
                if any(q.site == site.site for q in quiet)
                else state,
            }
        )
    return states


def _grid(rows: Sequence[Row], columns: Sequence[str]) -> Grid:
    def kind(name: str) -> str:
        is_number = any(type(row[name]) in (int, float) for row in rows)
        return "figure" if is_number else "prose" if name in _PROSE else "time"

    def text(name: str, value: Any) -> str:
        if name in _TIMES and value:
            return str(value)[:16].replace("T", " ")
        return MISSING if value is None else tables.cell(name, value)

    lines = [Line([Cell(text(name, row[name])) for name in columns]) for row in rows]
    return Grid([Column(heading(name), kind(name)) for name in columns], lines)
