"""Run Slurm's sacct for the jobs that have ended since the last reading."""

import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, NamedTuple

from apel.model.errors import Unavailable
from apel.model.times import DAY_S, add_months, day_of, first_day, month_of, time_text
from apel.parsers.base import Options
from apel.sources.live import Fetched, Live

ORIGIN = "sacct"
OVERLAP_S = 3600
STEPS_DUE_S = 600  # how long a job waits for the usage of its steps
_WIDEST_S = 16 * DAY_S
_IDS_AT_ONCE = 2000

# No column is free text, which sacct would not escape.
_COLUMNS = (
    "JobID,JobIDRaw,Start,End,TotalCPU,MaxRSS,MaxVMSize,User,Group,Account,Partition,ElapsedRaw,"
    "NCPUS,NNodes,NodeList,AllocTRES,State"
)
_HEADER = _COLUMNS.replace(",", "|").encode() + b"\n"
_ARGUMENTS = (
    "--allusers", "--parsable2", "--duplicates", "--noconvert", f"--format={_COLUMNS}",
    "--state=BF,CA,CD,DL,F,NF,OOM,PR,RQ,TO",
)  # fmt: skip
_ENVIRONMENT = {"TZ": "UTC", "SLURM_TIME_FORMAT": "%s"}
_ROW = re.compile(rb"[^|]*\|(\d+)(\.[^|]*)?\|([^|]*)\|([^|]*)\|(00:00:00\|\|)?")


class _Key(NamedTuple):
    """Which run of which job."""

    started: int
    ended: int
    number: int


@dataclass(slots=True)
class _Run:
    key: _Key
    rows: list[bytes]
    has_usage: bool = True  # whether every step has reported


def fetch(
    live: Live, options: Options, resume: Mapping[str, str], folder: Path
) -> Iterator[Fetched]:
    """Resume from the newest end seen, not from the time of the last reading.

    slurmctld passes its records on in order. So however long they are held up on the way to
    slurmdbd, those still to come ended after the ones that are there.
    """
    now = int(time.time())
    mark = resume.get(ORIGIN, "")
    newest = expected = int(mark or 0)
    start = min(newest, now) - OVERLAP_S if mark else _first_start(live, now)
    width = DAY_S
    while start <= now:
        window = range(start, min(start + width, now + 1))
        path = folder / f"sacct-{start}"
        try:
            ends, count = _export(live, window, now, path)
        except Unavailable as error:
            yield Fetched(origin=ORIGIN, path=None, resume=mark, gap="", failure=str(error))
            return
        gap = ""
        if expected in window and expected not in ends:
            gap = (
                f"jobs that ended after {time_text(expected)} may be missing: slurmdbd no longer "
                "has the last one that was read. Read it more often than its PurgeJobAfter"
            )
        newest = max([newest, *ends])
        mark = str(newest or "")
        if count or gap or now in window:
            found = path if count else None
            yield Fetched(origin=ORIGIN, path=found, resume=mark, gap=gap, failure="")
        start, width = window.stop, DAY_S if ends else min(2 * width, _WIDEST_S)


def probe(live: Live) -> list[str]:
    """What would keep a reading from being whole."""
    now = int(time.time())
    try:
        for _ in _listed(live, now - OVERLAP_S, now):
            pass
    except Unavailable as error:
        return [f"{ORIGIN}: {error}"]
    return []


def _first_start(live: Live, now: int) -> int:
    """By default the start of last month: a month is published whole."""
    day = day_of(live.since) if live.since else first_day(add_months(month_of(now // DAY_S), -1))
    return day * DAY_S


def _export(live: Live, window: range, now: int, path: Path) -> tuple[set[int], int]:
    """Write the runs that ended in a window. Return their ends, and how many were written."""
    ends, count = set(), 0
    with path.open("wb") as file:
        file.write(_HEADER)
        for run in _whole_runs(live, window):
            ends.add(run.key.ended)
            # A killed job's end is recorded before the CPU time of its steps.
            if run.has_usage or run.key.ended < now - STEPS_DUE_S:
                file.writelines(run.rows)
                count += 1
    return ends, count


def _whole_runs(live: Live, window: range) -> Iterator[_Run]:
    """sacct leaves steps that ended before --starttime out of a job, and out of its TotalCPU."""
    begun_before = []
    for run in _listed(live, window.start, window.stop):
        if run.key.ended in window:
            if 0 < run.key.started <= window.start:
                begun_before.append(run.key)
            else:
                yield run
    begun_before.sort()
    for index in range(0, len(begun_before), _IDS_AT_ONCE):
        keys = set(begun_before[index : index + _IDS_AT_ONCE])
        jobs = "--jobs=" + ",".join(sorted({str(key.number) for key in keys}))
        missing = keys.copy()
        for run in _listed(live, min(keys).started - 1, window.stop, jobs):
            if run.key in keys:
                missing.discard(run.key)
                yield run
        if missing:
            raise Unavailable(f"sacct listed job {min(missing).number}, and then did not find it")


def _listed(live: Live, start: int, stop: int, *arguments: str) -> Iterator[_Run]:
    times = [
        f"--{name}time={datetime.fromtimestamp(when, UTC):%Y-%m-%dT%H:%M:%S}"
        for name, when in (("start", start), ("end", stop))
    ]
    with tempfile.TemporaryFile() as output:
        _run([*live.sacct, *_ARGUMENTS, *times, *arguments], output, live.timeout)
        output.seek(0)
        if output.readline(len(_HEADER)).lower() != _HEADER.lower():
            raise Unavailable(
                f"{live.sacct[0]} did not print the header that was asked for; "
                "leave out its options that change the output"
            )
        yield from _runs(output)


def _runs(rows: Iterable[bytes]) -> Iterator[_Run]:
    run = None
    for row in rows:
        fields = _ROW.match(row)
        if fields and not fields[2]:
            if run:
                yield run
            key = _Key(started=_time(fields[3]), ended=_time(fields[4]), number=int(fields[1]))
            run = _Run(key=key, rows=[row])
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


def _run(command: list[str], output: IO[bytes], timeout: float) -> None:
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
        said = " ".join(errors.read(1000).decode(errors="replace").split())
    # A wrapper may lose the status, and half an answer must not move the checkpoint.
    if process.returncode or "error:" in said:
        raise Unavailable(f"{command[0]} failed with status {process.returncode}: {said}")
