"""sacct's columns: which field of a job each one fills, and what it can hold."""

import re
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import Any

from apel.model.errors import BadRecord
from apel.model.text import decode
from apel.parsers.formats.slurm_job import (
    ADVICE,
    HEADER_ROW,
    STEP_ROW,
    STRAY_STEP,
    Entry,
    Job,
    Step,
)
from apel.parsers.formats.slurm_values import DATE_AND_TIME

# The number of lines before a record, the record, and its cells, a fault or a reason to skip it.
Row = tuple[int, str, list[str] | BadRecord | str]

RUN_TOGETHER = "two rows run together"
JOB_ID = re.compile(r"\d++(?:[_+][^\s.]*+)?(?:\.(?:[A-Za-z]++|\d++(?:\+\d++)?))?")
FREE_TEXT = frozenset((
    "jobname", "comment", "admincomment", "systemcomment", "submitline", "workdir", "constraints",
    "extra", "stdin", "stdout", "stderr", "wckey", "container", "licenses",
))  # fmt: skip

# For each field of Job and Step, the columns that can fill it. The first that is there does.
_COLUMNS = {
    "id": ("jobid", "jobidraw"),
    "name": ("jobname",),
    "user": ("user",),
    "group": ("group",),
    "account": ("account",),
    "partition": ("partition",),
    "qos": ("qos",),
    "state": ("state",),
    "exit_code": ("exitcode",),
    "submit": ("submit",),
    "eligible": ("eligible",),
    "start": ("start",),
    "end": ("end",),
    "elapsed": ("elapsedraw", "elapsed"),
    "limit": ("timelimit",),
    "limit_minutes": ("timelimitraw",),
    "total_cpu": ("totalcpu",),
    "user_cpu": ("usercpu",),
    "system_cpu": ("systemcpu",),
    "allocated_cpu": ("cputimeraw", "cputime", "cpu"),
    "usage": ("tresusageintot",),
    "cores": ("ncpus", "alloccpus"),
    "nodes": ("nnodes", "allocnodes"),
    "node_list": ("nodelist",),
    "allocated": ("alloctres",),
    "requested": ("reqtres",),
    "requested_memory": ("reqmem",),
    "max_rss": ("maxrss",),
    "max_vmsize": ("maxvmsize",),
    "energy": ("consumedenergyraw", "consumedenergy"),
}
KNOWN = FREE_TEXT | {name for names in _COLUMNS.values() for name in names} | {"cluster", "uid"}

_TIME = rf"\d{{9,}}+|{DATE_AND_TIME}\S*+|None|Unknown"
_FORMS = {
    "jobid jobidraw": JOB_ID.pattern,
    "start end": _TIME,
    "submit eligible": f"{_TIME}|",
    "elapsed elapsedraw totalcpu usercpu systemcpu cputime cputimeraw cpu": r"[-\d:.]*+|INVALID",
    "ncpus alloccpus reqcpus nnodes allocnodes uid gid maxrss maxvmsize": r"[\d.]*+[KMGTP?]?",
    "consumedenergy consumedenergyraw reqmem": r"[\d.]*+[KMGTP?]?[cn]?",
    "timelimit timelimitraw": r"[-\d:]*+|[A-Z][A-Za-z_]*+",
    "state": r"(?:[A-Za-z_]++\+?(?: by \d++)?)?",
    "exitcode": r"(?:\d++:\d++)?",
    # No resource stands twice, which parts two lists that meet at a comma.
    "alloctres reqtres tresusageintot": (
        r"(?:([^=,\s]++=)[^=,\s]*+(?:,(?!(?:[^,]*+,){0,50}\1)|$))*+"
    ),
    "nodelist": r"(?:[\w.-]++|\[[\d,-]++\]|,(?=[A-Za-z]))*+|None assigned",
    "user group account partition qos cluster": r"(?!/).*",
}
FORMS = {name: re.compile(form) for names, form in _FORMS.items() for name in names.split()}

_new: Callable[..., Any] = tuple.__new__  # a record from all of its fields, without a Python call


class Columns:
    """Makes jobs and steps of the cells under one header."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        places = {
            field: next((names.index(name) for name in choices if name in names), len(names))
            for field, choices in _COLUMNS.items()
        }
        blank = len(names)  # the place of a "" that is added to each row; its steps come next
        has = {field for field, place in places.items() if place != blank}
        if "total_cpu" in has or {"user_cpu", "system_cpu"} <= has:
            places["allocated_cpu"] = blank
        self.id_at = places["id"]
        self.used = set(places.values()) - {blank}
        needed = {"Start": {"start"}, "End": {"end"}, "NCPUS": {"cores", "allocated"}}
        self.lacking = " or ".join(name for name, fields in needed.items() if not fields & has)
        places["steps"] = blank + 1
        self._job = itemgetter(*(places[field] for field in Job._fields))
        self._step = itemgetter(*(places[field] for field in Step._fields))
        # In APEL's columns only the form tells TotalCPU from CPUTimeRAW.
        self._either_at = places["allocated_cpu"] if "cpu" in names else blank
        places |= {"total_cpu": self._either_at, "allocated_cpu": blank}
        self._job_with_total = itemgetter(*(places[field] for field in Job._fields))

    def rows(self, lines: list[str], at: int) -> Iterator[Row]:
        """From a line on, up to the next header, which comes last."""
        raise NotImplementedError

    def entries(self, lines: list[str], at: int) -> Iterator[Entry]:
        """The same records, where each job has the steps that follow it."""
        held: list[Entry] = []  # a job, and what has come after it
        steps: list[Step] = []
        prefix, id_at, step_cells = ".", self.id_at, self._step
        stray, damaged = "", False  # a job whose steps are astray; whether its row may be rejected
        cells: Any
        for line, record, cells in self.rows(lines, at):
            if type(cells) is not list:
                held.append((line, record, cells))
                damaged = True
            elif self.lacking:
                fault = BadRecord(f"the header has no column for {self.lacking}; {ADVICE}")
                held.append((line, record, fault))
            elif "." not in (job_id := cells[id_at]):
                yield from held
                prefix, steps, damaged = job_id + ".", [], False
                cells += "", steps
                job_cells = self._job_with_total if ":" in cells[self._either_at] else self._job
                held = [(line, record, _new(Job, job_cells(cells)))]
            elif job_id.startswith(prefix):
                cells.append("")
                steps.append(_new(Step, step_cells(cells)))
                held.append((line, record, STEP_ROW))
            elif held and self.hides(held[-1][1], job_id.partition(".")[0]):
                # One record with its witness, so that trying it again gives the same verdict.
                line, before, _ = held.pop()
                held.append((line, f"{before}\n{record}", BadRecord(RUN_TOGETHER)))
                damaged = True
            else:
                before, stray = stray, job_id.partition(".")[0]
                held.append((line, record, STEP_ROW if damaged or before == stray else STRAY_STEP))
        yield from held

    def hides(self, record: str, job_id: str) -> bool:
        """Whether a record ends in the row of this job, whose step follows it."""
        return False


def under_headers(
    columns_of: Callable[[str], Columns], lines: list[str], at: int, header: str
) -> Iterator[Entry]:
    """The records from a line on. Each export that was appended brings its own header."""
    while True:
        entry: Entry = 0, "", ""
        for entry in columns_of(header).entries(lines, at):
            yield entry
        line, header, held = entry
        if held is not HEADER_ROW:
            return
        at = line + header.count("\n") + 1


def lines_backwards(data: bytes, stop: int) -> Iterator[tuple[int, str]]:
    """The lines before a place, each with its start, the last first."""
    while stop:
        start = data.rfind(b"\n", 0, stop - 1) + 1
        yield start, decode(data[start:stop]).rstrip("\r\n").lstrip("\ufeff")
        stop = start
