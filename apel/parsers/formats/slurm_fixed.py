"""Slurm jobs, from the table that sacct prints without -P."""

import re
from collections.abc import Iterator
from functools import lru_cache

from apel.model.errors import BadRecord, ConfigError
from apel.model.events import Event
from apel.model.text import decode, encode
from apel.parsers.base import Outcome
from apel.parsers.formats.slurm_columns import (
    FREE_TEXT,
    JOB_ID,
    KNOWN,
    Columns,
    Row,
    lines_backwards,
    under_headers,
)
from apel.parsers.formats.slurm_job import ADVICE, HEADER_ROW, Entry, Job, JobReader

_HEADER = re.compile(r"(?mi)^(?=.*\bJobID)[ a-z]++\n *+-++(?: ++-++)++ *+$")
_CUT_STEP = re.compile(r"(\d[\d_+]*\.)([a-z]*|\d*)\+")
_NUMBERS = frozenset((
    "jobid", "jobidraw", "start", "end", "elapsed", "elapsedraw", "totalcpu", "usercpu",
    "systemcpu", "cputime", "cputimeraw", "ncpus", "alloccpus", "nnodes", "allocnodes",
))  # fmt: skip
_NAMES = frozenset(("user", "group", "account", "partition", "qos"))
_MORE = "+"  # stands for the items that are cut off a list of resources
_MOST_LINES = 20  # of one row


class _Layout(Columns):
    """The dashes under the header give the places of the columns."""

    def __init__(self, header: str) -> None:
        titles, _, dashes = header.partition("\n")
        self._spans = [found.span() for found in re.finditer("-+", dashes)]
        names = [_whole_name(titles[start:end].lower()) for start, end in self._spans]
        super().__init__(names if {"jobid", "jobidraw"} & set(names) else ["jobid", *names[1:]])
        self._least = max((self._spans[at][0] for at in self.used if names[at] == "end"), default=0)

    def rows(self, lines: list[str], at: int) -> Iterator[Row]:
        while at < len(lines):
            record, stop = lines[at], at + 1
            if _HEADER.match(header := "\n".join(lines[at : at + 2])):
                yield at, header, HEADER_ROW
                return
            while self._goes_on(record) and stop < min(len(lines), at + _MOST_LINES):
                if self.begins_row(lines[stop]):
                    break
                record, stop = f"{record}\n{lines[stop]}", stop + 1
            if record.strip() and not record.lstrip().startswith("#"):
                try:
                    yield at, record, self._cells(record)
                except BadRecord as fault:
                    yield at, record, fault
            at = stop

    def begins_row(self, line: str) -> bool:
        start, end = self._spans[self.id_at]
        return len(line) > self._least and bool(JOB_ID.match(line[start:end].strip()))

    def is_job(self, line: str) -> bool:
        return self.begins_row(line) and "." not in line[slice(*self._spans[self.id_at])]

    def _goes_on(self, record: str) -> bool:
        """A line break takes a place in its cell like any other character."""
        size = len(encode(record))
        cells = zip(self.names[:-1], self._spans, strict=False)
        return bool(record.strip()) and any(
            name in FREE_TEXT and start <= size < end for name, (start, end) in cells
        )

    def _cells(self, record: str) -> list[str]:
        # sacct counts bytes. Latin-1 has one character for each.
        text = encode(record).decode("latin-1")
        gaps = "".join(text[end : end + 1] for _, end in self._spans) + text[self._spans[-1][1] :]
        if gaps.strip():
            raise BadRecord("the row does not line up with its header; export with -P")
        cells = [decode(text[start:end].encode("latin-1")).strip() for start, end in self._spans]
        for at in self.used:
            if cells[at].endswith("+"):
                cells[at] = _mended(self.names[at], cells[at])
        if not JOB_ID.fullmatch(cells[self.id_at]):
            raise BadRecord(f"{cells[self.id_at][:50]!r} is not a job id")
        # An editor may take blank cells off a row's end, but these are never blank.
        if not all(cells[at] for at in self.used if self.names[at] in ("start", "end", "state")):
            raise BadRecord("the row is cut short")
        return cells


class FixedWidth(JobReader):
    """The state is the header in force, with its dashes."""

    signature = _HEADER
    step_signature = re.compile(r"(?m)\d\.(?:bat|ext)|^\d[\d_+]*+\.\d")

    @classmethod
    def refuse(cls, head: str) -> None:
        lacking = [_layout(header).lacking for header in _HEADER.findall(head)]
        if lacking and all(lacking):
            raise ConfigError(f"this table of sacct has no column for {lacking[0]}; {ADVICE}")

    def read(self, text: str, state: str) -> Iterator[Entry]:
        at = 0
        if not state:  # what stands above the first header is a title
            if not (first := _HEADER.search(text)):
                return iter(())
            state, at = first[0], text.count("\n", 0, first.start())
        return under_headers(_layout, text.split("\n"), at, state)

    def _event(self, job: Job) -> Outcome:
        outcome = super()._event(job)
        names = job.user, job.group, job.account, job.partition, job.qos
        if not isinstance(outcome, Event):
            return outcome
        if any(name.endswith("+") for name in names):
            self.warnings["a user, group, account, partition or QOS is cut; export with -P"] += 1
        if job.allocated.endswith(_MORE) and outcome.gpus is None:
            self.warnings["AllocTRES is cut, so GPUs may be missing; export with -P"] += 1
        return outcome

    def _cpu_ms(self, job: Job) -> tuple[int | None, bool]:
        """A sum over the steps would leave out those whose figure is cut."""
        if not _is_used(job.total_cpu + job.user_cpu + job.system_cpu) and any(
            step.usage == f",{_MORE}" and not _is_used(step.total_cpu) for step in job.steps
        ):
            self.warnings["TRESUsageInTot is cut, so CPU time is missing; export with -P"] += 1
            return None, False
        return super()._cpu_ms(job)

    def cut(self, data: bytes, at_end: bool) -> int:
        """Keep a job together with its steps."""
        end = super().cut(data, at_end)
        state = self.state_after(data[:end], self.state)
        if not state:
            return 0
        if at_end and end == len(data):
            return end
        is_job = _layout(state).is_job
        return next((start for start, line in lines_backwards(data, end) if is_job(line)), 0)

    def state_after(self, data: bytes, state: str) -> str:
        if b"- -" not in data:
            return state
        headers: list[str] = _HEADER.findall(decode(data).replace("\ufeff", "").replace("\r", ""))
        return headers[-1] if headers else state


@lru_cache
def _layout(header: str) -> _Layout:
    return _Layout(header)


def _is_used(duration: str) -> bool:
    return bool(duration.strip("0:."))


def _whole_name(title: str) -> str:
    """A title that fills its column may be cut, with no sign of it."""
    name = title.strip()
    longer = [each for each in KNOWN if each.startswith(name)]
    return min(longer, key=len) if name == title and len(name) >= 10 and longer else name


def _mended(column: str, cell: str) -> str:
    """What can be used of a value that was too long for its column, and so ends in +."""
    if column in ("jobid", "jobidraw") and (step := _CUT_STEP.fullmatch(cell)):
        return step[1] + ("batch" if step[2][:1] == "b" else step[2] or "0")
    if column in _NUMBERS:
        raise BadRecord(f"{cell[:50]!r} is cut, as its column is too narrow; export with -P")
    if column in _NAMES or column in ("state", "jobname"):
        return cell
    if column == "nodelist" and "None assigned".startswith(cell[:-1]):
        return "None assigned"
    if column == "nodelist" and (first := re.match(r"([\w.-]+)(?:,|\[(\d+)[-,\]])", cell)):
        return first[1] + (first[2] or "")
    return f"{cell.rpartition(',')[0]},{_MORE}" if "tres" in column else ""
