"""What a reading did."""

from collections import Counter
from dataclasses import dataclass, field

from apel.db.audit import OUTCOMES, Tally
from apel.model.errors import ApelError

MOST_EXAMPLES = 3


@dataclass(slots=True)
class Outcome:
    """The counts of a reading, and what there is to say about it."""

    counts: Counter[Tally] = field(default_factory=Counter)
    conflicts: int = 0
    no_cpu: int = 0  # how many more jobs have no CPU time
    taken: Counter[tuple[int, int]] = field(default_factory=Counter)  # of one batch; by logs
    examples: list[str] = field(default_factory=list)  # of the rejects: where, and why
    problems: list[ApelError] = field(default_factory=list)  # what could not be read
    warnings: Counter[str] = field(default_factory=Counter)  # 0 for one that counts nothing
    notes: list[str] = field(default_factory=list)  # for a person, but not for cron's mail

    def total(self, outcome: str) -> int:
        return sum(count for tally, count in self.counts.items() if tally.outcome == outcome)

    @property
    def read(self) -> int:
        return sum(map(self.total, OUTCOMES))

    def reasons(self, outcome: str) -> Counter[str]:
        found: Counter[str] = Counter()
        for tally, count in self.counts.items():
            if tally.outcome == outcome:
                found[tally.reason] += count
        return +found

    def warn(self, text: str) -> None:
        self.warnings[text] += 0

    def add(self, other: "Outcome") -> None:
        self.counts.update(other.counts)
        self.conflicts += other.conflicts
        self.no_cpu += other.no_cpu
        self.examples = (self.examples + other.examples)[:MOST_EXAMPLES]
        self.problems += other.problems
        self.warnings.update(other.warnings)
        self.notes += other.notes
