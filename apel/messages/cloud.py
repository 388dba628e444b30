"""Cloud records and cloud summaries, in APEL's text syntax.

Missing text is "". Times are Unix seconds, and a month is a number such as 202603.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from operator import itemgetter
from typing import Any, NamedTuple

from apel.messages import cloud_fields as fields
from apel.messages.body import Body
from apel.messages.cloud_fields import benchmark, decimal, moment, text, whole
from apel.messages.kinds import Kind
from apel.messages.read import Message
from apel.messages.rules import INT32
from apel.messages.values import Values, shown
from apel.model.cloud_meter import COUNTERS
from apel.model.errors import BadMessage, BadRecord
from apel.model.times import DAY_S, month_of

COMPLETED = "completed"
MOST_VM_YEARS = 100_000  # in one message; each month of each VM is a row


class Report(NamedTuple):
    """One VM as it was measured once. Its durations and traffic count from its start."""

    site: str
    uuid: str
    service: str
    name: str
    user: str
    group: str
    dn: str
    fqan: str
    vo: str
    vo_group: str
    vo_role: str
    status: str
    created: int | None
    started: int | None
    ended: int | None
    suspended_s: int | None
    wall_s: int | None
    cpu_s: int | None
    cores: float | None
    network_type: str
    inbound_gb: int | None
    outbound_gb: int | None
    public_ips: int | None
    memory_mb: int | None
    disk_gb: int | None
    benchmark: str
    score: float | None
    storage_record: str
    image: str
    cloud_type: str

    @property
    def measured(self) -> int:
        """When its figures held. If it does not say, this is -1 less its age, and so negative."""
        age = max(self.wall_s or 0, 0) + max(self.suspended_s or 0, 0)
        by_age = self.started and self.started + age
        if self.status.lower() == COMPLETED:
            # It may have been written long after the end.
            return self.ended or by_age or self.created or -1 - age
        return self.created or by_age or self.ended or -1 - age


class CloudSummary(NamedTuple):
    """One month's usage by VMs that are alike."""

    site: str
    service: str
    month: int
    dn: str
    vo: str
    vo_group: str
    vo_role: str
    status: str
    image: str
    cores: float | None
    benchmark: str
    score: float | None
    cloud_type: str
    first_start: int | None
    last_start: int | None
    wall_s: int | None
    cpu_s: int | None
    inbound_gb: int | None
    outbound_gb: int | None
    memory_mb: int | None
    disk_gb: int | None
    vms: int

    @property
    def key(self) -> tuple[Any, ...]:
        """What an APEL centre replaces it by, within its site and month."""
        texts = self.service, self.dn, self.vo, self.vo_group, self.vo_role, self.status, self.image
        numbers = float(self.cores or 0), float(self.score or 0)
        return *map(str.lower, texts), self.benchmark.lower(), *numbers


_count = partial(whole, most=INT32)

# Each key's field, and how it is read.
KEYS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "SiteName": ("site", text),
    "VMUUID": ("uuid", text),
    "CloudComputeService": ("service", text),
    "MachineName": ("name", text),
    "Month": ("month", whole),
    "Year": ("year", whole),
    "LocalUserId": ("user", text),
    "LocalGroupId": ("group", text),
    "GlobalUserName": ("dn", text),
    "FQAN": ("fqan", text),
    "VO": ("vo", text),
    "VOGroup": ("vo_group", text),
    "VORole": ("vo_role", text),
    "Status": ("status", text),
    "RecordCreateTime": ("created", moment),
    "StartTime": ("started", moment),
    "EndTime": ("ended", moment),
    "EarliestStartTime": ("first_start", moment),
    "LatestStartTime": ("last_start", moment),
    "SuspendDuration": ("suspended_s", whole),
    "WallDuration": ("wall_s", whole),
    "CpuDuration": ("cpu_s", whole),
    "CpuCount": ("cores", decimal),
    "NetworkType": ("network_type", text),
    "NetworkInbound": ("inbound_gb", whole),
    "NetworkOutbound": ("outbound_gb", whole),
    "PublicIPCount": ("public_ips", _count),
    "Memory": ("memory_mb", whole),
    "Disk": ("disk_gb", whole),
    "BenchmarkType": ("benchmark", benchmark),
    "Benchmark": ("score", decimal),
    "StorageRecordId": ("storage_record", text),
    "ImageId": ("image", text),
    "CloudType": ("cloud_type", text),
    "NumberOfVMs": ("vms", _count),
}
REPORTS = Kind(
    name="cloud",
    family="cloud",
    header="APEL-cloud-message: v0.4",
    keys=tuple(key for key, (field, _) in KEYS.items() if field in Report._fields),
)
SUMMARIES = Kind(
    name="cloud-summaries",
    family="cloud-summaries",
    header="APEL-cloud-summary-message: v0.4",
    keys=tuple(key for key, (field, _) in KEYS.items() if field in (*CloudSummary._fields, "year")),
)

_HEADER = re.compile(r"[^:\r\n]*:[^:\r\n]*(?:[\r\n]|\Z)")
_IGNORED = ("updatetime", "measurementtime", "measurementmonth", "measurementyear")
_COUNTERS = itemgetter(*COUNTERS)
_MOST_COUNTED = 10**12  # or a month of restarts could overflow its sum
_MOST_REMEMBERED = 2_000_000  # characters of lines that have been read
_ABSENT: Values = {field: convert("") for field, convert in KEYS.values()}
_REPORT, _SUMMARY = itemgetter(*Report._fields), itemgetter(*CloudSummary._fields)


def read(kind: Kind, body: Body, now: int) -> Message | None:
    """None if the message is of another kind. Every version is read alike, as APEL does."""
    if body.header[0] != kind.header.partition(":")[0].lower():
        return None
    if not (header := _HEADER.match(body.text)):  # or its records could pass for its version
        raise BadMessage(f"the header is not on a line of its own: {shown(body.text)}")
    found = _parse(kind, body.text[header.end() :])
    if kind is SUMMARIES:
        return Message(kind, fields.every(found, partial(summary_of, now=now)))
    reports = fields.every(found, partial(report_of, now=now))
    lives_s = sum(
        max(each.wall_s or 0, each.measured - (each.started or each.measured)) for each in reports
    )
    if lives_s > MOST_VM_YEARS * 365 * DAY_S:
        raise BadMessage(f"the message's VMs have run for over {MOST_VM_YEARS:,} years in all")
    return Message(kind, reports)


def report_of(given: Values, now: int) -> Report:
    """Of the fields that were given. Raises BadRecord."""
    values = _ABSENT | given
    if not (values["site"] and values["uuid"]):
        raise BadRecord("SiteName or VMUUID is missing")
    if values["fqan"]:
        values |= fields.vo_of(values["fqan"])
    report = Report._make(_REPORT(values))
    measured = abs(report.measured)
    if max(measured, report.started or 0, report.ended or 0, report.created or 0) > now:
        times = {"StartTime": report.started, "EndTime": report.ended}
        times |= {"RecordCreateTime": report.created, "StartTime plus WallDuration": measured}
        fields.check_past(now, **times)
    if max(filter(None, _COUNTERS(values)), default=0) > _MOST_COUNTED:
        raise BadRecord(f"a duration or the traffic is over {_MOST_COUNTED}")
    return report


def summary_of(given: Values, now: int) -> CloudSummary:
    """Of the fields that were given. Raises BadRecord."""
    values = _ABSENT | given
    if not values["site"]:
        raise BadRecord("SiteName is missing")
    if values["vms"] is None or values["vms"] < 0:
        raise BadRecord("NumberOfVMs is missing or negative")
    values["month"] = fields.month_from(values["year"], values["month"], now)
    summary = CloudSummary._make(_SUMMARY(values))
    fields.check_past(
        now, EarliestStartTime=summary.first_start, LatestStartTime=summary.last_start
    )
    return summary


def _parse(kind: Kind, records: str) -> Iterator[Values]:
    meaning = _lines(kind).__getitem__
    for record in records.split("%%"):
        if lines := record.strip().splitlines():
            values = dict(pairs := list(map(meaning, lines)))
            # The last of a repeated key wins, which must not swallow a whole record.
            if len(values) < len(pairs) and sum(field == "site" for field, _ in pairs) > 1:
                raise BadRecord("SiteName is given twice; a %% line is missing")
            yield values


class _Lines(dict[str, tuple[str, Any]]):
    """The field and value of each line. Most lines repeat from VM to VM or from run to run."""

    def __init__(self, kind: Kind) -> None:
        self._characters = 0
        self._readers = {key.lower(): KEYS[key] for key in kind.keys}
        self._readers |= dict.fromkeys(_IGNORED, ("", str))

    def __missing__(self, line: str) -> tuple[str, Any]:
        key, colon, given = line.partition(":")
        if not (colon and (reader := self._readers.get(key.strip().lower()))):
            if not line.strip():
                return "", None
            raise BadRecord(
                f"the key {shown(key)} is unknown" if colon else f"{shown(line)} is not Key: value"
            )
        self._characters += len(line)
        if self._characters > _MOST_REMEMBERED:
            self.clear()
            self._characters = len(line)
        try:
            meaning = self[line] = reader[0], reader[1](given.strip())
        except ValueError as error:
            raise BadRecord(f"{key.strip()} {error}") from None
        return meaning


_lines = cache(_Lines)


def write(
    kind: Kind, records: Iterable[Report | CloudSummary], per_message: int
) -> Iterator[tuple[int, bytes, int]]:
    """Give each body with its first month and its number of records."""
    pieces = (_piece(kind, record) for record in records)
    return fields.packed(pieces, f"{kind.header}\n".encode(), b"", per_message)


def _piece(kind: Kind, record: Report | CloudSummary) -> tuple[int, bytes]:
    values = record._asdict()
    if isinstance(record, Report):
        month = month_of(max(record.measured, 0) // DAY_S)
        values |= dict.fromkeys(fields.vo_of(record.fqan) if record.fqan else ())
    else:
        month = record.month
        values["year"], values["month"] = divmod(month, 100)
        values["cores"], values["score"] = record.cores or 0, record.score or 0  # APEL needs both
    if values["cores"] and values["cores"] == int(values["cores"]):
        values["cores"] = int(values["cores"])  # as APEL's own unloader writes it
    pairs = ((key, fields.sent(KEYS[key][0], values[KEYS[key][0]])) for key in kind.keys)
    lines = "".join(f"{key}: {value}\n" for key, value in pairs if value is not None)
    return month, f"{lines}%%\n".encode()
