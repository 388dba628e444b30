"""Check that a source can be read, and holds what its settings say."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import closing

from sqlalchemy import Connection

from apel.admin.verdicts import Verdict, fault, warning
from apel.ingest.resume import resume
from apel.model.errors import ApelError, ConfigError, Unavailable
from apel.model.text import counted, storable
from apel.settings.sources import Source
from apel.sources import files, qhost
from apel.sources.files import Content, File
from apel.sources.live import Live
from apel.sources.log import Log

_MOST_OPENED = 200  # the newest; a folder may have a file for each job
_MOST_SHOWN = 5
_TRIED_RECORDS = 20
_MEND_ACCESS = "mend `path`, or let this user read it (setfacl -m u:USER:rX)"


def check_source(source: Source, conn: Connection | None) -> Iterator[Verdict]:
    """`conn` is the database, if there is one yet."""
    subject = f"source {source.name}"
    if source.paths:
        yield from _files(subject, source, conn)
    if source.live:
        yield from _live(subject, source.live)


def _files(subject: str, source: Source, conn: Connection | None) -> Iterator[Verdict]:
    problems: list[ApelError] = []
    found = files.find(source.paths, source.recursive, problems)
    faults = [
        warning(subject, str(each), "mend `path`, unless the first log is yet to come")
        if isinstance(each, files.NoMatch)
        else fault(subject, each, _MEND_ACCESS)
        for each in problems
    ]
    types: dict[File, str] = {}
    for age, file in enumerate(reversed(found)):
        try:
            with open(file.path, "rb") as raw:
                if age < _MOST_OPENED:
                    with closing(Content(raw)) as content:
                        log = Log(content, source.type, source.options, file.finished)
                        faults += _log(subject, source, file, log, conn)
                    types |= {file: log.parser.type} if log.first_record else {}
        except OSError as error:
            faults.append(fault(subject, files.unreadable(file.name, error), _MEND_ACCESS))
        except ConfigError as error:
            mend = "narrow `path` to the accounting logs, or mend `type`"
            faults.append(fault(subject, ConfigError(f"{file.name}: {error}"), mend))
    yield from _first_few(faults)
    for type in () if source.type else dict.fromkeys(types.values()):
        yield from (warning(subject, text) for text in source.ignored_keys(type))
    if types:
        kinds = " and ".join(Counter(types.values()))
        if not faults:
            yield Verdict(subject, f"{counted(len(found), 'file')} of {kinds} records")
    elif not faults:
        yield warning(subject, "there is no record yet", "mend `path`, if jobs have ended")
    if newest := next((file for file, type in types.items() if type == "gridengine"), None):
        yield from _qhost(subject, source, newest)


def _first_few(faults: list[Verdict]) -> Iterator[Verdict]:
    faults.sort(key=lambda each: (not isinstance(each.error, ConfigError), not each.error))
    yield from faults[:_MOST_SHOWN]
    if rest := faults[_MOST_SHOWN:]:
        yield rest[0]._replace(text=f"and {counted(len(rest), 'more file')}", mend="")


def _log(
    subject: str, source: Source, file: File, log: Log, conn: Connection | None
) -> Iterator[Verdict]:
    if log.content.damage:
        yield warning(subject, f"{file.name}: {log.content.damage}", "restore it, or move it away")
    if not log.first_record:
        return
    if reason := _why_all_are_rejected(log):
        mend = "mend `type`; `apel parse --dry-run` shows each reason"
        yield warning(subject, f"{file.name}: its first records are all rejected: {reason}", mend)
    if conn:
        try:
            resume(conn, log, storable(file.name), source.cluster or log.parser.type, (), False)
        except ConfigError as error:
            yield fault(subject, ConfigError(f"{file.name}: {error}"))


def _why_all_are_rejected(log: Log) -> str:
    reason = ""
    for _, record in list(log.parser.records(log.head))[:_TRIED_RECORDS]:
        try:
            log.parser.parse(record)
        except (ValueError, OverflowError) as error:
            reason = reason or str(error)
        else:
            return ""
    return reason


def _qhost(subject: str, source: Source, file: File) -> Iterator[Verdict]:
    if source.qhost == "off":
        return
    try:
        hosts = qhost.ask(source.qhost, os.path.abspath(file.path), source.qhost_timeout)
    except Unavailable as error:
        mend = (
            "set SGE_ROOT, or set `qhost` to a saved `qhost -F -xml`, or to off for no multipliers"
        )
        optional = isinstance(error, qhost.NoQhost) and source.qhost == "auto"
        yield warning(subject, str(error), mend) if optional else fault(subject, error, mend)
    else:
        yield Verdict(subject, f"qhost lists {counted(len(hosts), 'host')}")


def _live(subject: str, live: Live) -> Iterator[Verdict]:
    from apel.sources import arc, sacct, schedds

    if live.arc:
        probe, who = arc.probe, "ARC's database can be read"
        mend = "run apel on the CE, as a user who can read ARC's control directory"
    elif live.sacct:
        probe, who = sacct.probe, "sacct answers"
        mend = "see that `sacct --allusers` works for this user"
    else:
        probe, who = schedds.probe, "every schedd answers"
        mend = "see that `condor_history -name` works"
    try:
        failures = [fault(subject, Unavailable(text), mend) for text in probe(live)]
    except ApelError as error:
        failures = [fault(subject, error)]
    yield from failures or [Verdict(subject, who)]
