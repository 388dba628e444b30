"""Storage Accounting Records (StAR), as dCache, DPM, EOS and cASO write them."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from apel.messages import cloud_fields as fields
from apel.messages.body import Body
from apel.messages.cloud_fields import moment, text, whole
from apel.messages.kinds import Kind
from apel.messages.read import Message
from apel.messages.rules import INT32
from apel.messages.values import Values
from apel.model.errors import BadMessage, BadRecord
from apel.model.times import DAY_S, month_of, time_text

if TYPE_CHECKING:
    from lxml.etree import _Element

STAR = Kind(name="star", family="storage")
NAMESPACE = "http://eu-emi.eu/namespaces/2011/02/storagerecord"
NO_SITE = "None"  # StAR does not demand a site
MOST_ATTRIBUTES = 20

_SR = f"{{{NAMESPACE}}}"
_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)


class Holding(NamedTuple):
    """What somebody had in one place over a period. Sizes are a level, and never a total."""

    site: str
    record_id: str
    created: int
    system: str
    share: str
    media: str
    storage_class: str
    path: str
    user: str
    group: str
    dn: str
    vo: str
    vo_group: str
    vo_role: str
    attributes: str  # the other group attributes as JSON, or ""
    started: int
    ended: int
    files: int | None
    used_bytes: int
    logical_bytes: int | None
    allocated_bytes: int | None
    reserved: bool  # `used_bytes` is only the reservation, and `logical_bytes` what is in it

    @property
    def volume(self) -> str:
        """cASO tells a user's volumes apart by nothing but the record's id, which never changes."""
        described = self.share or self.media or self.storage_class or self.path
        bare = not described and self.files is None and self.logical_bytes is None
        return self.record_id.lower() if bare and _UUID.fullmatch(self.record_id) else ""

    @property
    def month(self) -> int:
        """That of its period's last second."""
        return month_of((self.ended - 1) // DAY_S)


_size = partial(whole, most=2**63 - 1)

# The field of each element or attribute, and how it is read. APEL's columns have these names.
KEYS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "RecordId": ("record_id", text),
    "CreateTime": ("created", moment),
    "StorageSystem": ("system", text),
    "Site": ("site", text),
    "StorageShare": ("share", text),
    "StorageMedia": ("media", text),
    "StorageClass": ("storage_class", text),
    "FileCount": ("files", _size),
    "DirectoryPath": ("path", text),
    "LocalUser": ("user", text),
    "LocalGroup": ("group", text),
    "UserIdentity": ("dn", text),
    "Group": ("vo", text),
    "SubGroup": ("vo_group", text),
    "Role": ("vo_role", text),
    "StartTime": ("started", moment),
    "EndTime": ("ended", moment),
    "ResourceCapacityUsed": ("used_bytes", _size),
    "LogicalCapacityUsed": ("logical_bytes", _size),
    "ResourceCapacityAllocated": ("allocated_bytes", _size),
}
_REQUIRED = (
    "RecordId", "CreateTime", "StorageSystem", "StartTime", "EndTime", "ResourceCapacityUsed",
)  # fmt: skip
_TAGS = {_SR + key: key for key in KEYS} | {_SR + "User": "UserIdentity"}  # as DPM has it
_OF_SUBJECT = ("LocalUser", "LocalGroup", "UserIdentity", "Group")
_GROUP_ATTRIBUTES = {"subgroup": "SubGroup", "role": "Role"}


def read(body: Body, now: int) -> Message | None:
    """None if the message is of another kind."""
    if body.namespace != NAMESPACE:
        return None
    if not (found := list(body.xml.iter(_SR + "StorageUsageRecord"))):
        raise BadMessage("the storage message holds no StorageUsageRecord")
    return Message(STAR, fields.every(found, partial(_record, now=now)))


def _record(record: "_Element", now: int) -> Holding:
    """The first of each element counts, at any depth."""
    texts: dict[str, str] = {}
    others: dict[str, str] = {}
    site_in_subject = False
    for element in record.iterdescendants():
        content = (element.text or "").strip()
        if key := _TAGS.get(element.tag):
            texts.setdefault(key, content)
            site_in_subject |= key == "Site" and element.getparent() is not record
        elif element.tag == _SR + "RecordIdentity":
            texts.setdefault("RecordId", _attribute(element, "recordId"))
            texts.setdefault("CreateTime", _attribute(element, "createTime"))
        elif element.tag == _SR + "GroupAttribute":
            kind = _attribute(element, "attributeType")
            if key := _GROUP_ATTRIBUTES.get(kind.lower()):
                texts.setdefault(key, content)
            else:
                others.setdefault(kind, content)
        elif element.tag == record.tag:
            raise BadRecord("it holds another StorageUsageRecord")
    return holding_of(texts, others, now, site_in_subject)


def _attribute(element: "_Element", name: str) -> str:
    return (element.get(_SR + name) or element.get(name) or "").strip()


def holding_of(
    texts: dict[str, str], attributes: dict[str, str], now: int, site_in_subject: bool = False
) -> Holding:
    """Of the texts of KEYS, and the other group attributes. Raises BadRecord."""
    values: Values = {}
    key = "GroupAttribute"
    try:
        if len(attributes) > MOST_ATTRIBUTES:
            raise ValueError(f"is given over {MOST_ATTRIBUTES} times")
        others = {kind: value for kind, value in attributes.items() if text(kind) and text(value)}
        for key, (field, convert) in KEYS.items():
            values[field] = convert(texts.get(key, ""))
            if key in _REQUIRED and values[field] in ("", None):
                raise ValueError("is missing")
    except ValueError as error:
        raise BadRecord(f"{key} {error}") from None
    fields.check_past(now, StartTime=values["started"], EndTime=values["ended"])
    fields.check_past(now, createTime=values["created"])
    values["site"] = values["site"] or NO_SITE
    # Only DPM and EOS put the site there, and EOS gives three equal sizes.
    used, logical = values["used_bytes"], values["logical_bytes"]
    reserved = used == values["allocated_bytes"] and logical not in (None, used)
    return Holding(
        **values,
        attributes=json.dumps(others, sort_keys=True) if others else "",
        reserved=reserved and (site_in_subject or used == 0),
    )


def write(records: Iterable[Holding], per_message: int) -> Iterator[tuple[int, bytes, int]]:
    """Give each body with its first month and its number of records."""
    head = f'<?xml version="1.0" ?>\n<sr:StorageUsageRecords xmlns:sr="{NAMESPACE}">\n'.encode()
    return fields.packed(map(_piece, records), head, b"</sr:StorageUsageRecords>\n", per_message)


def _piece(holding: Holding) -> tuple[int, bytes]:
    from lxml import etree

    def add(parent: "_Element", tag: str, value: object = None, **named: str) -> "_Element":
        element = etree.SubElement(parent, _SR + tag, {_SR + k: v for k, v in named.items()})
        element.text = None if value is None else str(value)
        return element

    values = {
        key: (time_text if convert is moment else partial(fields.sent, field))(
            getattr(holding, field)
        )
        for key, (field, convert) in KEYS.items()
    }
    if abs(holding.files or 0) > INT32:  # APEL would refuse the whole message
        values["FileCount"] = None
    if holding.site == NO_SITE:
        values["Site"] = None
    record = etree.Element(_SR + "StorageUsageRecord", nsmap={"sr": NAMESPACE})
    identity = {"createTime": values.pop("CreateTime"), "recordId": values.pop("RecordId")}
    add(record, "RecordIdentity", **{name: str(value) for name, value in identity.items()})
    attributes = json.loads(holding.attributes or "{}")
    attributes = {fields.sent("", kind): fields.sent("", each) for kind, each in attributes.items()}
    attributes |= {kind: values.pop(key) for kind, key in _GROUP_ATTRIBUTES.items()}
    subject = etree.Element(_SR + "SubjectIdentity", nsmap={"sr": NAMESPACE})
    for key, value in values.items():
        if key == "StartTime":
            record.append(subject)
        # A centre like this one knows a reservation by where its site stands.
        inside = key in _OF_SUBJECT or (key == "Site" and holding.reserved)
        if value is not None:
            add(subject if inside else record, key, value)
    for kind, value in attributes.items():
        if value is not None:
            add(subject, "GroupAttribute", value, attributeType=kind)
    return holding.month, etree.tostring(record) + b"\n"
