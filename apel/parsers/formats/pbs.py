"""PBS Professional, OpenPBS and Torque accounting logs."""

import re
from functools import lru_cache

from apel.model.errors import BadRecord
from apel.model.events import REQUEUED, Event, Identity
from apel.parsers.base import Ending, Outcome, Parser, Skipped, new_event, whole
from apel.parsers.formats.pbs_items import items
from apel.parsers.formats.pbs_resources import allocation
from apel.parsers.formats.pbs_units import duration_ms, size_kib

_ANOTHER_RECORD = re.compile(r"\d:\d\d(?:\.\d++)?;[A-Za-z];")
_SHAPE = "a PBS record is time;letter;id;message"
_JOULES_IN_KWH = 3_600_000
_KWH = re.compile(r"\d{1,9}(?:\.\d*+)?")

# A negative Exit_status is the server's own code. The two families number them differently.
_TORQUE_CODES = {"-4": "node_failure", "-10": "out_of_memory", "-11": "timeout", "-12": "timeout"}
_OPENPBS_CODES = {
    **dict.fromkeys(("-4", "-14", "-20"), "node_failure"),
    **dict.fromkeys(("-26", "-27"), "out_of_memory"),
    **dict.fromkeys(("-28", "-29"), "timeout"),
    "-19": "cancelled",
}
_SIGNALLED, _SIGTERM = 256, 15


class Pbs(Parser):
    type = "pbs"
    option_keys = frozenset({"charge_requeues", "job_names"})
    signature = re.compile(r"(?m)^[^;\n]{0,200}\d\d[^;\n]{0,6};[A-Za-z];[^;\n]*;")

    def parse(self, record: str) -> Outcome:
        try:
            time, letter, job, message = record.split(";", 3)
        except ValueError:
            raise BadRecord(_SHAPE) from None
        if ";" in message and _ANOTHER_RECORD.search(record, len(time)):
            raise BadRecord("two records run together")
        if letter != "E":
            if len(letter) != 1:
                raise BadRecord(_SHAPE)
            if letter == "u":
                self.warnings["gave nodes back; E may hold only the last phase"] += 1
            if letter != "R" or "resources_used." not in message:
                return "not the end of a job"
            if not self.options.charge_requeues:
                return Skipped("requeued run", job)
        if "[]" in job:
            return Skipped("array parent", job)
        return self._run(job, message, is_job=letter == "E")

    def _run(self, job: str, message: str, is_job: bool) -> Outcome:
        (
            user, group, account, project, name, queue, ctime, etime, start,
            exec_host, exec_vnode, exec_gpus, requests, slots, hosts, end, status,
            cpu, rss, vmem, wall, kwh, joules, run_count,
        ) = items(message)  # fmt: skip
        if not end:
            raise BadRecord("end= is missing")
        started, ended = int(start or 0), int(end)
        if not started:
            if duration_ms(wall or "0") or duration_ms(cpu or "0"):
                raise BadRecord("the record has usage, but start= is missing or 0")
            return Skipped("never started", job, ended)
        if not wall:
            self.warnings["no resources_used, so wall is end minus start"] += 1
        wall_ms = duration_ms(wall) if wall else (ended - started) * 1000
        cpu_ms = duration_ms(cpu) if cpu else None
        held = allocation(exec_host, exec_vnode, exec_gpus, slots, hosts, requests)
        if not held.cores:
            self.warnings["no cores are logged, so 1 is counted"] += 1
        node, cores, nodes, gpus = held.node, held.cores or 1, held.nodes, held.gpus
        identity = _identity(user, group, queue, account, project, held.qos, held.gpu_model)
        rss_kib = size_kib(rss, held.word_bytes) if rss else None
        vmem_kib = size_kib(vmem, held.word_bytes) if vmem else None
        energy_j = _energy_j(kwh, joules) if kwh or joules else None
        if not is_job:
            return Event(
                job, started, ended, wall_ms, cpu_ms, identity, node, cores, nodes,
                rss_kib, vmem_kib, gpus, part=REQUEUED, energy_j=energy_j,
            )  # fmt: skip
        limit_s = held.requested_wall_s
        outcome, exit_code, signal = _ending(
            status, bool(exec_vnode or run_count), wall_ms >= limit_s * 1000 if limit_s else False
        )
        part, submitted = "", whole(ctime)
        return new_event(
            job, started, ended, wall_ms, cpu_ms, identity, node, cores, nodes,
            rss_kib, vmem_kib, gpus, part, submitted,
            eligible=submitted if etime == ctime else whole(etime),
            outcome=outcome,
            exit_code=exit_code,
            signal=signal,
            requested_wall_s=limit_s,
            requested_kib=held.requested_kib,
            energy_j=energy_j,
            name=name if self.options.job_names else "",
        )  # fmt: skip


@lru_cache(maxsize=16_384)
def _identity(
    user: str, group: str, queue: str, account: str, project: str, qos: str, gpu_model: str
) -> Identity:
    return Identity(user, group, queue, account, project, qos=qos, gpu_model=gpu_model)


@lru_cache(maxsize=4096)
def _ending(status: str, is_openpbs: bool, reached_limit: bool) -> Ending:
    if status.startswith("-"):
        return Ending((_OPENPBS_CODES if is_openpbs else _TORQUE_CODES).get(status, "failed"))
    code = whole(status)
    if code is None:
        return Ending()
    if code <= _SIGNALLED:
        return Ending("failed" if code else "completed", exit_code=code)
    # Older servers have no code for a limit: they send a signal, as qdel does.
    signal = code - _SIGNALLED
    outcome = "timeout" if reached_limit else "cancelled" if signal == _SIGTERM else "failed"
    return Ending(outcome, signal=signal)


def _energy_j(kwh: str, joules: str) -> int | None:
    """OpenPBS logs the first, and Torque the second. Both write 0 where nothing measures it."""
    return (round(float(kwh) * _JOULES_IN_KWH) if _KWH.fullmatch(kwh) else whole(joules)) or None
