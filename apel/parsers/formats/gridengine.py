"""Grid Engine accounting: colon-separated lines, and the JSON lines of version 9."""

import json
import re
from functools import lru_cache
from math import floor
from typing import Any

from apel.model.errors import BadRecord
from apel.model.events import EARLIEST, Event, Identity, Node, is_factor
from apel.model.times import DAY_S
from apel.parsers.base import Options, Outcome, Parser, new_event

TICKS = {"s": 1, "ms": 1000, "us": 1_000_000}

QUEUE, HOST, GROUP, OWNER, NAME, NUMBER, ACCOUNT = range(7)
SUBMITTED, STARTED, ENDED = 8, 9, 10
WALL, RU_MAXRSS, PROJECT, SLOTS, TASK, CPU = 13, 16, 31, 34, 35, 36
IOW, PE_TASK, MAXVMEM = 40, 41, 42
FEWEST_FIELDS = 43  # version 6.1
MOST_FIELDS = 80
FIRST_MS, FIRST_US = 10**11, 10**14  # as seconds, and as milliseconds, these lie past the year 5000

_NUMBER = re.compile(r"\d++(\.\d*+)?")
_PE_TASK = re.compile(r"NONE|\d++\.(?!\d*+$)\S+")
_THREE_TIMES = re.compile(r":\d{9,16}:\d{9,16}:\d{9,16}:\d+:\d+:")


def multiplier(value: str | float | None) -> float:
    """A host's cputmult or wallmult. One that is missing or no positive number means 1."""
    try:
        number = float(value or 1)
    except ValueError:
        return 1.0
    return number if is_factor(number) else 1.0


class _GridEngine(Parser):
    type = "gridengine"
    option_keys = frozenset({"time_unit", "qhost", "qhost_timeout"})

    def __init__(self, options: Options | None = None, head: str = "") -> None:
        super().__init__(options, head)
        self._ticks = TICKS.get(self.options.time_unit)
        self._node = lru_cache(maxsize=32_768)(self._find_node)
        # qhost and the accounting file need not agree on case, or on giving the domain.
        known = {host.lower(): pair for host, pair in self.options.multipliers.items()}
        self._multipliers = known
        self._by_short_name = {host.partition(".")[0]: pair for host, pair in known.items()}

    def _find_node(self, host: str) -> Node:
        name = host.lower()
        short, _, domain = name.partition(".")
        other_spelling = self._multipliers if domain else self._by_short_name
        return Node(host, *self._multipliers.get(name) or other_spelling.get(short, (1.0, 1.0)))

    def _seconds(self, stamp: int) -> int:
        ticks = self._ticks or (1 if stamp < FIRST_MS else 1000 if stamp < FIRST_US else 1_000_000)
        if ticks == 1:
            return stamp
        # To the nearest second, which is APEL's key for the job, but never into the next day.
        nearest = (stamp + ticks // 2) // ticks
        return nearest if nearest % DAY_S else stamp // ticks


class GridEngineLines(_GridEngine):
    signature = re.compile(r"(?m)^(?:[^:\n]*+:){8,20}?\d+:\d+:\d+(?::[^:\n]*+){32}")

    def parse(self, record: str) -> Outcome:
        fields = record.split(":")
        if not (
            FEWEST_FIELDS <= len(fields) <= MOST_FIELDS
            and fields[PE_TASK] == "NONE"
            and len(fields[STARTED]) > 8
            and fields[IOW][:1].isdecimal()
            and fields[SLOTS].isdecimal()
            and fields[NUMBER].isdecimal()
        ):
            fields = _realign(record, fields)
        started, ended = int(fields[STARTED]), int(fields[ENDED])
        if not started:
            return "never started"
        if self._ticks or started >= FIRST_MS or ended >= FIRST_MS:
            started, ended = self._seconds(started), self._seconds(ended)
        task, part = fields[TASK], fields[PE_TASK]
        # Array tasks share a job number and can finish in the same second.
        job = fields[NUMBER] if task == "0" else f"{fields[NUMBER]}.{int(task)}"
        # A parallel task's wall time lies inside its job's.
        wall_ms = round(float(fields[WALL]) * 1000) if part == "NONE" else 0
        cpu_ms = round(float(fields[CPU]) * 1000)
        identity = _identity(
            fields[OWNER], fields[GROUP], fields[QUEUE], fields[ACCOUNT], fields[PROJECT]
        )
        return new_event(
            job, started, ended, wall_ms, cpu_ms, identity,
            node=self._node(fields[HOST]),
            cores=int(fields[SLOTS]),
            rss_kib=floor(float(fields[RU_MAXRSS])),  # `mem` is an integral over time, not a peak
            vmem_kib=floor(float(fields[MAXVMEM]) / 1024),
            part="" if part == "NONE" else part,
        )  # fmt: skip


@lru_cache(maxsize=16_384)
def _identity(owner: str, group: str, queue: str, account: str, project: str) -> Identity:
    return Identity(owner, group, queue.strip(), account, "" if project == "NONE" else project)


def _realign(record: str, fields: list[str]) -> list[str]:
    """Undo the shifts that colons cause in the name, the account and the category."""
    if len(fields) < FEWEST_FIELDS:
        raise BadRecord(f"an accounting line has 43 fields or more, and this has {len(fields)}")
    if len(_THREE_TIMES.findall(record)) > 1:
        raise BadRecord("two accounting lines run together")
    fields = _without_leading_colons(fields)
    for index in range(IOW, len(fields) - 2):
        iow, pe_task, maxvmem = fields[index : index + 3]
        if _NUMBER.fullmatch(iow) and _PE_TASK.fullmatch(pe_task) and _NUMBER.fullmatch(maxvmem):
            return fields[:IOW] + fields[index:]
    raise BadRecord("iow, pe_taskid and maxvmem do not follow the category")


def _without_leading_colons(fields: list[str]) -> list[str]:
    in_place = fields[SLOTS].isdecimal() and fields[NUMBER].isdecimal()
    if in_place and fields[STARTED].isdecimal() and int(fields[STARTED]) >= EARLIEST:
        return fields
    for shift in range(1, min(len(fields) - FEWEST_FIELDS, 100) + 1):
        times = fields[SUBMITTED + shift : ENDED + shift + 1]
        if all(time.isdecimal() for time in times) and int(times[0]) >= EARLIEST:
            in_name, in_account = fields[NUMBER + shift].isdecimal(), fields[NUMBER].isdecimal()
            if in_name == in_account:
                raise BadRecord("colons in the job name or account hide the job number")
            at = NAME if in_name else ACCOUNT
            return [*fields[:at], ":".join(fields[at : at + shift + 1]), *fields[at + shift + 1 :]]
    if not in_place:
        raise BadRecord("the job number or the slot count is not a number")
    return fields


class GridEngineJson(_GridEngine):
    signature = re.compile(r'(?m)^[ \t]*+\{(?=.*"job_number")(?=.*"end_time")')

    def parse(self, record: str) -> Outcome:
        try:
            return self._event(json.loads(record))
        except KeyError as error:
            raise BadRecord(f"{error} is missing") from None
        except (TypeError, AttributeError, RecursionError, json.JSONDecodeError) as error:
            raise BadRecord(f"not a JSON accounting line: {error}") from None

    def _event(self, row: dict[str, Any]) -> Outcome:
        if not row["start_time"]:
            return "never started"
        started, ended = self._seconds(int(row["start_time"])), self._seconds(int(row["end_time"]))
        groups = row["usage"]
        # `usage` was renamed `eusage` in 9.0.6.
        usage = groups.get("rusage", {}) | groups.get("usage", {}) | groups.get("eusage", {})
        cpu_s = usage["cpu"] if "cpu" in usage else usage["ru_utime"] + usage["ru_stime"]
        # `wallclock` is summed over tasks in some versions.
        wall_s = usage.get("ru_wallclock", ended - started)
        number, task = int(row["job_number"]), int(row.get("task_number", 0))
        part = str(row.get("pe_taskid") or row.get("pe_task_id") or "").removeprefix("NONE")
        names = ("owner", "group", "qname", "account", "project")
        return Event(
            job=f"{number}.{task}" if task else str(number),
            started=started,
            ended=ended,
            wall_ms=0 if part else round(float(wall_s) * 1000),
            cpu_ms=round(float(cpu_s) * 1000),
            identity=_identity(*(str(row.get(name) or "") for name in names)),
            node=self._node(str(row.get("hostname", ""))),
            cores=int(row.get("slots", 1)),
            rss_kib=int(usage["ru_maxrss"]) if "ru_maxrss" in usage else None,
            vmem_kib=int(usage["maxvmem"]) // 1024 if "maxvmem" in usage else None,
            part=part,
        )
