"""`apel erase`."""

from collections.abc import Iterator, Sequence
from functools import partial

import click
from sqlalchemy import Connection, Engine

from apel.cli.exits import say
from apel.cli.options import NAME, existing_database, with_settings
from apel.db import connect, erased, erasing, locks, outbox, retention
from apel.model.erased import STAND_IN
from apel.model.errors import ConfigError, Unavailable
from apel.model.text import counted, listed, printable, storable
from apel.model.times import month_text
from apel.settings.model import Settings
from apel.settings.section import nearest
from apel.totals import erase
from apel.totals.apply import refresh
from apel.totals.erase import Erasure
from apel.totals.erase_names import Person, holding, person


@click.command("erase")
@click.option(
    "--user",
    "--dn",
    "--subject",
    "given",
    type=NAME,
    multiple=True,
    required=True,
    help="A user name, DN or token subject. Give it again for each other name of the person.",
)
@click.option("--only", is_flag=True, help="Leave the other names that only their jobs have.")
@click.option("--dry-run", is_flag=True, help="Only show what would be done.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@with_settings()
def command(settings: Settings, given: Sequence[str], only: bool, dry_run: bool, yes: bool) -> None:
    """Remove one person's names, and keep all totals.

    It shows first what it will do, and what remains elsewhere. This cannot be undone.
    """
    given = [storable(name.strip()) for name in given]
    with existing_database(settings) as engine:
        refresh(engine, settings)
        with engine.connect() as conn:
            who = _person(conn, settings, given, linked=not only)
        erasure = _erase(engine, who, commit=False)
        if is_needed := who.is_new or erasure.changed:
            _show(engine, settings, who, erasure)
        if is_needed and not dry_run:
            if not yes:
                click.confirm("This cannot be undone. Go on?", abort=True, err=True)
            _erase(engine, who, commit=True)
        if not dry_run and not retention.overwrite_free_space(engine):
            raise Unavailable("a reader holds the old pages of the file; end it, and erase again")
    if not (is_needed and dry_run):
        click.echo("Erased." if is_needed else printable(f"{listed(given)}: erased already."))


def _person(conn: Connection, settings: Settings, given: Sequence[str], linked: bool) -> Person:
    for name in given:
        if STAND_IN.search(name) or name.lower() == "erased":
            raise ConfigError(f"{name} is a stand-in, and names nobody")
    stored = {name for user, others in erasing.people(conn) for name in (user, *others) if name}
    for name in given:
        is_known = name.lower() in map(str.lower, stored) or erased.known(conn).person(name) != name
        if not (is_known or holding(conn, person(conn, [name], linked=False))):
            hint = f"; the nearest is {nearest(name, stored)}" if stored else ""
            raise ConfigError(f"nothing is erased, as nothing stored names {name}{hint}")
    who = person(conn, given, linked=linked)
    for vo in (*settings.publishing.include_vos, *settings.publishing.exclude_vos):
        if who.names.text(vo) != vo:
            raise ConfigError(
                f"[send] chooses by the VO {vo}, which would be renamed; take it out of the list, "
                "and let a rule set `vo` or `publish` for those jobs first"
            )
    return who


def _erase(engine: Engine, who: Person, *, commit: bool) -> Erasure:
    with locks.sending(engine):
        return connect.transact(engine, partial(erase.erase if commit else _tried, who=who))


def _tried(conn: Connection, who: Person) -> Erasure:
    with conn.begin_nested() as trial:
        erasure = erase.erase(conn, who)
        trial.rollback()
    return erasure


def _show(engine: Engine, settings: Settings, who: Person, erasure: Erasure) -> None:
    changed = (f"{table} ({count:,})" for table, count in sorted(erasure.changed.items()))
    lines = [
        "Erase these names, and keep their usage under stand-ins:",
        *(f"  {name}" for name in who.stand_ins),
        *(f"  the {key} {old}, for all who use it" for key, old, _ in erasure.renamed),
        f"Values that change, by table: {', '.join(changed) or 'none'}",
        "What remains:",
        *(f"  {line}" for line in _remaining(engine, settings, who, erasure)),
    ]
    click.echo("\n".join(map(printable, lines)))
    for name in who.widespread:
        say(f"warning: {name} goes at each of several sites; if they are not one person, give a DN")
    for name in who.not_in_text:
        say(f"warning: {name} is also a number, a place or a grid VO, so only the person goes")


def _remaining(engine: Engine, settings: Settings, who: Person, erasure: Erasure) -> Iterator[str]:
    for name in who.shared:
        yield f"here: {name}, which some of their jobs have; give it too if it is theirs alone"
    for column, count in sorted(erasure.remaining.items()):
        yield f"here: {counted(count, 'value')} of {column}, where it names something else"
    for month, left in sorted(erasure.left.items()):
        what = counted(len(left.summaries), "summary", "summaries")
        what = counted(len(left.jobs), "job id") if left.jobs else what
        yield f"at the centre: {what} of {month_text(month)}, beyond the reach of corrections"
    with engine.connect() as conn:
        has_sent, by_jobs = outbox.any_published(conn), outbox.digest_bytes_by_day(conn)
    if by_jobs:
        yield "at the centre: their single jobs, until `apel send` replaces those of open months"
    if has_sent:
        yield "at the centre: any name that it was ever sent; ask its operators to erase that too"
    else:
        yield "at the centre: nothing that this database sent"
    if path := connect.sqlite_path(engine):
        own = {f"{path.name}{end}" for end in ("", "-wal", "-shm", "-lock", "-journal")}
        copies = {each.name for each in path.parent.iterdir() if each.name.startswith(path.name)}
        yield from (f"in the copy {path.with_name(name)}" for name in sorted(copies - own))
    else:
        yield "on PostgreSQL's disk: old rows until `VACUUM FULL`, and its write-ahead log"
    if settings.path:
        yield f"in {settings.path} and the table of departments, if they name the person"
    yield "in logs, spool folders, archives, backups, and reports or statements that were written"
