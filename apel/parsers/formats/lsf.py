"""LSF's `lsb.acct`."""

import re

from apel.model.errors import BadRecord
from apel.model.events import Event, is_factor
from apel.parsers.base import Outcome, Parser, identity_of, node_of

ENDED, JOB, STARTED, USER, QUEUE, ASKED_HOSTS = 2, 3, 10, 11, 12, 22
# These count from the field after the execution hosts.
HOST_FACTOR, USER_CPU, SYSTEM_CPU, PROJECT, INDEX, RSS, SWAP = 1, 4, 5, 24, 29, 30, 31

# A quote inside a string is doubled, and a backslash means nothing.
_FIELD = re.compile(r'"(?:[^"]++|"")*+"|\S+')
_EVENT_TYPE = re.compile(r'"[A-Z_0-9]+" ')
_ANOTHER_RECORD = re.compile(r'"JOB_FINISH" "[\d.]+" \d')


class Lsf(Parser):
    type = "lsf"
    option_keys = frozenset({"scale_host_factor"})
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
            return "never started"
        count_at = ASKED_HOSTS + 1 + _count(fields[ASKED_HOSTS])
        rest_at = count_at + 1 + _count(fields[count_at])
        # With SHORT_EVENTFILE an entry reads "16*hostA".
        hosts = [_text(entry).rpartition("*") for entry in fields[count_at + 1 : rest_at]]
        rest = fields[rest_at:]
        if not rest[PROJECT].startswith('"'):
            raise BadRecord("the project is not where it belongs, so the fields have shifted")
        factor = float(rest[HOST_FACTOR]) if self.options.scale_host_factor else 1.0
        if not is_factor(factor):
            self.warnings["an unusable host factor counts as 1"] += 1
            factor = 1.0
        cpu_s = [float(rest[USER_CPU]), float(rest[SYSTEM_CPU])]
        if -1 in cpu_s:
            self.warnings["no CPU time is logged"] += 1
        job, index, project = int(fields[JOB]), int(rest[INDEX]), _text(rest[PROJECT])
        return Event(
            job=f"{job}[{index}]" if index > 0 else str(job),
            started=started,
            ended=ended,
            wall_ms=(ended - started) * 1000,
            cpu_ms=round(sum(seconds for seconds in cpu_s if seconds != -1) * 1000),
            identity=identity_of(_text(fields[USER]), "", _text(fields[QUEUE]), project, project),
            node=node_of(hosts[0][2] if hosts else "", factor, factor),
            cores=sum(int(slots or 1) for slots, _, _ in hosts) or 1,
            nodes=len({name for _, _, name in hosts}),
            rss_kib=None if rest[RSS] == "-1" else int(rest[RSS]),
            vmem_kib=None if rest[SWAP] == "-1" else int(rest[SWAP]),
        )


def _count(field: str) -> int:
    if not field.isdecimal():
        raise BadRecord(f"{field[:50]!r} is not a number of hosts")
    return int(field)


def _text(field: str) -> str:
    return field[1:-1].replace('""', '"') if field.startswith('"') else field
