"""Compute Accounting Records (CAR), the XML form of individual jobs."""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

from lxml import etree

from apel.messages.kinds import CAR_NAMESPACE, FIELDS
from apel.messages.values import ABSENT, CONVERSIONS, Values, iso_time, shown
from apel.model.errors import BadMessage, BadRecord
from apel.model.times import time_text

HEAD = f'<?xml version="1.0" ?>\n<urf:UsageRecords xmlns:urf="{CAR_NAMESPACE}">\n'.encode()
TAIL = b"</urf:UsageRecords>\n"

_URF = f"{{{CAR_NAMESPACE}}}"
# Elements that are named as the keys of a text message.
_PLAIN = (
    "Site", "SubmitHost", "MachineName", "Queue", "LocalJobId", "LocalUserId", "GlobalUserName",
    "Processors", "NodeCount", "ServiceLevel", "WallDuration", "StartTime", "EndTime",
)  # fmt: skip
# Where each field is read, best first: a tag, or a tag and its variety.
_ELEMENTS: dict[str, tuple[str, ...]] = {
    **{FIELDS[tag]: (tag,) for tag in _PLAIN},
    "vo": ("Group",),
    "fqan": ("GroupAttribute FQAN",),
    "vo_group": ("GroupAttribute group", "GroupAttribute vo-group"),
    "vo_role": ("GroupAttribute role", "GroupAttribute vo-role"),
    "infrastructure": ("Infrastructure",),
    "description": ("Infrastructure",),
    "benchmark": ("ServiceLevel",),
    "cpu_s": ("CpuDuration all", "CpuDuration"),
}
_IN_ATTRIBUTE = {"infrastructure": "type", "description": "description", "benchmark": "type"}
_VARIETIES = {"GroupAttribute": "type", "CpuDuration": "usageType", "Memory": "type"}
_NAMES = {
    _URF + name: name for name in (*_PLAIN, *_VARIETIES, "Group", "Infrastructure", "UsageRecord")
}
_DURATION = re.compile(
    r"P(?:(\d{1,18})Y)?(?:(\d{1,18})M)?(?:(\d{1,18})W)?(?:(\d{1,18})D)?"
    r"T?(?:(\d{1,18})H)?(?:(\d{1,18})M)?(?:(\d{1,18}(?:[.,]\d*)?)S)?"
)
_UNITS_S = (31536000, 2628000, 604800, 86400, 3600, 60, 1)  # APEL's year and month
_UNITS_BYTES = {"B": 1, "KB": 2**10, "MB": 2**20, "GB": 2**30, "TB": 2**40, "PB": 2**50}

Element = etree._Element


def format_record(job: Values) -> bytes:
    record = etree.Element(_URF + "UsageRecord", nsmap={"urf": CAR_NAMESPACE})
    ended = time_text(job["ended"])
    identity = f"{job['cluster']} {job['job']} {ended}".strip()
    # The end time stands for the time of creation, so that one job always gives the same bytes.
    _add(record, "RecordIdentity", createTime=ended, recordId=identity)
    _put(_add(record, "JobIdentity"), "LocalJobId", job["job"])
    user = _add(record, "UserIdentity")
    _put(user, "GlobalUserName", job["dn"], type="opensslCompat")
    _put(user, "Group", job["vo"])
    _put(user, "GroupAttribute", job["fqan"], type="FQAN")
    _put(user, "GroupAttribute", job["vo_group"], type="vo-group")
    _put(user, "GroupAttribute", job["vo_role"], type="vo-role")
    if not job["fqan"]:
        # APEL writes the two names above, but reads only these.
        _put(user, "GroupAttribute", job["vo_group"], type="group")
        _put(user, "GroupAttribute", job["vo_role"], type="role")
    _put(user, "LocalUserId", job["user"])
    _put(record, "Status", "completed")
    _add(record, "Infrastructure", type=job["infrastructure"], description=job["description"])
    _put(record, "WallDuration", f"PT{job['wall_s']}S")
    _put(record, "CpuDuration", f"PT{job['cpu_s']}S", usageType="all")
    _put(record, "ServiceLevel", job["score"], type=job["benchmark"])
    _put(record, "Memory", job["rss_kib"], type="Physical", storageUnit="KB")
    _put(record, "Memory", job["vmem_kib"], type="Shared", storageUnit="KB")
    _put(record, "NodeCount", job["nodes"] or None)
    _put(record, "Processors", job["cores"] or None)
    _put(record, "EndTime", ended)
    _put(record, "StartTime", time_text(job["started"]))
    for tag in ("MachineName", "SubmitHost", "Queue", "Site"):
        _put(record, tag, job[FIELDS[tag]])
    return etree.tostring(record) + b"\n"


def _add(parent: Element, tag: str, **attributes: str | None) -> Element:
    qualified = {_URF + name: value for name, value in attributes.items() if value}
    return etree.SubElement(parent, _URF + tag, qualified)


def _put(parent: Element, tag: str, value: object, **attributes: str) -> None:
    if value not in ("", None):
        _add(parent, tag, **attributes).text = str(value)


def parse(root: Element) -> Iterator[Values]:
    records = list(root.iter(_URF + "UsageRecord"))
    if not records:
        raise BadMessage("the XML holds no UsageRecord")
    return map(_values, records)


def _values(record: Element) -> Values:
    # The first of each element counts. It is found by its tag, or by its tag and variety.
    found: dict[str, Element] = {}
    for element in record.iterdescendants():
        if name := _NAMES.get(element.tag):
            found.setdefault(name, element)
            if name in _VARIETIES:
                found.setdefault(f"{name} {_attribute(element, _VARIETIES[name])}", element)
    if "UsageRecord" in found:
        raise BadRecord("it holds another UsageRecord")
    values = ABSENT.copy()
    for field, names, attribute, convert in _READINGS:
        for name in names:
            if name in found:
                text = _attribute(found[name], attribute) if attribute else found[name].text or ""
                try:
                    values[field] = convert(text.strip())
                except ValueError as error:
                    raise BadRecord(f"{name} {error}") from None
                break
    values["rss_kib"] = _kib(found.get("Memory Physical"))
    values["vmem_kib"] = _kib(found.get("Memory Shared"))
    return values


def _attribute(element: Element, name: str) -> str:
    return element.get(_URF + name) or element.get(name) or ""


def _seconds(text: str) -> int:
    found = _DURATION.fullmatch(text)
    if not found or not found.lastindex:
        raise ValueError(f"is not an ISO 8601 duration: {shown(text)}")
    parts = zip(found.groups(), _UNITS_S, strict=True)
    return sum(round(Decimal(part.replace(",", "."))) * unit_s for part, unit_s in parts if part)


def _kib(memory: Element | None) -> int | None:
    """APEL never reads memory, so a figure that makes no sense must not cost the message."""
    if memory is None:
        return None
    text = (memory.text or "").strip()
    unit = _UNITS_BYTES.get(_attribute(memory, "storageUnit"))
    if not (unit and text.isdecimal() and len(text) < 20):
        return None
    return int(text) * unit // 1024


_CONVERSIONS: dict[str, Callable[[str], Any]] = CONVERSIONS | {
    "wall_s": _seconds,
    "cpu_s": _seconds,
    "started": iso_time,
    "ended": iso_time,
}
_READINGS = [
    (field, names, _IN_ATTRIBUTE.get(field), _CONVERSIONS[field])
    for field, names in _ELEMENTS.items()
]
