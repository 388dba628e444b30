"""Read [budget:]. Cost is only compared with a budget, so it is no policy."""

from dataclasses import dataclass
from decimal import Decimal

from apel.model.benchmarks import exact
from apel.policy.model import FOREVER
from apel.settings import serve, targets
from apel.settings.section import Section


@dataclass(frozen=True, slots=True, kw_only=True)
class Budget:
    """What some usage may cost on some days, in the currency of the prices."""

    name: str
    amount: Decimal
    where: tuple[str, ...] = ()  # each is KEY=VALUE; with none, all usage counts
    days: range = range(FOREVER)
    warn_above: float = 0.9  # of the amount; 0 turns every warning off


def budget(section: Section) -> Budget:
    found = Budget(
        name=section.label,
        amount=exact(section.number("amount", 0, 10**12)),
        where=section.value("where", serve.conditions, ()),
        days=targets.days(section),
        warn_above=section.value("warn_above", targets.percentage, 0.9),
    )
    section.finish()
    section.require("amount")
    return found
