"""Decide what an hour on a host costs, draws and emits."""

from collections.abc import Sequence
from typing import NamedTuple

from apel.policy.model import Carbon, Dated, Power, Price


class Tariff(NamedTuple):
    """None where the policy is silent: there are no defaults."""

    core_price: float | None = None  # each of an hour
    gpu_price: float | None = None
    gib_price: float | None = None
    core_watts: float | None = None
    gpu_watts: float | None = None
    pue: float = 1.0
    g_per_kwh: float | None = None
    carbon_series: str = ""  # the name of one, in place of `g_per_kwh`


def tariff(holding: Sequence[Dated]) -> Tariff:
    """The entries come narrowest first, and each value is that of the first which states it."""

    def stated(kind: type[Dated], key: str, otherwise: float | None = None) -> float | None:
        values = (getattr(each, key) for each in holding if isinstance(each, kind))
        return next((value for value in values if value is not None), otherwise)

    # Where anything has a price, what has none is free.
    free = 0.0 if any(isinstance(each, Price) for each in holding) else None
    carbon = next((each for each in holding if isinstance(each, Carbon)), None)
    return Tariff(
        core_price=stated(Price, "core_hour", free),
        gpu_price=stated(Price, "gpu_hour", free),
        gib_price=stated(Price, "gib_hour", free),
        core_watts=stated(Power, "core_watts"),
        gpu_watts=stated(Power, "gpu_watts"),
        pue=stated(Power, "pue") or 1.0,
        g_per_kwh=carbon.g_per_kwh if carbon else None,
        carbon_series=carbon.name if carbon and carbon.series else "",
    )
