"""PBS Professional, OpenPBS and Torque accounting logs."""

import re

from apel.model.errors import BadRecord
from apel.model.events import REQUEUED
from apel.parsers.base import Outcome, Parser, identity_of, new_event
from apel.parsers.formats.pbs_resources import allocation

MAX_QUOTED = 1_000

_WORD = "([^ ]*+)"
# Torque does not quote, so a word without "=" belongs to the name before it.
_NAME = "([^ ]*+(?: [^ =]++(?!=)){0,100})"
# One pass picks out the wanted items, in whatever order they stand. Of repeats, the last holds.
# No branch may fail once its key has matched: before Python 3.11.5, `*+` does not undo that.
_ITEMS = re.compile(
    rf"(?: (?:user={_NAME}|group={_NAME}|queue={_WORD}|account={_NAME}|project={_NAME}"
    rf"|start={_WORD}|end={_WORD}"
    rf"|resources_used\.(?:walltime={_WORD}|cput={_WORD}|mem={_WORD}|vmem={_WORD})"
    # The rest are the arguments of `allocation`.
    rf"|exec_(?:host={_WORD}|vnode={_WORD}|gpus={_WORD})"
    rf"|total_execution_slots={_WORD}|unique_node_count={_WORD}"
    rf"|Resource_List\.(?:n(?:cpus={_WORD}|gpus={_WORD}|odect={_WORD}|odes={_WORD})"
    rf"|select={_WORD}|procs={_WORD})"
    r"|[^ ]*+))*+"
)
# Nothing is escaped: a quote opens after "=", and closes before a space.
_QUOTED = re.compile(r"""=(["'])(.{0,100000}?)\1(?= |$)""")
_HIDDEN_SPACE = "\0"  # never in a record
_ANOTHER_RECORD = re.compile(r"\d:\d\d(?:\.\d++)?;[A-Za-z];")
_OTHER_CASE = re.compile(r" (?!resources_used\.[a-z]+=)(?i:resources_used\.(?:cput|walltime)=)")
_SIZE = re.compile(r"(\d++(?:\.\d++)?)([kmgtpe]?)([bw]?)", re.IGNORECASE | re.ASCII)
_CLOCK = re.compile(r"(\d++):(\d\d?):(\d\d?(?:\.\d++)?)")
_MS_IN_HOUR = {f"{s // 60:02}:{s % 60:02}": s * 1000 for s in range(3600)}


class Pbs(Parser):
    type = "pbs"
    option_keys = frozenset({"charge_requeues"})
    signature = re.compile(r"(?m)^[^;\n]{0,200}\d\d[^;\n]{0,6};[A-Za-z];[^;\n]*;")

    def parse(self, record: str) -> Outcome:
        try:
            time, letter, job, message = record.split(";", 3)
        except ValueError:
            raise BadRecord("a PBS record is time;letter;id;message") from None
        if ";" in message and _ANOTHER_RECORD.search(record, len(time)):
            raise BadRecord("two records run together")
        if letter != "E":
            if len(letter) != 1:
                raise BadRecord("a PBS record is time;letter;id;message")
            if letter == "u":
                self.warnings["gave nodes back; E may hold only the last phase"] += 1
            if letter != "R" or "resources_used." not in message:
                return "not the end of a job"
            if not self.options.charge_requeues:
                return "requeued run"
        if "[]" in job:
            return "array parent"
        items = _items(" " + message)
        user, group, queue, account, project, start, end, wall, cpu, rss, vmem = items[:11]
        if not end:
            raise BadRecord("end= is missing")
        started, ended = int(start or 0), int(end)
        if not started:
            return "never started"
        if not (wall and cpu):
            if _OTHER_CASE.search(message):
                raise BadRecord("resources_used is not written in lower case")
            self.warnings["no resources_used, so wall is end minus start, or CPU is 0"] += 1
        node, cores, nodes, gpus, word_bytes = allocation(items[11:], len(message))
        if not cores:
            self.warnings["no cores are logged, so 1 is counted"] += 1
        wall_ms = _duration_ms(wall) if wall else (ended - started) * 1000
        cpu_ms = _duration_ms(cpu) if cpu else 0
        return new_event(
            job, started, ended, wall_ms, cpu_ms,
            identity=identity_of(user, group, queue, account, project),
            node=node,
            cores=cores or 1,
            nodes=nodes,
            rss_kib=_size_kib(rss, word_bytes) if rss else None,
            vmem_kib=_size_kib(vmem, word_bytes) if vmem else None,
            gpus=gpus,
            part="" if letter == "E" else REQUEUED,
        )  # fmt: skip


def _items(message: str) -> tuple[str, ...]:
    """The value of each of the wanted items, or "" where there is none."""
    if '"' in message or "'" in message:
        if message.count('="') + message.count("='") > MAX_QUOTED:
            raise BadRecord(f"the record has over {MAX_QUOTED:,} quoted values")
        message = _QUOTED.sub(_unquoted, message)
    values = _ITEMS.match(message).groups("")  # type: ignore[union-attr]  # any text matches
    if _HIDDEN_SPACE in message:
        return tuple([value.replace(_HIDDEN_SPACE, " ") for value in values])
    return values


def _unquoted(item: re.Match[str]) -> str:
    return "=" + item[2].replace(" ", _HIDDEN_SPACE)


def _duration_ms(text: str) -> int:
    """Newer Torque writes one duration as a clock and the next in seconds."""
    hours, colon, rest = text.partition(":")
    if rest in _MS_IN_HOUR and hours.isdecimal():
        return int(hours) * 3_600_000 + _MS_IN_HOUR[rest]
    if colon and (clock := _CLOCK.fullmatch(text)):
        return (int(hours) * 60 + int(clock[2])) * 60_000 + round(float(clock[3]) * 1000)
    try:
        return round(float(text) * 1000)
    except ValueError:
        raise BadRecord(f"the duration {text[:50]!r} is neither HH:MM:SS nor seconds") from None


def _size_kib(text: str, word_bytes: int) -> int:
    kib = text.removesuffix("kb")
    if kib != text and kib.isdecimal():
        return int(kib)
    size = _SIZE.fullmatch(text)
    if not size:
        raise BadRecord(f"{text[:50]!r} is not a size")
    unit = word_bytes if size[3].lower() == "w" else 1
    return int(float(size[1]) * (unit << 10 * " kmgtpe".index(size[2].lower() or " "))) // 1024
