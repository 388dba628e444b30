"""Find the stored names that a filter means, and say so when there are none."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from apel.db import names
from apel.db.queries import Selection
from apel.model.errors import ConfigError
from apel.model.periods import period_text
from apel.policy.departments import as_stored
from apel.reports.kinds import JOBS, Kind
from apel.reports.reader import Reader, department_path
from apel.settings.section import MAX_NAME_LENGTH, nearest


def matched(
    reader: Reader, selection: Selection, kind: Kind = JOBS, *, every_case: bool = False
) -> tuple[Selection, list[str]]:
    """The selection in the stored spellings, and a note for each value that nothing has.

    A name that is stored as it was typed finds no other, unless `every_case` is wanted.
    """
    where: dict[str, list[Any]] = {}
    notes = []
    for key, values in selection.where.items():
        if key not in kind.keys:
            raise ConfigError(f"{key} is no key of {kind.name}; choose from {', '.join(kind.keys)}")
        known = known_values(reader, key, kind)
        for value in values:
            alike = [each for each in known if _folded(key, each) == _folded(key, value)]
            is_exact = value in known and not every_case
            where.setdefault(key, []).extend([value] if is_exact or not alike else alike)
            if not (alike or value in known):
                notes.append(f"no usage matches {key}={value}{_hint(value, known)}")
    return replace(selection, where=where), notes


def known_values(reader: Reader, key: str, kind: Kind = JOBS) -> list[Any]:
    """Those that this reader may see, in any period."""
    key = "department" if key.startswith("department") else key
    rows = reader.usage((key,), Selection(), kind.figures[:1], kind=kind)
    values = ["" if row[key] is None else row[key] for row in rows]
    if key == "department":
        return list(dict.fromkeys(above for each in values for above in department_path(each)))
    return values


def _folded(key: str, value: Any) -> str:
    text = str(value).strip().casefold()
    return as_stored(text) if key.startswith("department") else text


def _hint(value: Any, known: Collection[Any]) -> str:
    named = [str(each) for each in known if each != ""]
    typed = str(value)[:MAX_NAME_LENGTH]
    if not named or not typed:
        return ""
    within = [each for each in named if typed.casefold() in each.casefold()]
    return f"; the nearest is {nearest(typed, within or named)}"


def matched_hosts(reader: Reader, typed: Sequence[str]) -> tuple[list[str], list[str]]:
    """As `matched`. A short name finds the full one, and the other way round; * and ? work."""
    known = names.hosts(reader.conn) if typed else []
    hosts, notes = [], []
    for each in typed:
        found = [host for host in known if _is_host(each.lower().rstrip("."), host.lower())]
        hosts += found or [each]
        if not (found or reader.limit):  # which hosts there are is not everybody's to know
            notes.append(f"no job matches the host {each}{_hint(each, known)}")
    return hosts, notes


def _is_host(typed: str, host: str) -> bool:
    short = host.partition(".")[0]
    if "*" in typed or "?" in typed:
        return fnmatchcase(host, typed) or fnmatchcase(short, typed)
    return typed in (host, short) or host == typed.partition(".")[0]


def why_empty(reader: Reader, kind: Kind = JOBS) -> str:
    """For a selection whose values are all known."""
    if not (days := reader.span(Selection(), kind)):
        return "no usage is stored yet"
    return f"no usage matches this period and these filters; there is usage in {period_text(days)}"
