"""The options that select usage by its keys."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from apel.cli.options import Converted, period_options
from apel.reports.selecting import SHORTCUTS, condition, selection


def selection_options(command: Callable[..., Any]) -> Any:
    """Add the period's options, --where and its shortcuts, and pass them as `selection`."""

    @wraps(command)
    def run(*arguments: Any, days: range, where: Any, **given: Any) -> Any:
        conditions = [*where, *((name, each) for name in SHORTCUTS for each in given.pop(name))]
        return command(*arguments, selection=selection(days, conditions), **given)

    decorated = click.option(
        "--where",
        type=Converted("key=value", condition),
        multiple=True,
        help="Only usage with this value, which may be empty. Repeat for any of several.",
    )(run)
    for name in reversed(SHORTCUTS):
        decorated = click.option(
            f"--{name}", multiple=True, help=f"Short for --where {name}=TEXT."
        )(decorated)
    return period_options(decorated)
