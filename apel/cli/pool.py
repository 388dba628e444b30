"""`apel pool`."""

import json
import re
import sys
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import click

from apel.cli.exits import NEEDS_ATTENTION, UNFINISHED, leave, say
from apel.cli.options import Converted, format_option, with_settings
from apel.db import connect, migrate, policies
from apel.model.errors import Unavailable
from apel.model.text import counted
from apel.model.times import DAY_S
from apel.policy.model import Policy
from apel.pool.guard import guarded_survey
from apel.pool.question import ENTRY, JOB_KEYS, Question
from apel.pool.snapshot import take
from apel.pool.survey import Survey
from apel.reports import tables
from apel.settings.model import Settings
from apel.settings.sources import Source
from apel.sources.live import Live

_UNITS_S = {"": 1, "s": 1, "m": 60, "h": 3600, "d": DAY_S}
_FILE = click.Path(path_type=Path, readable=False)
_COLUMNS = {
    "jobs": ("idle", "old", "running", "core_hours"),
    "entries": ("name", "running", "core_hours"),
    "groups": (
        "name", "slots", "idle_slots", "running_slots", "matching", "share", "unique", "running"
    ),
    "clauses": ("jobs", "side", "clause"),
}  # fmt: skip


def _seconds(text: str) -> float:
    age = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd]?)", text.lower())
    if not age:
        raise ValueError("write an age such as 600s, 90m, 12h or 2d")
    return float(age[1]) * _UNITS_S[age[2]]


def _words(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(text.lower().replace(",", " ").split()))


@click.command("pool")
@click.option("--jobs", "job_files", type=_FILE, multiple=True, help="Saved `condor_q -long`.")
@click.option(
    "--slots", "slot_files", type=_FILE, multiple=True, help="Saved `condor_status -long`."
)
@click.option(
    "--collector", "collectors", metavar="HOST[:PORT]", multiple=True, help="A collector to ask."
)
@click.option("--schedd", "schedds", metavar="NAME", multiple=True, help="Ask only these schedds.")
@click.option("--schedd-constraint", metavar="EXPR", help="Ask only the schedds that meet this.")
@click.option(
    "--timeout",
    type=click.IntRange(1, DAY_S),
    metavar="SECONDS",
    help="The deadline for each question to a daemon.",
)
@click.option("--job-constraint", metavar="EXPR", default="", help="Count only these jobs.")
@click.option("--slot-constraint", metavar="EXPR", default="", help="Count only these slots.")
@click.option("--frontend", metavar="NAME", default="", help="Count only this front end's slots.")
@click.option(
    "--match",
    metavar="EXPR",
    default="",
    help="MY is the job and TARGET the slot. Default: both sides' Requirements.",
)
@click.option(
    "--by",
    metavar="ATTR",
    default=ENTRY,
    help="Group slots by this attribute or expression. Default: by glidein entry.",
)
@click.option(
    "--jobs-by",
    type=Converted("key,...", _words),
    default="vo",
    show_default=True,
    help=f"Group jobs by any of {', '.join(JOB_KEYS)}.",
)
@click.option(
    "--older-than",
    "older_than_s",
    type=Converted("age", _seconds),
    default="1h",
    show_default=True,
    help="A job that has been idle for longer is old.",
)
@click.option("--show", type=click.Choice(list(_COLUMNS)), help="Only this table.")
@format_option()
@with_settings()
def command(
    settings: Settings,
    job_files: Sequence[Path],
    slot_files: Sequence[Path],
    collectors: tuple[str, ...],
    schedds: tuple[str, ...],
    schedd_constraint: str | None,
    timeout: int | None,
    show: str | None,
    format: str,
    **asked: Any,
) -> None:
    """Show an HTCondor pool's running and waiting jobs, and the slots that could take them.

    It reads saved output, or asks the daemons that are named here or in the settings. Nothing is
    stored or published.
    """
    question = Question(**asked)
    named = {"collectors": collectors, "schedds": schedds, "schedd_constraint": schedd_constraint}
    sources = _sources(
        settings,
        {name: value for name, value in named.items() if value},
        timeout,
        has_files=bool(job_files or slot_files),
    )
    snapshot = take(question, sources, job_files, slot_files)
    policy = settings.policy or Policy()
    try:
        policy = _in_force(settings) or policy
    except Unavailable as error:
        snapshot.failures["database"] = f"VOs follow the settings: {error}"
    found = guarded_survey(snapshot, question, policy)
    _write(found, question, show, format)
    for name, failure in found.unreachable.items():
        say(f"{name}: {failure}")
    for fault, count in found.faults.items():
        say(f"could not be read ({count:,}): {fault}")
    leave([UNFINISHED if found.unreachable else 0, NEEDS_ATTENTION if found.faults else 0])


def _sources(
    settings: Settings, named: dict[str, Any], timeout: int | None, has_files: bool
) -> list[Source]:
    """Options say what to ask. The settings still give the cluster and its expressions."""
    sources = [source for source in settings.sources if source.type == "htcondor"]
    sources = [source for source in sources if source.live] or sources[:1] or [Source()]
    if has_files and not named:
        return [replace(sources[0], live=None)]
    if "collectors" in named:
        named = {"schedds": (), "schedd_constraint": ""} | named
    changes: dict[str, Any] = named | ({"timeout": timeout} if timeout else {})
    return [
        replace(source, live=replace(source.live or Live(), **changes))
        for source in (sources[:1] if named else sources)
    ]


def _in_force(settings: Settings) -> Policy | None:
    with connect.opened(connect.database_url(settings.db, settings.db_password)) as engine:
        revision = migrate.revision(engine)
        if revision is None:
            return None
        migrate.check_revision(engine, revision)
        with engine.connect() as conn:
            return policies.in_force(conn) if policies.history(conn) else None


def _write(found: Survey, question: Question, show: str | None, format: str) -> None:
    columns = _COLUMNS | {"jobs": (*question.jobs_by, *_COLUMNS["jobs"])}
    if show or format == "csv":
        name = show or "groups"
        tables.write(getattr(found, name), columns[name], format, sys.stdout)
    elif format == "json":
        click.echo(json.dumps(asdict(found), indent=2))
    else:
        headings = {
            "jobs": "Jobs",
            "entries": "Running jobs, by glidein entry",
            "groups": "Slots, and the jobs that match them",
            "clauses": "What rules the unmatched jobs out",
        }
        click.echo(_headline(found))
        for name, heading in headings.items():
            if rows := getattr(found, name):
                click.echo(f"\n{heading}\n\n{tables.table(rows, columns[name])}")


def _headline(found: Survey) -> str:
    idle, running, slots = (found.totals[name] for name in ("idle", "running", "slots"))
    text = f"At {found.time}: {counted(idle, 'idle job')}, {running:,} running, "
    text += counted(slots, "slot")
    if found.unmatched is not None:
        text += f"; {counted(found.unmatched, 'idle job matches', 'idle jobs match')} nothing"
    return text
