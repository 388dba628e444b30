"""The panels that answer a manager's questions. Each is None where there are no data for it."""

from dataclasses import replace

from apel.db.queries import Selection
from apel.model.periods import overlap, parse_period, period_in_words
from apel.model.text import counted
from apel.reports import charts, waste
from apel.reports.figures import WORK, heading
from apel.reports.kinds import JOBS
from apel.reports.layout import Panel, Tile
from apel.reports.sheet import Sheet

TOP = 10

_MOST_TILES = 8
_MOST_LISTED = 50  # rows under a chart
_RECENT_DAYS = 31  # what needs single jobs is quick only for so many
_TITLES = {"vo": "Usage by virtual organisation", "site": "Sites side by side"}


def main_figure(sheet: Sheet) -> str:
    """A site may report no cores at all."""
    kind = sheet.request.kind
    return "wall_s" if kind is JOBS and not sheet.total("core_s")["core_s"] else kind.main


def tiles(sheet: Sheet) -> list[Tile]:
    """The totals that there are."""
    names = list(sheet.request.kind.brief)
    if sheet.request.kind is JOBS:
        names = ["jobs", main_figure(sheet), WORK, "efficiency", "gpu_s", "mean_wait_s"]
        names += ["cost", "co2_kg"]
    total = sheet.total(*names)
    is_a_persons = not {"user", "dn"}.isdisjoint(
        (*sheet.request.selection.where, *sheet.reader.limit)
    )
    if sheet.request.kind is JOBS and sheet.reader.settings.capacities and not is_a_persons:
        names.insert(3, "utilisation")
        total = total | sheet.total("utilisation")
    return [
        Tile(
            sheet.shown(name).heading,
            sheet.shown(name).text(total[name]),
            sheet.shown(name).about,
            sheet.links.about(sheet.asking((), (name,)), {}),
        )
        for name in names
        if total[name] or name in names[:2]
    ][:_MOST_TILES]


def has(sheet: Sheet, key: str, at_least: int = 1) -> bool:
    """Whether usage has that many values of the key."""
    rows = sheet.rows((key,), (sheet.request.kind.main,))
    return sum(row[key] is not None for row in rows) >= at_least


def breakdown(sheet: Sheet, key: str, figure: str = "") -> Panel:
    """A chart over time in parts, and a table of the parts."""
    figure = figure or main_figure(sheet)
    others = [name for name in sheet.request.kind.brief if name != "wall_s"]
    if sheet.request.kind is JOBS:
        others = ["efficiency", "jobs", "core_s", WORK, "gpu_s", "cost"]
    title = _TITLES.get(key) or f"Usage by {in_a_sentence(key)}"
    colours = sheet.colours(key, figure) if sheet.shown(figure).adds_up else None
    figures = _present(sheet, figure, *others)
    ranking = sheet.ranking(key, title, key, figures, _MOST_LISTED, colours)
    draw = charts.abreast if key == "site" else charts.stacked
    chart = sheet.over_time(key, title, figure, key, draw)
    return replace(chart, grid=ranking.grid, links=ranking.links)


def top(sheet: Sheet, key: str, plural: str = "") -> Panel | None:
    if not has(sheet, key):
        return None
    figures = [main_figure(sheet), *["efficiency"] * (sheet.request.kind is JOBS)]
    title = f"Top {plural}" if plural else f"By {in_a_sentence(key)}"
    return sheet.ranking(plural or key, title, key, _present(sheet, *figures), TOP)


def efficiency(sheet: Sheet) -> Panel | None:
    if sheet.total("efficiency")["efficiency"] is None:
        return None
    panel = sheet.over_time("efficiency", "CPU efficiency", "efficiency")
    return replace(panel, about=f"CPU hours as a share of core hours, in each {sheet.time.key}.")


def utilisation(sheet: Sheet) -> Panel | None:
    rows = (
        sheet.rows((sheet.time.key,), ("utilisation",)) if sheet.reader.settings.capacities else []
    )
    if all(row["utilisation"] is None for row in rows):
        return None
    panel = sheet.over_time("utilisation", "Utilisation", "utilisation")
    about = f"The share of all cores that these jobs held, in each {sheet.time.key} when they ran."
    return replace(panel, about=about)


def waits(sheet: Sheet, *, recent: bool = False) -> Panel | None:
    if sheet.total("mean_wait_s")["mean_wait_s"] is None:
        return None
    sheet, when = _recent(sheet) if recent else (sheet, "")
    panel = sheet.ranking("waits", "Waits", "queue", ("median_wait_s", "p95_wait_s"), TOP)
    return replace(panel, about=f"From submission to start{when}.")


def outcomes(sheet: Sheet) -> Panel | None:
    if not has(sheet, "outcome"):
        return None
    return sheet.ranking("outcomes", "How jobs ended", "outcome", ("jobs", main_figure(sheet)), TOP)


def costs(sheet: Sheet, key: str) -> Panel | None:
    total = sheet.total("cost", "energy_kwh", "co2_kg")
    if not (figures := [name for name, value in total.items() if value is not None]):
        return None
    what = "Cost and energy" if len(figures) > 1 and "cost" in figures else "Energy"
    title = f"{'Cost' if figures == ['cost'] else what} by {in_a_sentence(key)}"
    return sheet.ranking("costs", title, key, [*figures, main_figure(sheet)], _MOST_LISTED)


def wasteful_people(sheet: Sheet) -> Panel | None:
    key = waste.person_key(sheet.reader, sheet.request.selection)
    if not (sheet.total(waste.WASTED)[waste.WASTED] and has(sheet, key)):
        return None
    panel = sheet.ranking("waste", "Who wasted most", key, (waste.WASTED, "efficiency"), TOP)
    return replace(panel, about="Idle cores, and jobs that failed or ran out of time or memory.")


def wasteful_jobs(sheet: Sheet) -> Panel | None:
    sheet, when = _recent(sheet)
    if not (found := waste.worst_jobs(sheet.reader, sheet.request.selection, TOP)).rows:
        return None
    keys = [key for key in found.keys if key not in ("cluster", "cores")]
    return Panel(
        id="wasteful-jobs",
        title="The jobs that wasted most",
        about=f"Used is the share of what each asked for{when}.",
        grid=sheet.grid(sheet.request, replace(found, keys=keys), bar=waste.WASTED),
    )


def footnotes(sheet: Sheet) -> list[str]:
    """What the figures mean, and what they leave out."""
    request = sheet.request
    if request.kind is not JOBS:
        return []
    notes = [
        "Usage lies on the UTC days when it ran, and a job counts on the day when it ended."
        if request.spread
        else "A job counts in the UTC day and month in which it ended.",
        "Core hours are wall hours times cores.",
    ]
    total = sheet.total("jobs", WORK, "cost", "energy_kwh")
    if total[WORK] is None:
        notes.append("Where any usage has no benchmark, no work is given.")
    else:
        notes.append(f"{sheet.shown(WORK).heading} are core hours times a core's benchmark score.")
    if coreless := sum(
        row["jobs"] for row in sheet.rows(("cores",), ("jobs",)) if not row["cores"]
    ):
        notes.append(
            f"No core count is known for {counted(coreless, 'job')}, "
            "which core hours and efficiency leave out."
        )
    given = [name for name, value in total.items() if value is not None]
    more = sheet.reader.notes((), request.selection, given, request.spread)
    return [*notes, *map(sentence, more)]


def sentence(note: str) -> str:
    """A note, as a page has it."""
    return f"{note[:1].upper()}{note[1:]}."


def _recent(sheet: Sheet) -> tuple[Sheet, str]:
    """The last month of the selection, and words for them if they are not all of it."""
    if len(sheet.days) <= _RECENT_DAYS:
        return sheet, ""
    last = parse_period(sheet.rows(("month",), ("jobs",))[-1]["month"])
    selection = Selection(overlap(last, sheet.days), sheet.request.selection.where)
    recent = Sheet(sheet.reader, replace(sheet.request, selection=selection), sheet.links)
    return recent, f", in {period_in_words(selection.days)}"


def _present(sheet: Sheet, first: str, *others: str) -> list[str]:
    total = sheet.total(first, *others)
    return list(dict.fromkeys([first, *(name for name in others if total[name])]))


def in_a_sentence(key: str) -> str:
    """Such as "queue", but "VO"."""
    text = heading(key).partition(",")[0]
    return text if text[:2].isupper() else text.lower()
