"""Turn APEL's specs, which hold from when they were set, into dated benchmarks."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from operator import attrgetter

from sqlalchemy import Connection

from apel.db import locks, policies
from apel.legacy.cfg import Cfg, required
from apel.legacy.mariadb import Spec
from apel.legacy.translate import NO_SUBMIT_HOST
from apel.messages.safe import rounded
from apel.model.benchmarks import BENCHMARKS, BY_LOWER_NAME, exact
from apel.model.times import DAY_S, date_of
from apel.policy.model import FOREVER, Benchmark, Policy, Rule, differences
from apel.settings.section import Section
from apel.totals.apply import Proposal, apply

_NAMELESS = (
    f'SubmitHost != "{NO_SUBMIT_HOST}" && SubmitHost != Cluster '
    "&& isUndefined(DN) && isUndefined(FQAN) && isUndefined(Issuer)"
)
_MANUAL = re.compile(r"manual_spec\d+")

Scope = tuple[str, str]


def configured(cfg: Cfg) -> list[Benchmark]:
    """Those of client.cfg. Of two lines for one compute element, the later counts."""
    section = cfg["spec_updater"]
    keys = sorted(filter(_MANUAL.fullmatch, section.values), key=lambda key: (len(key), key))
    found = [_manual(section, key) for key in keys]
    if cfg["joiner"].flag("local_jobs", False):
        section.require("spec_type", "spec_value")
        server = required(section, "lrms_server")
        spec = section.choice("spec_type", BENCHMARKS), section.number("spec_value", 0)
        # APEL's client does this by mistake, and its centre holds the summaries under that key.
        if found and spec != (last := (found[-1].type, found[-1].value)):
            cfg.note(
                "spec_updater",
                f"local jobs take the value of {keys[-1]}, as in APEL, and not spec_value; make "
                f"the two agree, or add a last `manual_specN = {server},{spec[0]},{spec[1]:g}`",
            )
            spec = last
        found.append(_benchmark(server, *spec, local=True))
    return list({_scope(each): each for each in found}.values())


def first_policy(wanted: Sequence[Benchmark]) -> Policy:
    """APEL cannot read a BLAH line that names nobody, so to it the job is a local one.

    Where local jobs are published, that key is kept. Elsewhere the job would go missing.
    """
    rule = Rule(name="BLAH line names nobody", match=_NAMELESS)
    if any(each.cluster for each in wanted):
        return Policy(rules=(replace(rule, infrastructure="local", submit_host=NO_SUBMIT_HOST),))
    return Policy(rules=(replace(rule, infrastructure="grid", vo="None"),))


def _manual(section: Section, key: str) -> Benchmark:
    parts = [part.strip() for part in section.text(key).split(",")]
    if len(parts) != 3 or not all(parts):
        raise section.error(f"{key} should be CE,TYPE,VALUE")
    names = [f"{key}'s {part}" for part in ("CE", "type", "value")]
    line = Section(section.file, section.title, dict(zip(names, parts, strict=True)))
    kind, value = line.choice(names[1], BENCHMARKS), line.number(names[2], 0)
    return _benchmark(line.name(names[0]), kind, value, local=False)


def _benchmark(name: str, kind: str, value: float, *, local: bool) -> Benchmark:
    """APEL files the spec for local jobs under the batch server's name."""
    if not local:
        return Benchmark(name=name, submit_host=name, type=kind, value=value)
    return Benchmark(
        name=f"local jobs of {name}",
        submit_host=NO_SUBMIT_HOST,
        cluster=name,
        type=kind,
        value=value,
    )


def _scope(benchmark: Benchmark) -> Scope:
    return benchmark.submit_host.lower(), benchmark.cluster.lower()


def _dated(benchmark: Benchmark, day: int) -> Benchmark:
    name = f"{benchmark.name} from {date_of(day)}" if day else benchmark.name
    return replace(benchmark, name=name, since=day)


def recorded(
    specs: Iterable[Spec], machines: Iterable[str], wanted: Sequence[Benchmark]
) -> list[Benchmark]:
    """Those of SpecRecords, oldest first. A day has the value that it ended with.

    APEL keeps each type's history side by side, so one type is chosen: the configured, or the best.
    """
    local = {name.lower() for name in machines}
    histories: defaultdict[Scope, defaultdict[str, dict[int, Benchmark]]]
    histories = defaultdict(lambda: defaultdict(dict))
    for spec in specs:
        if (kind := BY_LOWER_NAME.get(spec.type.lower())) and spec.value > 0:
            for is_local in {False, spec.ce.lower() in local}:
                benchmark = _benchmark(spec.ce, kind, spec.value, local=is_local)
                days = histories[_scope(benchmark)][kind]
                day = max(spec.since // DAY_S, 0) if days else 0
                days[day] = _dated(benchmark, day)
    preferred = {_scope(each): each.type for each in wanted}
    found: list[Benchmark] = []
    for scope, by_type in histories.items():
        kind = next(each for each in (preferred.get(scope, ""), *BENCHMARKS) if each in by_type)
        found += by_type[kind].values()
    return found


def extended(policy: Policy, new: Iterable[Benchmark]) -> Policy:
    """With benchmarks for usage that has none, which cannot change anything published."""
    known = set(map(_scope, policy.benchmarks))
    if any(not submit_host for submit_host, _ in known):
        return policy  # a site's own wider benchmark may already hold
    added = [each for each in new if _scope(each) not in known]
    return _with(policy, [*policy.benchmarks, *added])


def edited(policy: Policy, wanted: Iterable[Benchmark]) -> list[Benchmark]:
    """The configured ones that differ from the latest in force."""
    latest = {
        _scope(each): (each.type, each.value)
        for each in sorted(policy.benchmarks, key=attrgetter("since"))
        if not each.hosts and each.until == FOREVER
    }
    return [each for each in wanted if latest.get(_scope(each)) not in _as_stored(each)]


def _as_stored(benchmark: Benchmark) -> set[tuple[str, float]]:
    """APEL's database keeps three decimals."""
    values = benchmark.value, float(rounded(exact(benchmark.value)))
    return {(benchmark.type, value) for value in values}


def amended(policy: Policy, changes: Sequence[Benchmark], day: int) -> Policy:
    """With each change holding from the day on."""
    scopes = set(map(_scope, changes))
    kept = [
        each
        for each in policy.benchmarks
        if each.hosts or _scope(each) not in scopes or each.since < day
    ]
    return _with(policy, [*kept, *(_dated(each, day) for each in changes)])


def _with(policy: Policy, benchmarks: Iterable[Benchmark]) -> Policy:
    return replace(policy, benchmarks=tuple(sorted(benchmarks, key=attrgetter("name"))))


def settle_specs(
    conn: Connection, *groups: Sequence[Benchmark], edits_from: int | None = None
) -> list[Benchmark]:
    """Apply what is new in each group. Return the last group's edits, unless given their day."""
    locks.summariser(conn)
    before = policies.in_force(conn)
    policy = first_policy(groups[-1]) if before == Policy() else before
    for group in groups:
        policy = extended(policy, group)
    waiting = edited(policy, groups[-1])
    if edits_from is not None:
        policy, waiting = amended(policy, waiting, edits_from), []
    if changes := differences(before, policy):
        apply(conn, Proposal(policy, {}, changes))
    return waiting
