"""The options that select usage by its keys."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from apel.cli.options import DAYS, Converted, period_options
from apel.db.queries import Selection
from apel.model.errors import ConfigError
from apel.model.text import storable
from apel.reports.usage import KEYS, NUMBER_KEYS, TIME_KEYS
from apel.settings.section import nearest

_SHORTCUTS = ("site", "vo", "user", "cluster", "queue")


def key(text: str) -> str:
    name = text.strip().lower().replace("-", "_")
    if name not in KEYS:
        raise ValueError(
            f"{text!r} is no key; the nearest is {nearest(name, KEYS)}, of {', '.join(KEYS)}"
        )
    return name


def _condition(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ValueError("write KEY=VALUE")
    if (name := key(name)) in TIME_KEYS:
        return name, DAYS(value)
    if name in NUMBER_KEYS and not (value.isdecimal() and len(value) < 10):
        raise ValueError(f"{name} is a whole number")
    return name, int(value) if name in NUMBER_KEYS else value


def selection_options(command: Callable[..., Any]) -> Any:
    """Add --from, --to, --where and its shortcuts, and pass them as `selection`."""

    @wraps(command)
    def run(*arguments: Any, days: range, where: Any, **given: Any) -> Any:
        conditions = [*where, *((name, each) for name in _SHORTCUTS for each in given.pop(name))]
        values: dict[str, list[Any]] = {}
        for name, value in conditions:
            if name in TIME_KEYS:
                days = range(max(days.start, value.start), min(days.stop, value.stop))
            else:
                values.setdefault(name, []).append(
                    storable(value) if isinstance(value, str) else value
                )
        if not days:
            raise ConfigError(
                "those times have no day in common; give a range with --from and --to"
            )
        return command(*arguments, selection=Selection(days, values), **given)

    decorated = click.option(
        "--where",
        type=Converted("key=value", _condition),
        multiple=True,
        help="Only usage with this value, which may be empty. Repeat for any of several.",
    )(run)
    for name in reversed(_SHORTCUTS):
        decorated = click.option(
            f"--{name}", multiple=True, help=f"Short for --where {name}=TEXT."
        )(decorated)
    return period_options(decorated)
