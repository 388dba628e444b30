"""Decide what a second on a host is worth, day by day."""

import json
import re
from collections.abc import Iterable, Sequence
from fnmatch import translate
from functools import cache
from itertools import pairwise, product
from typing import NamedTuple, TypeVar

from apel.model.benchmarks import BENCHMARKS
from apel.model.events import Node
from apel.policy.model import FOREVER, Benchmark, Dated, Multipliers, Policy
from apel.policy.tariffs import Tariff, tariff

D = TypeVar("D", bound=Dated)


class Normalisation(NamedTuple):
    """What turns raw time into scaled and normalised time."""

    benchmark: str = ""
    score: float | None = None
    cpu_factor: float = 1.0
    wall_factor: float = 1.0


class Span(NamedTuple):
    """What holds for the jobs of one scope, from the day `since` to the day before `until`."""

    scope: str
    since: int
    until: int
    normalisation: Normalisation
    tariff: Tariff


# Hosts with equal spans share a bucket. A scope's spans cover every day.
Bucket = tuple[Span, ...]

# The fields of an attribution to which an entry can be limited, the narrowest first. A scope is
# their values where an entry names them, and "" where none does.
LIMITS = ("submit_host", "gpu_model", "qos", "queue")


def limit(entry: Dated, name: str) -> tuple[str, ...]:
    """The values of one of LIMITS for which the entry holds, or none if it holds for all."""
    values = getattr(entry, name, ())
    return tuple(map(str.lower, [values] if values and isinstance(values, str) else values))


def named_limits(entries: Sequence[Dated]) -> dict[str, list[str]]:
    """For each of LIMITS, the values that scopes can have."""
    return {
        name: sorted({"", *(value for entry in entries for value in limit(entry, name))})
        for name in LIMITS
    }


def _scope_text(values: Iterable[str]) -> str:
    return "\t".join(values).rstrip("\t")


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
    """Applies a policy's dated entries to nodes."""

    def __init__(self, policy: Policy) -> None:
        self._entries = sorted(policy.dated, key=precedence, reverse=True)
        self._reaches = [_Reach(entry) for entry in self._entries]
        self._named = named_limits(self._entries)
        self._bucket = cache(self._find_bucket)

    def scope(self, who: object) -> str:
        """That of an attribution's jobs."""
        values = ((getattr(who, name).lower(), named) for name, named in self._named.items())
        return _scope_text(value if value in named else "" for value, named in values)

    def bucket(self, node: Node, cluster: str) -> Bucket:
        return self._bucket(node._replace(host=""), self._covering(node.host, cluster))

    def explain(self, node: Node, cluster: str, submit_host: str, day: int) -> str:
        """Where the benchmark and the multipliers for one job come from."""
        scope = submit_host.lower(), *[""] * (len(LIMITS) - 1)
        holding = _on(self._within(self._covering(node.host, cluster), scope), day)
        benchmark, override = _first(Benchmark, holding), _first(Multipliers, holding)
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

    def _within(self, places: Sequence[int], scope: Sequence[str]) -> list[Dated]:
        return [
            entry
            for entry in map(self._entries.__getitem__, places)
            if all(
                value in (limit(entry, name) or [value])
                for name, value in zip(LIMITS, scope, strict=True)
            )
        ]

    def _find_bucket(self, node: Node, places: tuple[int, ...]) -> Bucket:
        spans: list[Span] = []
        for scope in product(*self._named.values()):
            entries = self._within(places, scope)
            days = {0, FOREVER, *(day for each in entries for day in (each.since, each.until))}
            for since, until in pairwise(sorted(days)):
                holding = _on(entries, since)
                chosen = _first(Benchmark, holding), _first(Multipliers, holding)
                span = Span(
                    _scope_text(scope), since, until, _normalisation(node, *chosen), tariff(holding)
                )
                if since and (span.normalisation, span.tariff) == (
                    spans[-1].normalisation,
                    spans[-1].tariff,
                ):
                    spans[-1] = spans[-1]._replace(until=until)
                else:
                    spans.append(span)
        return tuple(spans)


def _normalisation(
    node: Node, benchmark: Benchmark | None, override: Multipliers | None
) -> Normalisation:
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


def precedence(entry: Dated) -> tuple[int, ...]:
    """The narrowest entry wins, and of those the latest to begin."""
    by_host, *by_job = (bool(limit(entry, name)) for name in LIMITS)
    return *by_job, bool(entry.hosts), by_host, bool(entry.cluster), entry.since


def _on(entries: Iterable[Dated], day: int) -> list[Dated]:
    return [entry for entry in entries if entry.since <= day < entry.until]


def _first(kind: type[D], entries: Iterable[Dated]) -> D | None:
    return next((entry for entry in entries if isinstance(entry, kind)), None)
