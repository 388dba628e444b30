"""Events and BLAH lines under the field names of APEL's records."""

from datetime import UTC, datetime

from apel.model.benchmarks import scaled_s
from apel.model.events import Event, Submission
from apel.model.fqan import membership
from apel.model.times import DAY_S
from apel.policy.attribution import description


class _Record:
    _fields: dict[str, str | int | datetime | None]

    def get_field(self, name: str) -> str | int | datetime | None:
        """Raise KeyError for an unknown name. Times are in UTC and, as in APEL, have no zone."""
        return self._fields[name]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._fields})"


class EventRecord(_Record):
    """A batch system's record of a job."""

    def __init__(self, event: Event, site: str, machine: str, batch_type: str, mpi: bool) -> None:
        self._fields = {
            "Site": site,
            "JobName": event.job,
            "LocalUserID": event.identity.user,
            "LocalUserGroup": event.identity.group,
            "WallDuration": scaled_s(event.wall_ms, event.node.wall_factor),
            "CpuDuration": scaled_s(event.cpu_ms or 0, event.node.cpu_factor),
            "StartTime": _naive(event.started),
            "StopTime": _naive(event.ended),
            "Infrastructure": description(batch_type),
            "MachineName": machine,
            "Queue": event.identity.queue,
            "MemoryReal": event.rss_kib,
            "MemoryVirtual": event.vmem_kib,
            "Processors": event.cores if mpi else 0,
            "NodeCount": event.nodes if mpi else 0,
        }


class BlahdRecord(_Record):
    """Who submitted a job. Of several FQANs, the first is given."""

    def __init__(self, line: Submission, site: str, global_id: str) -> None:
        fqan = line.fqan.partition(";")[0]
        vo, group, role = membership(fqan)
        self._fields = {
            "TimeStamp": _naive(line.time),
            "GlobalUserName": line.dn,
            "FQAN": fqan,
            "VO": vo,
            "VOGroup": group,
            "VORole": role,
            "CE": line.ce_id,
            "GlobalJobId": global_id,
            "LrmsId": line.job,
            "Site": site,
            "ValidFrom": _naive(line.time - DAY_S),
            "ValidUntil": _naive(line.time + 28 * DAY_S),
            "Processed": 0,
        }


def _naive(seconds: int) -> datetime:
    return datetime.fromtimestamp(seconds, UTC).replace(tzinfo=None)
