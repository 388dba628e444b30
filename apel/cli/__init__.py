"""The `apel` command. Each subcommand is a module, imported only when it is used."""

import gc
from importlib import import_module
from typing import Any

import click

from apel.cli.exits import prepare_process, reported

# A command's name here is all that `apel --help` and docs/commands.md need. Its module is
# apel.cli.NAME unless _MODULES says otherwise, and has the name `command`.
GROUPS = {
    "Set up": ("init", "check", "import"),
    "Read and publish": ("run", "parse", "send"),
    "See usage": (
        "report",
        "jobs",
        "pledges",
        "waste",
        "budgets",
        "statements",
        "hosts",
        "pool",
        "serve",
    ),
    "Watch": ("status", "sources", "verify", "outbox"),
    "Correct": ("policy", "rejects", "conflicts", "rename-cluster"),
    "Run a centre": ("receive", "sync"),
    "Keep the database": ("backup", "upgrade", "prune", "erase"),
}
COMMANDS = tuple(name for names in GROUPS.values() for name in names)
_MODULES = {"import": "apel.legacy.import_command"}


def _load(name: str) -> click.Command:
    module = _MODULES.get(name, f"apel.cli.{name.replace('-', '_')}")
    command: click.Command = import_module(module).command
    gc.freeze()  # what was imported stays, so the collector need not look through it
    return command


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        with reported():
            return super().invoke(ctx)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load(cmd_name) if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for title, names in GROUPS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(name.ljust(width), _load(name).get_short_help_str(200)) for name in names]
                )


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="apel")
def cli() -> None:
    """Accounting for grid and HPC sites: every job counted once.

    For a first look, run `apel report PATH` on a batch system's log. To set up a site, run
    `apel init`, `apel check` and `apel run`.
    """


def main() -> None:
    prepare_process()
    cli(prog_name="apel")
