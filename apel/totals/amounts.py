"""Add up raw, scaled and normalised time exactly, so that each is rounded only once."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from apel.model.benchmarks import exact, normalising_factor, whole


@dataclass(slots=True)
class Amounts:
    jobs: int = 0
    scaled_wall: Decimal = Decimal()
    scaled_cpu: Decimal = Decimal()
    normalised_wall: Decimal = Decimal()
    normalised_cpu: Decimal = Decimal()
    rated: bool = True  # whether all of it has a benchmark

    def add(self, row: Any) -> None:
        """The row has the fields of a Normalisation, and the sums of a monthly total."""
        wall = Decimal(row.wall_ms) * exact(row.wall_factor) / 1000
        cpu = Decimal(row.cpu_ms) * exact(row.cpu_factor) / 1000
        self.jobs += int(row.jobs)
        self.scaled_wall += wall
        self.scaled_cpu += cpu
        if row.normalised_wall_s is not None:
            self.normalised_wall += Decimal(row.normalised_wall_s)
            self.normalised_cpu += Decimal(row.normalised_cpu_s)
        elif row.score is not None:
            factor = normalising_factor(row.benchmark, exact(row.score))
            self.normalised_wall += wall * factor
            self.normalised_cpu += cpu * factor
        else:
            self.rated = False

    def scaled_s(self) -> tuple[int, int]:
        return whole(self.scaled_wall), whole(self.scaled_cpu)

    def normalised_s(self) -> tuple[int, int] | tuple[None, None]:
        """A sum with a part missing would look like the whole, and so is missing too."""
        if not self.rated:
            return None, None
        return whole(self.normalised_wall), whole(self.normalised_cpu)
