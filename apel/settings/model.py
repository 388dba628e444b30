"""Checked settings, as values."""

from dataclasses import dataclass, field
from pathlib import Path

from apel.model.endpoint import Endpoint
from apel.policy.model import Policy
from apel.settings.budgets import Budget
from apel.settings.links import Publishing
from apel.settings.serve import Serving
from apel.settings.sources import Source
from apel.settings.targets import Capacity, Pledge


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    """All that a settings file says. The defaults are those of a command that has none."""

    path: Path | None = None
    site: str = ""
    db: str = field(default="apel.db", repr=False)  # a path or a URL
    db_password: str = field(default="", repr=False)
    sources: tuple[Source, ...] = ()
    policy: Policy | None = None  # None when the settings propose none
    publishing: Publishing = field(default_factory=Publishing)
    send: Endpoint | None = None
    receive: Endpoint | None = None
    sites_quiet_after_days: float = 7
    stopped_after_hours: float = 0  # 0 goes by how often runs have come
    idle_months: frozenset[int] = frozenset()  # those that are known to have no jobs
    capacities: tuple[Capacity, ...] = ()
    pledges: tuple[Pledge, ...] = ()
    budgets: tuple[Budget, ...] = ()
    serving: Serving = field(default_factory=Serving)
    warnings: tuple[str, ...] = ()  # slips that the settings can be used with
