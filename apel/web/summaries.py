"""The pages that sum up: the whole site, a group, a person, and the pledges."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from apel.db.queries import Selection
from apel.model.errors import ConfigError
from apel.policy.departments import LEVEL
from apel.reports import html, layout, panels, pledges, target_panels
from apel.reports.figures import heading
from apel.reports.kinds import JOBS, KINDS, Row
from apel.reports.layout import Cell, Column, Grid, Line, Panel
from apel.reports.matching import why_empty
from apel.reports.pledges import Year
from apel.reports.request import Request
from apel.reports.sheet import Sheet
from apel.reports.usage import DEPTHS
from apel.web import health
from apel.web.addresses import PERSON_KEYS, is_group
from apel.web.visit import Visit


def overview(visit: Visit) -> str:
    """It needs only totals, and so takes no longer for more jobs."""
    sheet = _sheet(visit)
    found: list[Panel | None] = []
    if sheet.days:
        is_centre = panels.has(sheet, "site", at_least=2)
        found = [
            target_panels.pledge(sheet),
            panels.utilisation(sheet),
            target_panels.budget(sheet),
            panels.breakdown(sheet, "site") if is_centre else None,
            panels.breakdown(sheet, "vo"),
            panels.top(sheet, "department", "departments"),
            panels.outcomes(sheet),
            panels.top(sheet, visit.links.person_key, "users"),
            panels.top(sheet, "queue", "queues"),
        ]
    found += _other_kinds(visit, sheet.request.selection)
    title = (html.title(sheet) if sheet.days else "") or visit.reader.settings.site
    state = None if visit.reader.limit else health.in_brief(visit)
    return _page(visit, sheet, found, title or "Computing usage", kicker="Overview", health=state)


def group(visit: Visit) -> str:
    """Of a VO, a department or a site: the last of them that the address names."""
    sheet = _sheet(visit)
    where = sheet.request.selection.where
    if not (key := next(filter(is_group, reversed(list(where))), "")):
        raise ConfigError("name a group, as in group?vo=NAME or group?department=NAME")
    person, found = visit.links.person_key, []
    if sheet.days:
        depth = str(where[key][0]).count(LEVEL) + 2
        below = f"department{depth}" if key == "department" else "vo" if key == "site" else "site"
        has_parts = (below in DEPTHS or key != "department") and panels.has(sheet, below, 2)
        found = [
            target_panels.pledge(sheet),
            target_panels.budget(sheet),
            panels.breakdown(sheet, below if has_parts else person),
            panels.top(sheet, person, "users") if has_parts else None,
            panels.top(sheet, "queue", "queues"),
            panels.waits(sheet, recent=True),
            panels.outcomes(sheet),
            panels.wasteful_people(sheet),
            panels.costs(sheet, below if has_parts else person),
            panels.wasteful_jobs(sheet),
        ]
    return _page(visit, sheet, found, _names(where[key]), kicker=heading(key), fixed=key)


def person(visit: Visit) -> str:
    sheet = _sheet(visit)
    where = sheet.request.selection.where
    if not (key := next((key for key in PERSON_KEYS if key in where), "")):
        raise ConfigError("name a person, as in person?user=NAME")
    found = []
    if sheet.days:
        found = [
            panels.breakdown(sheet, "queue" if panels.has(sheet, "queue") else "vo"),
            panels.waits(sheet, recent=True),
            panels.outcomes(sheet),
            panels.wasteful_jobs(sheet),
            panels.efficiency(sheet),
            panels.costs(sheet, "vo"),
        ]
    return _page(visit, sheet, found, _names(where[key]), kicker="Person", fixed=key)


def pledges_by_month(visit: Visit) -> str:
    days, vos = visit.given.days(), visit.given.each("vo")
    visit.given.finish()
    years = sorted(pledges.years(visit.reader, days, vos), key=lambda year: -year.number)
    notes = pledges.notes(visit.reader, years)
    notes += [] if years else ["no pledge that you may see has begun in this period"]
    found = [_pledge_year(visit, year, f"pledge-{n}") for n, year in enumerate(years)]
    selection = Selection(days, {"vo": vos} if vos else {})
    return visit.render("page.html", "Pledges", selection, panels=found, notes=notes)


def _pledge_year(visit: Visit, year: Year, id: str) -> Panel:
    def cells(label: str, row: Row) -> list[Cell]:
        return [Cell(label), *(Cell(each.text(row[name])) for name, each in year.figures.items())]

    columns = [Column(each.heading, about=each.about) for each in year.figures.values()]
    lines = [Line(cells(row["month"], row), min(row["fraction"] or 0, 1)) for row in year.rows]
    unit = visit.reader.work_unit().replace("_", " ")
    about = f"In {unit} hours. The centre has what is published, by month of ending."
    link = visit.links.of("api/pledges", vo=year.pledge.vo, year=year.number, format="csv")
    return Panel(
        id=id,
        title=f"{layout.name(year.pledge.title)}, pledge year {year.number}",
        about="The mean space in use, against the pledge." if year.pledge.storage else about,
        grid=Grid([Column("Month", "time"), *columns], lines, cells("Year so far", year.so_far), 3),
        links=[Cell("CSV", link)],
    )


def _other_kinds(visit: Visit, selection: Selection) -> Iterator[Panel]:
    """Clouds and storage, where there are any."""
    for kind in KINDS.values():
        if kind is not JOBS and set(selection.where) <= set(kind.keys):
            sheet = Sheet(visit.reader, Request(kind=kind, selection=selection), visit.links)
            if sheet.days:
                panel = panels.breakdown(sheet, "site")
                yield replace(panel, id=kind.name, title=f"{heading(kind.name)} by site")


def _sheet(visit: Visit) -> Sheet:
    selection = visit.given.selection(visit.usual_days())
    visit.given.finish()
    return Sheet(visit.reader, Request(selection=selection), visit.links)


def _page(
    visit: Visit, sheet: Sheet, found: Iterable[Panel | None], title: str, **content: Any
) -> str:
    content |= {"panels": list(filter(None, found)), "notes": sheet.unknown}
    if sheet.days:
        content |= {"tiles": panels.tiles(sheet), "footnotes": panels.footnotes(sheet)}
    elif not (content["panels"] or sheet.unknown):
        content["notes"] = [why_empty(visit.reader)]
    return visit.render("page.html", title, sheet.request.selection, **content)


def _names(values: Iterable[object]) -> str:
    return " and ".join(map(layout.name, values))
