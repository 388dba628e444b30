"""Read [capacity:] and [pledge:]. Usage is only compared with them, so they are no policy."""

import calendar
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from apel.model.periods import overlap, parse_period
from apel.policy.model import FOREVER
from apel.settings.section import Section

_MONTH_NAMES = {name.lower(): number for number, name in enumerate(calendar.month_name) if name}


@dataclass(frozen=True, slots=True, kw_only=True)
class Capacity:
    """What a place has on some days. A site or cluster of "" is any, as are no queues."""

    name: str
    cores: float = 0
    gpus: float = 0
    site: str = ""
    cluster: str = ""
    queues: tuple[str, ...] = ()
    days: range = range(FOREVER)


@dataclass(frozen=True, slots=True, kw_only=True)
class Pledge:
    """What a VO is promised: a rate of work in the site's benchmark, or with `storage`, bytes."""

    name: str
    vo: str
    value: float
    storage: bool = False
    media: str = ""  # of storage, such as disk
    site: str = ""
    cluster: str = ""
    days: range = range(FOREVER)
    year_starts: int = 4  # the first month of the pledge year
    warn_below: float = 0.8  # of the pledge year so far

    @property
    def subject(self) -> tuple[str, ...]:
        """Pledges with one subject follow each other, and make up one pledge year."""
        return self.title.lower(), self.site.lower()

    @property
    def title(self) -> str:
        """Such as "aurora", "aurora at NORTH" or "aurora, disk"."""
        who = " at ".join(filter(None, (self.vo, self.cluster or self.site)))
        return f"{who}, {self.media or 'storage'}" if self.storage else who

    @property
    def where(self) -> dict[str, list[str]]:
        """The usage that counts."""
        scope = {"vo": self.vo, "site": self.site, "cluster": self.cluster, "media": self.media}
        return {key: [value] for key, value in scope.items() if value}


def capacities(sections: Sequence[Section]) -> tuple[Capacity, ...]:
    return tuple(map(_capacity, sections))


def pledges(sections: Sequence[Section]) -> tuple[Pledge, ...]:
    found = tuple(map(_pledge, sections))
    for (one, _), (other, section) in combinations(zip(found, sections, strict=True), 2):
        if one.subject == other.subject and overlap(one.days, other.days):
            raise section.error(
                f"overlaps [pledge:{one.name}], so both would count the same usage; "
                "give the earlier one an `until`, and the later one a `from`"
            )
    return found


def _capacity(section: Section) -> Capacity:
    capacity = Capacity(
        name=section.label,
        cores=section.number("cores", 0, 10**9, zero=True),
        gpus=section.number("gpus", 0, 10**9, zero=True),
        site=section.name("site"),
        cluster=section.name("cluster"),
        queues=section.words("queue"),
        days=days(section),
    )
    section.finish()
    if not (capacity.cores or capacity.gpus):
        raise section.error("needs `cores` or `gpus`")
    return capacity


def _pledge(section: Section) -> Pledge:
    work, terabytes = (section.number(key, 0, 10**12) for key in ("value", "terabytes"))
    pledge = Pledge(
        name=section.label,
        vo=section.name("vo"),
        value=work or terabytes * 10**12,
        storage=not work,
        media=section.name("media"),
        site=section.name("site"),
        cluster=section.name("cluster"),
        days=days(section),
        year_starts=section.value("year_starts", _month, 4),
        warn_below=section.value("warn_below", percentage, 0.8 if work else 0),
    )
    section.finish()
    section.require("vo")
    if bool(work) == bool(terabytes):
        raise section.error("needs `value`, for work, or else `terabytes`, for storage")
    if pledge.cluster if pledge.storage else pledge.media:
        raise section.error("can have `cluster` only for work, and `media` only for storage")
    return pledge


def days(section: Section) -> range:
    """From the first day of `from` to the last of `until`. Each is any period, or absent."""
    always = range(FOREVER)
    first, last = (section.value(key, parse_period, always) for key in ("from", "until"))
    if last.stop <= first.start:
        raise section.error("`until` is before `from`")
    return range(first.start, last.stop)


def _month(text: str) -> int:
    for name, number in _MONTH_NAMES.items():
        if text.lower().lstrip("0") in (name, name[:3], str(number)):
            return number
    raise ValueError("give a month, such as April or 4")


def percentage(text: str) -> float:
    """As a fraction. Raises ValueError."""
    number = text.removesuffix("%").strip()
    if text != "0" and not (text.endswith("%") and number.isdecimal() and int(number) <= 100):
        raise ValueError("give a whole percentage, such as 80%, or 0 for no warning")
    return int(number) / 100
