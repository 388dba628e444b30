"""Read a message of jobs, summaries or counts into checked records."""

from typing import Any, NamedTuple

from apel.messages import text
from apel.messages.body import Body
from apel.messages.kinds import CAR_NAMESPACE, KINDS, Kind
from apel.messages.records import Record
from apel.messages.rules import check
from apel.messages.values import assemble, shown
from apel.model.errors import BadMessage, BadRecord

_BY_HEADER = {kind.header.lower(): kind for kind in KINDS.values() if kind.header}
# APEL takes any other version of these two for the older form.
_ANY_VERSION = {"apel-individual-job-message": "jobs-v0.3", "apel-sync-message": "sync"}
_OTHER_XML = {
    "aggregatedcomputerecord": "aggregated usage records (AUR) are not read; send summaries",
}


class Message(NamedTuple):
    """Checked records of one kind. Each has a `site`."""

    kind: Kind
    records: list[Any]


def read(data: bytes, now: int) -> Message:
    """Raises BadMessage for anything but a good message about batch jobs."""
    body = Body(data)
    if not (kind := kind_of(body)):
        raise unknown(body)
    return read_as(kind, body, now)


def kind_of(body: Body) -> Kind | None:
    """Which of KINDS the message says that it is."""
    if body.is_xml:
        return KINDS["car"] if body.namespace == CAR_NAMESPACE else None
    name, version = body.header
    if kind := _BY_HEADER.get(f"{name}: {version}"):
        return kind
    return KINDS[_ANY_VERSION[name]] if name in _ANY_VERSION and version.isprintable() else None


def unknown(body: Body) -> BadMessage:
    """The refusal of a message that no kind takes for its own."""
    if body.is_xml:
        name = body.namespace.rpartition("/")[2]
        return BadMessage(_OTHER_XML.get(name, f"the XML is not CAR: {shown(body.xml.tag)}"))
    first = body.text.partition("\n")[0]
    return BadMessage(f"the first line is not a known APEL header: {shown(first)}")


def read_as(kind: Kind, body: Body, now: int) -> Message:
    """One bad record refuses the whole message, as at an APEL centre."""
    if body.is_xml:
        from apel.messages import car

        found = car.parse(body.xml)
    else:
        found = text.parse(kind, body.text.partition("\n")[2])
    records: list[Record] = []
    try:
        for values in found:
            record = assemble(kind, values)
            check(kind, record, now)
            records.append(record)
    except BadRecord as error:
        raise BadMessage(f"record {len(records) + 1}: {error}") from None
    return Message(kind, records)
