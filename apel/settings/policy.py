"""Read [rule:], [benchmark:], [multipliers:] and [policy]."""

import re
from collections.abc import Collection, Mapping, Sequence
from operator import attrgetter
from typing import Any

from apel.classad import expressions
from apel.model.benchmarks import BENCHMARKS
from apel.model.times import day_of
from apel.policy.attribution import NAMES
from apel.policy.model import FOREVER, Benchmark, Dated, Multipliers, Policy, Rule
from apel.policy.overlaps import ambiguous
from apel.settings.section import Section, nearest, parse_date

KINDS = ("policy", "rule", "benchmark", "multipliers")
# Slurm's wn[01-20] and wn[1,2] are valid patterns too, but for other hosts.
_HOST_LIST = re.compile(r"\[\d+-\d\d+\]|\[[^\]]*$")


def read(sections: Mapping[str, list[Section]], attributes: Collection[str]) -> Policy | None:
    """`attributes` are the names that sources add to those that every rule may use."""
    if not any(sections[kind] for kind in KINDS):
        return None
    by_name = attrgetter("name")
    policy = Policy(
        rules=tuple(_rule(section, (*NAMES, *attributes)) for section in sections["rule"]),
        benchmarks=tuple(sorted(map(_benchmark, sections["benchmark"]), key=by_name)),
        multipliers=tuple(sorted(map(_multipliers, sections["multipliers"]), key=by_name)),
        trust_routed_tokens=all(
            section.flag("trust_routed_tokens", True) for section in sections["policy"]
        ),
    )
    _refuse_overlaps(policy.benchmarks, sections["benchmark"])
    _refuse_overlaps(policy.multipliers, sections["multipliers"])
    return policy


def _rule(section: Section, names: Collection[str]) -> Rule:
    rule = Rule(
        name=section.label,
        match=section.get("match", lambda text: _match(text, names), ""),
        vo=section.name("vo"),
        group=section.name("group"),
        role=section.name("role"),
        infrastructure=section.choice("infrastructure", ("grid", "local")),
        site=section.name("site"),
        submit_host=section.name("submit_host"),
        publish=section.flag("publish", True),
    )
    section.finish()
    section.require("match")
    return rule


def _match(text: str, names: Collection[str]) -> str:
    text = " ".join(text.splitlines())
    expressions.check_steady(text)
    known = {name.lower() for name in names}
    for name in expressions.references(text):
        if name.lower() not in known:
            raise ValueError(
                f"the name {name} is unknown; the nearest is {nearest(name, names)}, "
                "and text goes in double quotes"
            )
    if isinstance(expressions.evaluate(text, tuple((name, '"x"') for name in known)), str):
        raise ValueError("this gives text, not true or false")
    return text


def _benchmark(section: Section) -> Benchmark:
    benchmark = Benchmark(
        type=section.choice("type", BENCHMARKS), value=section.number("value", 0), **_dated(section)
    )
    section.finish()
    section.require("type", "value")
    return benchmark


def _multipliers(section: Section) -> Multipliers:
    cpu, wall = section.number("cpu", 0) or None, section.number("wall", 0) or None
    multipliers = Multipliers(cpu=cpu, wall=wall, **_dated(section))
    section.finish()
    if not (cpu or wall):
        raise section.error("needs `cpu` or `wall`")
    return multipliers


def _dated(section: Section) -> dict[str, Any]:
    since = section.value("from", lambda text: day_of(parse_date(text)), 0)
    until = section.value("until", _day_after, FOREVER)
    if until <= since:
        raise section.error("`until` is before `from`")
    return {
        "name": section.label,
        "hosts": _hosts(section),
        "cluster": section.name("cluster"),
        "submit_host": section.name("submit_host"),
        "since": since,
        "until": until,
    }


def _hosts(section: Section) -> tuple[str, ...]:
    hosts = tuple(host.lower() for host in section.words("hosts"))
    for host in filter(_HOST_LIST.search, hosts):
        raise section.error(
            f"hosts = {host}: brackets stand for one character, and hold no comma; "
            "write wn[01-20] as wn0[1-9] wn1? wn20"
        )
    return hosts


def _day_after(text: str) -> int:
    if len(text) < len("2026-1-1"):
        raise ValueError("write the last day in full, as YYYY-MM-DD")
    return day_of(parse_date(text)) + 1


def _refuse_overlaps(entries: Sequence[Dated], sections: list[Section]) -> None:
    if pair := ambiguous(entries):
        one, other = (next(s for s in sections if s.label == entry.name) for entry in pair)
        raise one.error(
            f"overlaps [{other.title}]: both can hold for one host on one day; "
            "make their `hosts`, `cluster` or `from` differ"
        )
