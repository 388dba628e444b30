"""Checked settings, as values."""

from dataclasses import dataclass, field
from pathlib import Path

from apel.model.endpoint import Endpoint
from apel.parsers.base import Options
from apel.policy.model import Policy
from apel.sources.live import Live

COMMAND_LINE = "(command line)"  # the source of files that no section names


@dataclass(frozen=True, slots=True, kw_only=True)
class Source:
    name: str = COMMAND_LINE
    type: str | None = None  # None is recognised from the content
    paths: tuple[str, ...] = ()  # files, folders and globs; "-" is standard input
    live: Live | None = None
    cluster: str = ""  # "" is the type
    site: str = ""  # "" is the site of the settings
    submit_host: str = ""
    parallel: bool = True
    recursive: bool = True
    qhost: str = "auto"  # or "off", "run", or a saved file
    qhost_timeout: float = 30
    quiet_after_days: float = 3
    options: Options = field(default_factory=Options)


@dataclass(frozen=True, slots=True, kw_only=True)
class Publishing:
    """What is sent. The database keeps the last one used, so never rename a field."""

    messages: str = "normalised-v0.4"
    sync: bool = True
    include_vos: tuple[str, ...] = ()  # lower-cased, as are the excluded
    exclude_vos: tuple[str, ...] = ()
    local_jobs: bool = True
    withhold_dns: bool = False
    records_per_message: int = 1000
    description: bool = False
    first_month: int = 0
    covered_only: bool = False  # hold back each cluster's first month, which logs cover in part
    forward_received: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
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
