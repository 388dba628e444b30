"""Usage as one page that has no script, and needs no other file."""

from dataclasses import replace

from apel.model.errors import ConfigError
from apel.model.periods import parse_period, period_in_words, today
from apel.model.text import counted
from apel.reports import layout, panels, target_panels, waste
from apel.reports.answer import answer
from apel.reports.figures import heading
from apel.reports.kinds import JOBS
from apel.reports.layout import Panel
from apel.reports.matching import why_empty
from apel.reports.reader import Reader
from apel.reports.request import Request
from apel.reports.selecting import PERIOD_KEYS
from apel.reports.sheet import PERSONAL_KEYS, WITHHELD, Sheet

MOST_ROWS = 5000


def page(reader: Reader, request: Request, *, names: bool = True) -> tuple[str, list[str]]:
    """The HTML, and notes for whoever makes it. Without `names` it names no person."""
    if not names and (keys := [k for k in (*request.by, request.across) if k in PERSONAL_KEYS]):
        raise ConfigError(f"a page by {keys[0]} names people; leave out that key or --no-names")
    sheet = Sheet(reader, request, withheld=() if names else _logins_as_vos(reader, request))
    filters = [
        f"{heading(key)}: "
        + (" or ".join(map(sheet.name, values)) if names or key not in PERSONAL_KEYS else WITHHELD)
        for key, values in sheet.request.selection.where.items()
    ]
    content: dict[str, object]
    content = {"title": "", "about": filters, "tiles": [], "panels": [], "footnotes": []}
    notes = sheet.unknown or [why_empty(reader, request.kind)]
    if sheet.days:
        asked, notes = _asked(sheet, request)
        content = {
            "title": title(sheet),
            "about": [period_in_words(_period(sheet)), *filters],
            "tiles": panels.tiles(sheet),
            "panels": [*filter(None, _panels(sheet, request, names)), asked],
            "footnotes": panels.footnotes(sheet),
        }
    template = layout.templates().get_template("report.html")
    return template.render(made=period_in_words(range(today(), today() + 1)), **content), notes


def title(sheet: Sheet) -> str:
    """The site, or how many there are."""
    sites = [row["site"] for row in sheet.rows(("site",), (sheet.request.kind.main,))]
    if len(sites) > 1:
        return counted(len(sites), "site")
    return sheet.name(sites[0]) if any(sites) else ""


def _period(sheet: Sheet) -> range:
    if sheet.request.selection.is_whole_months or sheet.time.key != "day":
        return sheet.days
    return parse_period(f"{sheet.time.periods[0]}..{sheet.time.periods[-1]}")


def _panels(sheet: Sheet, request: Request, names: bool) -> list[Panel | None]:
    first, *others = [k for k in (*request.by, request.across) if k and k not in PERIOD_KEYS] or [
        "vo"
    ]
    found: list[Panel | None] = [
        panels.breakdown(sheet, first, request.columns[0] if request.columns else "")
    ]
    if first != "site" and panels.has(sheet, "site", at_least=2):
        found.append(panels.breakdown(sheet, "site"))
    if request.kind is not JOBS:
        return [*found, *(panels.top(sheet, key) for key in others if key != "site")]
    person = waste.person_key(sheet.reader, sheet.request.selection)
    tops = ({person: "users"} if names else {}) | {"queue": "queues"}
    return [
        *found,
        target_panels.pledge(sheet),
        panels.utilisation(sheet),
        panels.efficiency(sheet),
        *(panels.top(sheet, key) for key in others if key not in (*tops, "site", "outcome")),
        *(panels.top(sheet, key, plural) for key, plural in tops.items() if key != first),
        panels.waits(sheet),
        panels.outcomes(sheet),
        panels.costs(sheet, first),
    ]


def _asked(sheet: Sheet, request: Request) -> tuple[Panel, list[str]]:
    most = replace(request, total=True)
    found = answer(sheet.reader, most, brief=True)
    if not (request.columns or request.across):
        known = (name for name in found.figures if any(row[name] is not None for row in found.rows))
        found = replace(found, figures={name: found.figures[name] for name in known})
    about = f"Grouped by: {', '.join(map(heading, request.by))}." if request.by else ""
    if (count := len(found.rows) + found.cut) > (shown := min(len(found.rows), MOST_ROWS)):
        about += f" These are the first {shown:,} of {counted(count, 'row')}; CSV has them all."
    grid = sheet.grid(most, replace(found, rows=found.rows[:shown]))
    return Panel(id="asked", title="All figures", about=about, grid=grid), found.notes


def _logins_as_vos(reader: Reader, request: Request) -> set[str]:
    """A local job's VO is its Unix group, which is often a person's own."""
    if request.kind is not JOBS:
        return set()
    rows = reader.usage(("user", "vo", "infrastructure"), request.selection, ("jobs",))
    local = (row for row in rows if row["infrastructure"] == "local")
    return {row["vo"] for row in local if row["vo"] and row["vo"] == row["user"]}
