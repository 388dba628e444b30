"""The explorer: any figure, by any keys, for any period and filters."""

from dataclasses import replace

from flask import redirect
from werkzeug import Response

from apel.db.queries import Selection
from apel.model.errors import ConfigError
from apel.model.periods import overlap, period_text
from apel.reports import panels, selecting
from apel.reports.answer import answer
from apel.reports.figures import heading
from apel.reports.kinds import JOBS, KINDS
from apel.reports.layout import Panel
from apel.reports.matching import why_empty
from apel.reports.request import Order, Request
from apel.reports.selecting import ALWAYS, PERIOD_KEYS
from apel.reports.sheet import Sheet
from apel.web.addresses import Addresses
from apel.web.visit import Visit

MOST_ROWS = 200

_KEYS_OFFERED = 2
_DEEPEST = "department3"  # deeper levels can be asked for in the address


def explore(visit: Visit) -> str | Response:
    given, links = visit.given, replace(visit.links, drilling=True)
    kind = KINDS[given.choice("kind", KINDS)]
    request = given.request(given.selection(visit.usual_days(kind=kind)), by="vo")
    key, value = given.text("filter"), given.text("value")
    given.finish()
    if key:  # from the form; the address to share has it as KEY=VALUE
        wider = request.selection
        return redirect(
            links.report("explore", replace(request, selection=_with(wider, key, value)))
        )
    sheet = Sheet(visit.reader, request, links)
    request = replace(request, selection=sheet.request.selection)
    shown, found, notes = sheet.shown(request.figure), [], sheet.unknown
    if sheet.days:
        table, notes = _table(sheet, request, links)
        part = next((key for key in (*request.by, request.across) if key not in PERIOD_KEYS), "")
        found = [
            sheet.over_time("chart", f"{shown.heading} over time", request.figure, part),
            table,
        ]
    days = overlap(request.selection.days, visit.reader.span(Selection(), kind))
    keys = [key for key in kind.keys if not key.startswith("department") or key <= _DEEPEST]
    kept: dict[str, object] = {
        "kind": kind is not JOBS and kind.name,
        "by": ",".join(request.by) or ",",
    }
    kept |= {"columns": ",".join(request.columns), "spread": request.spread}
    by = " and ".join(map(panels.in_a_sentence, request.by))
    return visit.render(
        "explore.html",
        f"{shown.heading} by {by}" if by else shown.heading,
        request.selection,
        kind=kind,
        kept=kept | {"across": request.across},
        kicker="Explore",
        notes=notes or ([] if sheet.days else [why_empty(visit.reader, kind)]),
        panels=found,
        request=request,
        period=_period(request.selection.days, days),
        figures={name: sheet.shown(name).heading for name in kind.measures},
        keys={key: heading(key) for key in dict.fromkeys([*keys, *request.by])},
        by=[*request.by, *[""] * (_KEYS_OFFERED - len(request.by))],
        filter_keys={key: heading(key) for key in keys if key not in PERIOD_KEYS},
    )


def _period(asked: range, known: range) -> str:
    days = asked if asked.start and asked.stop != ALWAYS.stop else known
    return period_text(days) if days else ""


def _with(wider: Selection, key: str, value: str) -> Selection:
    try:
        added = selecting.condition(f"{key}={value.strip()}")
    except ValueError as error:
        raise ConfigError(str(error)) from None
    present = ((name, each) for name, values in wider.where.items() for each in values)
    return selecting.selection(wider.days, [*present, added])


def _table(sheet: Sheet, request: Request, links: Addresses) -> tuple[Panel, list[str]]:
    """The chosen figure, and beside it the usual ones."""
    figure, is_by_time = request.figure, bool(request.by) and request.by[0] in PERIOD_KEYS
    usual = ("jobs", "core_s", "efficiency") if request.kind is JOBS else request.kind.brief
    beside = () if len(request.columns) > 1 or request.across else usual
    order = request.sort or (Order(request.by[0], False) if is_by_time else Order(figure, True),)
    full = replace(
        request, columns=tuple(dict.fromkeys([figure, *request.columns, *beside])), sort=order
    )
    top = min(request.top or MOST_ROWS, MOST_ROWS)
    found = answer(sheet.reader, replace(full, top=top, total=True))
    is_charted = len(request.by) == 1 and not is_by_time and sheet.shown(figure).adds_up
    colours = sheet.colours(request.by[0], figure) if is_charted else None
    grid = sheet.grid(full, found, "" if request.across else figure, colours)
    columns = list(grid.columns)
    for number, name in enumerate(found.keys if request.across else found.columns):
        is_sorted = name == order[0].name
        descending = not order[0].descending if is_sorted else name not in found.keys
        columns[number] = columns[number]._replace(
            link=links.report("explore", replace(request, sort=(Order(name, descending),))),
            order=("descending" if order[0].descending else "ascending") if is_sorted else "",
        )
    cut = f"The first {top:,} of {top + found.cut:,} rows; CSV has them all. " if found.cut else ""
    panel = Panel(
        id="rows",
        title="Figures",
        about=f"{cut}Choose a row to look into it.",
        grid=grid._replace(columns=columns),
        links=links.more(full),
    )
    return panel, found.notes
