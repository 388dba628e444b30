"""The places of the fields in a Grid Engine accounting line, which escapes no colon."""

import re

from apel.model.errors import BadRecord

QUEUE, HOST, GROUP, OWNER, NAME, NUMBER, ACCOUNT = range(7)
SUBMITTED, STARTED, ENDED, FAILED, EXIT_STATUS, WALL = range(8, 14)
RU_MAXRSS, PROJECT, PARALLEL_ENVIRONMENT, SLOTS, TASK, CPU = 16, 31, 33, 34, 35, 36
CATEGORY, IOW, PE_TASK, MAXVMEM = range(39, 43)
DELETED_BY = 46  # from Univa 8.2
FEWEST_FIELDS = 43  # version 6.1
MAX_COLONS = 30  # in the name or account, and in the category; another whole line has more
MAX_FIELDS = 300

_NUMBER = re.compile(r"\d++(\.\d*+)?([eE][-+]?\d++)?")
_PE_TASK = re.compile(r"NONE|\d++\.(?!\d*+$)\S+")
_DIGITS = re.compile(r"\d+")
_TOGETHER = "two accounting lines run together, or a job's text imitates one"


def look_usual(fields: list[str]) -> bool:
    """A quick test of a job's line. It is enough where the line's width shows no stray colon."""
    return fields[PE_TASK] == "NONE" and len(fields[STARTED]) > 8 and fields[NUMBER].isdecimal()


def aligned(fields: list[str]) -> list[str]:
    """Undo the shifts that colons cause in the name, the account and the category.

    A user writes those three, so a line that can be read in two ways is rejected.
    """
    if len(fields) < FEWEST_FIELDS:
        raise BadRecord(f"an accounting line has 43 fields or more, and this has {len(fields)}")
    if len(fields) > MAX_FIELDS:
        raise BadRecord(_TOGETHER)
    fields = _with_whole_category(_with_whole_name(fields))
    if len(fields) == FEWEST_FIELDS and "." in fields[IOW] and "." not in fields[MAXVMEM]:
        raise BadRecord("the line is cut short in maxvmem")
    return fields


def _with_whole_name(fields: list[str]) -> list[str]:
    shifts = [shift for shift in range(len(fields) - TASK) if _fits(fields, shift)]
    shifts = sorted({0, *shifts}) if look_usual(fields) else shifts
    # The zeros of a job that never started are found among the counters of any other.
    ran = [shift for shift in shifts if fields[STARTED + shift] != "0"]
    if not shifts:
        raise BadRecord("the times or the slot count are not where they belong")
    shift = (ran or shifts)[0]
    if len(ran) > 1 or shift > MAX_COLONS or (shift and _starts_again(fields, shift)):
        raise BadRecord(_TOGETHER)
    in_name, in_account = fields[NUMBER + shift].isdecimal(), fields[NUMBER].isdecimal()
    if not (in_name or in_account):
        raise BadRecord("the job number is not a number")
    if shift and in_name and in_account:
        raise BadRecord("two lines run together, or colons in a name hide the job number")
    return _joined(fields, NAME if in_name else ACCOUNT, shift)


def _fits(fields: list[str], shift: int) -> bool:
    """Whether the fields from the submission time to the task lie this far to the right."""
    times = fields[SUBMITTED + shift : ENDED + shift + 1]
    return (
        fields[SLOTS + shift].isdecimal()
        and fields[TASK + shift].isdecimal()
        and not _NUMBER.fullmatch(fields[PARALLEL_ENVIRONMENT + shift])
        and all(time.isdecimal() and (time == "0" or len(time) > 8) for time in times)
    )


def _starts_again(fields: list[str], shift: int) -> bool:
    """Whether what looks like a name with colons is the start of a line, after a cut one."""
    queue, host = fields[QUEUE + shift], fields[HOST + shift]
    return (
        queue.endswith(fields[QUEUE])
        or host.count(".") > 1
        or _DIGITS.sub("", host) == _DIGITS.sub("", fields[HOST])
    )


def _with_whole_category(fields: list[str]) -> list[str]:
    if len(fields) < FEWEST_FIELDS:
        raise BadRecord("the line is cut short")
    shifts = [
        shift
        for shift in range(len(fields) - MAXVMEM)
        if _NUMBER.fullmatch(fields[IOW + shift])
        and _PE_TASK.fullmatch(fields[PE_TASK + shift])
        and _NUMBER.fullmatch(fields[MAXVMEM + shift])
    ]
    shifts = sorted({0, *shifts}) if look_usual(fields) else shifts
    # Univa's later fields can look like these three, but only iow has a decimal point.
    shifts = [shift for shift in shifts if "." in fields[IOW + shift]] or shifts
    if not shifts:
        raise BadRecord("iow, pe_taskid and maxvmem do not follow the category")
    # With timestamps in seconds, no text of a user's follows the true three.
    if shifts[-1] > MAX_COLONS or (len(shifts) > 1 and len(fields[ENDED]) > 10):
        raise BadRecord(_TOGETHER)
    return _joined(fields, CATEGORY, shifts[-1])


def _joined(fields: list[str], at: int, colons: int) -> list[str]:
    return [*fields[:at], ":".join(fields[at : at + colons + 1]), *fields[at + colons + 1 :]]
