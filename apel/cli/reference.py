"""The command reference, made from the commands' own help."""

import inspect
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import click

from apel.cli import GROUPS, cli
from apel.cli.exits import NEEDS_ATTENTION, UNFINISHED, WRONG_USAGE

EXIT_STATUSES = {
    0: "Done.",
    UNFINISHED: "Could not finish: a database, broker, file or folder cannot be reached. "
    "Nothing is lost, and the next run goes on.",
    WRONG_USAGE: "The command line or the settings are wrong, or the certificate has expired.",
    NEEDS_ATTENTION: "Finished, but rejected records, refused messages or held usage back.",
}


@dataclass(frozen=True, slots=True)
class Option:
    """An option as --help shows it."""

    flags: str
    meaning: str


@dataclass(frozen=True, slots=True)
class Entry:
    """All that is said of one command, in no particular markup."""

    name: str
    arguments: str
    summary: str
    paragraphs: tuple[str, ...]
    options: tuple[Option, ...]


def entries(names: Iterable[str], parent: click.Context | None = None) -> Iterator[Entry]:
    """The named commands, each followed by its subcommands."""
    parent = parent or click.Context(cli, info_name="apel")
    for name in names:
        group = parent.command
        command = group.get_command(parent, name) if isinstance(group, click.Group) else None
        if command is None:
            raise LookupError(f"{parent.command_path} has no command {name}")
        ctx = click.Context(command, info_name=name, parent=parent)
        text = "\n\n".join(inspect.cleandoc(each or "") for each in (command.help, command.epilog))
        summary, *rest = (" ".join(each.replace("\b", "").split()) for each in text.split("\n\n"))
        options = (each for each in command.params if isinstance(each, click.Option))
        records = (each.get_help_record(ctx) for each in options)
        yield Entry(
            name=ctx.command_path,
            arguments=" ".join(command.collect_usage_pieces(ctx)),
            summary=summary,
            paragraphs=tuple(filter(None, rest)),
            options=tuple(Option(flags=each[0], meaning=each[1]) for each in records if each),
        )
        if isinstance(command, click.Group):
            yield from entries(command.list_commands(ctx), ctx)


def markdown() -> str:
    """The text of docs/commands.md."""
    groups = {title: list(entries(names)) for title, names in GROUPS.items()}
    status = next(entries(["status"]))
    shared = [each for each in status.options if each.flags.startswith(("-c,", "--db "))]
    blocks = [
        "# Commands",
        "<!-- bin/docs writes this page from the commands' help. -->",
        _table(
            ("To", "Use"),
            ((title, ", ".join(map(_link, group))) for title, group in groups.items()),
        ),
        "[APEL's own commands](switching.md) work too. Every command has `--help`, and these:",
        _options(shared),
        "## Exit statuses",
        _table(("Status", "Means"), ((str(key), text) for key, text in EXIT_STATUSES.items())),
        f"Where several hold, {WRONG_USAGE} goes before {UNFINISHED}, and {UNFINISHED} before "
        f"{NEEDS_ATTENTION}. {_link(status)} has statuses of its own.",
    ]
    for title, group in groups.items():
        blocks.append(f"## {title}")
        for entry in group:
            blocks += [f"### {entry.name}", f"    {entry.name} {entry.arguments}"]
            blocks += [
                textwrap.fill(each, 100, break_on_hyphens=False)
                for each in (entry.summary, *entry.paragraphs)
            ]
            if own := [each for each in entry.options if each not in shared]:
                blocks.append(_options(own))
    return "\n\n".join(blocks) + "\n"


def _link(entry: Entry) -> str:
    return f"[`{entry.name}`](#{entry.name.replace(' ', '-')})"


def _options(options: Iterable[Option]) -> str:
    return _table(("Option", "Means"), ((f"`{each.flags}`", each.meaning) for each in options))


def _table(head: tuple[str, str], rows: Iterable[tuple[str, str]]) -> str:
    lines = (" | ".join(cell.replace("|", r"\|") for cell in row) for row in (head, *rows))
    first, *rest = (f"| {line} |" for line in lines)
    return "\n".join([first, "|---|---|", *rest])
