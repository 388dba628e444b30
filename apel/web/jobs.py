"""The list of single jobs, and the page of one."""

from dataclasses import replace
from typing import Any

from werkzeug.exceptions import NotFound

from apel.db.measures import MEASURES
from apel.reports import jobs, layout
from apel.reports.answer import Answer
from apel.reports.figures import WORK, heading, span_text
from apel.reports.kinds import Row
from apel.reports.layout import Cell, Panel, Tile
from apel.reports.request import Request
from apel.reports.selecting import ALWAYS
from apel.reports.sheet import Sheet
from apel.web.visit import Visit

PAGE_ROWS, MOST_ROWS = 100, 1000

_MOST_RUNS = 50
_FIGURES = ("core_s", "efficiency")
_TILES = ("wall_s", "core_s", WORK, "efficiency", "wait_s", "cost")
_SPANS = ("wall_s", "wait_s", "requested_wall_s")
_STORY = {
    "read_from": "Read from",
    "rule": "What decided the VO",
    "rated_by": "Benchmark and multipliers",
    "published": "Published",
}
_HEADINGS = {
    "rss_kib": "Peak memory", "vmem_kib": "Peak virtual memory",
    "requested_kib": "Requested memory",
    "requested_wall_s": "Requested wall time", "wall_s": "Wall time", "wait_s": "Wait",
    "energy_j": "Logged energy (J)", "gpus": "GPUs",
}  # fmt: skip


def listing(visit: Visit) -> str:
    given, links = visit.given, visit.links
    selection = given.selection(ALWAYS if given.text("job") else visit.usual_days(months=1))
    search = given.search(selection, MOST_ROWS)
    given.finish()
    size, figures = search.limit or PAGE_ROWS, list(filter(None, (*_FIGURES, search.sort)))
    search = replace(search, columns=figures, explain=False, limit=size + 1)
    found, notes = jobs.find(visit.reader, search)
    rows = list(found)
    kept: dict[str, Any] = {"job": search.job, "host": search.hosts, "sort": search.sort}
    kept |= {"parts": search.parts, "no_blah": search.no_blah}
    pages = {"Previous": max(search.offset - size, 0)} if search.offset else {}
    pages |= {"Next": search.offset + size} if len(rows) > size else {}
    limit = size != PAGE_ROWS and size
    more = [
        Cell(t, links.of("jobs", selection, **kept, offset=n, limit=limit))
        for t, n in pages.items()
    ]
    keys = "job", *["part"] * search.parts, links.person_key, "vo", "queue", "ended", "outcome"
    shown = {name: visit.reader.shown(name) for name in figures}
    order = f"by {shown[search.sort].in_a_sentence}" if search.sort else "in order of ending"
    panel = Panel(
        id="jobs",
        title=f"Jobs {search.offset + 1:,} to {search.offset + len(rows[:size]):,}",
        about=f"Listed {order}. Times are UTC.",
        grid=Sheet(visit.reader, Request(), links).grid(
            Request(), Answer(keys=keys, figures=shown, rows=rows[:size])
        ),
        links=[*more, Cell("CSV", links.of("api/jobs", selection, **kept, format="csv"))],
    )
    return visit.render(
        "jobs.html",
        "Jobs",
        selection,
        kept=kept,
        notes=notes or ([] if rows else jobs.why_missing(visit.reader, search)),
        panels=[panel] if rows else [],
        search=search,
        period=given.text("period"),
        orders={name: visit.reader.shown(name).heading for name in jobs.RANKED},
    )


def one(visit: Visit) -> str:
    """Each run and part that has the id. Another's job looks like one that does not exist."""
    search = visit.given.search(visit.given.selection(), _MOST_RUNS)
    visit.given.finish()
    search = replace(search, explain=True, columns=(), limit=_MOST_RUNS)
    if not (rows := list(jobs.find(visit.reader, search)[0])):
        raise NotFound("; ".join(jobs.why_missing(visit.reader, search)))
    rows = [row for row in rows if row["job"] == search.job] or rows
    download = visit.links.of(
        "api/jobs", search.selection, job=search.job, explain=True, format="csv"
    )
    tiles = [Tile(*_fact(visit, name, rows[0])[:2]) for name in _TILES if rows[0][name] is not None]
    return visit.render(
        "job.html",
        layout.name(search.job),
        kicker="Job",
        tiles=tiles if len(rows) == 1 else [],
        download=download,
        runs=[
            {
                "title": " ".join(layout.name(row[key]) for key in ("job", "part") if row[key]),
                "facts": [_fact(visit, n, row) for n in jobs.COLUMNS if row[n] is not None],
                "story": [Tile(label, layout.name(row[name])) for name, label in _STORY.items()],
            }
            for row in rows
        ],
    )


def _fact(visit: Visit, name: str, row: Row) -> Tile:
    value, label = row[name], _HEADINGS.get(name) or heading(name)
    if name in _SPANS:
        return Tile(label, span_text(value))
    if name.endswith("_kib"):
        return Tile(label, f"{value / 2**20:,.2f} GiB")
    if name in MEASURES:
        shown = visit.reader.shown(name)
        return Tile(shown.heading, shown.text(value), shown.about)
    if name in jobs.INSTANTS:
        return Tile(label, value.replace("T", " ").replace("Z", " UTC"))
    has_page = name in ("user", "dn", "vo", "department")
    link = visit.links.about(Request(), {name: value}) if has_page else ""
    return Tile(label, f"{value:g}" if type(value) is float else layout.name(value), link=link)
