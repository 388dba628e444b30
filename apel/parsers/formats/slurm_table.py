"""Find the rows of `sacct -P` and their cells. sacct escapes nothing, not even line breaks."""

import csv
import re
from collections.abc import Container, Iterator
from functools import lru_cache

from apel.model.errors import BadRecord
from apel.parsers.formats.slurm_columns import (
    FORMS,
    FREE_TEXT,
    JOB_ID,
    KNOWN,
    RUN_TOGETHER,
    Columns,
    Row,
)
from apel.parsers.formats.slurm_job import HEADER_ROW

MOST_LINES = 1000  # of one row
_MOST_LINES_BEFORE_ID = 20
MOST_SEPARATORS = 2000  # in the free text of one row

_NAME = r'[ "]*+[a-z]*+[ "]*+'  # pandas gives its row numbers none
_KNOWN = "|".join(sorted(KNOWN, key=lambda name: (-len(name), name)))
_MORE_NAMES = r"(?P={0})(?>[a-z]{{1,40}}?(?:(?P={0})|(?= *+\r?$)))++"
# Column names, one of them the job's id, with one separator throughout. It is one that a
# spreadsheet may have used, or any other marks, or any text that stands between known names.
HEADER = re.compile(
    "(?ami:^(?:\ufeff)?"
    rf'(?:(?=(?:{_NAME}[|,;\t]){{0,300}}[ "]*+JobID(?:Raw)?\b)'
    rf"{_NAME}(?P<mark>[|,;\t])(?:{_NAME}(?P=mark)){{0,300}}{_NAME}"
    r"|(?=.*JobID)(?=.*(?:Start|End|State))"
    rf"(?:[a-z]++(?P<marks>(?! ++[a-z])[^a-z\n]{{1,20}}+)[a-z]++{_MORE_NAMES.format('marks')}"
    rf"|(?:{_KNOWN})(?P<text>.{{1,20}}?)(?:{_KNOWN}){_MORE_NAMES.format('text')})"
    r") *+\r?$)"
)

_XDMOD = (
    "JobID|JobIDRaw|Cluster|Partition|{}Account|Group|GID|User|UID|Submit|Eligible|Start|End"
    "|Elapsed|ExitCode|State|NNodes|NCPUS|ReqCPUS|ReqMem|{}|Timelimit|NodeList|JobName"
)
# The columns of exports that have no header. XDMoD's are those of its releases 10, 9.5, 9 and 6.5.
APEL = (
    "JobID|JobName|User|Group|Start|End|Elapsed|CPU|Partition|NCPUS|NNodes|NodeList|MaxRSS"
    "|MaxVMSize|State"
)
XDMOD = (
    _XDMOD.format("QOS|", "ReqTRES|AllocTRES"),
    _XDMOD.format("", "ReqTRES|AllocTRES"),
    _XDMOD.format("", "ReqGRES|ReqTRES|AllocTRES"),
    _XDMOD.format("", "ReqGRES|ReqTRES"),
)

# The columns that Slurm itself can write a separator into.
_HOLDING = {",": ("alloctres", "reqtres", "tresusageintot", "nodelist"), " ": ("state", "nodelist")}
_MOST_ITEMS = 100  # in such a column
_ONE_LINE = re.compile(".*")
_NOT_ROW = re.compile(r'\s*+(?:#|$)|[ \t"|,;]*+$')
_TIME_BEGINS = re.compile(r"\d{4}-\d\d|\d{9}")
_ID_ENDS = re.compile(r"(\d{1,12})(?:[_+]\d+)?(?:\.\w+)?$")

# Ways of laying cells into columns: the values that count, and where each column ends.
_Ways = dict[tuple[str, ...], tuple[int, ...]]


class Table(Columns):
    """The rows under one header."""

    def __init__(self, header: str) -> None:
        found = HEADER.match(header)
        self.bar = found["mark"] or found["marks"] or found["text"] if found else "|"
        # sacct neither quotes nor pads. A spreadsheet or a person may.
        self._quoted = len(self.bar) == 1 and ('"' in header or self.bar in "\t;,")
        self._padded = " " in header.replace(self.bar, "").strip()
        names = [name.strip().lower() for name in self._split(header.rstrip("\r"))]
        if not {"jobid", "jobidraw"} & set(names):
            names[0] = "jobid"
        super().__init__(names)
        self._closed = not names[-1]  # `sacct -p` ends each row with a bar
        self._forms = [FORMS.get(name, _ONE_LINE) for name in names]
        self._free = [at for at, name in enumerate(names) if name in FREE_TEXT]
        self._holding = {at for at, name in enumerate(names) if name in _HOLDING.get(self.bar, ())}
        self._last_elastic = max([-1, *self._free, *self._holding])
        self._free_last = len(names) - 1 - self._closed in self._free
        self.is_plain = not (self._padded or '"' in header)

    def rows(self, lines: list[str], at: int) -> Iterator[Row]:
        bar, width, id_at, is_id = self.bar, len(self.names), self.id_at, JOB_ID.fullmatch
        quoted, last = self._quoted, len(lines)
        while at < last:
            # A line with the right number of cells is a row, if the next line is one too.
            held = None
            for ahead in range(at, last if self.is_plain else at):
                line = lines[ahead]
                cells = line.split(bar)
                if len(cells) != width or not is_id(cells[id_at]) or (quoted and '"' in line):
                    break
                if held:
                    yield held
                held, at = (ahead, line, cells), ahead
            line = lines[at]
            if HEADER.match(line):
                yield at, line, HEADER_ROW
                return
            stop, cells_or_fault = self._row_at(lines, at)
            if stop > at + 1 or isinstance(cells_or_fault, list) or not _NOT_ROW.match(line):
                yield at, "\n".join(lines[at:stop]), cells_or_fault
            at = stop

    def is_row(self, line: str) -> bool:
        """Whether each cell of this text can be what its column holds."""
        return isinstance(self._placed(line), list)

    def is_job(self, line: str) -> bool:
        """Whether this line is the whole row of a job, and no step."""
        cells = self._alone(line)
        return isinstance(cells, list) and "." not in cells[self.id_at]

    def is_begun(self, line: str) -> bool:
        """Whether this is the first line of a row that goes on."""
        return line.count(self.bar) < len(self.names) - 1 and self._has_id(line)

    def is_stray(self, line: str) -> bool:
        """Whether this line may be the start of a first column of free text."""
        return self._free[:1] == [0] and not self._is_more_than_text(line)

    def hides(self, record: str, job_id: str) -> bool:
        cells = record.split(self.bar)[-len(self.names) :]
        found = cells[self.id_at].strip(' "') if len(cells) == len(self.names) else ""
        whole = found == job_id and record.count(self.bar) >= len(self.names)
        return found.endswith(job_id) and (found != job_id or (whole and self.id_at == 0))

    def _has_id(self, line: str) -> bool:
        cells = line.split(self.bar, self.id_at + 1)
        return len(cells) > max(self.id_at, 1) and bool(
            JOB_ID.fullmatch(cells[self.id_at].strip(' "'))
        )

    def _is_more_than_text(self, line: str) -> bool:
        """Whether a line is a header, or a row or what damage has left of one."""
        cells = line.split(self.bar)
        has_time = len(cells) > 1 and any(map(FORMS["start"].fullmatch, cells))
        return has_time or self._has_id(line) or bool(HEADER.match(line))

    def _row_at(self, lines: list[str], at: int) -> tuple[int, list[str] | BadRecord]:
        """Where the row that begins at a line stops, and its cells."""
        stop, cells = at + 1, self._alone(lines[at])
        if not self._free or not lines[at].strip():
            return stop, cells
        if not self.is_row(lines[at]):
            stop, cells = self._joined(lines, at) or (stop, cells)
        if isinstance(cells, BadRecord):
            return stop, cells
        if self._free_last:
            return self._with_rest_of_text(lines, stop, cells)
        # A name can hold all that a row needs after it. The row's true end then follows alone.
        rest = lines[stop] if stop < len(lines) else ""
        if 0 < rest.count(self.bar) < len(self.names) - 1 and not self._has_id(rest):
            start = cells[: self._free[0]]
            if self._free[0] and self.is_row(self.bar.join([*start, rest])):
                return stop + 1, BadRecord("a name imitates a row, or the next row has no start")
        return stop, cells

    def _joined(self, lines: list[str], at: int) -> tuple[int, list[str] | BadRecord] | None:
        """Join the lines that breaks in free text have parted."""
        record, first = lines[at], self._free[0]
        cells = record.split(self.bar, first)
        forms = zip(self._forms[:first], cells, strict=False)
        if len(cells) <= first or not all(form.fullmatch(cell.strip(' "')) for form, cell in forms):
            return None
        if first == 0 and _NOT_ROW.match(record) and self.bar not in record:
            return None
        # Any line can be the start of a first column of text, so each must be cheap to try.
        tries, most = 0, MOST_LINES if self._has_id(record) else _MOST_LINES_BEFORE_ID
        for stop, line in enumerate(lines[at + 1 : at + most], at + 2):
            if self.bar in line and isinstance(self._alone(line), list):
                if self.is_stray(record):
                    return stop, self._alone(line)
                # With columns that count before the name, the name may have written this line.
                in_name = record.count(self.bar) == first
                forged = in_name and any(place < first for place in self.used - {self.id_at})
                return (
                    (stop, BadRecord(f"a name imitates a row, or {RUN_TOGETHER}"))
                    if forged
                    else None
                )
            if min(record.count(self.bar), line.count(self.bar)) >= len(self.names) - 1:
                break  # two rows, neither of which fits
            record += "\n" + line
            if self.bar in line and record.count(self.bar) >= len(self.names) - 1 - self._closed:
                if isinstance(found := self._placed(record), list):
                    return stop, found
                tries += 1
            # Damage must not cost a search from every line.
            tries += 10 * self._has_id(line)
            if tries > 50:
                break
        return None

    def _with_rest_of_text(
        self, lines: list[str], stop: int, cells: list[str]
    ) -> tuple[int, list[str]]:
        """The lines after a row that are nothing else belong to its last column."""
        start = stop
        for at in range(start, min(start + MOST_LINES, len(lines))):
            line = lines[at]
            if self._is_more_than_text(line):
                break
            if not _NOT_ROW.match(line) or line == self.bar:
                stop = at + 1
        if stop > start:
            rest = "\n".join(lines[start:stop])
            cells[self._free[-1]] += "\n" + (rest.removesuffix(self.bar) if self._closed else rest)
        return stop, cells

    def _split(self, record: str) -> list[str]:
        if self._quoted and '"' in record:
            try:
                (cells,) = csv.reader([record], delimiter=self.bar, skipinitialspace=True)
            except csv.Error:
                cells = record.split(self.bar)
        else:
            cells = record.split(self.bar)
        return [cell.strip() for cell in cells] if self._padded else cells

    def _alone(self, line: str) -> list[str] | BadRecord:
        """With the right number of cells, it is for the values to say what is wrong with them."""
        cells = self._split(line)
        if len(cells) == len(self.names) and JOB_ID.fullmatch(cells[self.id_at]):
            return cells
        return self._placed(line)

    def _placed(self, record: str) -> list[str] | BadRecord:
        """A row with or without the last bar that its header has is read all the same."""
        cells = self._split(record if " " in self.bar else record.strip(" "))
        found = self._placing(cells)
        if found is None and (self._closed or not cells[-1]):
            found = self._placing([*cells, ""] if self._closed else cells[:-1])
        return self._misfit(cells) if found is None else found

    def _misfit(self, cells: list[str]) -> BadRecord:
        width = len(self.names)
        if len(cells) == width and not JOB_ID.fullmatch(cells[self.id_at]):
            return BadRecord(f"{cells[self.id_at][:50]!r} is not a job id")
        if len(cells) > width and self._is_glued(cells):
            return BadRecord(RUN_TOGETHER)
        advice = "; other columns than APEL's need a header" if "cpu" in self.names else ""
        if len(cells) > width and self._holding:
            advice = "; Slurm's own values hold this delimiter, so export without --delimiter"
        return BadRecord(f"there are {len(cells)} columns, not {width}{advice}")

    def _placing(self, cells: list[str]) -> list[str] | BadRecord | None:
        """Share the cells that are too many among the columns that can hold a separator."""
        extra = len(cells) - len(self.names)
        if not 0 <= extra <= MOST_SEPARATORS or (self._closed and cells[-1]):
            return None
        # The columns after the last that can stretch have one place, and show most misfits at once.
        settled = enumerate(self._forms[self._last_elastic + 1 :], self._last_elastic + 1 + extra)
        if not all(form.fullmatch(cells[at]) for at, form in settled):
            return None
        ways: dict[int, _Ways] = {0: {(): ()}}  # by the number of cells that they have taken
        for column in range(len(self.names)):
            if not (ways := self._one_column_more(ways, column, cells, column + 1 + extra)):
                return None
        if len(cells) not in ways:
            return None
        if extra and self._is_glued(cells):
            return BadRecord(RUN_TOGETHER)
        ends, *others = ways[len(cells)].values()
        if others:
            return BadRecord("a separator in a name or comment hides which column is which")
        return [
            self.bar.join(cells[start:end]) for start, end in zip((0, *ends), ends, strict=False)
        ]

    def _one_column_more(
        self, ways: dict[int, _Ways], column: int, cells: list[str], most: int
    ) -> dict[int, _Ways]:
        """Two ways to one place are enough to show that a row is ambiguous."""
        longer: dict[int, _Ways] = {}
        if column in self._free:
            earlier: _Ways = {}
            ends_at = self._possible_ends(column, cells, most)
            for end in range(min(ways) + 1, most + 1):
                if end - 1 in ways:
                    earlier = dict(list((earlier | ways[end - 1]).items())[:2])
                if end in ends_at:
                    longer[end] = {values: (*ends, end) for values, ends in earlier.items()}
            return longer
        span = _MOST_ITEMS if column in self._holding else 1
        for start, found in ways.items():
            for end in range(start + 1, min(start + span, most) + 1):
                if end > start + 1 and not (cells[start] and cells[end - 1]):
                    break  # no list has a blank item
                text = self.bar.join(cells[start:end])
                if self._forms[column].fullmatch(text):
                    value = (text,) if column in self.used else ()
                    more = {values + value: (*ends, end) for values, ends in found.items()}
                    longer[end] = dict(list((longer.get(end, {}) | more).items())[:2])
        return longer

    def _possible_ends(self, column: int, cells: list[str], most: int) -> Container[int]:
        """Where free text can end, going by the next column that is never blank."""
        if column == self._last_elastic:
            return (most,)
        ends = range(column + 1, most + 1)
        for distance, later in enumerate(range(column + 1, len(self.names))):
            if later in self._free or later in self._holding:
                break
            if not (fits := self._forms[later].fullmatch)(""):
                return {end for end in ends if fits(cells[end + distance])}
        return ends

    def _is_glued(self, cells: list[str]) -> bool:
        """Whether these cells end in a whole row, and begin like one that was cut short."""
        extra = len(cells) - len(self.names)
        tail, head = cells[extra:], cells[: extra + 1]
        glued_id = _ID_ENDS.search(tail[0][-50:])
        forms = enumerate(self._forms[1:], 1)
        if (self.id_at == 0 and not glued_id) or not all(
            at in self._free or form.fullmatch(tail[at]) for at, form in forms
        ):
            return False
        for at, (name, cell) in enumerate(zip(self.names, head, strict=False)):
            if name in ("submit", "start", "end") and _TIME_BEGINS.match(cell):
                return True
            if name in ("user", "jobname") and at < extra and cell and cell == tail[at]:
                return True
        # Jobs that stand together have numbers that are close.
        own = re.match(r"\d{4,12}\b|\d{4,12}(?=_)", cells[0])
        if not (own and glued_id and self.id_at == 0):
            return False
        return abs(int(glued_id[1][-len(own[0]) :]) - int(own[0])) * 20 < int(own[0])


@lru_cache
def table(header: str) -> Table:
    """The table under a header, or under one of APEL and XDMOD."""
    return Table(header.lstrip("\ufeff"))
