"""The address of each view. All are relative, so the portal works under any path."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlencode

from apel.db.queries import Selection
from apel.model.periods import parse_period, period_text
from apel.model.times import date_of
from apel.reports.kinds import JOBS, Row
from apel.reports.layout import Cell
from apel.reports.request import Request
from apel.reports.selecting import ALWAYS, PERIOD_KEYS, narrowed
from apel.reports.sheet import Links

PERSON_KEYS = ("user", "dn")


def is_group(key: str) -> bool:
    """Whether each of its values has a page."""
    return key in ("vo", "site") or key.startswith("department")


@dataclass(frozen=True, slots=True)
class Addresses(Links):
    """`drilling` makes a row lead deeper into the explorer, and not to its own page."""

    view: str = ""
    person_key: str = PERSON_KEYS[0]
    drilling: bool = False

    def of(self, page: str, selection: Selection | None = None, **more: Any) -> str:
        """Parameters that are empty or false are left out."""
        pairs = [*selected(selection or Selection())]
        pairs += [(name, 1 if v is True else v) for name, v in more.items() if v]
        pairs += [("view", self.view)] if self.view else []
        return f"{page}?{urlencode(pairs, doseq=True, safe=',:')}" if pairs else page

    def report(self, page: str, request: Request, **more: Any) -> str:
        orders = (f"{each.name}:{'desc' if each.descending else 'asc'}" for each in request.sort)
        options = {
            "kind": request.kind is not JOBS and request.kind.name,
            "by": ",".join(request.by) or ",",
            "columns": ",".join(request.columns),
            "spread": request.spread,
            "sort": ",".join(orders),
            "top": request.top,
            "across": request.across,
        }
        return self.of(page, request.selection, **options | more)

    def about(self, request: Request, row: Row) -> str:
        key, value = next(iter(row.items())) if len(row) == 1 else ("", None)
        has_page = value is not None and (key in PERSON_KEYS or is_group(key))
        if self.drilling or not has_page or request.kind is not JOBS:
            return self.deeper(request, row)
        if key in PERSON_KEYS:
            return self.of("person", Selection(request.selection.days, {key: [value]}))
        key = key.rstrip("0123456789")  # any level of department
        wider = {name: each for name, each in request.selection.where.items() if name != key}
        return self.of("group", Selection(request.selection.days, wider | {key: [value]}))

    def deeper(self, request: Request, row: Row) -> str:
        """From anything to its VOs, from a VO to its people, and from a person to their jobs."""
        selection = narrowed(request.selection, row)
        if row and request.kind is JOBS and not selection.where.keys().isdisjoint(PERSON_KEYS):
            return self.of("jobs", selection)
        below = [k for k in ("vo", self.person_key) if k in request.kind.keys]
        by = [key for key in below if key not in selection.where][:1]
        by = by or [key for key in request.by if key not in PERIOD_KEYS]
        columns = request.columns[:1]
        return self.report(
            "explore",
            Request(
                kind=request.kind,
                by=tuple(by),
                selection=selection,
                columns=columns,
                spread=request.spread,
            ),
        )

    def jobs(self, request: Request, row: Row) -> str:
        return self.of("jobs", narrowed(request.selection, row)) if request.kind is JOBS else ""

    def job(self, row: Row) -> str:
        """With its day and cluster, the database need not look through all jobs."""
        where = {"cluster": [row["cluster"]]} if row["cluster"] else {}
        return self.of("job", Selection(parse_period(row["ended"][:10]), where), job=row["job"])

    def more(self, request: Request) -> Sequence[Cell]:
        download = Cell("CSV", self.report("api/report", replace(request, top=None), format="csv"))
        if self.drilling:
            return [download]
        by = tuple(key for key in request.by if key not in PERIOD_KEYS) or request.by
        wanted = replace(request, by=by, columns=request.columns[:1], sort=())
        return [Cell("Explore", self.report("explore", wanted)), download]

    def of_budgets(self) -> Sequence[Cell]:
        return [Cell("CSV", self.of("api/budgets", format="csv"))]

    def of_pledges(self, request: Request) -> Sequence[Cell]:
        vos = {"vo": request.selection.where["vo"]} if "vo" in request.selection.where else {}
        selection = Selection(request.selection.days, vos)
        return [
            Cell("By month", self.of("pledges", selection)),
            Cell("CSV", self.of("api/pledges", selection, format="csv")),
        ]


def selected(selection: Selection) -> Iterator[tuple[str, Any]]:
    """A selection as parameters."""
    days = selection.days
    if days.start != ALWAYS.start and days.stop != ALWAYS.stop:
        yield "period", period_text(days)
    elif days != ALWAYS:
        yield ("from", date_of(days.start)) if days.start else ("to", date_of(days[-1]))
    for key, values in selection.where.items():
        yield from ((key, value) for value in values)
