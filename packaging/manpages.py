"""Write manual pages from the commands' help."""

import re
from collections.abc import Iterable

from apel.cli import COMMANDS, GROUPS, cli
from apel.cli.reference import EXIT_STATUSES, Entry, entries

_ESCAPES = str.maketrans({"\\": r"\e", "-": r"\-", "'": r"\(aq"})


def pages(version: str) -> dict[str, str]:
    """Each page's text in roff, by its name."""
    bodies = {"apel": _overview()} | {_page(each): _command(each) for each in entries(COMMANDS)}
    return {
        name: "\n".join([f'.TH {name.upper()} 1 "" "apel {version}"', ".nh", ".ad l", *lines, ""])
        for name, lines in bodies.items()
    }


def _overview() -> list[str]:
    summary, *rest = (cli.help or "").split("\n\n")
    lines = _head("apel", summary, "apel COMMAND [OPTIONS]", rest)
    for title, names in GROUPS.items():
        commands = ((f"{_page(each)}(1)", each.summary) for each in entries(names))
        lines += _list(title.upper(), commands)
    lines += _list("EXIT STATUS", ((str(key), text) for key, text in EXIT_STATUSES.items()))
    return [*lines, ".SH SEE ALSO", _roff("/usr/share/doc/apel-accounting/README.md")]


def _command(entry: Entry) -> list[str]:
    usage = f"{entry.name} {entry.arguments}"
    lines = _head(_page(entry), entry.summary, usage, entry.paragraphs)
    if entry.options:
        lines += _list("OPTIONS", ((each.flags, each.meaning) for each in entry.options))
    return [*lines, ".SH SEE ALSO", ".BR apel (1)"]


def _page(entry: Entry) -> str:
    return entry.name.replace(" ", "-")


def _head(name: str, summary: str, usage: str, paragraphs: Iterable[str]) -> list[str]:
    lines = [".SH NAME", _roff(f"{name} - {summary}"), ".SH SYNOPSIS", _roff(usage)]
    lines += [".SH DESCRIPTION", _roff(summary)]
    return lines + [f".PP\n{_roff(each)}" for each in paragraphs]


def _list(title: str, items: Iterable[tuple[str, str]]) -> list[str]:
    return [f".SH {title}", *(f".TP\n{_roff(f'`{term}`')}\n{_roff(text)}" for term, text in items)]


def _roff(text: str) -> str:
    """One line, in which `code` is bold and nothing else is markup."""
    line = re.sub(r"`([^`]*)`", r"\\fB\1\\fR", " ".join(text.split()).translate(_ESCAPES))
    return rf"\&{line}" if line.startswith(".") or not line else line
