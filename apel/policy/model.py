"""A policy as a value. The database keeps it as JSON, so never rename a field."""

import json
import zlib
from dataclasses import asdict, dataclass, replace
from typing import Any

from apel.model.times import date_of

FOREVER = 2**31 - 1  # a day that never comes


@dataclass(frozen=True, slots=True, kw_only=True)
class Rule:
    """Says who the jobs that match belong to."""

    name: str
    match: str
    vo: str = ""
    group: str = ""
    role: str = ""
    infrastructure: str = ""
    site: str = ""
    submit_host: str = ""
    publish: bool = True


@dataclass(frozen=True, slots=True, kw_only=True)
class Dated:
    """Holds for some hosts, from the day `since` to the day before `until`."""

    name: str
    hosts: tuple[str, ...] = ()
    cluster: str = ""
    submit_host: str = ""
    since: int = 0
    until: int = FOREVER


@dataclass(frozen=True, slots=True, kw_only=True)
class Benchmark(Dated):
    type: str
    value: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Multipliers(Dated):
    cpu: float | None = None  # None keeps the one that was seen
    wall: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Price(Dated):
    """Of an hour. None leaves it to a wider entry."""

    queue: tuple[str, ...] = ()
    qos: tuple[str, ...] = ()
    gpu_model: tuple[str, ...] = ()
    core_hour: float | None = None
    gpu_hour: float | None = None
    gib_hour: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Power(Dated):
    """What a job is taken to draw where its energy is not logged, and the building's overhead."""

    gpu_model: tuple[str, ...] = ()
    core_watts: float | None = None
    gpu_watts: float | None = None
    pue: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Carbon(Dated):
    """Grams of CO2 a kWh: one number, or a series."""

    g_per_kwh: float | None = None
    series: tuple[tuple[int, int, float], ...] = ()  # from and until which hour since 1970


@dataclass(frozen=True, slots=True, kw_only=True)
class Member:
    """A row of the table of departments. Names are in lower case, and "" fits any."""

    department: str
    user: str = ""
    account: str = ""
    project: str = ""
    group: str = ""
    vo: str = ""
    since: int = 0
    until: int = FOREVER


@dataclass(frozen=True, slots=True, kw_only=True)
class Policy:
    """All that is applied to events when they are summarised."""

    rules: tuple[Rule, ...] = ()
    benchmarks: tuple[Benchmark, ...] = ()  # by name, as are the other dated entries
    multipliers: tuple[Multipliers, ...] = ()
    trust_routed_tokens: bool = True
    prices: tuple[Price, ...] = ()
    power: tuple[Power, ...] = ()
    carbon: tuple[Carbon, ...] = ()
    departments: tuple[Member, ...] = ()
    currency: str = ""

    @property
    def dated(self) -> tuple[Dated, ...]:
        return *self.benchmarks, *self.multipliers, *self.prices, *self.power, *self.carbon

    @property
    def for_messages(self) -> "Policy":
        """The part that bears on what is published."""
        return replace(self, prices=(), power=(), carbon=(), departments=(), currency="")

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Policy":
        stored = json.loads(text)
        entries: dict[str, Any] = {
            field: tuple(kind(**{k: _frozen(v) for k, v in each.items()}) for each in stored[field])
            for field, kind in _ENTRIES.items()
            if field in stored
        }
        return cls(**stored | entries)


_ENTRIES = {
    "rules": Rule, "benchmarks": Benchmark, "multipliers": Multipliers, "prices": Price,
    "power": Power, "carbon": Carbon, "departments": Member,
}  # fmt: skip
_MOST_LISTED = 20


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def differences(old: Policy, new: Policy) -> list[str]:
    """What changed, in the words of the settings file."""
    before, after = _sections(old), _sections(new)
    lines = [f"removed [{name}] {text}" for name, text in before.items() if name not in after]
    for name, text in after.items():
        if name not in before:
            lines.append(f"added [{name}] {text}")
        elif before[name] != text:
            lines.append(f"changed [{name}] from {before[name]} to {text}")
    kept = {rule.name for rule in old.rules} & {rule.name for rule in new.rules}
    was, now = ([rule.name for rule in each.rules if rule.name in kept] for each in (old, new))
    if was != now:
        lines.append(f"reordered the rules: {', '.join(now)}")
    if old.currency != new.currency:
        lines.append(
            f"changed the currency from {old.currency or 'none'} to {new.currency or 'none'}"
        )
    for verb, these, those in ("removed from", old, new), ("added to", new, old):
        rows = sorted(map(_member_text, set(these.departments) - set(those.departments)))
        lines += [f"{verb} the departments: {row}" for row in rows[:_MOST_LISTED]]
        if rows[_MOST_LISTED:]:
            lines.append(f"{verb} the departments: {len(rows) - _MOST_LISTED:,} more rows")
    return lines


def _member_text(member: Member) -> str:
    return "; ".join(f"{key} = {value}" for key, value in _settings(asdict(member)).items())


def _sections(policy: Policy) -> dict[str, str]:
    return {
        title: "; ".join(f"{key} = {value}" for key, value in values.items())
        for title, values in as_sections(policy).items()
    }


def as_sections(policy: Policy) -> dict[str, dict[str, str]]:
    """The settings that propose it."""
    sections = {"policy": {"trust_routed_tokens": str(policy.trust_routed_tokens).lower()}}
    entries: tuple[Rule | Dated, ...] = (*policy.rules, *policy.dated)
    for entry in entries:
        sections[f"{type(entry).__name__.lower()}:{entry.name}"] = _settings(asdict(entry))
    return sections


def _settings(values: dict[str, Any]) -> dict[str, str]:
    since, until = values.pop("since", 0), values.pop("until", FOREVER)
    values |= {
        "name": None,
        "series": _series_text(values.get("series", ())),
        "publish": None if values.get("publish", True) else "false",
        "from": date_of(since) if since else None,
        "until": date_of(until - 1) if until < FOREVER else None,
    }
    return {
        key: " ".join(value) if isinstance(value, tuple) else str(value)
        for key, value in values.items()
        if value not in (None, "", ())
    }


def _series_text(series: tuple[tuple[int, int, float], ...]) -> str:
    if not series:
        return ""
    days = " to ".join(str(date_of(hour // 24)) for hour in (series[0][0], series[-1][1] - 1))
    return f"{len(series):,} values, {days}, checksum {zlib.crc32(repr(series).encode()):08x}"
