"""A policy as a value. The database keeps it as JSON, so never rename a field."""

import json
from dataclasses import asdict, dataclass
from typing import Any

from apel.model.times import date_of

FOREVER = 2**31 - 1  # a day that never comes


@dataclass(frozen=True, slots=True, kw_only=True)
class Rule:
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
class Policy:
    rules: tuple[Rule, ...] = ()
    benchmarks: tuple[Benchmark, ...] = ()  # by name, as are the multipliers
    multipliers: tuple[Multipliers, ...] = ()
    trust_routed_tokens: bool = True

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Policy":
        def dated(entry: dict[str, Any]) -> dict[str, Any]:
            return entry | {"hosts": tuple(entry["hosts"])}

        stored = json.loads(text)
        return cls(
            rules=tuple(Rule(**rule) for rule in stored["rules"]),
            benchmarks=tuple(Benchmark(**dated(entry)) for entry in stored["benchmarks"]),
            multipliers=tuple(Multipliers(**dated(entry)) for entry in stored["multipliers"]),
            trust_routed_tokens=stored["trust_routed_tokens"],
        )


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
    return lines


def _sections(policy: Policy) -> dict[str, str]:
    return {
        title: "; ".join(f"{key} = {value}" for key, value in values.items())
        for title, values in as_sections(policy).items()
    }


def as_sections(policy: Policy) -> dict[str, dict[str, str]]:
    """The settings that propose it."""
    sections = {"policy": {"trust_routed_tokens": str(policy.trust_routed_tokens).lower()}}
    entries: tuple[Rule | Dated, ...] = (*policy.rules, *policy.benchmarks, *policy.multipliers)
    for entry in entries:
        sections[f"{type(entry).__name__.lower()}:{entry.name}"] = _settings(asdict(entry))
    return sections


def _settings(values: dict[str, Any]) -> dict[str, str]:
    since, until = values.pop("since", 0), values.pop("until", FOREVER)
    values |= {
        "name": None,
        "hosts": " ".join(values.get("hosts", ())),
        "publish": None if values.get("publish", True) else "false",
        "from": date_of(since) if since else None,
        "until": date_of(until - 1) if until < FOREVER else None,
    }
    return {key: str(value) for key, value in values.items() if value}
