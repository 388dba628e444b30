"""Decide what a second on a host is worth, day by day."""

import json
import re
from collections.abc import Iterable, Sequence
from fnmatch import translate
from functools import cache
from itertools import pairwise
from typing import NamedTuple, TypeVar

from apel.model.benchmarks import BENCHMARKS
from apel.model.events import Node
from apel.policy.model import FOREVER, Benchmark, Dated, Multipliers, Policy

D = TypeVar("D", bound=Dated)


class Normalisation(NamedTuple):
    benchmark: str = ""
    score: float | None = None
    cpu_factor: float = 1.0
    wall_factor: float = 1.0


class Span(NamedTuple):
    """A rate for jobs that came through `scope`, a submit host, or through any other if ""."""

    scope: str
    since: int
    until: int
    rate: Normalisation


# Hosts with equal spans share a bucket. A scope's spans cover every day.
Bucket = tuple[Span, ...]


def is_pattern(host: str) -> bool:
    return not set(host).isdisjoint("*?[")


class _Reach:
    """The hosts of an entry, which may list thousands by name."""

    def __init__(self, entry: Dated) -> None:
        self._cluster, self._names = entry.cluster.lower(), frozenset(entry.hosts)
        patterns = list(filter(is_pattern, entry.hosts or ("*",)))
        self._pattern = re.compile("|".join(map(translate, patterns))) if patterns else None

    def covers(self, host: str, cluster: str) -> bool:
        return self._cluster in ("", cluster) and (
            host in self._names or bool(self._pattern and self._pattern.match(host))
        )


class Normaliser:
    def __init__(self, policy: Policy) -> None:
        self._entries: tuple[Dated, ...] = (*policy.benchmarks, *policy.multipliers)
        self._reaches = [_Reach(entry) for entry in self._entries]
        self._scopes = sorted({"", *(entry.submit_host.lower() for entry in self._entries)})
        self._bucket = cache(self._find_bucket)

    def scope(self, submit_host: str) -> str:
        return submit_host.lower() if submit_host.lower() in self._scopes else ""

    def bucket(self, node: Node, cluster: str) -> Bucket:
        return self._bucket(node._replace(host=""), self._covering(node.host, cluster))

    def explain(self, node: Node, cluster: str, submit_host: str, day: int) -> str:
        """Where the benchmark and the multipliers for one job come from."""
        benchmarks, multipliers = self._split(self._covering(node.host, cluster))
        benchmark = _in_force(benchmarks, self.scope(submit_host), day)
        override = _in_force(multipliers, self.scope(submit_host), day)
        if benchmark and benchmark.hosts:
            return f"[benchmark:{benchmark.name}], for this host, so not scaled as well"
        if node.scores:
            return "the score in the job's record, so not scaled as well"
        scaled = f"[multipliers:{override.name}]" if override else "the multipliers seen"
        return f"{f'[benchmark:{benchmark.name}]' if benchmark else 'no benchmark'}, with {scaled}"

    def _covering(self, host: str, cluster: str) -> tuple[int, ...]:
        """The entries' places, which are quicker to look up by than their lists of hosts."""
        host, cluster = host.lower(), cluster.lower()
        return tuple(n for n, reach in enumerate(self._reaches) if reach.covers(host, cluster))

    def _split(self, places: Sequence[int]) -> tuple[list[Benchmark], list[Multipliers]]:
        entries = [self._entries[place] for place in places]
        return (
            [entry for entry in entries if isinstance(entry, Benchmark)],
            [entry for entry in entries if isinstance(entry, Multipliers)],
        )

    def _find_bucket(self, node: Node, places: tuple[int, ...]) -> Bucket:
        benchmarks, multipliers = self._split(places)
        entries: tuple[Dated, ...] = (*benchmarks, *multipliers)
        days = sorted({0, FOREVER, *(day for each in entries for day in (each.since, each.until))})
        spans: list[Span] = []
        for scope in self._scopes:
            for since, until in pairwise(days):
                chosen = _in_force(benchmarks, scope, since), _in_force(multipliers, scope, since)
                rate = _rate(node, *chosen)
                if since and spans[-1].rate == rate:
                    spans[-1] = spans[-1]._replace(until=until)
                else:
                    spans.append(Span(scope, since, until, rate))
        return tuple(spans)


def _rate(node: Node, benchmark: Benchmark | None, override: Multipliers | None) -> Normalisation:
    # A host with a benchmark of its own is not scaled as well.
    if benchmark and benchmark.hosts:
        return Normalisation(benchmark.type, benchmark.value)
    if scores := json.loads(node.scores or "{}"):
        preferred = (benchmark.type if benchmark else "", *BENCHMARKS, *scores)
        name = next(name for name in preferred if name in scores)
        return Normalisation(name, scores[name])
    cpu = (override and override.cpu) or node.cpu_factor
    wall = (override and override.wall) or node.wall_factor
    return (
        Normalisation(benchmark.type, benchmark.value, cpu, wall)
        if benchmark
        else Normalisation("", None, cpu, wall)
    )


def precedence(entry: Dated) -> tuple[bool, bool, bool, int]:
    """The narrowest entry wins, and of those the latest to begin."""
    return bool(entry.hosts), bool(entry.submit_host), bool(entry.cluster), entry.since


def _in_force(entries: Iterable[D], scope: str, day: int) -> D | None:
    holding = (
        entry
        for entry in entries
        if entry.since <= day < entry.until and entry.submit_host.lower() in ("", scope)
    )
    return max(holding, key=precedence, default=None)


def changed_spans(old: Bucket, new: Bucket) -> Iterable[Span]:
    """The parts of the old spans over which the rate differs."""
    scopes = {span.scope for span in new}
    for before in old:
        for after in new:
            since, until = max(before.since, after.since), min(before.until, after.until)
            same_scope = after.scope == (before.scope if before.scope in scopes else "")
            if same_scope and since < until and before.rate != after.rate:
                yield Span(before.scope, since, until, before.rate)
