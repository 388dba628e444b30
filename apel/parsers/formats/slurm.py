"""Slurm jobs, from the rows of `sacct -P`."""

import re
from collections.abc import Iterator
from datetime import UTC
from functools import cached_property

from apel.model.errors import ConfigError
from apel.model.text import decode, encode
from apel.parsers.base import Options
from apel.parsers.formats.slurm_columns import lines_backwards, under_headers
from apel.parsers.formats.slurm_fixed import FixedWidth
from apel.parsers.formats.slurm_job import ADVICE, HEADER_ROW, STATES, Entry, JobReader
from apel.parsers.formats.slurm_jobcomp import JobCompletions
from apel.parsers.formats.slurm_json import SacctJson
from apel.parsers.formats.slurm_table import APEL, HEADER, XDMOD, Table, table
from apel.parsers.formats.slurm_values import Clock

_STATE = rf"(?:{'|'.join(STATES)})"
_APEL_ROW = (
    r"(?m:^\d[^|\n]*\|.*\|(?:\d[^|\n]{8,40}|None|Unknown)"
    r"\|[^|\n]+\|[-\d]+:[:\d]+(?:\|[^|\n]*){7}\|[A-Z])"
)
_ANY_ROW = (
    r"(?m:^\d[-\w+.\[\]%,]*+\|(?:[^|\n]*+\|){1,200}?"
    rf"(?:{_STATE}(?: by \d++)?(?:\||$)|\d++:\d++\|[A-Z]))"
)
# What else Slurm prints about jobs. None of it holds a whole record.
_UNUSABLE = {
    r"(?m:^ *+JOBID ++(?:PARTITION|USER|NAME) .* ST(?:ATE)? )": "the output of squeue",
    r"(?m:^JobId=\d++ (?:(?:Array|Het)\w++=\S++ )*JobName=)": "the output of scontrol",
    r"(?m:^Job ID: \d++\n(?:Array Job ID: .*\n)?Cluster: )": "the output of seff",
    r"(?m:^-{70,}+\n(?:Cluster|Top \d++ Users|Job Sizes|Reservation Util).*\(\d++ secs\))": (
        "the output of sreport"
    ),
    r"(?m:^Cluster\|(?:[A-Z][\w ]*+\|){0,9}?(?:Login|Used|Allocated)\b)": "sreport's output",
    r"(?m:^(?!.*(?i:JobID))(?=.*\b(?:N|Alloc|Total)(?:CPUS?|Nodes|TRES)\b|.*\bCPUTime)"
    r" *+[A-Z][A-Za-z]++(?:(?:[|,;\t]| ++)[A-Z][A-Za-z]++)++[| ]*+$)": (
        "an export of sacct with no JobID"
    ),
    r"(?m:^ *+(?:type|data_parser): (?:!!str )?\"?(?:openapi/(?:dbv|slurmdbd)|data_parser/v))": (
        "sacct's YAML"
    ),
    rf"(?m:^ *+\d[\w+.]*+  .{{0,500}} {_STATE}\+? ++\d++:\d++ ?$)": "sacct's table with no header",
}
_DURATION_COLUMN = re.compile(r"\|[-\d]++:[:.\d]++\|")
_ROW_BEGINS = re.compile(r"(?m)^\d[\w+.]*+\|")
_LINES_TO_JUDGE = 50


class Slurm(JobReader):
    """The state is the header in force, or "" where there is none."""

    signature = re.compile(
        "|".join((HEADER.pattern + r"(?!\n *+-+ -)", _APEL_ROW, _ANY_ROW, *_UNUSABLE))
    )
    step_signature = re.compile(r"\d\.(?:batch|extern)\b|(?m:^\d[\d_+]*+\.\d)")

    def __init__(self, options: Options | None = None, head: str = "") -> None:
        super().__init__(options, head)
        self._has_header = _has_header(head)
        if not self._has_header and self._headless in XDMOD:
            self.clock = Clock(self.options.timezone or UTC)  # XDMoD has sacct run in UTC

    @classmethod
    def refuse(cls, head: str) -> None:
        has_header = _has_header(head)
        lacking = [table(header).lacking for header in _headers(encode(head)) if has_header]
        if lacking and all(lacking):
            raise ConfigError(f"this export of sacct has no column for {lacking[0]}; {ADVICE}")
        if lacking or re.search(_APEL_ROW, head) or _headless(head):
            return
        what = next(
            (f"{what};" for signature, what in _UNUSABLE.items() if re.search(signature, head)),
            "an export of sacct with no header, and with neither APEL's columns nor XDMoD's; "
            "put a line of its columns' names above it, or else",
        )
        raise ConfigError(f"this is {what} {ADVICE}")

    @cached_property
    def _headless(self) -> str:
        return _headless(self.head) or APEL

    def _table(self, state: str) -> Table:
        return table(state or self._headless)

    def read(self, text: str, state: str) -> Iterator[Entry]:
        lines, at = text.split("\n"), 0
        if not state and self._has_header:
            at = next((at for at, line in enumerate(lines) if not _is_title(line)), len(lines))
        return under_headers(self._table, lines, at, state)

    def cut(self, data: bytes, at_end: bool) -> int:
        """Keep a job together with its steps, and a row with the rest of its text."""
        end = super().cut(data, at_end)
        # The last header may have no job under it yet.
        for state in dict.fromkeys((self.state_after(data[:end], self.state), self.state)):
            columns, ends_whole = self._table(state), at_end and end == len(data)
            for start, line in lines_backwards(data, end):
                if ends_whole and not columns.is_begun(line):
                    return end
                if columns.is_job(line):
                    return _with_lines_above(columns, data, start)
                ends_whole = False
        return 0 if at_end else end

    def state_after(self, data: bytes, state: str) -> str:
        headers = _headers(data)
        if set(headers) <= {state}:
            return state
        text = decode(data).replace("\ufeff", "").replace("\r\n", "\n")
        if len(set(headers)) == 1 and text.startswith(f"{headers[0]}\n"):
            return headers[0]
        # Only the rows tell a header from a name that imitates one.
        read = [record for _, record, held in self.read(text, state) if held is HEADER_ROW]
        return read[-1] if read else state


def _with_lines_above(columns: Table, data: bytes, start: int) -> int:
    """Where a row starts that may have begun above this line."""
    for above, line in lines_backwards(data, start):
        if not columns.is_stray(line):
            return above if columns.is_begun(line) else start
        start = above
    return start


def _headers(data: bytes) -> list[str]:
    """Only the lines that hold the word JobID are looked at."""
    lower, lines, end = data.lower(), [], 0
    while (at := lower.find(b"jobid", end)) >= 0:
        end = data.find(b"\n", at) + 1 or len(data)
        line = decode(data[data.rfind(b"\n", 0, at) + 1 : end]).replace("\ufeff", "")
        lines.append(line.removesuffix("\n").removesuffix("\r"))
    return list(filter(HEADER.match, lines))


def _has_header(head: str) -> bool:
    """Whether a header stands above the first row. Further down, a name may imitate one."""
    row = _ROW_BEGINS.search(head)
    return bool(_headers(encode(head[: row.start()] if row else head)))


def _headless(head: str) -> str:
    """The columns that most of the first rows fit, or "" if none fits any."""
    lines = [line for line in head.split("\n", 5000)[:-1] or [head] if line[:1].isdecimal()]
    fits = {
        columns: sum(map(table(columns).is_row, lines[:_LINES_TO_JUDGE]))
        for columns in (APEL, *XDMOD)
    }
    best = max(fits, key=fits.__getitem__)
    return best if fits[best] else ""


def _is_title(line: str) -> bool:
    """Asked of the lines above a header. A row of APEL's columns has a duration."""
    return not (HEADER.match(line) or _DURATION_COLUMN.search(line))


PARSERS = (Slurm, FixedWidth, SacctJson, JobCompletions)
