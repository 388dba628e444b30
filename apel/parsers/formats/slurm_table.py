"""Split the rows of `sacct -P` into named columns. sacct escapes nothing in them."""

import csv
import re
from functools import lru_cache

from apel.model.errors import BadRecord

Row = dict[str, str]

# Two or more column names, with one separator throughout, of which one is the job's id.
_NAME = r'[ "]*+[a-z]++[ "]*+'
HEADER = re.compile(
    "(?ami)^(?:\ufeff)?"
    rf'(?=(?:{_NAME}[|,;\t]){{0,300}}[ "]*+JobID(?:Raw)?\b)'
    rf'{_NAME}([|,;\t])(?:{_NAME}\1){{0,300}}[ "]*+[a-z]*+[ "]*+\r?$'
)

_APEL = (
    "JobID|JobName|User|Group|Start|End|Elapsed|CPU|Partition|NCPUS|NNodes|NodeList|MaxRSS"
    "|MaxVMSize|State"
)
_FREE_TEXT = {
    "jobname", "comment", "admincomment", "systemcomment", "submitline", "workdir",
    "constraints", "extra", "stdin", "stdout", "stderr",
}  # fmt: skip
_NEEDED = (
    ("start",),
    ("end",),
    ("ncpus", "alloccpus", "alloctres"),
    ("totalcpu", "usercpu", "cputimeraw", "cputime", "cpu"),
)
_TIME = re.compile(r"\d[^|]{8,}|None|Unknown")
_JOB_ID = re.compile(r"\d+(?:[_+.]\S*)?")
_CLOCK = re.compile(r"(?:(?:(\d++)-)?(\d++):)?(\d++):(\d\d(?:\.\d++)?)")
_MOST_LINES = 100


class Table:
    def __init__(self, header: str) -> None:
        self._bar = next(mark for mark in "|\t;," if mark in header)
        # sacct neither quotes nor pads. A spreadsheet or a person may.
        self._quoted = '"' in header or self._bar != "|"
        self._padded = " " in header.strip()
        names = self._split(header.strip().removesuffix(self._bar).lower())
        if "jobid" not in names:
            names[names.index("jobidraw")] = "jobid"
        self._names = names
        self._id = names.index("jobid")
        self._free = [index for index, name in enumerate(names) if name in _FREE_TEXT]
        self._missing = [any_of[0] for any_of in _NEEDED if not set(any_of) & set(names)]

    def _split(self, record: str) -> list[str]:
        if self._quoted and '"' in record:
            try:
                (fields,) = csv.reader([record], delimiter=self._bar, skipinitialspace=True)
            except csv.Error as error:
                raise BadRecord(f"the row's quotes are wrong: {error}") from None
        else:
            fields = record.split(self._bar)
        return [field.strip() for field in fields] if self._padded else fields

    def is_whole(self, line: str) -> bool:
        return line.count(self._bar) >= len(self._names) - 1

    def is_begun(self, line: str) -> bool:
        """Whether this is the first line of a row that goes on."""
        return not self.is_whole(line) and bool(_JOB_ID.fullmatch(self._job(line)))

    def is_step(self, line: str) -> bool:
        return "." in self._job(line)

    def _job(self, line: str) -> str:
        fields = line.split(self._bar, self._id + 1)
        return fields[self._id].strip(' "') if len(fields) > max(self._id, 1) else ""

    def continues(self, record: str, line: str) -> bool:
        if not self._free or self.is_whole(line) or record.count("\n") > _MOST_LINES:
            return False
        if self.is_whole(record):
            return self._free[-1] == len(self._names) - 1 and not self.is_begun(line)
        return self._bar in record and not HEADER.match(line)

    def row(self, record: str) -> Row:
        if self._missing:
            raise BadRecord(f"the header has no column for {', '.join(self._missing)}")
        fields = self._split(record.strip(" "))
        extra = len(fields) - len(self._names)
        if extra > 0 and not fields[-1]:  # `sacct -p` ends each row with a bar
            extra -= 1
            fields.pop()
        if extra < 0 or (extra and not self._free):
            raise BadRecord(self._misfit(fields))
        if extra:
            row = self._rejoined(fields, extra)
        else:
            row = dict(zip(self._names, fields, strict=True))
        if not _JOB_ID.fullmatch(row["jobid"]):
            raise BadRecord(f"{row['jobid'][:50]!r} is not a job id")
        return row

    def _misfit(self, fields: list[str]) -> str:
        advice = "; other columns than APEL's need a header" if "cpu" in self._names else ""
        return f"there are {len(fields)} columns, not {len(self._names)}{advice}"

    def _rejoined(self, fields: list[str], extra: int) -> Row:
        """Find the one free-text column that can have held the extra separators."""
        rows = []
        for at in self._free:
            text = self._bar.join(fields[at : at + extra + 1])
            if extra >= len(self._names) - 1 and len(re.findall(r"T\d\d:\d\d|\d{10}", text)) > 1:
                raise BadRecord("two rows run together")
            kept = zip(self._names, fields[: at + 1] + fields[at + extra + 1 :], strict=True)
            row = {name: value for name, value in kept if name not in _FREE_TEXT}
            if row not in rows and _TIME.fullmatch(row["start"]) and _TIME.fullmatch(row["end"]):
                rows.append(row)
        if not rows:
            raise BadRecord(self._misfit(fields))
        if len(rows) > 1:
            raise BadRecord("a separator in a name or comment hides which column is which")
        return rows[0]


@lru_cache
def table(header: str) -> Table:
    return Table(header.lstrip("\ufeff") or _APEL)


def duration_ms(text: str) -> int:
    """Read seconds, MM:SS.mmm or [D-]HH:MM:SS."""
    if text.isdecimal():
        return int(text) * 1000
    clock = _CLOCK.fullmatch(text)
    if not clock:
        raise BadRecord(f"{text[:50]!r} is not a duration")
    days, hours, minutes, seconds = clock.groups("0")
    return ((int(days) * 24 + int(hours)) * 60 + int(minutes)) * 60_000 + round(
        float(seconds) * 1000
    )
