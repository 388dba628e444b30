"""LSF's `lsb.acct`."""

import re

from apel.model.errors import BadRecord
from apel.model.events import Event, is_factor
from apel.parsers.base import Ending, Outcome, Parser, Skipped, identity_of, node_of, whole

ENDED, JOB, SUBMITTED, STARTED, USER, QUEUE, ASKED_HOSTS = 2, 3, 7, 10, 11, 12, 22
# These count from the field after the execution hosts.
STATUS, HOST_FACTOR, NAME, COMMAND, USER_CPU, SYSTEM_CPU = range(6)
PROJECT, EXIT_STATUS, INDEX, RSS, SWAP, SERVICE_CLASS, EXIT_INFO = 24, 25, 29, 30, 31, 35, 38

_EXITED, _DONE = "32", "64"
_OUTCOMES = {
    str(exit_info): outcome
    for outcome, codes in {
        "cancelled": (8, 9, 14, 15, 23, 27),
        "timeout": (5, 6, 12),
        "out_of_memory": (16, 20),
        "node_failure": (19, 22),
        "preempted": (1, 34),
        "requeued": (10, 11, 31),
    }.items()
    for exit_info in codes
}

# A quote inside a string is doubled, and a backslash means nothing.
_FIELD = re.compile(r'"(?:[^"]++|"")*+"|\S+')
_EVENT_TYPE = re.compile(r'"[A-Z_0-9]+" ')
_ANOTHER_RECORD = re.compile(r'"(?:JOB|EVENT)_[A-Z_0-9]++" "[\d.]++" \d{9}')


class Lsf(Parser):
    type = "lsf"
    option_keys = frozenset({"scale_host_factor", "job_names"})
    signature = re.compile(r'(?m)^[ \t]*+"[A-Z_]+" "[\d.]+" \d+ ')

    def parse(self, record: str) -> Outcome:
        record = record.lstrip()
        if not _EVENT_TYPE.match(record):
            raise BadRecord("an lsb.acct record starts with its quoted type")
        if _ANOTHER_RECORD.search(record, 1):
            raise BadRecord("two records run together")
        if not record.startswith('"JOB_FINISH"'):
            return "not the end of a job"
        try:
            return self._event(_FIELD.findall(record))
        except IndexError:
            raise BadRecord("the record is cut short") from None

    def _event(self, fields: list[str]) -> Outcome:
        started, ended = int(fields[STARTED]), int(fields[ENDED])
        if not started:
            return Skipped("never started", fields[JOB], ended)
        count_at = ASKED_HOSTS + 1 + _count(fields[ASKED_HOSTS])
        rest_at = count_at + 1 + _count(fields[count_at])
        # With SHORT_EVENTFILE an entry reads "16*hostA".
        hosts = [_text(entry).rpartition("*") for entry in fields[count_at + 1 : rest_at]]
        rest = fields[rest_at:]
        # Every version has fields after the swap, so a record that ends there may end inside it.
        if len(rest) <= SWAP + 1 or not rest[COMMAND].endswith('"'):
            raise BadRecord("the record is cut short")
        if not rest[PROJECT].startswith('"'):
            raise BadRecord("the project is not where it belongs, so the fields have shifted")
        factor = float(rest[HOST_FACTOR]) if self.options.scale_host_factor else 1.0
        if not is_factor(factor):
            self.warnings["an unusable host factor counts as 1"] += 1
            factor = 1.0
        cpu_s = [time for time in map(float, (rest[USER_CPU], rest[SYSTEM_CPU])) if time != -1]
        job, index, project = int(fields[JOB]), int(rest[INDEX]), _text(rest[PROJECT])
        rest += [""] * (EXIT_INFO + 1 - len(rest))  # version 5 ends early
        outcome, exit_code, signal = _ending(rest[STATUS], rest[EXIT_STATUS], rest[EXIT_INFO])
        return Event(
            job=f"{job}[{index}]" if index > 0 else str(job),
            started=started,
            ended=ended,
            wall_ms=(ended - started) * 1000,
            cpu_ms=round(sum(cpu_s) * 1000) if cpu_s else None,
            identity=identity_of(
                user=_text(fields[USER]),
                queue=_text(fields[QUEUE]),
                account=project,
                project=project,
                qos=_text(rest[SERVICE_CLASS]),
            ),
            node=node_of(hosts[0][2] if hosts else "", factor, factor),
            cores=sum(int(slots or 1) for slots, _, _ in hosts) or 1,
            nodes=len({name for _, _, name in hosts}),
            rss_kib=None if rest[RSS] == "-1" else int(rest[RSS]),
            vmem_kib=None if rest[SWAP] == "-1" else int(rest[SWAP]),
            submitted=whole(fields[SUBMITTED]),
            outcome=outcome,
            exit_code=exit_code,
            signal=signal,
            name=_text(rest[NAME]) if self.options.job_names else "",
        )


def _ending(status: str, exit_status: str, exit_info: str) -> Ending:
    outcome = {_DONE: "completed", _EXITED: _OUTCOMES.get(exit_info, "failed")}.get(status, "")
    waited = whole(exit_status)  # as wait(2) gives it
    if waited is None:
        return Ending(outcome)
    if signal := waited & 127:
        return Ending(outcome, signal=signal)
    return Ending(outcome, exit_code=waited >> 8)


def _count(field: str) -> int:
    if not field.isdecimal():
        raise BadRecord(f"{field[:50]!r} is not a number of hosts")
    return int(field)


def _text(field: str) -> str:
    return field[1:-1].replace('""', '"') if field.startswith('"') else field
