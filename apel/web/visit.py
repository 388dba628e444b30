"""One request: what it may read, what it asks, and the frame around its page."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from apel.db import clusters
from apel.db.queries import Selection
from apel.model.periods import (
    months_from,
    overlap,
    parse_period,
    period_in_words,
    period_text,
)
from apel.model.times import add_months, date_of, month_of
from apel.reports import layout, panels
from apel.reports.figures import heading
from apel.reports.kinds import JOBS, KINDS, Kind
from apel.reports.reader import Reader
from apel.reports.request import Request
from apel.reports.selecting import ALWAYS
from apel.web.access import OWN, Visitor, own_key
from apel.web.addresses import Addresses
from apel.web.parameters import Parameters

_USUAL_MONTHS = 12


class Choice(NamedTuple):
    """A link in a row of links."""

    text: str
    link: str
    is_current: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Visit:
    """`reader` is a page's only way to usage."""

    page: str
    reader: Reader
    visitor: Visitor
    given: Parameters
    links: Addresses
    minute: int  # of Unix time

    def usual_days(self, months: int = _USUAL_MONTHS, kind: Kind = JOBS) -> range:
        """The last months that have usage, for an address that names no period."""
        if not (span := self.reader.span(Selection(), kind)):
            return ALWAYS
        return overlap(span, months_from(add_months(month_of(span[-1]), 1 - months), months))

    def is_centre(self) -> bool:
        conn = self.reader.conn
        return self.reader.memory.recall(
            "centre", lambda: any(each.remote for each in clusters.by_id(conn).values())
        )

    def render(
        self,
        template: str,
        title: str,
        selection: Selection | None = None,
        *,
        kind: Kind = JOBS,
        kept: dict[str, Any] | None = None,
        fixed: str = "",
        notes: Sequence[str] = (),
        **content: Any,
    ) -> str:
        """With a selection, the page offers other periods, and can drop each filter but `fixed`.

        Those links keep the parameters in `kept`.
        """
        kept = kept or {}
        frame: dict[str, Any] = {"kicker": "", "tiles": (), "panels": (), "footnotes": ()}
        frame |= {"about": "", "periods": (), "filters": (), "health": None}
        if selection:
            known = overlap(selection.days, self.reader.span(Selection(), kind) or selection.days)
            is_bounded = selection.days.start and selection.days.stop != ALWAYS.stop
            days = selection.days if is_bounded else known
            frame["about"] = period_in_words(days) if days and days != ALWAYS else ""
            frame["periods"] = self._periods(selection, kind, kept)
            frame["filters"] = self._filters(selection, fixed, kept)
        return (
            layout.templates("apel.web")
            .get_template(template)
            .render(
                frame | content,
                title=title,
                notes=list(map(panels.sentence, dict.fromkeys(notes))),
                pages=self._pages(selection),
                views=self._views(),
                visitor=self.visitor,
                view=self.links.view,
            )
        )

    def _pages(self, selection: Selection | None) -> list[Choice]:
        """A period that was chosen stays chosen."""
        reader, name = self.reader, self.visitor.name
        is_chosen = selection and self.page != "job" and self.given.text("period")
        period = Selection(selection.days if selection and is_chosen else ALWAYS)
        pages = {".": "Overview", "explore": "Explore", "jobs": "Jobs"}
        if any(reader.sees_all_of(pledge.where) for pledge in reader.settings.pledges):
            pages["pledges"] = "Pledges"
        choices = [
            Choice(text, self.links.of(p, period), p == self.page) for p, text in pages.items()
        ]
        for kind in KINDS.values():
            if kind is not JOBS and reader.span(Selection(), kind):
                request = Request(kind=kind, by=("vo",), selection=period)
                choices.append(Choice(heading(kind.name), self.links.report("explore", request)))
        if not reader.limit:
            pages = ({"sites": "Sites"} if self.is_centre() else {}) | {"health": "Health"}
            choices += [Choice(text, self.links.of(p), p == self.page) for p, text in pages.items()]
        if name:
            own = Selection(period.days, {own_key(name): [name]})
            links = replace(self.links, view=OWN if len(self.visitor.views) > 1 else "")
            choices.append(Choice("My usage", links.of("person", own)))
        return choices

    def _views(self) -> list[Choice]:
        views = self.visitor.views if len(self.visitor.views) > 1 else ()
        return [
            Choice(
                "my own jobs" if view is views[-1] else view.name,
                replace(self.links, view="" if view is views[0] else view.name).of("."),
                view is self.visitor.view,
            )
            for view in views
        ]

    def _periods(self, selection: Selection, kind: Kind, kept: dict[str, Any]) -> list[Choice]:
        if not (span := self.reader.span(Selection(), kind)):
            return []
        last, month = date_of(span[-1]), month_of(span[-1])
        months = [months_from(add_months(month, back), 1) for back in (-1, 0)]
        offered = {f"{date_of(days[0]):%b %Y}": days for days in months if overlap(days, span)}
        for days in (
            parse_period(f"{last.year}-Q{(last.month + 2) // 3}"),
            parse_period(f"{last.year}"),
        ):
            offered[period_text(days)] = days
        offered |= {"12 months": self.usual_days(kind=kind)} if len(span) > 366 else {}
        offered["All"] = span
        current = next((text for text, days in offered.items() if days == selection.days), "")
        return [
            Choice(
                text, self.links.of(self.page, replace(selection, days=d), **kept), text == current
            )
            for text, d in offered.items()
        ]

    def _filters(self, selection: Selection, fixed: str, kept: dict[str, Any]) -> list[Choice]:
        """Each leads to the same page without it."""
        choices = []
        for key, values in selection.where.items():
            others = {name: each for name, each in selection.where.items() if name != key}
            text = f"{heading(key)}: {' or '.join(map(layout.name, values))}"
            link = self.links.of(self.page, replace(selection, where=others), **kept)
            choices += [Choice(text, link)] * (key != fixed)
        return choices
