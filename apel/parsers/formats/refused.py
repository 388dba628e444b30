"""Files that a batch system writes beside its accounting log, and that would count jobs wrongly."""

import re
from typing import ClassVar

from apel.model.errors import ConfigError
from apel.parsers.base import Parser

_GRID_ENGINE = "read $SGE_ROOT/$SGE_CELL/common/accounting (accounting.jsonl in version 9)"
_PBS = "read the daily files in the server's $PBS_HOME/server_priv/accounting"


class _Refused(Parser):
    reason: ClassVar[str]

    @classmethod
    def refuse(cls, head: str) -> None:
        raise ConfigError(cls.reason)


class Reporting(_Refused):
    type = "gridengine"
    signature = re.compile(r'(?m)^\d{9,16}:[a-z_]+:|^\{"time": ?\d+, ?"type":')
    reason = (
        "this is Grid Engine's reporting file, which splits long jobs at midnight; "
        "read `accounting` or `accounting.jsonl` beside it"
    )


class Qacct(_Refused):
    type = "gridengine"
    signature = re.compile(r"(?m)^[ \t]*+qname +\S++[ \t]*+\n[ \t]*+hostname +\S")
    reason = (
        "this is the output of `qacct -j`, which has local times and can hide parallel tasks; "
        f"{_GRID_ENGINE}, or the file that was given to `qacct -f`"
    )


class QacctTotals(_Refused):
    type = "gridengine"
    signature = re.compile(r"(?m)^[A-Z ]*WALLCLOCK ++UTIME ++STIME ++CPU ")
    reason = f"these are the totals of `qacct`, with no single jobs; {_GRID_ENGINE}"


class QstatJson(_Refused):
    type = "pbs"
    signature = re.compile(r'"pbs_(?:version|server)"\s*+:|"Job_Owner"\s*+:')
    reason = f"this is the JSON of `qstat`, which lacks lost runs and exact end times; {_PBS}"


class QstatText(_Refused):
    type = "pbs"
    signature = re.compile(
        r"(?m)^Job Id: ?\S++\s++Job_Name = |<Job>\s*+<Job_Id>"
        r"|^Job (?:id|ID) ++(?:Name ++User|Username ++Queue) "
    )
    reason = f"this is the output of `qstat`, which lacks lost runs and exact end times; {_PBS}"


class ServerLog(_Refused):
    type = "pbs"
    signature = re.compile(
        r"(?m)^\d\d/\d\d/\d{4} [\d:.]++;[\da-f]{2,4};[^;\n]++;(?:Svr|Job|Req|n/a);"
    )
    reason = f"this is the log of a PBS daemon, and no accounting log; {_PBS}"


class LsfText(_Refused):
    type = "lsf"
    signature = re.compile(r"(?m)^Job <[\d\[\]]++>, (?:Job Name|User) <")
    reason = (
        "this is the output of `bacct`, `bhist` or `bjobs`; "
        "read $LSB_SHAREDIR/CLUSTER/logdir/lsb.acct and its numbered archives"
    )


class UserLog(_Refused):
    type = "htcondor"
    signature = re.compile(r"(?m)^\d{3} \(\d++\.\d++\.\d++\) [-\d/]++[ T]\d\d:")
    reason = (
        "this is an HTCondor event log, which has no job ads; "
        "read the file that `condor_config_val HISTORY` names, or `condor_history -long`"
    )


class Database(_Refused):
    type = "arc"
    signature = re.compile(r"\ASQLite format 3")
    reason = (
        "this is an SQLite database; if it is ARC's, give it a source of its own with `type = arc`"
    )


REFUSED: tuple[type[Parser], ...] = (
    Reporting, Qacct, QacctTotals, QstatJson, QstatText, ServerLog, LsfText, UserLog, Database,
)  # fmt: skip
