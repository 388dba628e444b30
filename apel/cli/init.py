"""`apel init`."""

import os
import re
import shlex
import sys
from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any
from zlib import crc32

import click

from apel.admin import discover
from apel.admin.discover import Found
from apel.admin.draft import Answers, draft, save
from apel.admin.verdicts import on_network
from apel.cli.check import show
from apel.cli.exits import say
from apel.cli.options import DEFAULT_FILES, NAME, Converted, db_option
from apel.db import submissions
from apel.db.connect import database_url
from apel.db.sqlite_file import network_file_system
from apel.model.benchmarks import BENCHMARKS, BY_LOWER_NAME
from apel.model.errors import ConfigError
from apel.model.text import printable
from apel.settings.links import redirected
from apel.settings.load import load
from apel.settings.model import Settings
from apel.settings.section import checked_name
from apel.sources import arc

_SYSTEM_DATABASE = Path("/var/lib/apel/apel.db")
_GRID_SECURITY = {"certificate": "hostcert.pem", "key": "hostkey.pem", "capath": "certificates"}
_PATH = click.Path(readable=False, path_type=Path)


def _benchmark(text: str) -> dict[str, str]:
    found = re.fullmatch(r"(\w+)\s*[=: ]\s*(\d*\.?\d+)", text.strip())
    if not found or found[1].lower() not in BY_LOWER_NAME or not float(found[2]):
        raise ValueError(f"write TYPE=SCORE, with a score above 0 and {' or '.join(BENCHMARKS)}")
    return {"type": BY_LOWER_NAME[found[1].lower()], "value": found[2]}


def _destination(text: str) -> str:
    """A folder is written in full: relative paths in the settings start elsewhere."""
    first = redirected(None, text).addresses[:1]
    return str(first[0]) if first and not first[0].host else text


@click.command("init")
@click.argument("logs", nargs=-1, type=_PATH)
@click.option("--site", type=NAME, help="The name that the centre knows this site by.")
@click.option(
    "--benchmark",
    type=Converted("type=score", _benchmark),
    help="What one core is worth, such as HEPscore23=SCORE.",
)
@click.option(
    "--to",
    type=Converted("address", _destination),
    help="stomp[+ssl]://HOST/queue/NAME, ams://HOST/PROJECT/TOPIC or spool:FOLDER.",
)
@click.option("--first-month", metavar="YYYY-MM|covered", help="Publish nothing before this.")
@click.option("--certificate", type=_PATH, help="Default over TLS: this host's grid certificate.")
@click.option("--key", type=_PATH, help="The certificate's key.")
@click.option("--capath", type=_PATH, help="A hashed folder of CAs, or one file.")
@click.option("--login", type=NAME, help="The account at the broker.")
@click.option("--password-file", type=_PATH, help="A file that holds its password.")
@click.option("--token-file", type=_PATH, help="A file that holds the AMS token.")
@click.option("--cluster", type=NAME, help="The batch server's name, if there is only one.")
@click.option("--force", is_flag=True, help="Replace a settings file that is there.")
@click.option("--dry-run", is_flag=True, help="Print the settings, and write nothing.")
@click.option(
    "-c",
    "--config",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    envvar="APEL_CONFIG",
    default=DEFAULT_FILES[0],
    help="The file to write. Default: $APEL_CONFIG or ./apel.cfg.",
)
@db_option
def command(
    logs: Sequence[Path],
    site: str | None,
    benchmark: dict[str, str] | None,
    cluster: str | None,
    force: bool,
    dry_run: bool,
    config: Path,
    db: str | None,
    **send: Any,
) -> None:
    """Find this host's batch systems, and write a settings file.

    With LOGS (files, folders or globs) it takes those and does not search. On a terminal it asks
    for the site, benchmark and destination that no flag gives. It shows the VOs that a first
    send would publish. Then run `apel check` and `apel run`.
    """
    asking = _on_a_terminal() and not dry_run
    if os.path.lexists(config) and not (force or dry_run):
        force = asking and click.confirm(f"{config} is there. Replace it?", err=True)
        if not force:
            raise ConfigError(f"{config} is there already; give --force, or another file with -c")
    sources = _sources(logs, cluster)
    for source in () if logs else sources:
        say(f"found {source.type}: {source.value}")
    if asking:
        site = site or _ask("The site's name", checked_name)
        benchmark = benchmark or _ask("One core's benchmark, as HEPscore23=SCORE", _benchmark)
        send["to"] = send["to"] or _ask(
            "Where to send, as stomp+ssl://HOST/queue/NAME", _destination
        )
    answers = Answers(
        site=site or "",
        db=_database(db, config),
        sources=sources,
        benchmark=benchmark or {},
        send=_link(send),
    )
    text = draft(answers, config)
    if dry_run:
        click.echo(text, nl=False)
        return
    if Path(answers.db).parent == _SYSTEM_DATABASE.parent:
        try:
            _SYSTEM_DATABASE.parent.mkdir(0o750, exist_ok=True)
        except PermissionError:
            say(f"create {_SYSTEM_DATABASE.parent} for this user, or set `url` under [db]")
    save(text, config, replace=force)
    _preview(load(config, secrets_of=()))
    _advise(answers, config)


def _on_a_terminal() -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())


def _ask(question: str, convert: Callable[[str], Any]) -> Any:
    kind = Converted("text", lambda text: text and convert(text))
    return click.prompt(
        f"{question} (Enter for later)", "", type=kind, show_default=False, err=True
    )


def _sources(logs: Sequence[Path], cluster: str | None) -> list[Found]:
    given = [
        Found("arc" if arc.is_database(str(log)) else "", "path", os.path.abspath(log))
        for log in logs
    ]
    found = given or discover.batch_systems()
    if not cluster:
        return found
    if not logs and sum(each.type not in submissions.TYPES for each in found) > 1:
        raise ConfigError("--cluster names one batch server, and this host has several; give LOGS")
    return [
        each if each.type in submissions.TYPES else each._replace(cluster=cluster) for each in found
    ]


def _database(db: str | None, config: Path) -> str:
    if not db:
        return _usual_database(config)
    url = database_url(db)
    return os.path.abspath(url.database or "") if url.drivername == "sqlite" else db


def _usual_database(config: Path) -> str:
    """Beside the settings, unless they are the system's or lie on a network file system."""
    beside = config.with_name("apel.db")
    if config.absolute().is_relative_to("/etc"):
        return str(_SYSTEM_DATABASE)
    if os.path.exists(beside) or not (kind := network_file_system(beside)):
        return "apel.db"
    local = _SYSTEM_DATABASE
    if os.path.exists(local):  # which other settings use
        local = local.with_name(f"apel-{crc32(os.fsencode(config.absolute())):08x}.db")
    say(f"SQLite is not safe on {kind}, so the database is {local}; --db chooses another place")
    return str(local)


def _preview(settings: Settings) -> None:
    """Before anything is sent, show whose jobs would be."""
    from apel.admin.preview import preview

    on_disk = () if "://" in settings.db else on_network(Path(settings.db))
    previewed = list(preview(settings, None))
    for verdict in chain(on_disk, previewed):
        show(verdict, err=True)
    if settings.sources and not previewed:
        say("warning: no job was found in the sources; `apel check` tries each of them")


def _link(given: dict[str, Any]) -> dict[str, str]:
    keys = "to", "first_month", "login", "password_file", "token_file", *_GRID_SECURITY
    values = {key: given[key] for key in keys if given[key]}
    usual = {
        key: discover.ROOT / "etc/grid-security" / name for key, name in _GRID_SECURITY.items()
    }
    over_tls = values.get("to", "").startswith(("stomp+ssl:", "ams:"))
    if over_tls and "certificate" not in values and all(map(os.path.exists, usual.values())):
        values |= usual | values
    return {
        key: os.path.abspath(value) if isinstance(value, Path) else value
        for key, value in values.items()
    }


def _advise(answers: Answers, config: Path) -> None:
    for known, lack in (
        (answers.sources, "no batch system was found; set `path` under [source:batch]"),
        (answers.site, "the site has no name yet; set `name` under [site]"),
        (answers.benchmark, "nothing is sent without a benchmark; fill in [benchmark:default]"),
        (answers.send.get("to"), "there is nowhere to send yet; set `to` under [send]"),
    ):
        if not known:
            say(lack)
    if "to" in answers.send and "first_month" not in answers.send:
        say(
            "warning: the logs may cover their first month only in part, and that part would "
            "replace the centre's figure; `first_month = covered` under [send] holds it back"
        )
    found_by_itself = config == DEFAULT_FILES[0] and "APEL_CONFIG" not in os.environ
    flag = "" if found_by_itself else f" -c {shlex.quote(str(config))}"
    click.echo(printable(f"Wrote {config}. Next: `apel check{flag}`, then `apel run{flag}`."))
