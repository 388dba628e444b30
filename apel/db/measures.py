"""The table of measures: every figure that summaries, reports, views and the API can give.

A new figure is a new row of MEASURES.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import case

from apel.db.sums import Number, Sums

SECONDS, COUNT, SHARE = "s", "count", "share"  # units


class Term(NamedTuple):
    """A quantity of usage, divided by `per` and multiplied by fields of its Normalisation."""

    quantity: str | Callable[[Sums], Number]  # a field of Sums, or a function with its own name
    per: int = 1
    factors: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """That of the quantity, in a query's rows."""
        quantity = self.quantity
        return quantity if isinstance(quantity, str) else quantity.__name__.lstrip("_")

    def of(self, sums: Sums) -> Number:
        quantity = self.quantity
        found: Number = getattr(sums, quantity) if isinstance(quantity, str) else quantity(sums)
        return found


@dataclass(frozen=True, slots=True, eq=False)
class Measure:
    """The sum of `terms`, or with `over`, its share of their sum.

    A quantity that is NULL adds nothing, and a figure to which nothing was added is missing.
    """

    name: str
    unit: str
    about: str
    terms: tuple[Term, ...]
    over: tuple[Term, ...] = ()
    places: int = 0  # it is rounded once, half up, to this many


def _wall_to_normalise_ms(sums: Sums) -> Number:
    return case((sums.normalised_wall_s.is_(None), sums.wall_ms))


def _cpu_to_normalise_ms(sums: Sums) -> Number:
    return case((sums.normalised_cpu_s.is_(None), sums.cpu_ms))


def _cpu_on_cores_ms(sums: Sums) -> Number:
    """A site may report 0 cores, which says nothing of how well they were used."""
    return case((sums.cores > 0, sums.cpu_ms))


def _ms(quantity: str | Callable[[Sums], Number], *factors: str) -> Term:
    return Term(quantity, 1000, factors)


MEASURES = {
    measure.name: measure
    for measure in (
        Measure("jobs", COUNT, "Finished jobs", (Term("jobs"),)),
        Measure("wall_s", SECONDS, "Wall time", (_ms("wall_ms"),)),
        Measure("cpu_s", SECONDS, "CPU time", (_ms("cpu_ms"),)),
        Measure("core_s", SECONDS, "Wall time times cores", (_ms("core_ms"),)),
        Measure(
            "scaled_wall_s",
            SECONDS,
            "Wall time times the host's multiplier",
            (_ms("wall_ms", "wall_factor"),),
        ),
        Measure(
            "scaled_cpu_s",
            SECONDS,
            "CPU time times the host's multiplier",
            (_ms("cpu_ms", "cpu_factor"),),
        ),
        Measure(
            "normalised_wall_s",
            SECONDS,
            "Scaled wall time times the benchmark",
            (_ms(_wall_to_normalise_ms, "wall_factor", "worth"), Term("normalised_wall_s")),
        ),
        Measure(
            "normalised_cpu_s",
            SECONDS,
            "Scaled CPU time times the benchmark",
            (_ms(_cpu_to_normalise_ms, "cpu_factor", "worth"), Term("normalised_cpu_s")),
        ),
        Measure("gpu_s", SECONDS, "Wall time times GPUs", (_ms("gpu_ms"),)),
        Measure(
            "efficiency",
            SHARE,
            "CPU time over core time",
            (_ms(_cpu_on_cores_ms),),
            over=(_ms("core_ms"),),
            places=4,
        ),
    )
}
# What a message says of some usage.
PUBLISHED = ("jobs", "scaled_wall_s", "scaled_cpu_s", "normalised_wall_s", "normalised_cpu_s")


def quantities(figures: Iterable[str], sums: Sums) -> dict[str, Number]:
    """What a query must select for these figures, by the names that `Usage` reads."""
    measures = [MEASURES[name] for name in figures]
    return {term.name: term.of(sums) for each in measures for term in (*each.terms, *each.over)}
