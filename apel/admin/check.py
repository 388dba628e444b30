"""Try everything that a run needs. Nothing is changed, created, sent or taken."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from sqlalchemy import Connection, Engine, func, select

from apel.admin.links import check_link
from apel.admin.preview import preview
from apel.admin.sources import check_source
from apel.admin.verdicts import Verdict, exposure, fault, on_network, warning
from apel.db import connect, migrate, policies, sqlite_file, submissions
from apel.model.errors import ApelError, ConfigError
from apel.policy.model import Policy
from apel.settings.load import read_sections
from apel.settings.model import Settings
from apel.settings.section import Section
from apel.totals.apply import UNAPPLIED, proposed


def check(settings: Settings) -> Iterator[Verdict]:
    """Each verdict comes as soon as it is known, since a server may take long to answer."""
    if settings.path:
        yield from _settings(settings, settings.path)
    with ExitStack() as stack:
        conn, is_usable = None, True
        try:
            with ExitStack() as opening:
                url = connect.database_url(settings.db, settings.db_password)
                engine = opening.enter_context(connect.opened(url, looking=True))
                found = migrate.revision(engine)
                yield from _database(engine, found)
                conn = opening.enter_context(engine.connect()) if found else None
                stack.push(opening.pop_all())
        except ApelError as error:
            is_usable = False
            yield fault("database", error, _mend_for(settings.db, error))
        yield from _policy(settings, conn)
        for source in settings.sources:
            yield from check_source(source, conn)
        if is_usable:
            yield from preview(settings, conn)
    if settings.send:
        yield from check_link(settings.send, sending=True)
    if settings.receive:
        yield from check_link(settings.receive, sending=False)


def _settings(settings: Settings, path: Path) -> Iterator[Verdict]:
    if settings.sources or settings.send or settings.receive:
        yield Verdict("settings", f"{path} is valid")
    else:
        idle = ConfigError(f"{path} gives nothing to do")
        yield fault("settings", idle, "add a [source:NAME] with a `path`, or [receive]")
    for text in settings.warnings:
        yield warning("settings", text)
    for title, values in read_sections(path).items():
        section = Section(path, title, values)
        url = values.get("url", "").partition("://")[2]
        in_url = ":" in url.rpartition("@")[0] or "password=" in url
        if in_url or section.text("password") or section.text("token"):
            yield from exposure("settings", path, f"the secret of [{title}]")
        for key in "password_file", "token_file":
            yield from exposure("settings", section.path(key), "a secret")


def _database(engine: Engine, revision: str | None) -> Iterator[Verdict]:
    name, path = connect.label(engine), connect.sqlite_path(engine)
    if revision:
        migrate.check_revision(engine, revision)
    if path:
        if not path.absolute().parent.is_dir():
            raise connect.Unusable(f"cannot create the database {path}: its folder does not exist")
        if reason := sqlite_file.why_unwritable(path):
            raise connect.Forbidden(f"cannot use the database {path}: {reason}")
    elif not _may_write(engine, is_empty=not revision):
        raise connect.Unusable(f"cannot use the database {name}: this role may not write to it")
    state = "is up to date" if revision else "will be created by the first run"
    yield Verdict("database", f"{name} {state}")
    yield from exposure("database", path, "personal data")
    yield from on_network(path) if path else ()


def _may_write(engine: Engine, is_empty: bool) -> bool:
    allowed = (
        func.has_schema_privilege(func.current_schema(), "CREATE")
        if is_empty
        else func.has_table_privilege("events", "INSERT")
    )
    with engine.connect() as conn:
        return bool(conn.scalar(select(allowed)))


def _mend_for(db: str, error: ApelError) -> str:
    if not isinstance(error, connect.Unusable):
        return ""
    if db.startswith("postgres"):
        return (
            "see that the server runs, that the role owns the database, and check `url` under [db]"
        )
    return "mend `url` under [db], or make the folder and let this user write to it"


def _policy(settings: Settings, conn: Connection | None) -> Iterator[Verdict]:
    in_force = policies.in_force(conn) if conn else Policy()
    if conn and in_force != Policy() and proposed(conn, settings).changes:
        yield warning("policy", UNAPPLIED)
    policy = settings.policy or in_force
    batch = [source for source in settings.sources if source.type not in submissions.TYPES]
    if not (batch and settings.send):
        return
    if not (settings.site or all(source.site for source in batch)):
        text, mend = "usage with no site is not sent", "set `name` under [site]"
        by_rule = any(rule.site for rule in policy.rules)
        yield warning("policy", text, mend) if by_rule else fault("policy", ConfigError(text), mend)
    if not policy.benchmarks:
        mend = "add [benchmark:default] with `type` and `value`, unless the jobs carry their own"
        yield warning("policy", "there is no benchmark, and usage with none is not sent", mend)
