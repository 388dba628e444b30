"""The benchmarks that APEL centres know, and the arithmetic that they expect."""

from decimal import ROUND_HALF_UP, Decimal

# In the order in which an APEL centre prefers them.
BENCHMARKS = ("HEPscore23", "HEPSPEC", "Si2k")
BY_LOWER_NAME = {name.lower(): name for name in BENCHMARKS}
SI2K_A_UNIT = 250


def normalising_factor(benchmark: str, score: Decimal) -> Decimal:
    """A score on the scale that HEPSPEC and HEPscore23 share."""
    return score / SI2K_A_UNIT if benchmark == "Si2k" else score


def exact(number: float) -> Decimal:
    """The decimal that was written, and not its nearest binary fraction."""
    return Decimal(repr(number))


def whole(seconds: Decimal) -> int:
    """Round half up, as APEL's SQL does. Python's `round` goes to the even number."""
    return int(seconds.to_integral_value(ROUND_HALF_UP))


def scaled_s(raw_ms: int, factor: float) -> int:
    """For one event that is not stored. Stored usage goes by the table of measures."""
    return whole(raw_ms * exact(factor) / 1000)
