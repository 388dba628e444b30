"""Grid Engine accounting: colon-separated lines, and the JSON lines of version 9."""

import json
import re
from functools import lru_cache
from math import floor
from typing import Any

from apel.model.errors import BadRecord
from apel.model.events import Event, Identity, Node, is_factor
from apel.model.times import DAY_S
from apel.parsers.base import Options, Outcome, Parser, Skipped, new_event
from apel.parsers.formats.gridengine_facts import ending, request
from apel.parsers.formats.gridengine_fields import (
    ACCOUNT,
    CATEGORY,
    CPU,
    DELETED_BY,
    ENDED,
    EXIT_STATUS,
    FAILED,
    FEWEST_FIELDS,
    GROUP,
    HOST,
    MAXVMEM,
    NAME,
    NUMBER,
    OWNER,
    PE_TASK,
    PROJECT,
    QUEUE,
    RU_MAXRSS,
    SLOTS,
    STARTED,
    SUBMITTED,
    TASK,
    WALL,
    aligned,
    look_usual,
)  # fmt: skip

TICKS = {"s": 1, "ms": 1000, "us": 1_000_000}  # in a second, by `time_unit`
FIRST_MS, FIRST_US = 10**11, 10**14  # as seconds, and as milliseconds, these lie past the year 5000


def multiplier(value: str | float | None) -> float:
    """A host's cputmult or wallmult. One that is missing or no positive number means 1."""
    try:
        number = float(value or 1)
    except ValueError:
        return 1.0
    return number if is_factor(number) else 1.0


class _GridEngine(Parser):
    type = "gridengine"
    option_keys = frozenset({"time_unit", "qhost", "qhost_timeout", "job_names"})

    def __init__(self, options: Options | None = None, head: str = "") -> None:
        super().__init__(options, head)
        self._ticks = TICKS.get(self.options.time_unit)
        self._node = lru_cache(maxsize=32_768)(self.find_node)
        # qhost and the accounting file need not agree on case, or on giving the domain.
        known = {host.lower(): pair for host, pair in self.options.multipliers.items()}
        self._multipliers = known
        self._by_short_name = {host.partition(".")[0]: pair for host, pair in known.items()}

    def find_node(self, host: str) -> Node:
        """A host with its multipliers."""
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

    _usual_width = 0  # of the last line that had no stray colon

    def parse(self, record: str) -> Outcome:
        fields = record.split(":")
        if not (len(fields) == self._usual_width and look_usual(fields)):
            width, fields = len(fields), aligned(fields)
            self._usual_width = width if len(fields) == width > FEWEST_FIELDS else 0
        # Array tasks share a job number and can finish in the same second.
        task = fields[TASK]
        job = fields[NUMBER] if task == "0" else f"{fields[NUMBER]}.{int(task)}"
        submitted, started, ended = int(fields[SUBMITTED]), int(fields[STARTED]), int(fields[ENDED])
        if self._ticks or started >= FIRST_MS or ended >= FIRST_MS:
            submitted, started, ended = map(self._seconds, (submitted, started, ended))
        if not started:
            return Skipped("never started", job, ended)
        cpu_ms = round(float(fields[CPU]) * 1000)
        identity = _identity(
            fields[OWNER], fields[GROUP], fields[QUEUE], fields[ACCOUNT], fields[PROJECT]
        )
        node, cores = self._node(fields[HOST]), int(fields[SLOTS])
        rss_kib = floor(float(fields[RU_MAXRSS]))  # `mem` is an integral over time, not a peak
        vmem_kib = floor(float(fields[MAXVMEM]) / 1024)
        if fields[PE_TASK] != "NONE":  # a parallel task's wall time lies inside its job's
            return Event(
                job, started, ended, 0, cpu_ms, identity, node, cores,
                rss_kib=rss_kib, vmem_kib=vmem_kib, part=fields[PE_TASK],
            )  # fmt: skip
        wall_ms = round(float(fields[WALL]) * 1000)
        asked = request(fields[CATEGORY])
        outcome, exit_code, signal = ending(
            fields[FAILED],
            fields[EXIT_STATUS],
            fields[DELETED_BY] if len(fields) > DELETED_BY else "",
            wall_ms >= asked.killed_from_ms,
        )
        return new_event(
            job, started, ended, wall_ms, cpu_ms, identity, node, cores,
            rss_kib=rss_kib,
            vmem_kib=vmem_kib,
            gpus=asked.gpus,
            submitted=submitted,
            outcome=outcome,
            exit_code=exit_code,
            signal=signal,
            requested_wall_s=asked.wall_s,
            requested_kib=asked.slot_kib and asked.slot_kib * cores,
            name=fields[NAME] if self.options.job_names else "",
        )  # fmt: skip


@lru_cache(maxsize=16_384)
def _identity(owner: str, group: str, queue: str, account: str, project: str) -> Identity:
    return Identity(owner, group, queue.strip(), account, "" if project == "NONE" else project)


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
        number, task = int(row["job_number"]), int(row.get("task_number", 0))
        job = f"{number}.{task}" if task else str(number)
        if not row["start_time"]:
            return Skipped("never started", job)
        started, ended = self._seconds(int(row["start_time"])), self._seconds(int(row["end_time"]))
        groups = row["usage"]
        # `usage` was renamed `eusage` in 9.0.6.
        usage = groups.get("rusage", {}) | groups.get("usage", {}) | groups.get("eusage", {})
        cpu_s = usage["cpu"] if "cpu" in usage else usage["ru_utime"] + usage["ru_stime"]
        part = str(row.get("pe_taskid") or row.get("pe_task_id") or "").removeprefix("NONE")
        # `wallclock` is summed over tasks in some versions.
        wall_s = 0 if part else usage.get("ru_wallclock", ended - started)
        names = ("owner", "group", "qname", "account", "project")
        event = Event(
            job=job,
            started=started,
            ended=ended,
            wall_ms=round(float(wall_s) * 1000),
            cpu_ms=round(float(cpu_s) * 1000),
            identity=_identity(*(str(row.get(name) or "") for name in names)),
            node=self._node(str(row.get("hostname", ""))),
            cores=int(row.get("slots", 1)),
            rss_kib=int(usage["ru_maxrss"]) if "ru_maxrss" in usage else None,
            vmem_kib=int(usage["maxvmem"]) // 1024 if "maxvmem" in usage else None,
            part=part,
        )
        return event if part else self._with_facts(event, row)

    def _with_facts(self, event: Event, row: dict[str, Any]) -> Event:
        asked, submitted = request(str(row.get("category"))), row.get("submission_time")
        outcome, exit_code, signal = ending(
            str(row.get("failed")),
            str(row.get("exit_status")),
            str(row.get("deleted_by")),
            event.wall_ms >= asked.killed_from_ms,
        )
        return event._replace(
            gpus=asked.gpus,
            submitted=self._seconds(submitted) if type(submitted) is int else None,
            outcome=outcome,
            exit_code=exit_code,
            signal=signal,
            requested_wall_s=asked.wall_s,
            requested_kib=asked.slot_kib and asked.slot_kib * event.cores,
            name=str(row.get("job_name") or "") if self.options.job_names else "",
        )
