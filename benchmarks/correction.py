"""Correcting the VO and the benchmark of every job, in a way that splits no group."""

from collections.abc import Iterator

from benchmarks.bench import Bench, Figure, Site, at_most
from benchmarks.loading import MILLION

_HOSTS, _BUCKETS = 10_010, 7
_RULE = '[rule:merged]\nmatch = Group == "aurora" || Group == "borealis"\nvo = polar\n'


def correction(bench: Bench) -> Iterator[Figure]:
    log, totals = bench.log("gridengine", MILLION, hosts=_HOSTS)
    with log.open() as lines:
        hosts = sorted({line.split(":", 2)[1] for line in lines})

    def scores(first: int) -> str:
        return "".join(
            f"[benchmark:b{n}]\ntype = HEPscore23\nvalue = {first + n}\n"
            f"hosts = {' '.join(hosts[n::_BUCKETS])}\n"
            for n in range(_BUCKETS)
        )

    sites = []

    def parse() -> float:
        sites.append(Site(bench, log, more=scores(10)))
        seconds = sites[-1].time("parse")
        sites[-1].configure(scores(20) + _RULE)
        return seconds

    parsed, planned, applied = bench.side_by_side(
        parse, lambda: sites[-1].time("policy", "plan"), lambda: sites[-1].time("policy", "apply")
    )
    for site in sites:
        site.check(totals)
        (row,) = (row for row in site.report("vo") if row["vo"] == "polar")
        if not 20 <= row["normalised_wall_s"] / row["wall_s"] < 20 + _BUCKETS:
            raise SystemExit("the new scores were not applied")
        site.remove()
    what = f"{totals.jobs:,} jobs on {len(hosts):,} hosts in {_BUCKETS} buckets"
    yield at_most(f"`apel policy plan`, {what} / parsing them", planned, parsed, 0.2)
    yield at_most("`apel policy apply` / parsing them", applied, parsed, 0.2)
