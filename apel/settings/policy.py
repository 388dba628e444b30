"""Read [rule:], [benchmark:], [multipliers:], [price:], [power:], [carbon:] and [policy]."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from math import prod
from operator import attrgetter
from pathlib import Path
from typing import Any

from apel.classad import expressions
from apel.model.benchmarks import BENCHMARKS
from apel.model.times import day_of
from apel.policy.attribution import NAMES
from apel.policy.model import (
    FOREVER,
    Benchmark,
    Carbon,
    Dated,
    Multipliers,
    Policy,
    Power,
    Price,
    Rule,
)
from apel.policy.normalisation import D, named_limits
from apel.policy.overlaps import ambiguous
from apel.settings import carbon, departments
from apel.settings.section import Section, nearest, parse_date

KINDS = ("policy", "rule", "benchmark", "multipliers", "price", "power", "carbon")
MOST_SCOPES = 5000
# Slurm's wn[01-20] and wn[1,2] are valid patterns too, but for other hosts.
_HOST_LIST = re.compile(r"\[\d+-\d\d+\]|\[[^\]]*$")


def read(sections: Mapping[str, list[Section]], attributes: Collection[str]) -> Policy | None:
    """`attributes` are the names that sources add to those that every rule may use."""
    if not any(sections[kind] for kind in KINDS):
        return None
    (general,) = sections["policy"] or [Section(Path(), "policy", {})]
    policy = Policy(
        rules=tuple(_rule(section, (*NAMES, *attributes)) for section in sections["rule"]),
        benchmarks=_entries(_benchmark, sections["benchmark"]),
        multipliers=_entries(_multipliers, sections["multipliers"]),
        trust_routed_tokens=general.flag("trust_routed_tokens", True),
        currency=_currency(sections["price"]),
        prices=_entries(_price, sections["price"]),
        power=_entries(_power, sections["power"]),
        carbon=_entries(_carbon, sections["carbon"]),
        departments=general.get(
            "departments", lambda text: departments.read(general.located(text)), ()
        ),
    )
    if prod(map(len, named_limits(policy.dated).values())) > MOST_SCOPES:
        raise next(each for kind in reversed(KINDS) for each in sections[kind]).error(
            f"and its like name over {MOST_SCOPES:,} combinations of queue, QOS, GPU model and "
            "submit host; leave the commonest to an entry that names none"
        )
    return policy


def _entries(read: Callable[[Section], D], sections: list[Section]) -> tuple[D, ...]:
    entries = tuple(sorted(map(read, sections), key=attrgetter("name")))
    _refuse_overlaps(entries, sections)
    return entries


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


def _price(section: Section) -> Price:
    limits = _limits(section, "queue", "qos", "gpu_model")
    return Price(
        **_dated(section), **limits, **_stated(section, "core_hour", "gpu_hour", "gib_hour")
    )


def _currency(prices: list[Section]) -> str:
    named = {section.name("currency"): section for section in prices}
    named.pop("", None)
    if len(named) > 1:
        one, other, *_ = named
        raise named[other].error(
            f"has the currency {other}, and another price {one}; a site has one"
        )
    return next(iter(named), "")


def _power(section: Section) -> Power:
    limits = _limits(section, "gpu_model")
    power = Power(**_dated(section), **limits, **_stated(section, "core_watts", "gpu_watts", "pue"))
    if power.pue is not None and not 1 <= power.pue <= 10:
        raise section.error(
            "`pue` is all energy over that of the computers, so from 1 to 10", "pue"
        )
    return power


def _carbon(section: Section) -> Carbon:
    column, dated = section.name("column"), _dated(section)
    series: tuple[tuple[int, int, float], ...] = section.get(
        "file", lambda text: carbon.read(section.located(text), column), ()
    )
    constant = section.number("g_per_kwh", -1, carbon.MOST_G_PER_KWH, zero=True)
    section.finish()
    if bool(series) == (constant >= 0):
        raise section.error("needs either `g_per_kwh` or `file`")
    return Carbon(g_per_kwh=None if series else constant, series=series, **dated)


def _limits(section: Section, *keys: str) -> dict[str, Any]:
    """Only commas separate them, as a GPU's model may hold a space."""
    values = {key: section.name(key).lower().replace(";", ",").split(",") for key in keys}
    return {key: tuple(sorted({each.strip() for each in values[key]} - {""})) for key in keys}


def _stated(section: Section, *keys: str) -> dict[str, Any]:
    values = {key: section.number(key, -1, zero=True) for key in keys}
    section.finish()
    if max(values.values()) < 0:
        raise section.error(f"needs {' or '.join(f'`{key}`' for key in keys)}")
    return {key: value for key, value in values.items() if value >= 0}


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
