"""What to count in a pool."""

from dataclasses import dataclass

from apel.model.errors import ConfigError
from apel.pool.pairs import JOB, REQUIREMENTS, Condition
from apel.sources.daemons import check_expression

ENTRY = "entry"
JOB_KEYS = ("schedd", "user", "vo")


@dataclass(frozen=True, slots=True, kw_only=True)
class Question:
    match: str = ""  # MY is the job and TARGET the slot; "" is both sides' Requirements
    by: str = ENTRY  # or a slot's attribute, or an expression
    jobs_by: tuple[str, ...] = ("vo",)
    job_constraint: str = ""
    slot_constraint: str = ""
    frontend: str = ""
    older_than_s: float = 3600

    def __post_init__(self) -> None:
        for name in ("match", "by", "job_constraint", "slot_constraint"):
            check_expression("--" + name.replace("_", "-"), getattr(self, name))
        if not self.by:
            raise ConfigError(f"--by is empty; give {ENTRY}, or an attribute of the slots")
        if not (self.jobs_by and set(self.jobs_by) <= set(JOB_KEYS)):
            raise ConfigError(f"--jobs-by: choose from {', '.join(JOB_KEYS)}")

    @property
    def conditions(self) -> tuple[Condition, ...]:
        return (Condition(JOB, self.match),) if self.match else REQUIREMENTS
