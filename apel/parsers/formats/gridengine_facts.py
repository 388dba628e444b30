"""What a Grid Engine job asked for, and how it ended."""

import math
import re
from functools import lru_cache
from typing import NamedTuple

from apel.model.events import MAX_COUNT
from apel.parsers.base import Ending, whole

_SIZE = re.compile(r"(\d{1,18}(?:\.\d*+)?)([kKmMgGtT]?)")
_BYTES = {"": 1} | {
    unit: base**power
    for base, units in ((1000, "kmgt"), (1024, "KMGT"))
    for power, unit in enumerate(units, 1)
}
_TIME = re.compile(r"(?:(\d{0,9}):(\d{0,9}):)?(\d{0,12})(?:\.\d*+)?")
_BY_FAILURE = {
    24: "requeued",
    25: "requeued",
    44: "timeout",
    46: "out_of_memory",
    47: "out_of_memory",
}
_KILLED = (37, 100)  # by a limit, by qdel or by any other signal


class Request(NamedTuple):
    """The hard requests of a job. A queue's own limits are not logged."""

    wall_s: int | None
    killed_from_ms: float  # a job that was killed after this long had reached its limit
    slot_kib: int | None
    gpus: int | None


@lru_cache(maxsize=16_384)
def request(category: str) -> Request:
    """Read a category such as `-q grid -l h_rt=600,h_vmem=1G -soft -l gpu=1`."""
    asked: dict[str, str] = {}
    is_hard, scope = True, "global"
    words = category.split()
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if word in ("-hard", "-soft"):
            is_hard = word == "-hard"
        elif word == "-scope":
            is_hard, scope = True, following
        elif word == "-l" and is_hard and scope == "global":
            asked.update(item.partition("=")[::2] for item in following.split(","))
    limits = [limit for name in ("h_rt", "s_rt") if (limit := _seconds(asked.get(name, "")))]
    size = _SIZE.fullmatch(asked.get("h_vmem", ""))
    # Each site names its own complex. These are the usual names.
    gpus = whole(
        (asked.get("gpu") or asked.get("gpus") or asked.get("ngpus", "")).partition(".")[0]
    )
    return Request(
        wall_s=limits[0] if limits else None,
        killed_from_ms=(min(limits, default=math.inf) - 1) * 1000,
        slot_kib=int(float(size[1]) * _BYTES[size[2]]) // 1024 if size else None,
        gpus=gpus if (gpus or 0) <= MAX_COUNT else None,
    )


def _seconds(text: str) -> int:
    time = _TIME.fullmatch(text)
    hours, minutes, seconds = (int(part or 0) for part in time.groups()) if time else (0, 0, 0)
    return hours * 3600 + minutes * 60 + seconds


@lru_cache(maxsize=4096)
def ending(failed: str, exit_status: str, deleted_by: str, reached_limit: bool) -> Ending:
    """From the scheduler's code for a failure, and the status of the job's script."""
    failure, status = whole(failed), whole(exit_status)
    user, at, _ = deleted_by.partition("@")
    if failure is None or (not failure and status is None):
        outcome = ""
    elif failure in _BY_FAILURE:
        outcome = _BY_FAILURE[failure]
    elif failure and at and user not in ("execd", "qmaster"):
        outcome = "cancelled"
    elif failure in _KILLED and reached_limit:
        outcome = "timeout"
    else:
        outcome = "failed" if failure or status else "completed"
    # A script can exit with 137 by itself.
    if failure and status and status > 128:
        return Ending(outcome, signal=status - 128)
    return Ending(outcome, exit_code=status)
