"""Slurm jobs, from the log of `jobcomp/filetxt`. It quotes nothing, and has no CPU time."""

import re
from collections.abc import Iterator

from apel.model.errors import BadRecord
from apel.parsers.formats.slurm_job import Entry, Job, JobReader

_BEGINS = r"JobId=(?P<id>\d++) UserId=(?P<user>[^(=\n]*+)\(\d++\) "
# Name and WorkDir are the user's own text. Three runs of keys stand around them.
_HEAD = re.compile(_BEGINS + r"(?:GroupId=(?P<group>[^(=\n]*+)\(\d++\) )?Name=")
_MIDDLE = re.compile(
    r" JobState=(?P<state>\S++) Partition=(?P<partition>\S*+) TimeLimit=(?P<limit>\S++)"
    r" StartTime=(?P<start>\S++) EndTime=(?P<end>\S++) NodeList=(?P<node_list>\S*+)"
    r" NodeCnt=(?P<nodes>\d++) Proc(?:Cnt|s)=(?P<cores>\d++)(?: WorkDir=| *+$)"
)
_TAIL_BEGINS = " ReservationName="
_TAIL = re.compile(
    r"\S*+ (?:Tres=(?P<tres>\S*+)|Gres=\S*+) Account=(?P<account>\S*+) QOS=(?P<qos>\S*+)"
    r" WcKey=.* Cluster=\S*+ SubmitTime=(?P<submit>\S++) EligibleTime=(?P<eligible>\S++)"
    r"(?: ArrayJobId=(?P<array>\d++) ArrayTaskId=(?P<task>\d++))?"
    r"(?: (?:Het|Pack)JobId=(?P<het>\d++) (?:Het|Pack)JobOffset=(?P<offset>\d++))?"
    r"(?: DerivedExitCode=\S++ ExitCode=(?P<exit_code>\d++:\d++))?(?: \w++=\S*+)*+\s*+"
)
_NO_TAIL = dict.fromkeys(_TAIL.groupindex, "")
_RECORD = re.compile(_BEGINS)
_MOST_LINES = 100  # of one record


class JobCompletions(JobReader):
    """One record a run, on one line unless its name or folder holds line breaks."""

    signature = re.compile(f"(?m)^{_HEAD.pattern}")

    def read(self, text: str, state: str) -> Iterator[Entry]:
        lines, at = text.split("\n"), 0
        while at < len(lines):
            stop = _stop(lines, at)
            record = "\n".join(lines[at:stop])
            if record.strip() and not record.lstrip().startswith("#"):
                yield at, record, _job(record)
            at = stop

    def cut(self, data: bytes, at_end: bool) -> int:
        """Before the last record, unless it is sure to be whole."""
        end = super().cut(data, at_end)
        last = data.rfind(b"\nJobId=", 0, end) + 1
        if not last and not data.startswith(b"JobId="):
            return end
        whole = at_end and end == len(data) and b" JobState=" in data[last:]
        return end if whole else last


def _stop(lines: list[str], at: int) -> int:
    """Where the record that begins at a line stops."""
    if not _HEAD.match(lines[at]):
        return at + 1
    in_name = " JobState=" not in lines[at]
    for ahead in range(at, min(at + _MOST_LINES, len(lines))):
        line = lines[ahead]
        if ahead > at and _RECORD.match(line):
            # A name may have written this line, with any user and group.
            return ahead + 1 if in_name else _old_stop(lines, at, ahead)
        if _TAIL_BEGINS in line and not (in_name and " JobState=" not in line):
            return ahead + 1
        in_name = in_name and " JobState=" not in line
    return _old_stop(lines, at, ahead + 1)


def _old_stop(lines: list[str], at: int, most: int) -> int:
    """Before Slurm 17.02 a record ends with its WorkDir."""
    return next((ahead + 1 for ahead in range(at, most) if " JobState=" in lines[ahead]), at + 1)


def _job(record: str) -> Job | BadRecord:
    head = _HEAD.match(record)
    middles = list(_MIDDLE.finditer(record))
    if head and (len(middles) > 1 or _RECORD.search(record, head.end())):
        return BadRecord("two records run together, or a name imitates one")
    if not (head and middles):
        return BadRecord("this is not a whole record of jobcomp/filetxt")
    middle, tail = middles[0], _NO_TAIL
    _, *tails = record[middle.end() :].split(_TAIL_BEGINS)
    if tails:
        if not (found := _TAIL.fullmatch(tails[-1])):
            return BadRecord("the record's end is cut short")
        tail = found.groupdict("")
    job_id = head["id"]
    if tail["array"]:
        job_id = f"{tail['array']}_{tail['task']}"
    elif tail["het"]:
        job_id = f"{tail['het']}+{tail['offset']}"
    never_ran = middle["node_list"] in ("", "(null)")
    # Tres is only the request, but a job gets the GPUs that it asks for.
    gpus = ",".join(each for each in tail["tres"].split(",") if each.startswith("gres/gpu"))
    return Job(
        id=job_id,
        name=record[head.end() : middle.start()],
        user=head["user"],
        group=head["group"] or "",
        account=tail["account"],
        partition=middle["partition"],
        qos=tail["qos"],
        # A run that has ended is logged as pending when its job is back in the queue.
        state="REQUEUED" if middle["state"] == "PENDING" else middle["state"],
        exit_code=tail["exit_code"],
        submit=tail["submit"],
        eligible=tail["eligible"],
        start=middle["start"],
        end=middle["end"],
        limit_minutes=middle["limit"],
        cores=middle["cores"],
        nodes=middle["nodes"],
        node_list="None assigned" if never_ran else middle["node_list"],
        allocated=gpus,
        requested=tail["tres"],
    )
