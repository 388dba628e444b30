"""The `apel` command. Each subcommand is a module, imported only when it is used."""

import gc
from importlib import import_module
from typing import Any

import click

from apel.cli.exits import prepare_process, reported

COMMANDS = (
    "init", "check", "run", "parse", "send", "status", "report", "jobs", "hosts", "policy",
    "sources", "rejects", "conflicts", "outbox", "receive", "sync", "pool", "import", "prune",
    "rename-cluster", "upgrade",
)  # fmt: skip
_MODULES = {"import": "apel.legacy.import_command", "rename-cluster": "apel.cli.rename_cluster"}


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        with reported():
            return super().invoke(ctx)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(
            _MODULES.get(cmd_name, f"apel.cli.{cmd_name}")
        ).command
        gc.freeze()  # what was imported stays, so the collector need not look through it
        return command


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
