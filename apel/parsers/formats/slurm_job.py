"""One Slurm job, whatever shape it was exported in, and how it counts."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import ClassVar, NamedTuple

from apel.model.errors import BadRecord
from apel.model.events import RESIZED, Identity, Node
from apel.parsers.base import Options, Outcome, Parser, Skipped, new_event, node_of, whole
from apel.parsers.formats import slurm_values as values
from apel.parsers.formats.slurm_values import NO_TIME, Clock, count, duration_ms, resources

# No column is a user's own text, which sacct would not escape.
COLUMNS = (
    "JobID,User,Group,Account,Partition,QOS,Submit,Eligible,Start,End,ElapsedRaw,TimelimitRaw,"
    "TotalCPU,TRESUsageInTot,NCPUS,NNodes,NodeList,ReqTRES,AllocTRES,MaxRSS,MaxVMSize,"
    "ConsumedEnergyRaw,ExitCode,State"
)
ADVICE = (
    "export the jobs with: "
    f"SLURM_TIME_FORMAT=%s sacct -a -P -D --noconvert -S YYYY-MM-DD -E now --format={COLUMNS}"
)
HEADER_ROW = "header"
STEP_ROW = "job step"
STRAY_STEP = "steps are apart from their job, so CPU time and memory may be short; do not sort"

_OUTCOMES = {
    "COMPLETED": "completed",
    "FAILED": "failed",
    "CANCELLED": "cancelled",
    "TIMEOUT": "timeout",
    "DEADLINE": "timeout",
    "OUT_OF_MEMORY": "out_of_memory",
    "NODE_FAIL": "node_failure",
    "BOOT_FAIL": "node_failure",
    "PREEMPTED": "preempted",
    "REQUEUED": "requeued",
}
_NO_JOB = {
    **dict.fromkeys(("PENDING", "RUNNING", "SUSPENDED", "COMPLETING"), "not ended yet"),
    "REVOKED": "ran on another cluster",
}
STATES = (*_OUTCOMES, *_NO_JOB, "RESIZING")
_USED_CPU = re.compile(r"(?:^|,)cpu=([^,]*)")
_EXIT_CODE = re.compile(r"(\d{1,3}):(\d{1,3})")
_LAST_SIGNAL = 64  # higher numbers are Slurm's own, as in 0:125 for a job out of memory
_MOST_JOULES = 2**62  # unmeasured energy can show as nearly 2**64


class Step(NamedTuple):
    """A step, spelt as sacct spells it. What is not logged is ""."""

    id: str = ""
    state: str = ""
    exit_code: str = ""
    total_cpu: str = ""
    usage: str = ""  # TRESUsageInTot
    max_rss: str = ""
    max_vmsize: str = ""


class Job(NamedTuple):
    """One run of a job, spelt as sacct spells it. What is not logged is ""."""

    id: str = ""
    name: str = ""
    user: str = ""
    group: str = ""
    account: str = ""
    partition: str = ""
    qos: str = ""
    state: str = ""
    exit_code: str = ""
    submit: str = ""
    eligible: str = ""
    start: str = ""
    end: str = ""
    elapsed: str = ""
    limit: str = ""
    limit_minutes: str = ""
    total_cpu: str = ""
    user_cpu: str = ""
    system_cpu: str = ""
    allocated_cpu: str = ""  # only from an export that has no column of CPU time used
    cores: str = ""
    nodes: str = ""
    node_list: str = ""
    allocated: str = ""  # AllocTRES
    requested: str = ""  # ReqTRES
    requested_memory: str = ""
    max_rss: str = ""
    max_vmsize: str = ""
    energy: str = ""
    steps: Sequence[Step] = ()


# The number of lines before a record, the record, and what it holds: a job, a fault, or the
# reason for skipping it.
Entry = tuple[int, str, Job | BadRecord | str]


class JobReader(Parser):
    """The parsers of all shapes. Each has only to `read` its text into jobs."""

    type = "slurm"
    option_keys = frozenset({"timezone", "job_names"})
    step_signature: ClassVar[re.Pattern[str]]  # found in the head of an export that has steps

    def __init__(self, options: Options | None = None, head: str = "") -> None:
        super().__init__(options, head)
        self.head = head
        self.clock = Clock(self.options.timezone)
        self._entry: Entry = 0, "", ""

    def read(self, text: str, state: str) -> Iterator[Entry]:
        """Every record of a text that begins in this state."""
        raise NotImplementedError

    def records(self, text: str) -> Iterator[tuple[int, str]]:
        for entry in self.read(text, self.state):
            self._entry = entry
            yield entry[:2]

    def first_record(self, text: str) -> str | None:
        """Every export starts with the same header, so the row after it counts."""
        entries = self.read(text, self.state)
        return next((record for _, record, held in entries if held != HEADER_ROW), None)

    def parse(self, record: str) -> Outcome:
        _, known, held = self._entry
        if known is not record:  # it did not come from `records`
            _, _, held = next(self.read(record, self.state), (0, "", BadRecord("this is no job")))
        if isinstance(held, str):
            if held is HEADER_ROW:
                self.state = record
            elif held is STRAY_STEP:
                self.warnings[held] += 1
                return STEP_ROW
            return held
        if isinstance(held, BadRecord):
            raise held
        if _has_raw_ids(self.state):
            self.warnings["ids are JobIDRaw, so array tasks count twice if also read by JobID"] += 1
        return self._event(held)

    def _event(self, job: Job) -> Outcome:
        state = _state(job.state)
        if state in _NO_JOB:
            return Skipped(_NO_JOB[state], job.id)
        if state == "COMPLETED" and not (job.start and job.end):
            raise BadRecord("the job completed, but its start or end is blank")
        if job.start in NO_TIME or job.node_list == "None assigned":
            return Skipped("never started", job.id, self._time(job.end) or 0)
        if job.end in NO_TIME:
            return Skipped("not ended yet", job.id)
        wall_ms = duration_ms(job.elapsed) if job.elapsed else None
        started, ended = self._span(job, (wall_ms or 0) // 1000)
        allocated = resources(job.allocated)
        cores = count(job.cores or allocated.cores or "0")
        if started == ended:
            given_up = state in ("CANCELLED", "DEADLINE") and not job.node_list
            if given_up or not cores:
                return Skipped("never started", job.id, ended)
        if not (job.cores or allocated.cores):
            raise BadRecord("neither NCPUS nor AllocTRES gives the number of cores")
        resized = state == "RESIZING"  # storing drops it if a later row of the job covers it
        if state not in _OUTCOMES and state and not resized:
            self.warnings[f"counted despite the unknown state {state[:50]}"] += 1
        nodes = count(job.nodes or allocated.nodes or "0")
        cpu_ms, partial = self._cpu_ms(job)
        rss_kib, vmem_kib = _peaks_kib(job)
        exit_code, signal = _ending(job, state) if job.exit_code and not resized else (None, None)
        energy = job.energy or allocated.energy
        wall_ms = (ended - started) * 1000 if wall_ms is None else wall_ms
        identity = _identity(
            job.user, job.group, job.partition, job.account, job.qos, allocated.gpu_model
        )
        part, outcome = RESIZED if resized else "", _OUTCOMES.get(state, "")
        submitted = self._time(job.submit, started) if job.submit else None
        eligible = self._time(job.eligible, started) if job.eligible else None
        return new_event(
            job.id, started, ended, wall_ms, cpu_ms, identity, _node(job.node_list), cores, nodes,
            rss_kib, vmem_kib, allocated.gpus, part, submitted, eligible, outcome, exit_code,
            signal=signal,
            requested_wall_s=_limit_s(job.limit_minutes, job.limit),
            requested_kib=_requested_kib(job.requested, job.requested_memory, cores, nodes)
            or allocated.memory_kib,
            energy_j=_joules(energy) if energy else None,
            name=job.name if self.options.job_names else "",
            partial=partial,
        )  # fmt: skip

    def _cpu_ms(self, job: Job) -> tuple[int | None, bool]:
        """The CPU time, and whether another export may have a better figure."""
        if job.total_cpu:
            cpu_ms = duration_ms(job.total_cpu)
        elif job.user_cpu and job.system_cpu:
            cpu_ms = duration_ms(job.user_cpu) + duration_ms(job.system_cpu)
        else:
            cpu_ms = None
        if not cpu_ms and job.steps:
            used = [each for each in map(_step_cpu_ms, job.steps) if each is not None]
            cpu_ms = sum(used) if used else cpu_ms
        if cpu_ms is None:
            if not job.allocated_cpu:
                return None, False
            self.warnings["allocated CPU time, not time used; export TotalCPU"] += 1
            return duration_ms(job.allocated_cpu), True
        if not (cpu_ms or job.steps):
            if self._has_steps:
                return 0, True
            self.warnings["no CPU time and no steps; leave -X out of sacct"] += 1
            return None, False
        partial = False
        for step in job.steps:
            if step.state == "RUNNING" and job.state != "RESIZING":
                self.warnings["a step had not ended, so CPU time is short; export again"] += 1
                return cpu_ms, True
            # sacct can give an open step its job's end and state. Only the lack of usage shows it.
            if step.total_cpu == "00:00:00" and not (step.max_rss or step.max_vmsize or step.usage):
                partial = True
        return cpu_ms, partial

    @cached_property
    def _has_steps(self) -> bool:
        return bool(self.step_signature.search(self.head))

    def _span(self, job: Job, elapsed_s: int) -> tuple[int, int]:
        """In the repeated autumn hour, the elapsed time settles which reading is meant."""
        if job.start.isdecimal() and job.end.isdecimal():
            return int(job.start), int(job.end)
        starts, ends = self.clock.readings(job.start), self.clock.readings(job.end)
        if job.end[16:17] != ":" and not job.end.isdecimal():  # as a spreadsheet saves them
            self.warnings["times lack seconds, so a job counts twice if also read with them"] += 1
        if starts[0] == starts[1] and ends[0] == ends[1]:
            return starts[0], ends[0]
        ranked = sorted(
            (end - start < elapsed_s - 1, abs(end - start - elapsed_s), start, end)
            for start in set(starts)
            for end in set(ends)
        )
        if ranked[0][:2] == ranked[1][:2]:
            self.warnings["wholly in a repeated hour, so put in the first"] += 1
        return ranked[0][2:]

    def _time(self, text: str, latest: int = 0) -> int | None:
        """A time that the job can do without. Of two readings, the last up to `latest`."""
        if text in NO_TIME:
            return None
        if text.isdecimal() and len(text) < 19:
            return int(text)
        try:
            earlier, later = self.clock.readings(text)
        except (ValueError, OverflowError):
            return None
        return later if later <= latest else earlier


@lru_cache
def _has_raw_ids(header: str) -> bool:
    return 0 < header.lower().count("jobidraw") == header.lower().count("jobid")


@lru_cache(maxsize=4096)
def _state(text: str) -> str:
    """The first word, made whole if a narrow column has cut it."""
    word = text.partition(" ")[0].upper()
    whole = [state for state in STATES if word.endswith("+") and state.startswith(word[:-1])]
    return whole[0] if len(whole) == 1 else word.rstrip("+")


@lru_cache(maxsize=16_384)
def _identity(user: str, group: str, queue: str, account: str, qos: str, model: str) -> Identity:
    return Identity(user=user, group=group, queue=queue, account=account, qos=qos, gpu_model=model)


@lru_cache(maxsize=32_768)
def _node(node_list: str) -> Node:
    return node_of(values.first_host(node_list))


def _step_cpu_ms(step: Step) -> int | None:
    """Some releases of Slurm 25 keep a step's CPU time only among its resources."""
    total, used = values.duration_ms_or_none(step.total_cpu), _USED_CPU.search(step.usage)
    return total if total or not used else values.duration_ms_or_none(used[1])


def _peaks_kib(job: Job) -> tuple[int | None, int | None]:
    """The largest resident and virtual size. As a rule only the steps have them."""
    rss = vmem = -1
    rows: tuple[Job | Step, ...] = job, *job.steps
    for row in rows:
        if text := row.max_rss:
            size = int(text) if text.isdecimal() else values.amount(text)
            if size is not None and size > rss:
                rss = size
        if text := row.max_vmsize:
            size = int(text) if text.isdecimal() else values.amount(text)
            if size is not None and size > vmem:
                vmem = size
    return None if rss < 0 else rss // 1024, None if vmem < 0 else vmem // 1024


def _ending(job: Job, state: str) -> tuple[int | None, int | None]:
    """The exit code or the signal. A job that Slurm ended shows 0:0, and its script the truth."""
    text = job.exit_code
    if text == "0:0" and state in _OUTCOMES and state != "COMPLETED":
        text = next((step.exit_code for step in job.steps if step.id.endswith(".batch")), "")
        if text == "0:0":
            return None, None
    return _code_or_signal(text)


@lru_cache(maxsize=1024)
def _code_or_signal(text: str) -> tuple[int | None, int | None]:
    found = _EXIT_CODE.fullmatch(text)
    if not found or int(found[2]) > _LAST_SIGNAL:
        return None, None
    return (None, int(found[2])) if int(found[2]) else (int(found[1]), None)


@lru_cache(maxsize=4096)
def _limit_s(minutes: str, clock: str) -> int | None:
    if limit := whole(minutes):
        return limit * 60
    return (values.duration_ms_or_none(clock) or 0) // 1000 or None


@lru_cache(maxsize=8192)
def _requested_kib(requested: str, memory: str, cores: int, nodes: int) -> int | None:
    listed = f",{requested}".partition(",mem=")[2].partition(",")[0]
    return values.memory_kib(listed or memory, cores, nodes)


def _joules(text: str) -> int | None:
    joules = values.amount(text, base=1000)
    return joules if joules and joules < _MOST_JOULES else None
