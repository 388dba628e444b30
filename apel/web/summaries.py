"""The pages that sum up: the whole site, a group, a person, and the pledges."""

from collections.abc import Iterable
from itertools import groupby

from apel.db.queries import Selection
from apel.model.errors import ConfigError
from apel.policy.departments import LEVEL
from apel.reports import html, layout, panels, pledges
from apel.reports.figures import heading
from apel.reports.layout import Cell, Column, Grid, Line, Panel
from apel.reports.matching import why_empty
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
            panels.pledge(sheet),
            panels.utilisation(sheet),
            panels.breakdown(sheet, "site") if is_centre else None,
            panels.breakdown(sheet, "vo"),
            panels.top(sheet, "department", "departments"),
            panels.outcomes(sheet),
            panels.top(sheet, visit.links.person_key, "users"),
            panels.top(sheet, "queue", "queues"),
        ]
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
            panels.pledge(sheet),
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
    days, vos = visit.given.days(visit.usual_days()), visit.given.each("vo")
    visit.given.finish()
    rows, shown = pledges.pledges(visit.reader, days, vos), pledges.figures()
    unit = visit.reader.work_unit().replace("_", " ")
    columns = [Column("Month", "time"), *(Column(f.heading, about=f.about) for f in shown.values())]
    found: list[Panel] = []
    for (title, year), grouped in groupby(rows, lambda row: (pledges.title(row), row["year"])):
        months = list(grouped)
        lines = [
            Line(
                [Cell(row["month"]), *(Cell(each.text(row[name])) for name, each in shown.items())],
                bar=min(row["fraction"] or 0, 1),
            )
            for row in months
        ]
        so_far = [Cell(shown[name].text(months[-1][f"year_{name}"])) for name in pledges.OF_A_YEAR]
        total = [Cell("Year so far"), *so_far, *[Cell("")] * (len(shown) - len(so_far))]
        own = Selection(days, {"vo": [months[0]["vo"]]})
        found.append(
            Panel(
                id=f"pledge-{len(found)}",
                title=f"{layout.name(title)}, pledge year {year}",
                about=f"In {unit} hours. The centre has what is published, by month of ending.",
                grid=Grid(columns, lines, total, bar_before=3),
                links=[Cell("CSV", visit.links.of("api/pledges", own, format="csv"))],
            )
        )
    notes = pledges.notes(visit.reader, rows)
    notes += [] if rows else ["no pledge that you may see has begun in this period"]
    selection = Selection(days, {"vo": vos} if vos else {})
    return visit.render("page.html", "Pledges", selection, panels=found, notes=notes)


def _sheet(visit: Visit) -> Sheet:
    selection = visit.given.selection(visit.usual_days())
    visit.given.finish()
    return Sheet(visit.reader, Request(selection=selection), visit.links)


def _page(
    visit: Visit,
    sheet: Sheet,
    found: Iterable[Panel | None],
    title: str,
    fixed: str = "",
    **more: object,
) -> str:
    if not sheet.days:
        content = more | {"notes": sheet.unknown or [why_empty(visit.reader)]}
    else:
        content = more | {"notes": sheet.unknown, "tiles": panels.tiles(sheet)}
        content |= {"panels": list(filter(None, found)), "footnotes": panels.footnotes(sheet)}
    return visit.render("page.html", title, sheet.request.selection, fixed=fixed, **content)  # type: ignore[arg-type]


def _names(values: Iterable[object]) -> str:
    return " and ".join(map(layout.name, values))
