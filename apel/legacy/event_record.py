"""An event under the field names of APEL's EventRecord."""

from datetime import UTC, datetime

from apel.model.benchmarks import scaled_s
from apel.model.events import Event
from apel.policy.attribution import description


class EventRecord:
    def __init__(self, event: Event, site: str, machine: str, batch_type: str, mpi: bool) -> None:
        self._fields: dict[str, str | int | datetime | None] = {
            "Site": site,
            "JobName": event.job,
            "LocalUserID": event.identity.user,
            "LocalUserGroup": event.identity.group,
            "WallDuration": scaled_s(event.wall_ms, event.node.wall_factor),
            "CpuDuration": scaled_s(event.cpu_ms or 0, event.node.cpu_factor),
            "StartTime": datetime.fromtimestamp(event.started, UTC).replace(tzinfo=None),
            "StopTime": datetime.fromtimestamp(event.ended, UTC).replace(tzinfo=None),
            "Infrastructure": description(batch_type),
            "MachineName": machine,
            "Queue": event.identity.queue,
            "MemoryReal": event.rss_kib,
            "MemoryVirtual": event.vmem_kib,
            "Processors": event.cores if mpi else 0,
            "NodeCount": event.nodes if mpi else 0,
        }

    def get_field(self, name: str) -> str | int | datetime | None:
        """Raise KeyError for an unknown name. Times are in UTC and, as in APEL, have no zone."""
        return self._fields[name]

    def __repr__(self) -> str:
        return f"EventRecord({self._fields})"
