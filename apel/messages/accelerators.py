"""Accelerator records, in the JSON that cASO writes."""

import json
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from apel.messages import cloud_fields as fields
from apel.messages.body import Body
from apel.messages.cloud_fields import benchmark, decimal, text, whole
from apel.messages.kinds import Kind
from apel.messages.read import Message
from apel.messages.values import shown
from apel.model.errors import BadMessage, BadRecord
from apel.model.text import storable

ACCELERATORS = Kind(name="accelerators", family="accelerators")
TYPE = "APEL-accelerator-message"
CLOUD = "cloud"  # as against `job`
_MOST_A_MESSAGE = 1000  # that a sender may write


class Accelerator(NamedTuple):
    """The devices of one model that a VM or a job had, for a month so far."""

    site: str
    month: int
    used_by: str
    holder: str  # the VM's or the job's id
    type: str
    model: str
    service: str
    cloud_type: str
    dn: str
    fqan: str
    vo: str
    vo_group: str
    vo_role: str
    devices: float
    cores: int | None
    benchmark: str
    score: float | None
    available_s: int  # neither is multiplied by the devices
    active_s: int | None


def _whole(given: str) -> int | None:
    """JSON does not tell 3600 from 3600.0."""
    before, _, fraction = given.partition(".")
    return whole(before if before and fraction.isdecimal() else given)


_KEYS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "SiteName": ("site", text),
    "MeasurementMonth": ("month", _whole),
    "MeasurementYear": ("year", _whole),
    "AssociatedRecordType": ("used_by", lambda given: text(given.lower())),
    "AssociatedRecord": ("holder", text),
    "Type": ("type", text),
    "Model": ("model", text),
    "CloudComputeService": ("service", text),
    "CloudType": ("cloud_type", text),
    "GlobalUserName": ("dn", text),
    "FQAN": ("fqan", text),
    "Count": ("devices", decimal),
    "Cores": ("cores", _whole),
    "BenchmarkType": ("benchmark", benchmark),
    "Benchmark": ("score", decimal),
    "AvailableDuration": ("available_s", _whole),
    "ActiveDuration": ("active_s", _whole),
}
_REQUIRED = (
    "SiteName", "AssociatedRecordType", "AssociatedRecord", "Type", "Count", "AvailableDuration",
)  # fmt: skip


def read(body: Body, now: int) -> Message | None:
    """None if the message is not JSON."""
    if not body.data.startswith(b"{"):
        return None
    try:
        # Numbers stay text, and are held to the same limits as in any other message.
        message = json.loads(body.text, parse_int=str, parse_float=str, parse_constant=str)
    except (ValueError, RecursionError) as error:
        raise BadMessage(f"the JSON is not well formed: {str(error)[:200]!r}") from None
    kind, records = message.get("Type"), message.get("UsageRecords")
    if not (isinstance(kind, str) and kind.lower() == TYPE.lower()):
        named = shown(kind) if isinstance(kind, str) else "missing"
        raise BadMessage(f"the JSON's Type is {named}, and only {TYPE} is read")
    if not isinstance(records, list):
        raise BadMessage("the JSON has no list of UsageRecords")
    return Message(ACCELERATORS, fields.every(records, partial(_record, now=now)))


def _record(given: Any, now: int) -> Accelerator:
    """The format is still growing, so an unknown key is passed over."""
    if not isinstance(given, dict):
        raise BadRecord("it is not a JSON object")
    by_key = {key.lower(): value for key, value in given.items() if value is not None}
    values: dict[str, Any] = {}
    for key, (field, convert) in _KEYS.items():
        if not isinstance(value := by_key.get(key.lower(), ""), str):
            raise BadRecord(f"{key} is neither text nor a number")
        try:
            values[field] = convert(storable(value.strip()))
        except ValueError as error:
            raise BadRecord(f"{key} {error}") from None
        if key in _REQUIRED and values[field] in ("", None):
            raise BadRecord(f"{key} is missing")
    if min(values["available_s"], values["active_s"] or 0) < 0:
        raise BadRecord("AvailableDuration or ActiveDuration is negative")
    values["month"] = fields.month_from(values.pop("year"), values["month"], now)
    values |= fields.vo_of(values["fqan"])
    return Accelerator(**values)


def write(records: Iterable[Accelerator], per_message: int) -> Iterator[tuple[int, bytes, int]]:
    """Give each body with its first month and its number of records."""
    head = f'{{"Type": "{TYPE}", "Version": "0.1", "UsageRecords": [\n'.encode()
    most = min(per_message, _MOST_A_MESSAGE)
    return fields.packed(map(_piece, records), head, b"\n]}\n", most, between=b",\n")


def _piece(record: Accelerator) -> tuple[int, bytes]:
    values = record._asdict() | {"year": record.month // 100, "month": record.month % 100}
    pairs = ((key, fields.sent(field, values[field])) for key, (field, _) in _KEYS.items())
    given = {key: value for key, value in pairs if value is not None}
    return record.month, json.dumps({"FQAN": "None"} | given).encode()
