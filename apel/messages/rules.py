"""What makes a record fit for a centre. The writer and the reader share these rules."""

from decimal import Decimal

from apel.messages.kinds import Kind
from apel.messages.records import Job, Record, Summary, Sync
from apel.messages.safe import NULLS
from apel.model.benchmarks import BENCHMARKS, BY_LOWER_NAME
from apel.model.errors import BadRecord
from apel.model.events import MAX_AHEAD_S
from apel.model.times import DAY_S, days_of

INT32 = 2**31 - 1
# In milliseconds this fits 64 bits, and APEL's floating point holds it exactly.
MAX_SECONDS = 10**15
_LAST_SECOND = 253402300799  # of the year 9999
_SCORE_BELOW = Decimal("9999999.9995")  # which rounds to one more than the centre's column holds


def check(kind: Kind, record: Record, now: int) -> None:
    """Raise BadRecord if a centre would refuse the record. Text is left to `safe`."""
    if record.site.lower() in NULLS:
        raise BadRecord("Site is missing")
    if isinstance(record, Job) and kind.family == "jobs":
        _check_job(kind, record, now)
    elif isinstance(record, Sync) and kind.family == "sync":
        _month_bounds(record.month)
        _check_range("NumberOfJobs", record.jobs, INT32)
    elif isinstance(record, Summary) and kind.family not in ("jobs", "sync"):
        _check_summary(kind, record, now)
    else:
        raise BadRecord(f"a {type(record).__name__} record does not belong in {kind.name}")


def fitting_memory(kib: int | None) -> int | None:
    """A job matters more than its memory, for which APEL's Grid Engine parser sends an integral."""
    return kib if kib is not None and 0 <= kib <= INT32 else None


def _check_job(kind: Kind, job: Job, now: int) -> None:
    if job.job.lower() in NULLS:
        raise BadRecord("LocalJobId is missing")
    _check_usage(job, INT32)
    if not (0 <= (job.rss_kib or 0) <= INT32 and 0 <= (job.vmem_kib or 0) <= INT32):
        raise BadRecord(f"MemoryReal or MemoryVirtual is negative or over {INT32}")
    if job.started < 0:
        raise BadRecord("StartTime is before 1970")
    if job.ended < job.started:
        raise BadRecord("EndTime is before StartTime")
    if job.ended > now + MAX_AHEAD_S:
        raise BadRecord("EndTime is more than two days in the future")
    if kind.name != "car" or job.benchmark or job.score is not None:
        _check_score(job.score)
        _check_benchmark(job.benchmark)


def _check_summary(kind: Kind, summary: Summary, now: int) -> None:
    start, end = _month_bounds(summary.month)
    if start > now:
        raise BadRecord(f"Month {summary.month % 100} of {summary.month // 100} is in the future")
    _check_usage(summary, MAX_SECONDS)
    _check_range("NumberOfJobs", summary.jobs, INT32)
    first, last = summary.first_end, summary.last_end
    _check_range("LatestEndTime", last or 0, _LAST_SECOND)
    # APEL looks at neither end time unless it has the first.
    if first is not None:
        for key, value in (("EarliestEndTime", first), ("LatestEndTime", last)):
            if value is not None and not start <= value <= end:
                raise BadRecord(f"{key} is outside the month")
        if last is not None and last < first:
            raise BadRecord("LatestEndTime is before EarliestEndTime")
    if kind.family == "plain":
        _check_score(summary.score)
    else:
        _check_range("NormalisedWallDuration", summary.normalised_wall_s, MAX_SECONDS)
        _check_range("NormalisedCpuDuration", summary.normalised_cpu_s, MAX_SECONDS)
    if kind.labelled:
        _check_benchmark(summary.benchmark)


def _check_usage(record: Job | Summary, most_s: int) -> None:
    _check_range("WallDuration", record.wall_s, most_s)
    _check_range("CpuDuration", record.cpu_s, most_s)
    _check_range("Processors", record.cores, INT32)
    _check_range("NodeCount", record.nodes, INT32)
    if record.wall_s * record.cores > MAX_SECONDS:
        raise BadRecord(f"WallDuration times Processors is over {MAX_SECONDS}")


def _check_range(key: str, value: int | None, most: int) -> None:
    if value is None:
        raise BadRecord(f"{key} is missing")
    if not 0 <= value <= most:
        raise BadRecord(f"{key} is negative" if value < 0 else f"{key} is over {most}")


def _check_score(score: Decimal | None) -> None:
    if score is None:
        raise BadRecord("ServiceLevel, the benchmark score, is missing")
    if not score.is_finite() or score >= _SCORE_BELOW:
        raise BadRecord("ServiceLevel is not a number below 10000000")
    if score < 0:
        raise BadRecord("ServiceLevel is negative")


def _check_benchmark(name: str) -> None:
    if name.lower() not in BY_LOWER_NAME:
        known = ", ".join(BENCHMARKS)
        raise BadRecord(f"ServiceLevelType, the benchmark, is {name!r} and not one of {known}")


def _month_bounds(month: int) -> tuple[int, int]:
    """Return the first second of the month, and of the next."""
    year, number = divmod(month, 100)
    if not 1 <= number <= 12:
        raise BadRecord("Month is not from 1 to 12")
    if not 1970 <= year <= 9000:
        raise BadRecord("Year is not from 1970 to 9000")
    days = days_of(month)
    return days.start * DAY_S, days.stop * DAY_S
