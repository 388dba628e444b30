"""Slurm jobs, from the rows of `sacct -P`."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import dropwhile

from apel.model.errors import BadRecord
from apel.model.events import Event
from apel.model.text import decode
from apel.parsers.base import Options, Outcome, Parser, identity_of, node_of
from apel.parsers.formats.slurm_table import HEADER, Row, duration_ms, table

_NO_JOB = {
    **dict.fromkeys(("PENDING", "RUNNING", "SUSPENDED", "COMPLETING"), "not ended yet"),
    "RESIZING": "resized, and counted in the final row",
    "REVOKED": "ran on another cluster",
}
_ENDED = {
    "BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY",
    "PREEMPTED", "REQUEUED", "TIMEOUT",
}  # fmt: skip
_NO_TIME = ("", "None", "Unknown", "0")
_HEADER_BYTES = re.compile(HEADER.pattern.encode())
_DATE_AND_TIME = re.compile(r"\d{4}[-/]\d\d[-/]\d\d.\d\d:\d\d")
_DURATION_COLUMN = re.compile(r"\|[-\d]++:[:.\d]++\|")
_AMOUNT = re.compile(r"(\d++(?:\.\d++)?)([KMGTP]?)", re.IGNORECASE | re.ASCII)
_GPUS_OF_TYPE = re.compile(r"(?:^|,)gres/gpu:[^=,]*+=([^,]*+)")
_FIRST_HOST = re.compile(r"[^,\[]*+(?:\[[^\]]*+\][^,\[]*+){0,10}")


class Slurm(Parser):
    """The state is the header in force, or "" for APEL's 15 columns."""

    type = "slurm"
    signature = re.compile(
        HEADER.pattern + r"|^\d[^|\n]*\|.*\|(?:\d[^|\n]{8,40}|None|Unknown)"
        r"\|[^|\n]+\|[-\d]+:[:\d]+(?:\|[^|\n]*){7}\|[A-Z]"
    )

    def __init__(self, options: Options | None = None, head: str = "") -> None:
        super().__init__(options, head)
        self._steps: list[str] = []  # those of the row being parsed: only they have the memory
        header = HEADER.search(head)
        self._first_header = header[0] if header else ""

    def records(self, text: str) -> Iterator[tuple[int, str]]:
        group: list[tuple[int, str]] = []
        for line, record, is_step in self._rows(text):
            if not is_step:
                yield from self._with_steps(group)
                group = []
            group.append((line, record))
        yield from self._with_steps(group)

    def _with_steps(self, group: list[tuple[int, str]]) -> Iterable[tuple[int, str]]:
        self._steps = [record for _, record in group[1:]]
        return group

    def _rows(self, text: str) -> Iterator[tuple[int, str, bool]]:
        """Join the lines that a line break in a job's name has parted."""
        columns = table(self.state)
        lines = [each for each in super().records(text) if each[1].strip(' \t"|,;')]
        if not self.state and self._first_header:
            lines = list(dropwhile(_is_title, lines))
        index = 0
        while index < len(lines):
            line, record = lines[index]
            index += 1
            if HEADER.match(record):
                columns = table(record)
            while index < len(lines) and columns.continues(record, lines[index][1]):
                record += "\n" + lines[index][1]
                index += 1
            yield line, record, columns.is_step(record)

    def first_record(self, text: str) -> str | None:
        """Every export starts with the same header, so the row after it counts too."""
        for _, record, _ in self._rows(text):
            if not HEADER.match(record):
                return record
        return None

    def cut(self, data: bytes, at_end: bool) -> int:
        """Keep a job together with its steps, and a row with the rest of its name."""
        end = stop = super().cut(data, at_end)
        # The parser that cuts a log need not be one that has parsed its header.
        columns = table(self.state_after(data, self.state or self._first_header))
        while stop:
            start = data.rfind(b"\n", 0, stop - 1) + 1
            line = decode(data[start:stop])
            if at_end and stop == len(data) and not columns.is_begun(line):
                return end
            if columns.is_whole(line) and not columns.is_step(line):
                return start
            stop = start
        return 0 if at_end else end

    def state_after(self, data: bytes, state: str) -> str:
        if b"jobid" not in data.lower():
            return state
        headers = [found[0] for found in _HEADER_BYTES.finditer(data)]
        return decode(headers[-1]).strip("\ufeff\r") if headers else state

    def parse(self, record: str) -> Outcome:
        if HEADER.match(record):
            self.state = record
            return "header"
        row = table(self.state).row(record)
        if "." in row["jobid"]:
            return "job step"
        state = row.get("state", "").partition(" ")[0].rstrip("+").upper()
        if state in _NO_JOB:
            return _NO_JOB[state]
        if row["start"] in _NO_TIME or row.get("nodelist") == "None assigned":
            return "never started"
        if row["end"] in _NO_TIME:
            return "not ended yet"
        elapsed = row.get("elapsedraw") or row.get("elapsed")
        started, ended = self._times(row, duration_ms(elapsed) // 1000 if elapsed else 0)
        cores = _amount(row.get("ncpus") or row.get("alloccpus") or _allocated(row, "cpu"))
        given_up = state in ("CANCELLED", "DEADLINE") and not row.get("nodelist")
        if started == ended and (given_up or not cores):
            return "never started"
        if state and state not in _ENDED:
            self.warnings[f"counted despite the unknown state {state[:50]}"] += 1
        rows = [row, *self._step_rows(row["jobid"])]
        get = row.get
        return Event(
            job=row["jobid"],
            started=started,
            ended=ended,
            wall_ms=duration_ms(elapsed) if elapsed else (ended - started) * 1000,
            cpu_ms=self._cpu_ms(row, has_steps=len(rows) > 1),
            identity=identity_of(
                get("user", ""), get("group", ""), get("partition", ""), get("account", "")
            ),
            node=node_of(_first_host(get("nodelist", ""))),
            cores=cores,
            nodes=_amount(get("nnodes") or get("allocnodes") or _allocated(row, "node") or "0"),
            rss_kib=_peak_kib(rows, "maxrss"),
            vmem_kib=_peak_kib(rows, "maxvmsize"),
            gpus=_gpus(row),
        )

    def _step_rows(self, job: str) -> Iterator[Row]:
        for record in self._steps:
            try:
                row = table(self.state).row(record)
            except BadRecord:
                continue  # it is rejected in its own turn
            if row["jobid"].partition(".")[0] == job:
                yield row

    def _cpu_ms(self, row: Row, has_steps: bool) -> int:
        # Without a header, the form tells TotalCPU from CPUTimeRAW.
        used = row.get("totalcpu") or (row["cpu"] if ":" in row.get("cpu", "") else None)
        if used:
            cpu_ms = duration_ms(used)
            if not cpu_ms and not has_steps:
                self.warnings["no CPU time and no steps; leave -X out of sacct"] += 1
            return cpu_ms
        if "usercpu" in row and "systemcpu" in row:
            return duration_ms(row["usercpu"]) + duration_ms(row["systemcpu"])
        self.warnings["allocated CPU time, not time used; export TotalCPU"] += 1
        return duration_ms(row.get("cputimeraw") or row.get("cputime") or row.get("cpu", ""))

    def _times(self, row: Row, elapsed_s: int) -> tuple[int, int]:
        """In the repeated autumn hour, the elapsed time settles which reading is meant."""
        starts, ends = self._readings(row["start"]), self._readings(row["end"])
        ranked = sorted(
            (end - start < elapsed_s - 1, abs(end - start - elapsed_s), start, end)
            for start in starts
            for end in ends
        )
        if len(ranked) > 1 and ranked[0][:2] == ranked[1][:2]:
            self.warnings["wholly in a repeated hour, so put in the first"] += 1
        return ranked[0][2:]

    def _readings(self, text: str) -> set[int]:
        if text.isdecimal():
            return {int(text)}
        if not _DATE_AND_TIME.match(text):
            raise BadRecord(
                f"the time {text[:50]!r} is neither ISO 8601 nor Unix seconds; "
                "export with SLURM_TIME_FORMAT=%s"
            )
        when = datetime.fromisoformat(text.replace("/", "-"))
        zone = when.tzinfo or self.options.timezone
        return {int(when.replace(tzinfo=zone, fold=fold).timestamp()) for fold in (0, 1)}


def _allocated(row: Row, resource: str) -> str:
    """One amount of `billing=8,cpu=8,gres/gpu=1,node=1`."""
    return f",{row.get('alloctres', '')}".partition(f",{resource}=")[2].partition(",")[0]


def _gpus(row: Row) -> int | None:
    """A cluster that tracks only types, as `gres/gpu:a100`, logs no total."""
    if "gres/gpu" not in (resources := row.get("alloctres", "")):
        return None
    total = _allocated(row, "gres/gpu")
    amounts = [total] if total else _GPUS_OF_TYPE.findall(resources)
    return sum(map(_amount, amounts)) if amounts else None


def _is_title(numbered: tuple[int, str]) -> bool:
    """Asked of the lines above a header. A row of APEL's columns has a duration."""
    return not (HEADER.match(numbered[1]) or _DURATION_COLUMN.search(numbered[1]))


def _amount(text: str) -> int:
    """sacct shortens counts as well as sizes: 2K is 2,048."""
    amount = _AMOUNT.fullmatch(text)
    if not amount:
        raise BadRecord(f"{text[:50]!r} is not a count or a size")
    return int(float(amount[1]) * (1 << 10 * " KMGTP".index(amount[2].upper() or " ")))


def _peak_kib(rows: list[Row], column: str) -> int | None:
    sizes = [_amount(row[column]) for row in rows if _AMOUNT.fullmatch(row.get(column, ""))]
    return max(sizes) // 1024 if sizes else None


def _first_host(nodelist: str) -> str:
    """The first of `node[01-04,07],gpu1`."""
    if "[" not in nodelist:
        return nodelist.partition(",")[0]
    first = _FIRST_HOST.match(nodelist)
    return re.sub(r"\[(\d*)[^\]]*\]", r"\1", first[0] if first else "")
