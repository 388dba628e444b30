"""The kinds of message, each with its header and its keys in the order written."""

from typing import NamedTuple

CAR_NAMESPACE = "http://eu-emi.eu/namespaces/2012/11/computerecord"


class Kind(NamedTuple):
    """One way to write records down."""

    name: str
    family: str  # kinds of one family replace each other's rows at an APEL centre
    header: str = ""  # CAR is XML, and has none
    keys: tuple[str, ...] = ()
    labelled: tuple[str, ...] = ()  # keys whose value is written {benchmark: number}


# The record field behind each key. A record holds year and month in one number.
FIELDS = {
    "Site": "site",
    "SubmitHost": "submit_host",
    "MachineName": "cluster",
    "Queue": "queue",
    "LocalJobId": "job",
    "LocalUserId": "user",
    "GlobalUserName": "dn",
    "FQAN": "fqan",
    "VO": "vo",
    "VOGroup": "vo_group",
    "VORole": "vo_role",
    "Infrastructure": "infrastructure",
    "InfrastructureType": "infrastructure",
    "InfrastructureDescription": "description",
    "ServiceLevelType": "benchmark",
    "ServiceLevel": "score",
    "NodeCount": "nodes",
    "Processors": "cores",
    "StartTime": "started",
    "EndTime": "ended",
    "EarliestEndTime": "first_end",
    "LatestEndTime": "last_end",
    "WallDuration": "wall_s",
    "CpuDuration": "cpu_s",
    "NormalisedWallDuration": "normalised_wall_s",
    "NormalisedCpuDuration": "normalised_cpu_s",
    "MemoryReal": "rss_kib",
    "MemoryVirtual": "vmem_kib",
    "NumberOfJobs": "jobs",
    "Month": "month",
    "Year": "year",
}

_JOB = (
    "Site", "SubmitHost", "MachineName", "Queue", "LocalJobId", "LocalUserId", "GlobalUserName",
    "FQAN", "VO", "VOGroup", "VORole", "WallDuration", "CpuDuration", "Processors", "NodeCount",
    "StartTime", "EndTime", "InfrastructureDescription", "InfrastructureType", "MemoryReal",
    "MemoryVirtual",
)  # fmt: skip
_WHO = ("Site", "Month", "Year", "GlobalUserName", "VO", "VOGroup", "VORole", "SubmitHost")
_USAGE = (
    "NodeCount", "Processors", "EarliestEndTime", "LatestEndTime", "WallDuration", "CpuDuration",
)  # fmt: skip
_LEVEL = ("ServiceLevel",)
_TYPE_AND_LEVEL = ("ServiceLevelType", "ServiceLevel")
_NORMALISED_USAGE = ("NormalisedWallDuration", "NormalisedCpuDuration")
_PLAIN = (*_WHO, "InfrastructureType", "InfrastructureDescription")
_NORMALISED = (
    *_WHO, "Infrastructure", "InfrastructureDescription", *_USAGE, *_NORMALISED_USAGE,
    "NumberOfJobs",
)  # fmt: skip

KINDS: dict[str, Kind] = {
    kind.name: kind
    for kind in (
        Kind("jobs-v0.3", "jobs", "APEL-individual-job-message: v0.3", _JOB + _TYPE_AND_LEVEL),
        Kind("jobs-v0.4", "jobs", "APEL-individual-job-message: v0.4", _JOB + _LEVEL, _LEVEL),
        Kind("car", "jobs"),
        Kind(
            "summaries-v0.2",
            "plain",
            "APEL-summary-job-message: v0.2",
            (*_PLAIN, *_TYPE_AND_LEVEL, *_USAGE, "NumberOfJobs"),
        ),
        Kind(
            "summaries-v0.4",
            "plain",
            "APEL-summary-job-message: v0.4",
            (*_PLAIN, *_LEVEL, *_USAGE, "NumberOfJobs"),
            _LEVEL,
        ),
        Kind("normalised-v0.3", "normalised-v0.3", "APEL-summary-job-message: v0.3", _NORMALISED),
        Kind(
            "normalised-v0.4",
            "normalised-v0.4",
            "APEL-normalised-summary-message: v0.4",
            _NORMALISED,
            _NORMALISED_USAGE,
        ),
        Kind(
            "sync",
            "sync",
            "APEL-sync-message: v0.1",
            ("Site", "SubmitHost", "NumberOfJobs", "Month", "Year"),
        ),
    )
}
