"""What parsers give: facts as they were logged, before any policy.

Missing text is "", and a missing measurement is None. Times are Unix seconds.
"""

from typing import NamedTuple

from apel.model.errors import BadRecord

REQUEUED, RESIZED = "requeued", "resized"  # the parts of a job that are no parallel task
# How a job ended. The database stores each by its place, so add to the end.
JOB_OUTCOMES = (
    "completed", "failed", "cancelled", "timeout", "out_of_memory", "node_failure", "preempted",
    "requeued",
)  # fmt: skip

EARLIEST = 631_152_000  # 1990: an earlier time is an unset clock, or a shifted column
MAX_AHEAD_S = 2 * 86_400
MAX_WALL_MS = 10 * 366 * 86_400_000
MAX_CPU_MS = 2 * 10**14
MAX_COUNT = 10**8
MAX_KIB = 2**50
MAX_ID_LENGTH = 500
MAX_FACTOR = 10**6


class Identity(NamedTuple):
    """Who ran a job, and through what. Each distinct one is stored once."""

    user: str = ""
    group: str = ""
    queue: str = ""
    account: str = ""
    project: str = ""
    dn: str = ""
    fqan: str = ""  # several are joined by ";"
    issuer: str = ""
    subject: str = ""
    token_groups: str = ""  # joined by ","
    orig_issuer: str = ""  # the token as a router passed it on; a submitter can forge it
    orig_subject: str = ""
    orig_token_groups: str = ""
    glidein_site: str = ""
    glidein_entry: str = ""
    glidein_factory: str = ""
    attributes: str = ""  # a JSON object of the source's extra attributes
    submit_host: str = ""
    parallel: bool = True  # false publishes the job with 0 cores and nodes, as APEL can
    ce_dn: str = ""  # these three come from a joined submission
    ce_fqan: str = ""
    ce_id: str = ""
    qos: str = ""
    gpu_model: str = ""


class Node(NamedTuple):
    """The host where a job ran, with what was known about its speed at the time."""

    host: str = ""
    cpu_factor: float = 1.0
    wall_factor: float = 1.0
    scores: str = ""  # a JSON object of the host's own benchmark scores


class Event(NamedTuple):
    """One finished run. With a `part` it is usage that belongs to a job, but is no job itself."""

    job: str
    started: int
    ended: int
    wall_ms: int
    cpu_ms: int | None
    identity: Identity
    node: Node = Node()
    cores: int = 1
    nodes: int = 0  # 0 when the batch system does not say
    rss_kib: int | None = None
    vmem_kib: int | None = None
    gpus: int | None = None
    part: str = ""  # a parallel task's id, REQUEUED or RESIZED
    submitted: int | None = None
    eligible: int | None = None  # when nothing but the lack of a free slot held it back
    outcome: str = ""  # one of JOB_OUTCOMES
    exit_code: int | None = None
    signal: int | None = None
    requested_wall_s: int | None = None
    requested_kib: int | None = None  # for the whole job
    energy_j: int | None = None
    name: str = ""  # personal data: only if the source says `job_names = true`
    partial: bool = False  # the CPU time may be too small: a later reading can have more


# What is kept of a job beside its usage. A field that is added to Event's end joins these.
FACTS = tuple(
    name for name in Event._fields[Event._fields.index("part") + 1 :] if name != "partial"
)


class Submission(NamedTuple):
    """A compute element's word on who submitted a job: a BLAH line."""

    job: str
    time: int
    dn: str
    fqan: str
    ce_id: str
    issuer: str = ""
    subject: str = ""
    token_groups: str = ""  # joined by ","


def check_event(event: Event, latest: int, most_cpu_ms: float = MAX_CPU_MS) -> None:
    """Raise BadRecord for a value that no job can have."""
    # Fields that are added later come after these, and need no place here.
    job, started, ended, wall_ms, cpu_ms, _, _, cores, nodes, rss, vmem, gpus, part = event[:13]
    if not EARLIEST <= started <= ended <= latest:
        check_time("start", started, latest)
        check_time("end", ended, latest)
        raise BadRecord(f"the end ({ended}) is before the start ({started})")
    if not 0 <= wall_ms <= MAX_WALL_MS:
        raise BadRecord(f"the wall time is {'negative' if wall_ms < 0 else 'over ten years'}")
    if cpu_ms and not 0 <= cpu_ms <= most_cpu_ms:
        raise BadRecord(f"the CPU time is {'negative' if cpu_ms < 0 else 'over 6,000 years'}")
    if not (0 <= cores <= MAX_COUNT and 0 <= nodes <= MAX_COUNT and 0 <= (gpus or 0) <= MAX_COUNT):
        raise BadRecord(f"a count of cores, nodes or GPUs is negative or over {MAX_COUNT:,}")
    if not (0 <= (rss or 0) <= MAX_KIB and 0 <= (vmem or 0) <= MAX_KIB):
        raise BadRecord("the memory is negative or over an exbibyte")
    if not job or len(job) + len(part) > MAX_ID_LENGTH:
        raise BadRecord(f"the job id is empty or over {MAX_ID_LENGTH} characters")


def check_submission(submission: Submission, latest: int) -> None:
    """Raise BadRecord for a value that no submission can have."""
    check_time("submission", submission.time, latest)
    if len(submission.job) > MAX_ID_LENGTH:
        raise BadRecord(f"the job id is over {MAX_ID_LENGTH} characters")


def check_time(name: str, time: int, latest: int) -> None:
    """Raise BadRecord for a Unix time before 1990 or after `latest`."""
    if time < EARLIEST:
        raise BadRecord(f"the {name} time ({time}) is before 1990")
    if time > latest:
        raise BadRecord(f"the {name} time is more than two days in the future")


def is_factor(value: object) -> bool:
    """Whether a value can be a multiplier or a score."""
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 < value < MAX_FACTOR
