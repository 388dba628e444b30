"""The table of measures: every figure that summaries, reports, views and the API can give.

A new figure is a new row of MEASURES.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from operator import add, mul
from typing import NamedTuple

from sqlalchemy import ColumnElement, Double, and_, case, cast, func

from apel.db.schema import rates
from apel.db.sums import Number, Sums
from apel.model.benchmarks import SI2K_A_UNIT
from apel.model.events import JOB_OUTCOMES

SECONDS, COUNT, SHARE, MONEY, KWH, KG = "s", "count", "share", "money", "kWh", "kg"  # units
WORTH = "worth"  # the factor that a benchmark and its score come to
FAILURES = ("failed", "timeout", "out_of_memory")  # a lost node or a cancellation is none

_HOUR_MS = 3_600_000
_FAILURE_NUMBERS = [1 + JOB_OUTCOMES.index(name) for name in FAILURES]
_CONDITIONS: dict[str, Callable[[Sums], ColumnElement[bool]]] = {
    "on_cores": lambda usage: usage.cores > 0,  # a site may report none
    "on_gpus": lambda usage: usage.gpu_ms > 0,
    "timed": lambda usage: usage.cpu_ms.is_not(None),
    "raw": lambda usage: usage.normalised_wall_s.is_(None),
    "waited": lambda usage: usage.wait_s.is_not(None),
    "ended": lambda usage: usage.outcome > 0,
    "failed": lambda usage: usage.outcome.in_(_FAILURE_NUMBERS),
    "sound": lambda usage: usage.outcome.not_in(_FAILURE_NUMBERS),
    "limited": lambda usage: usage.requested_wall_s.is_not(None),
    "peaked": lambda usage: usage.used_kib_ms.is_not(None),
    "unmetered": lambda usage: usage.energy_j.is_(None),
    "steady": lambda usage: usage.series_co2_g.is_(None),
}


class Term(NamedTuple):
    """A field of Sums, divided by `per`, and multiplied by columns of its row of `rates`."""

    quantity: str
    per: int = 1
    factors: tuple[str, ...] = ()
    where: tuple[str, ...] = ()  # conditions, without which a row adds nothing

    @property
    def name(self) -> str:
        """That of its column in a query's rows."""
        return "_".join((*self.where, self.quantity))

    def of(self, usage: Sums) -> Number:
        quantity: Number = getattr(usage, self.quantity)
        conditions = [_CONDITIONS[name](usage) for name in self.where]
        return case((and_(*conditions), quantity)) if conditions else quantity

    def times(self, *factors: str) -> "Term":
        return self._replace(factors=(*self.factors, *factors))

    def only(self, *conditions: str) -> "Term":
        return self._replace(where=(*self.where, *conditions))

    def __neg__(self) -> "Term":
        return self._replace(per=-self.per)


@dataclass(frozen=True, slots=True, eq=False)
class Measure:
    """The sum of `terms`, at least 0; or with `over`, that sum divided by theirs.

    A quantity that is NULL adds nothing, and a figure to which nothing was added is missing.
    """

    name: str
    unit: str
    about: str
    terms: tuple[Term, ...] = ()
    over: tuple[Term, ...] = ()
    places: int = 0  # it is rounded once, half up, to this many
    partial: bool = False  # usage that lacks a factor is left out, and does not spoil the whole
    percentile: int = 0  # in place of a sum: this one among single jobs' values of the term

    @property
    def adds_up(self) -> bool:
        """Whether the figures of two rows can be added."""
        return not (self.over or self.percentile)


_WALL, _CPU, _CORE, _GPU = (Term(f"{name}_ms", 1000) for name in ("wall", "cpu", "core", "gpu"))
_WAIT = Term("wait_s")
_IDLE = _CORE.only("timed"), -_CPU.only("on_cores")
_MEASURED = (Term("energy_j", 3_600_000, ("pue",)),)
_ESTIMATED = (
    Term("core_ms", 1000 * _HOUR_MS, ("core_watts", "pue"), ("unmetered",)),
    Term("gpu_ms", 1000 * _HOUR_MS, ("gpu_watts", "pue"), ("unmetered", "on_gpus")),
)
ENERGY = (*_MEASURED, *_ESTIMATED)  # in kWh

# fmt: off
MEASURES = {measure.name: measure for measure in (
    Measure("jobs", COUNT, "Finished jobs", (Term("jobs"),)),
    Measure("wall_s", SECONDS, "Wall time", (_WALL,)),
    Measure("cpu_s", SECONDS, "CPU time, of the jobs that have one", (_CPU,)),
    Measure("core_s", SECONDS, "Wall time times cores", (_CORE,)),
    Measure("scaled_wall_s", SECONDS, "Wall time times the host's multiplier",
            (_WALL.times("wall_factor"),)),
    Measure("scaled_cpu_s", SECONDS, "CPU time times the host's multiplier",
            (_CPU.times("cpu_factor"),)),
    Measure("normalised_wall_s", SECONDS, "Scaled wall time times the benchmark",
            (_WALL.only("raw").times("wall_factor", WORTH), Term("normalised_wall_s"))),
    Measure("normalised_cpu_s", SECONDS, "Scaled CPU time times the benchmark",
            (_CPU.only("raw").times("cpu_factor", WORTH), Term("normalised_cpu_s"))),
    Measure("gpu_s", SECONDS, "Wall time times GPUs", (_GPU,)),
    Measure("efficiency", SHARE, "CPU time over the core time of the jobs that have one",
            (_CPU.only("on_cores"),), over=(_CORE.only("timed"),), places=4),
    Measure("normalised_core_s", SECONDS, "Work: scaled wall time times cores times the benchmark",
            (_CORE.only("raw").times("wall_factor", WORTH), Term("normalised_core_s"))),
    Measure("wait_s", SECONDS, "Start less submission, added up", (_WAIT,)),
    Measure("cost", MONEY, "Cores, GPUs and requested memory, at their prices",
            (Term("core_ms", _HOUR_MS, ("core_price",)),
             Term("gpu_ms", _HOUR_MS, ("gpu_price",), ("on_gpus",)),
             Term("requested_kib_ms", _HOUR_MS * 2**20, ("gib_price",))), places=6, partial=True),
    Measure("energy_kwh", KWH, "Measured or else estimated energy, times the PUE",
            ENERGY, places=6, partial=True),
    Measure("co2_kg", KG, "Energy times the carbon intensity",
            (*(each.only("steady").times("g_per_kwh")._replace(per=each.per * 1000)
               for each in ENERGY), Term("series_co2_g", 1000)), places=6, partial=True),
    Measure("measured_kwh", KWH, "The energy that the batch system logged", _MEASURED, places=6),
    Measure("estimated_kwh", KWH, "The energy of the other jobs, from their watts",
            _ESTIMATED, places=6, partial=True),
    Measure("mean_wait_s", SECONDS, "The mean wait",
            (_WAIT,), over=(Term("jobs").only("waited"),)),
    Measure("median_wait_s", SECONDS, "Half of the jobs waited no longer", (_WAIT,), percentile=50),
    Measure("p95_wait_s", SECONDS, "95% of the jobs waited no longer", (_WAIT,), percentile=95),
    Measure("idle_core_s", SECONDS, "Core time less CPU time", _IDLE),
    Measure("failed_core_s", SECONDS, "Core time of jobs that failed or ran out of time or memory",
            (_CORE.only("ended"), -_CORE.only("ended", "sound"))),
    Measure("wasted_core_s", SECONDS, "Failed core time, and the idle core time of other jobs",
            (_CORE.only("failed"), *(each.only("sound") for each in _IDLE))),
    Measure("memory_used", SHARE, "Peak memory over that requested, weighted by wall time",
            (Term("used_kib_ms"),), over=(Term("requested_kib_ms").only("peaked"),), places=4),
    Measure("wall_used", SHARE, "Wall time over that requested",
            (_WALL.only("limited"),), over=(Term("requested_wall_s"),), places=4),
)}
# fmt: on
# What a message says of some usage.
PUBLISHED = ("jobs", "scaled_wall_s", "scaled_cpu_s", "normalised_wall_s", "normalised_cpu_s")
OF_ONE_JOB = tuple(name for name, measure in MEASURES.items() if not measure.percentile)


def quantities(figures: Iterable[str], usage: Sums) -> dict[str, Number]:
    """What a query must select for these figures, by the names that `Usage` reads."""
    terms = {term.name: term for name in figures for term in _all_terms(MEASURES[name])}
    return {name: term.of(usage) for name, term in terms.items()}


def factors(figures: Iterable[str]) -> list[str]:
    """The columns of `rates` that these figures need."""
    named = {each for name in figures for term in MEASURES[name].terms for each in term.factors}
    return sorted(named - {WORTH})


def _all_terms(measure: Measure) -> tuple[Term, ...]:
    return *measure.terms, *measure.over


def in_sql(terms: Iterable[Term], usage: Sums) -> Number:
    """The terms' sum for one row beside its row of `rates`, unrounded. NULL if they all are."""
    values = [_term_in_sql(term, usage) for term in terms]
    if len(values) == 1:
        return values[0]
    total = reduce(add, (func.coalesce(value, 0) for value in values))
    return case((func.coalesce(*values).is_not(None), total))


def _term_in_sql(term: Term, usage: Sums) -> Number:
    worth = rates.c.score / case((rates.c.benchmark == "Si2k", SI2K_A_UNIT), else_=1)
    columns = (worth if name == WORTH else rates.c[name] for name in term.factors)
    return reduce(mul, columns, cast(term.of(usage), Double) / float(term.per))
