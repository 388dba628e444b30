"""What an HTCondor job asked for, and how it ended.

Only plain values are read, so that no fact needs classad2, or costs the job if it is wrong.
"""

from functools import lru_cache
from typing import NamedTuple

from apel.classad.ad import MAX_ESCAPES, Ad, is_literal
from apel.parsers.base import whole

REMOVED, COMPLETED, HELD = 3, 4, 5  # values of JobStatus
_BY_USER, _OVER_REQUEST, _OVER_TIME = 1, 34, (46, 47)  # values of HoldReasonCode
_MEMORY = 102  # the subcode of _OVER_REQUEST; older versions write 0, as they do for the disk

_WALL_LIMITS = {
    "batchruntime": 1,
    "maxwalltime": 60,
    "allowedjobduration": 1,
    "allowedexecuteduration": 1,
}
ATTRIBUTES = (
    "jobstatus", "lastjobstatus", "exitbysignal", "exitcode", "exitsignal", "jobsuccessexitcode",
    *(f"{when}holdreason{part}" for when in ("", "last") for part in ("", "code", "subcode")),
    *_WALL_LIMITS, "requestmemory", "memoryprovisioned",
)  # fmt: skip
NAMES = ("jobbatchname", "jobdescription")


class Facts(NamedTuple):
    """As the fields of an Event."""

    outcome: str
    exit_code: int | None
    signal: int | None
    requested_wall_s: int | None
    requested_kib: int | None


def facts(ad: Ad) -> Facts:
    """Most ads have these attributes alike, so each combination is worked out once."""
    return _facts(*map(ad.texts.get, ATTRIBUTES))


def number(ad: Ad, name: str) -> int | None:
    """An attribute that is a plain number, cut to a whole one."""
    text = ad.texts.get(name, "")
    if text.isdecimal():
        return whole(text)
    value = ad.number(name) if text[:1].isdecimal() and is_literal(text) else None
    return int(value) if value is not None and value < 2**62 else None


def name(ad: Ad) -> str:
    """The name that the submitter gave. The jobs of a DAG share theirs."""
    texts = {name: ad.texts.get(name, "") for name in NAMES}
    return ad.text(
        *(name for name, text in texts.items() if len(text) < MAX_ESCAPES and is_literal(text))
    )


@lru_cache(maxsize=4096)
def _facts(*texts: str | None) -> Facts:
    ad = Ad({name: text for name, text in zip(ATTRIBUTES, texts, strict=True) if text})
    # A signal stays in the ad from an earlier attempt.
    by_signal = ad.texts.get("exitbysignal", "").lower() in ("true", "1")
    exit_code = None if by_signal else number(ad, "exitcode")
    limits = (
        limit * unit_s for name, unit_s in _WALL_LIMITS.items() if (limit := number(ad, name))
    )
    # The stock request is an expression of the memory that was used, so take what was held.
    mib = number(ad, "requestmemory") or number(ad, "memoryprovisioned")
    return Facts(
        outcome=_outcome(ad, by_signal, exit_code),
        exit_code=exit_code,
        signal=number(ad, "exitsignal") if by_signal else None,
        requested_wall_s=next(limits, None),
        requested_kib=mib and mib * 1024,
    )


def _outcome(ad: Ad, by_signal: bool, exit_code: int | None) -> str:
    status = number(ad, "jobstatus")
    if status == REMOVED:
        # A hold's code outlives its release.
        return _after_hold(ad) if number(ad, "lastjobstatus") == HELD else "cancelled"
    if status != COMPLETED or (exit_code is None and not by_signal):
        return ""
    return "completed" if exit_code == (number(ad, "jobsuccessexitcode") or 0) else "failed"


def _after_hold(ad: Ad) -> str:
    # condor_rm moves the reason to LastHoldReason.
    reason = "lastholdreason" if number(ad, "holdreasoncode") is None else "holdreason"
    code, subcode = number(ad, f"{reason}code"), number(ad, f"{reason}subcode")
    if code in (None, _BY_USER):
        return "cancelled"
    if code in _OVER_TIME:
        return "timeout"
    is_memory = subcode == _MEMORY if subcode else "memory" in ad.texts.get(reason, "").lower()
    return "out_of_memory" if code == _OVER_REQUEST and is_memory else "failed"
