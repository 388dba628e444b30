"""Read a table that somebody keeps in a spreadsheet. Faults are ValueErrors that name the line."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize
from zipfile import BadZipFile

MAX_BYTES = 64 * 2**20
MAX_ROWS = 1_000_000
_ABOVE_HEADER = 20  # lines of titles and notes
_DAYS = (
    "%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%Y-%m", "%d.%m.%Y", "%d.%m.%y", "%d %b %Y", "%d %B %Y",
    "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y", "%b %Y", "%B %Y",
    "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%Y", "%m-%d-%Y",
)  # fmt: skip
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")

Line = tuple[int, list[str]]


class Sheet(NamedTuple):
    """Headings are in lower case, with one space between words. Every row is as long as they."""

    headings: list[str]
    rows: list[Line]

    def times(self, *columns: int) -> dict[str, datetime]:
        """What each text in these columns means. 03/04/2026 is read as the others show."""
        lines = {cells[n]: line for line, cells in reversed(self.rows) for n in columns if cells[n]}
        found = {}
        for text in lines:
            with suppress(ValueError):
                found[text] = datetime.fromisoformat(text)
        found |= _spelt_otherwise({text: lines[text] for text in lines.keys() - found})
        for text, when in found.items():
            if not 1970 <= when.year <= 9999:
                raise ValueError(f"line {lines[text]}: the date {text} is before 1970")
        return {text: each.replace(tzinfo=each.tzinfo or UTC) for text, each in found.items()}


def _spelt_otherwise(lines: dict[str, int]) -> dict[str, datetime]:
    """Texts of one shape, such as 9/9/9, are taken to have one format."""
    shapes: dict[str, list[str]] = {}
    for text in sorted(lines, key=lines.__getitem__):
        shapes.setdefault(re.sub(r"\d{1,2}", "9", re.sub(r"[^\W\d]", "a", text)), []).append(text)
    found: dict[str, datetime] = {}
    for texts in shapes.values():
        forms = [day + clock for day in _DAYS for clock in _CLOCKS if _time(texts[0], day + clock)]
        readings = [{text: _time(text, form) for text in texts} for form in forms]
        whole = [reading for reading in readings if all(reading.values())]
        if not whole:
            odd = next(text for text in texts if not (readings and readings[0][text]))
            raise ValueError(f"line {lines[odd]}: {odd!r} is no date; write YYYY-MM-DD")
        for text in texts:
            if whole[0][text] != whole[-1][text]:
                raise ValueError(
                    f"line {lines[text]}: in {text} the day and the month could be either way "
                    "round; write YYYY-MM-DD"
                )
        found |= {text: when for text, when in whole[0].items() if when}
    return found


def _time(text: str, form: str) -> datetime | None:
    try:
        return datetime.strptime(text, form).replace(tzinfo=UTC)
    except ValueError:
        return None


def read(path: Path, is_header: Callable[[list[str]], bool], wanted: str) -> Sheet:
    """From CSV with any separator, or a workbook's first such sheet. `wanted` names the header."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"the file is over {MAX_BYTES >> 20} MiB")
        for lines in _sheets(path) if path.suffix.lower() == ".xlsx" else _splittings(path):
            cleaned = (
                (n, [" ".join(normalize("NFKC", c).split()) for c in row]) for n, row in lines
            )
            filled = (line for line in cleaned if any(line[1]))
            for _, cells in islice(filled, _ABOVE_HEADER):
                if is_header(headings := [cell.lower().replace("_", " ") for cell in cells]):
                    return Sheet(headings, _rows(filled, cells))
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    except csv.Error as error:
        raise ValueError(f"the file is not CSV: {error}") from None
    raise ValueError(f"no line near the top names the columns; it needs {wanted}")


def _rows(lines: Iterable[Line], header: list[str]) -> list[Line]:
    rows: list[Line] = []
    for line, cells in lines:
        if any(cells[len(header) :]) and not cells[0].startswith("#"):
            raise ValueError(
                f"line {line} has more cells than the header; quote a cell with a comma"
            )
        if len(rows) == MAX_ROWS:
            raise ValueError(f"the table has over {MAX_ROWS:,} rows")
        if cells != header and not cells[0].startswith("#"):
            rows.append((line, (cells + [""] * len(header))[: len(header)]))
    return rows


def _splittings(path: Path) -> Iterator[Iterator[Line]]:
    from charset_normalizer import from_path

    if (text := from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()) is None:
        raise ValueError("the file is not text; save it as CSV in UTF-8, or as .xlsx")
    for separator in ",;\t|":
        reader = csv.reader(
            io.StringIO(str(text), None), delimiter=separator, skipinitialspace=True
        )
        yield ((reader.line_num, cells) for cells in reader)


def _sheets(path: Path) -> Iterator[Iterator[Line]]:
    from openpyxl import load_workbook

    try:
        book = load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    except (BadZipFile, KeyError):
        raise ValueError("the file is no workbook, or has a password") from None
    for sheet in book.worksheets:
        rows = enumerate(sheet.iter_rows(max_row=2 * MAX_ROWS, max_col=100, values_only=True), 1)
        yield ((n, ["" if cell is None else str(cell) for cell in row]) for n, row in rows)
