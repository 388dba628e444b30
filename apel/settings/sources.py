"""Read a [source:] section."""

import os
import re
import shlex
from dataclasses import dataclass, field
from datetime import tzinfo
from glob import escape
from zoneinfo import ZoneInfo, available_timezones

from apel.classad import expressions
from apel.parsers import registry
from apel.parsers.base import Options
from apel.parsers.formats.gridengine import TICKS
from apel.policy.attribution import NAMES
from apel.settings.section import Section, nearest, parse_date
from apel.sources.live import Live

_OTHER_NAMES = {
    **dict.fromkeys(("sge", "uge", "ge", "grid engine"), "gridengine"),
    **dict.fromkeys(("torque", "openpbs", "pbspro"), "pbs"),
    "condor": "htcondor",
    "arc-ce": "arc",
}
_ATTRIBUTE = re.compile(r"attribute\.([a-z_]\w*)", re.ASCII)

COMMAND_LINE = "(command line)"  # the source of files that no section names


@dataclass(frozen=True, slots=True, kw_only=True)
class Source:
    """Where one cluster's records come from, and how to read them."""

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
    given_keys: tuple[str, ...] = field(default=(), compare=False)  # those that the section sets

    def ignored_keys(self, type: str) -> list[str]:
        """A warning for each key that is set, and that only other batch systems heed."""
        own = {key for parser in registry.of_type(type) for key in parser.option_keys}
        warnings = []
        for key in self.given_keys:
            name = "attribute.NAME" if _ATTRIBUTE.fullmatch(key) else key
            owners = {parser.type for parser in registry.BUILT_IN if name in parser.option_keys}
            if owners and name not in own and (key, self.qhost) != ("qhost", "off"):
                others = ", ".join(sorted(owners))
                warnings.append(f"`{key}` does nothing for the type {type}; it is for {others}")
        return warnings


def parse_type(text: str) -> str:
    """A batch system's type, from any of its usual names."""
    return registry.of_type(_OTHER_NAMES.get(text.lower(), text.lower()))[0].type


def parse_timezone(text: str) -> tzinfo:
    try:
        return ZoneInfo(text)
    except (KeyError, ValueError, OSError):
        closest = nearest(text, available_timezones() | {"UTC"})
        if closest.lower() != text.lower():
            raise ValueError(f"the time zone is unknown; the nearest is {closest}") from None
        return ZoneInfo(closest)


def source(section: Section) -> Source:
    given_type = section.value("type", parse_type, None)
    lines = [line for line in section.text("path").splitlines() if line]
    # ARC's database is asked for what is new, as a daemon is.
    arc = tuple(str(section.located(line)) for line in lines) if given_type == "arc" else ()
    live = _live(section, arc)
    live_type = live.type if live else None
    found = Source(
        name=section.label,
        type=given_type or live_type,
        paths=() if arc else tuple(_pattern(section, line) for line in lines),
        live=live,
        cluster=section.name("cluster"),
        site=section.name("site"),
        submit_host=section.name("submit_host"),
        parallel=section.flag("parallel", True),
        recursive=section.flag("recursive", True),
        qhost=_qhost(section),
        qhost_timeout=section.number("qhost_timeout", 30),
        quiet_after_days=section.number("quiet_after_days", 3),
        options=_options(section),
        given_keys=tuple(key for key, value in section.values.items() if value.strip()),
    )
    section.finish()
    if not (found.paths or live):
        raise section.error("needs `path`, or `schedds`, `collectors` or `sacct`")
    if live and (found.type != live_type or (live.sacct and (live.schedds or live.collectors))):
        raise section.error("`sacct` is for the type slurm; `schedds` and `collectors`, htcondor")
    for problem in found.ignored_keys(found.type) if found.type else ():
        section.warn(problem)
    return found


def _qhost(section: Section) -> str:
    text = section.value("qhost", str, "auto")
    return text.lower() if text.lower() in ("auto", "off", "run") else str(section.located(text))


def _pattern(section: Section, line: str) -> str:
    """Only what the user wrote is a glob, not the name of the folder that holds the settings."""
    path, base = section.located(line), section.located("")
    if base in path.parents and not os.path.exists(path):
        return f"{escape(str(base))}/{path.relative_to(base)}"
    return str(path)


def _live(section: Section, arc: tuple[str, ...]) -> Live | None:
    live = Live(
        schedds=section.words("schedds"),
        collectors=section.words("collectors"),
        schedd_constraint=section.get("schedd_constraint", _expression, ""),
        sacct=section.get("sacct", lambda text: tuple(shlex.split(text)), ()),
        arc=arc,
        since=section.value("since", parse_date, None),
        timeout=section.number("timeout", 300),
    )
    return live if live.asks_htcondor or live.sacct or live.arc else None


def _options(section: Section) -> Options:
    names = [found[1] for found in map(_ATTRIBUTE.fullmatch, section.values) if found]
    if taken := set(names) & set(map(str.lower, NAMES)):
        raise section.error(f"attribute.{min(taken)}: every rule has that name; choose another")
    attributes = {name: section.get(f"attribute.{name}", _steady, "") for name in names}
    return Options(
        job_names=section.flag("job_names", False),
        time_unit=section.choice("time_unit", ("auto", *TICKS), "auto"),
        charge_requeues=section.flag("charge_requeues", True),
        timezone=section.value("timezone", parse_timezone, None),
        scale_host_factor=section.flag("scale_host_factor", False),
        constraint=section.get("constraint", _bare_and_steady, ""),
        cores=section.get("cores", _bare_and_steady, ""),
        scaling=section.get("scaling", _bare_and_steady, ""),
        attributes={name: text for name, text in attributes.items() if text},
    )


def _expression(text: str) -> str:
    expressions.check_functions(_bare(text))
    return text


def _bare(text: str) -> str:
    """In quotes it would be a ClassAd string, which is never true and never a number."""
    if re.fullmatch(expressions.STRING, text):
        raise ValueError("take away the quotes around the whole expression")
    return text


def _bare_and_steady(text: str) -> str:
    return _steady(_bare(text))


def _steady(text: str) -> str:
    expressions.check_steady(text)
    return text
