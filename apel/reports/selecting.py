"""Read the keys and conditions that people type, in a command, an address or the settings."""

import re
from collections.abc import Collection, Iterable
from typing import Any

from apel.db.queries import Selection
from apel.model.errors import ConfigError
from apel.model.periods import overlap, parse_period
from apel.model.text import storable
from apel.reports.kinds import KINDS
from apel.reports.usage import NUMBER_KEYS
from apel.settings.section import nearest

KEYS = tuple(dict.fromkeys(key for kind in KINDS.values() for key in kind.keys))
PERIOD_KEYS = ("day", "month", "year")  # the finest first
SHORTCUTS = ("site", "vo", "user", "cluster", "queue")  # each is an option of its own
ALWAYS = Selection().days

Condition = tuple[str, Any]


def one_of(text: str, known: Collection[str], noun: str) -> str:
    """The name that was meant, whatever its case and hyphens. Raises ValueError."""
    if (name := text.strip().lower().replace("-", "_")) not in known:
        raise ValueError(
            f"{text[:100]!r} is no {noun}; the nearest is {nearest(name[:100], known)}, "
            f"of {', '.join(known)}"
        )
    return name


def words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def condition(text: str) -> Condition:
    """Of KEY=VALUE. The value of a day, month or year is a range of days. Raises ValueError."""
    typed, equals, value = text.partition("=")
    if not equals:
        raise ValueError("write KEY=VALUE")
    key, value = one_of(typed, KEYS, "key"), value.strip() if typed.endswith(" ") else value
    if key in PERIOD_KEYS:
        return key, parse_period(value)
    if key not in NUMBER_KEYS:
        return key, value
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,9})?", value):
        raise ValueError(f"{key} is a whole number")
    return key, float(value) if "." in value else int(value)  # a VM can have half a core


def selection(days: range, conditions: Iterable[Condition]) -> Selection:
    """Any of a key's values will do, and all keys must hold."""
    values: dict[str, list[Any]] = {}
    for key, value in conditions:
        if key in PERIOD_KEYS:
            days = overlap(days, value)
        else:
            values.setdefault(key, []).append(storable(value) if isinstance(value, str) else value)
    if not days:
        raise ConfigError("those times have no day in common; give a range with --from and --to")
    return Selection(days, values)


def narrowed(wider: Selection, row: dict[str, Any]) -> Selection:
    """The usage behind a row, which has only its keys."""
    days, where = wider.days, dict(wider.where)
    for key, value in row.items():
        if key in PERIOD_KEYS:
            days = overlap(days, parse_period(str(value)))
        else:
            where[key] = ["" if value is None else value]
    return Selection(days, where)
