"""Run Slurm's sacct for one window of time, and tell the runs in its answer apart."""

import os
import re
import secrets
import signal
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import IO, NamedTuple

from apel.model.errors import Unavailable
from apel.parsers.formats.slurm_job import COLUMNS
from apel.sources.live import Live

_FIRST_COLUMNS = ("JobID", "JobIDRaw", "Start", "End", "TotalCPU", "MaxRSS", "MaxVMSize")
_ROW = re.compile(rb"[^|]*\|(\d+)(\.[^|]*)?\|([^|]*)\|([^|]*)\|(00:00:00\|\|)?")
_ARGUMENTS = (
    "--allusers", "--parsable2", "--duplicates", "--noconvert",
    "--state=BF,CA,CD,DL,F,NF,OOM,PR,RQ,RS,TO",
)  # fmt: skip
_ENVIRONMENT = {"TZ": "UTC", "SLURM_TIME_FORMAT": "%s"}
_MOST_SAID_BYTES = 64_000
# sacct tells its failures apart only by their text.
_TOO_WIDE = re.compile(r"Too wide of a date range|result exceeds size limit", re.IGNORECASE)
_NO_DATABASE = re.compile(r"error:.*(?:to the database|persist|slurmdbd:|connection|socket)", re.I)


class TooWide(Unavailable):
    """slurmdbd refuses so long a window: it has a MaxQueryTimeRange, or too many jobs in it."""


class Key(NamedTuple):
    """Which run of which job."""

    started: int
    ended: int
    number: int


@dataclass(slots=True)
class Run:
    """A job's row, and those of its steps."""

    key: Key
    rows: list[bytes]
    has_usage: bool = True  # whether every step has reported


class Sacct:
    """The command of one source, for one reading."""

    def __init__(self, live: Live, job_names: bool = False) -> None:
        self._live = live
        self._columns = list(dict.fromkeys((*_FIRST_COLUMNS, *COLUMNS.split(","))))
        self._columns += ["JobName"] if job_names else []
        # A name can hold bars, line breaks and whole rows, but not a separator that nobody knows.
        self._separator = f"={secrets.token_hex(8)}=" if job_names else ""
        self._doubts: set[str] = set()
        # Quotes in a header say that cells may be quoted.
        self.header = "|".join(self._columns).replace("JobName", '"JobName"').encode() + b"\n"

    def runs(self, start: int, stop: int, *arguments: str) -> Iterator[Run]:
        """The runs that ended between two times, both included."""
        command = [*self._live.sacct, *_ARGUMENTS, f"--format={','.join(self._columns)}"]
        for name, when in (("start", start), ("end", stop)):
            command.append(f"--{name}time={datetime.fromtimestamp(when, UTC):%Y-%m-%dT%H:%M:%S}")
        command += [f"--delimiter={self._separator}"] if self._separator else []
        with tempfile.TemporaryFile() as output:
            complaints = _run([*command, *arguments], output, self._live.timeout)
            output.seek(0)
            header = output.readline(_MOST_SAID_BYTES).rstrip(b"\n")
            bar = self._separator.encode() if b"|" not in header and self._separator else b"|"
            if header.lower() != bar.join(name.lower().encode() for name in self._columns):
                raise Unavailable(
                    f"{command[0]} did not print the header that was asked for; "
                    "leave out its options that change the output"
                )
            self._judge(complaints, answered=bool(output.peek(1)))
            yield from _runs(self._quoted(output, bar) if self._separator else output)

    def _judge(self, complaints: list[str], answered: bool) -> None:
        """A wrapper may lose sacct's status, and no answer must not pass for no jobs.

        Complaints about slurm.conf are harmless, and come with every answer. Any other that came
        without jobs is a failure, found before a later answer moves the checkpoint past it.
        """
        if answered:
            failures = sorted(self._doubts - set(complaints))
        else:
            failures = list(filter(_NO_DATABASE.search, complaints))
            self._doubts.update(complaints)
        if failures:
            raise Unavailable(f"{self._live.sacct[0]} failed: {' '.join(failures)[:1000]}")

    def _quoted(self, lines: Iterable[bytes], bar: bytes) -> Iterator[bytes]:
        """Give each row one line, with bars between its cells and quotes around its name."""
        cells: list[bytes] = []
        for line in lines:
            more = line.rstrip(b"\n").replace(b"\r", b" ").split(bar, len(self._columns) - 1)
            if cells and len(more) < len(self._columns):
                cells[-1] += b" " + bar.join(more)
                continue
            if cells:
                yield _row(cells)
            cells = more
        if cells:
            yield _row(cells)


def _row(cells: list[bytes]) -> bytes:
    return b"|".join([*cells[:-1], b'"%s"\n' % cells[-1].replace(b'"', b'""')])


def _runs(rows: Iterable[bytes]) -> Iterator[Run]:
    run = None
    for row in rows:
        fields = _ROW.match(row)
        if fields and not fields[2]:
            if run:
                yield run
            key = Key(started=_time(fields[3]), ended=_time(fields[4]), number=int(fields[1]))
            run = Run(key=key, rows=[row])
        elif run:
            run.rows.append(row)  # a step, or a line for the parser to reject
            # sacct gives an open step its job's end and state. Only the lack of usage shows it.
            run.has_usage &= not (fields and fields[5])
        else:
            raise Unavailable(f"sacct printed something that is not a job: {row[:200]!r}")
    if run:
        yield run


def _time(text: bytes) -> int:
    if text in (b"", b"None", b"Unknown"):
        return 0
    if not text.isdigit():
        raise Unavailable(
            "sacct did not get its environment; through ssh or sudo, run it as "
            "`env TZ=UTC SLURM_TIME_FORMAT=%s sacct`"
        )
    return int(text)


def _run(command: list[str], output: IO[bytes], timeout: float) -> list[str]:
    """Return the errors that a command printed although it succeeded."""
    with tempfile.TemporaryFile() as errors:
        try:
            process = subprocess.Popen(
                command,
                env=os.environ | _ENVIRONMENT,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                start_new_session=True,  # so that a wrapper's children can be ended with it
            )
        except OSError as error:
            raise Unavailable(f"{command[0]} cannot be run: {error.strerror}") from None
        try:
            process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise Unavailable(f"{command[0]} gave no answer within {timeout:g} s") from None
        finally:
            if process.returncode is None:
                with suppress(PermissionError):  # sudo's children are not ours to end
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait(timeout)
        errors.seek(0)
        said = errors.read(_MOST_SAID_BYTES).decode(errors="replace")
    failure = f"{command[0]} failed with status {process.returncode}: {' '.join(said.split())}"
    if _TOO_WIDE.search(said):
        raise TooWide(failure[:1000])
    if process.returncode:
        raise Unavailable(failure[:1000])
    return [line[line.index("error:") :] for line in said.splitlines() if "error:" in line]
