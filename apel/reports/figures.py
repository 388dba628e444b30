"""How a figure is put before a person: in which unit, under which heading, to how many places."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol

WORK = "normalised_core_s"
MISSING = "\N{EN DASH}"

# By unit: the end of its figures' names, what stands for that in a table, and its size.
_LARGER = {
    "s": ("_s", "_hours", 3600),
    "GiB s": ("_s", "_hours", 3600),
    "byte days": ("_byte_days", "_TB_days", 10**12),
    "bytes": ("_bytes", "_TB", 10**12),
}
_WORDS = {
    "cpu": "CPU", "gpu": "GPU", "vo": "VO", "dn": "DN", "qos": "QOS", "vms": "VMs", "gib": "GiB",
    "kwh": "(kWh)", "kg": "(kg)", "co2": "CO\N{SUBSCRIPT TWO}",
    "p95": "95th percentile", "fqan": "FQAN",
}  # fmt: skip
_WHOLE_FROM = 10_000


class Measured(Protocol):
    """What reports need of a row of a table of measures."""

    @property
    def name(self) -> str: ...
    @property
    def unit(self) -> str: ...
    @property
    def about(self) -> str: ...
    @property
    def adds_up(self) -> bool: ...


class Figure(NamedTuple):
    """A figure that is made from others, such as utilisation."""

    name: str
    unit: str
    about: str

    @property
    def adds_up(self) -> bool:
        return self.unit != "share"


class Units(NamedTuple):
    """The site's own names for work and money."""

    work: str = "normalised_core"
    money: str = ""


class Shown(NamedTuple):
    """One figure, as tables and charts have it."""

    name: str
    unit: str
    about: str
    column: str  # on a terminal, such as core_hours
    heading: str  # on a page, such as Core hours
    per: float
    adds_up: bool

    @property
    def is_a_span(self) -> bool:
        """Whether it is a typical job's time, which may be minutes, and no sum."""
        return self.unit == "s" and not self.adds_up

    @property
    def in_a_sentence(self) -> str:
        """Such as "core hours", but "CPU hours"."""
        text = f"hours of {self.heading.lower()}" if self.is_a_span else self.heading
        return text if text[:2].isupper() else text[:1].lower() + text[1:]

    def scaled(self, value: Any) -> float | None:
        return None if value is None else float(value) / self.per

    def texts(self, values: Iterable[Any]) -> list[str]:
        """A column on a terminal, all to the same place."""
        scaled = list(map(self.scaled, values))
        is_large = max(filter(None, scaled), default=0) >= _WHOLE_FROM
        return ["-" if each is None else self._number(each, is_large) for each in scaled]

    def text(self, value: Any) -> str:
        """On a page."""
        if (scaled := self.scaled(value)) is None:
            return MISSING
        if self.is_a_span:
            return span_text(value)
        if 0 < scaled < (0.5 if self.unit == "share" else 0.005):
            return "<1%" if self.unit == "share" else "<0.01"
        return self._number(scaled, not 0 < scaled < 10)

    def _number(self, scaled: float, is_large: bool) -> str:
        if self.unit == "share":
            return f"{scaled:,.0f}%"
        whole = self.unit == "count" or (is_large and self.unit != "money")
        return f"{scaled:,.{0 if whole else 2}f}"


def shown(measure: Measured, units: Units) -> Shown:
    end, larger, per = _LARGER.get(measure.unit, ("", "", 0.01 if measure.unit == "share" else 1))
    column = (
        f"{units.work}_hours" if measure.name == WORK else measure.name.removesuffix(end) + larger
    )
    found = Shown(
        measure.name, measure.unit, measure.about, column, heading(column), per, measure.adds_up
    )
    if found.is_a_span:
        return found._replace(heading=heading(measure.name.removesuffix(end)))
    if measure.unit == "money" and units.money:
        money = units.money
        return found._replace(column=f"{column}_{money}", heading=f"{found.heading} ({money})")
    return found


def heading(name: str) -> str:
    """Of a key or a column, in words."""
    name = re.sub(r"(?<=^department)(\d)", r",_level_\1", name)
    text = " ".join(_WORDS.get(word, word) for word in name.split("_"))
    return text[:1].upper() + text[1:]


def span_text(seconds: float) -> str:
    for size, unit, most in (1, "s", 90), (60, "min", 90), (3600, "h", 72):
        if seconds / size < most:
            return f"{seconds / size:.{1 if unit == 'h' else 0}f} {unit}"
    return f"{seconds / 86_400:,.1f} days"
