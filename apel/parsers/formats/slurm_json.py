"""Slurm jobs, from `sacct --json`: one document of any size, read a job at a time."""

import json
import re
from collections.abc import Iterator
from typing import Any

from apel.model.errors import BadRecord, ConfigError
from apel.parsers.formats.slurm_job import ADVICE, Entry, Job, JobReader, Step

# An object, unless it is the whole document. Inside a string, a quote would be escaped.
_OBJECT = re.compile(r'\{\s*+"(?!(?:meta|jobs|errors|warnings)")')
_KEY_OF_JOB = re.compile(r'"(?:account|job_id|partition|steps)"\s*+:')
_MOST_FAULTS = 1000  # in one piece; each costs a pass over the text
# The state is a list of a word and flags. These flags are what sacct would print.
_FLAGS = ("RESIZING", "REQUEUED", "REVOKED")
_decode = json.JSONDecoder(strict=False).raw_decode


class SacctJson(JobReader):
    """The records are the objects of `jobs`, however the document is laid out in lines."""

    signature = re.compile(
        r"\A(?:(?!.*(?i:JobID))[^\n\[{|;]{0,300}+\n){0,5}"  # a title, but no other log's record
        r'\s*+[\[{](?=(?s:.*?)(?:"allocation_nodes"\s*+:|"job_id"\s*+:(?s:.{0,20000}?)'
        r'"(?:tres|job_state)"\s*+:|"(?:openapi\\?/(?:dbv|slurm)|data_parser\\?/v)))'
    )
    step_signature = re.compile(r'"steps"\s*+:\s*+\[\s*+\{')
    end = re.compile(rb'\}(?=\s*+,\s*+\{\s*+"account")')
    lines_per_record = 500

    @classmethod
    def refuse(cls, head: str) -> None:
        if re.search(r'"job_state"\s*+:', head) and not re.search(r'"current"\s*+:', head):
            raise ConfigError(f"this JSON is not sacct's, but like that of squeue; {ADVICE}")

    def read(self, text: str, state: str) -> Iterator[Entry]:
        line = counted = 0
        for start, end, found in _records(text):
            line, counted = line + text.count("\n", counted, start), start
            yield line, text[start:end], _job_or_fault(found)

    def cut(self, data: bytes, at_end: bool) -> int:
        """After the last whole job. Looking back from the end spares decoding them all."""
        text = data.decode("latin-1")  # one character for each byte
        at, faults = len(text), 0
        while faults < _MOST_FAULTS and (at := text.rfind("{", 0, at)) >= 0:
            if _OBJECT.match(text, at):
                found, end = _object_at(text, at)
                if _is_job(found):
                    return end
                faults += found is None
        return 0


def _object_at(text: str, at: int) -> tuple[dict[str, Any] | None, int]:
    try:
        return _decode(text, at)
    except (ValueError, RecursionError):
        return None, at + 1


def _is_job(found: dict[str, Any] | None) -> bool:
    return found is not None and "job_id" in found and "time" in found


def _records(text: str) -> Iterator[tuple[int, int, dict[str, Any] | None]]:
    """Each job's place and value. What lies between jobs and looks like one has no value."""
    at = done = faults = 0
    while faults < _MOST_FAULTS and (begins := _OBJECT.search(text, at)):
        found, at = _object_at(text, begins.start())
        faults += found is None
        if found and "jobs" in found:
            at = begins.end()
        elif _is_job(found):
            yield from _damaged(text, done, begins.start())
            yield begins.start(), at, found
            done = at
    yield from _damaged(text, done, len(text))


def _damaged(text: str, start: int, end: int) -> Iterator[tuple[int, int, None]]:
    if key := _KEY_OF_JOB.search(text, start, end):
        yield max(start, text.rfind("{", start, key.start())), end, None


def _job_or_fault(found: dict[str, Any] | None) -> Job | BadRecord:
    if found is None:
        return BadRecord("this is not a whole job in JSON")
    try:
        return _job(found)
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        return BadRecord(f"the job is not laid out as by sacct --json: {error!r}")


def _job(job: dict[str, Any]) -> Job:
    time, tres, steps = job["time"], job.get("tres") or {}, job.get("steps") or []
    job_id = _job_id(job)
    allocated = _resources(tres.get("allocated"))
    return Job(
        id=job_id,
        name=_text(job.get("name")),
        user=_text(job.get("user") or (job.get("association") or {}).get("user")),
        group=_text(job.get("group")),
        account=_text(job.get("account")),
        partition=_text(job.get("partition")),
        qos=_text(job.get("qos")),
        state=_state(job.get("state")),
        exit_code=_exit_code(job.get("exit_code")),
        submit=_digits(time.get("submission")),
        eligible=_digits(time.get("eligible")),
        start=_digits(_start(time, steps)),
        end=_digits(time["end"]),
        elapsed=_digits(time.get("elapsed")),
        limit_minutes=_digits(time.get("limit")),
        total_cpu=_cpu([time]) if _microseconds(time) else _cpu([time, *map(_time_of, steps)]),
        cores="" if allocated else _digits((job.get("required") or {}).get("CPUs")),
        nodes=_digits(job.get("allocation_nodes")),
        node_list=_text(job.get("nodes")),
        allocated=allocated,
        requested=_resources(tres.get("requested")),
        steps=[_step(job_id, step) for step in steps],
    )


def _job_id(job: dict[str, Any]) -> str:
    """As `sacct -P` spells it, so that a job counts once in both shapes."""
    for name, key, mark in (("array", "task_id", "_"), ("het", "job_offset", "+")):
        whole = job.get(name) or {}
        if _number(whole.get("job_id")) and (index := _digits(whole.get(key))):
            return f"{_digits(whole['job_id'])}{mark}{index}"
    return _digits(job["job_id"])


def _start(time: dict[str, Any], steps: list[dict[str, Any]]) -> int | None:
    """Slurm 22.05 can give a start that neither the elapsed time nor the steps bear out."""
    start, end, elapsed = _number(time["start"]), _number(time["end"]), _number(time.get("elapsed"))
    if not (start and end and steps) or elapsed is None:
        return start
    implied = end - elapsed - (_number(time.get("suspended")) or 0)
    first_step = min(_number(_time_of(step).get("start")) or 0 for step in steps)
    return implied if start < implied <= first_step else start


def _step(job_id: str, step: dict[str, Any]) -> Step:
    usage = (step.get("tres") or {}).get("requested") or {}  # so Slurm names TRESUsageIn
    peak, total = (
        {each["type"]: _number(each["count"]) for each in usage.get(name) or ()}
        for name in ("max", "total")
    )
    name = (step.get("step") or {}).get("id")
    name = name.get("step_id") if isinstance(name, dict) else name
    cpu_ms = total.get("cpu")
    return Step(
        id=f"{job_id}.{str(name).rpartition('.')[2]}",
        state=_state(step.get("state")),
        exit_code=_exit_code(step.get("exit_code")),
        total_cpu=_cpu([_time_of(step)]),
        usage="" if cpu_ms is None else f"cpu={_clock(cpu_ms)}",
        max_rss=_digits(peak.get("mem")),
        max_vmsize=_digits(peak.get("vmem")),
    )


def _time_of(step: dict[str, Any]) -> dict[str, Any]:
    return step.get("time") or {}


def _microseconds(time: dict[str, Any]) -> int | None:
    """The CPU time. The microseconds can pass a million."""
    parts: list[Any] = (
        [time["total"]] if time.get("total") else [time.get("user"), time.get("system")]
    )
    if not all(parts):
        return None
    return sum(
        (_number(part.get("seconds")) or 0) * 10**6 + (_number(part.get("microseconds")) or 0)
        for part in parts
    )


def _cpu(times: list[dict[str, Any]]) -> str:
    known = [each for each in map(_microseconds, times) if each is not None]
    return _clock(sum(known) // 1000) if known else ""


def _clock(ms: int) -> str:
    return f"{ms // 60_000:02}:{ms // 1000 % 60:02}.{ms % 1000:03}" if ms else "00:00:00"


def _resources(listed: list[dict[str, Any]] | None) -> str:
    return ",".join(
        f"{each['type']}{'/' + each['name'] if each.get('name') else ''}={count}"
        for each in listed or ()
        if (count := _digits(each["count"]))
    )


def _state(state: Any) -> str:
    state = state["current"] if isinstance(state, dict) else state
    if isinstance(state, list):
        state = next((flag for flag in _FLAGS if flag in state), state[0] if state else "")
    return _text(state)


def _exit_code(ending: dict[str, Any] | None) -> str:
    if not ending:
        return ""
    signal = ending.get("signal") or {}
    number = _number(signal.get("id", signal.get("signal_id")))
    code = _number(ending.get("return_code"))
    return f"0:{number}" if number else "" if code is None else f"{code}:0"


def _number(value: Any) -> int | None:
    """Later releases wrap a number that can be unset. Earlier ones may write it as -1 or 2**32."""
    if isinstance(value, dict):
        value = value["number"] if value.get("set", True) and not value.get("infinite") else None
    if value is None:
        return None
    number = int(value)
    return None if number < 0 or number in (2**32 - 2, 2**32 - 1) else number


def _digits(value: Any) -> str:
    return "" if (number := _number(value)) is None else str(number)


def _text(value: Any) -> str:
    """An id stands in for a name that slurmdbd does not know."""
    if not isinstance(value, str | int | None):
        raise TypeError(f"{str(value)[:50]} is no text")
    return "" if value is None else str(value)
