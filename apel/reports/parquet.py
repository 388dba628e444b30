"""Write rows as Parquet, with a type for each column."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, get_type_hints

from sqlalchemy import Connection

from apel.db.measures import MEASURES, MONEY
from apel.db.queries import Selection
from apel.model.errors import ConfigError
from apel.model.events import Event
from apel.model.times import days_of, month_text
from apel.reports import jobs
from apel.reports.answer import Answer
from apel.reports.kinds import Row
from apel.reports.reader import Reader
from apel.reports.usage import NUMBER_KEYS
from apel.settings.model import Settings

_BATCH_ROWS, _BATCHES_A_GROUP = 2000, 25
_WHOLE_UNITS = ("count", "s", "bytes")
_FACTORS = ("score", "wall_factor", "cpu_factor")
_CONVERTED: dict[str, Callable[[Any], Any]] = {
    "date": date.fromisoformat,
    "instant": datetime.fromisoformat,
    "money": lambda amount: Decimal(str(amount)),
    "whole": int,
}


def check_installed() -> None:
    """Raises ConfigError."""
    try:
        import pyarrow.parquet  # noqa: F401
    except ImportError:
        raise ConfigError("Parquet needs pyarrow: pip install 'apel[parquet]'") from None


def write_report(answer: Answer, out: BinaryIO) -> None:
    types = {key: _key_type(key) for key in answer.keys}
    for column, figure in answer.figures.items():
        other = "whole" if figure.unit in _WHOLE_UNITS else "fraction"
        types[column] = "money" if figure.unit == MONEY else other
    for column in (name for name, type in list(types.items()) if type == "whole"):
        if any(isinstance(row[column], float) and row[column] % 1 for row in answer.rows):
            types[column] = "fraction"  # such as a VM's half of a core
    _write(answer.rows, types, out)


def write_jobs(rows: Iterable[Row], columns: Sequence[str], out: BinaryIO) -> None:
    _write(rows, {name: _job_type(name) for name in columns}, out)


def archive_month(conn: Connection, month: int, folder: Path) -> Path | None:
    """Write a month's jobs and their parts to a new file, which is whole and on disk once named.

    No file is ever replaced. None if the month has no events.
    """
    check_installed()
    reader = Reader(conn, Settings())
    selection = Selection(days_of(month))
    if not list(reader.events(selection, limit=1)):
        return None
    folder.mkdir(parents=True, exist_ok=True)
    name, number = f"jobs-{month_text(month)}", 1
    path, unfinished = folder / f"{name}.parquet", folder / f".{name}.{os.getpid()}"
    while path.exists():
        number += 1
        path = folder / f"{name}.{number}.parquet"
    try:
        with unfinished.open("wb") as file:
            rows, _ = jobs.find(reader, jobs.Search(selection=selection, parts=True))
            write_jobs(rows, jobs.COLUMNS, file)
            file.flush()
            os.fsync(file.fileno())
        unfinished.rename(path)
    finally:
        unfinished.unlink(missing_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
    return path


def _key_type(key: str) -> str:
    return "date" if key == "day" else "whole" if key in (*NUMBER_KEYS, "year") else "text"


def _job_type(name: str) -> str:
    if name in jobs.INSTANTS:
        return "instant"
    if name in MEASURES or name in _FACTORS:
        return "money" if name in MEASURES and MEASURES[name].unit == MONEY else "fraction"
    return "whole" if get_type_hints(Event).get(name) in (int, int | None) else "text"


def _write(rows: Iterable[Row], types: Mapping[str, str], out: BinaryIO) -> None:
    """Only one group of rows is held at a time."""
    check_installed()
    import pyarrow as arrow
    import pyarrow.parquet

    arrow_types = {
        "text": arrow.string(),
        "whole": arrow.int64(),
        "fraction": arrow.float64(),
        "money": arrow.decimal128(28, MEASURES["cost"].places),
        "date": arrow.date32(),
        "instant": arrow.timestamp("ms", "UTC"),
    }
    schema = arrow.schema([(name, arrow_types[type]) for name, type in types.items()])
    unread = iter(rows)
    batches = (
        arrow.record_batch([_values(batch, *column) for column in types.items()], schema=schema)
        for batch in iter(lambda: list(islice(unread, _BATCH_ROWS)), [])
    )
    with pyarrow.parquet.ParquetWriter(out, schema, compression="zstd") as writer:
        while group := list(islice(batches, _BATCHES_A_GROUP)):
            writer.write_table(arrow.Table.from_batches(group))


def _values(rows: Sequence[Row], name: str, type: str) -> list[Any]:
    values = [row[name] for row in rows]
    if convert := _CONVERTED.get(type):
        return [None if each is None else convert(each) for each in values]
    return values
