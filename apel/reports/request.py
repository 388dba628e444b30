"""What a report is to show, as one value. The command and the portal both build it here."""

from dataclasses import dataclass, field
from typing import NamedTuple

from apel.db.queries import Selection
from apel.model.errors import ConfigError
from apel.reports.figures import WORK, Units, shown
from apel.reports.kinds import JOBS, KINDS, UTILISATIONS, Kind
from apel.reports.selecting import one_of, words

DEFAULT_KEYS = "month,vo"

_WORK_NAMES = ("work", "work_hours", "hepscore23_hours", "hepspec_hours")


class Order(NamedTuple):
    name: str  # a key or a figure
    descending: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    kind: Kind = JOBS
    by: tuple[str, ...] = ()
    selection: Selection = field(default_factory=Selection)
    spread: bool = False
    columns: tuple[str, ...] = ()  # figures; none stands for those that are usual in the format
    sort: tuple[Order, ...] = ()
    top: int | None = None
    total: bool = False
    across: str = ""  # a key whose values become the columns

    @property
    def figure(self) -> str:
        """The one that matters most."""
        return self.columns[0] if self.columns else self.kind.main


def parse(
    selection: Selection,
    *,
    kind: str = JOBS.name,
    by: str | None = None,
    spread: bool = False,
    columns: str = "",
    sort: str = "",
    top: int | None = None,
    total: bool = False,
    across: str = "",
) -> Request:
    """From the options of `apel report`, as they were typed. Raises ConfigError."""
    try:
        chosen = KINDS[one_of(kind, KINDS, "kind")]
        keys = [
            one_of(each, chosen.keys, "key") for each in words(DEFAULT_KEYS if by is None else by)
        ]
        across = across and one_of(across, chosen.keys, "key")
        keys = [key for key in dict.fromkeys(keys) if key != across]
        figures = tuple(dict.fromkeys(figure(each, chosen) for each in words(columns)))
        orders = tuple(_order(each, keys, chosen) for each in words(sort))
    except ValueError as error:
        raise ConfigError(str(error)) from None
    if across and len(figures) > 1:
        raise ConfigError("--across lays out one figure; name only that in --columns")
    named = {*figures, *(order.name for order in orders)}
    return Request(
        kind=chosen,
        by=tuple(keys),
        selection=selection,
        spread=spread or not named.isdisjoint(UTILISATIONS),
        columns=figures,
        sort=orders,
        top=top,
        total=total,
        across=across,
    )


def figure(text: str, kind: Kind = JOBS) -> str:
    """By its name in JSON or in a table: core_s or core_hours. Raises ValueError."""
    others = {shown(each, Units()).column.lower(): name for name, each in kind.measures.items()}
    others |= dict.fromkeys(_WORK_NAMES if WORK in kind.measures else (), WORK)
    others |= {"utilization": "utilisation"} if "utilisation" in kind.measures else {}
    return others.get(text.lower().replace("-", "_")) or one_of(text, kind.measures, "figure")


def _order(text: str, keys: list[str], kind: Kind) -> Order:
    """A figure goes down and a key goes up, unless the text says otherwise."""
    typed, _, way = text.lower().removeprefix("-").partition(":")
    if way not in ("", "asc", "desc"):
        raise ValueError(f"sort by NAME, NAME:asc or NAME:desc, and not by {text[:100]!r}")
    is_key = (name := typed.replace("-", "_")) in kind.keys
    if is_key and name not in keys:
        raise ValueError(f"to sort by {name}, name it in --by too")
    descending = way == "desc" if way else text.startswith("-") or not is_key
    return Order(name if is_key else figure(typed, kind), descending)
