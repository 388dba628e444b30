"""Read a message of any kind into checked records."""

import codecs
from typing import NamedTuple

from apel.messages import text
from apel.messages.kinds import KINDS, Kind
from apel.messages.records import Record
from apel.messages.rules import check
from apel.messages.values import assemble
from apel.model.errors import BadMessage, BadRecord

MAX_MESSAGE_BYTES = 16 * 2**20


class Message(NamedTuple):
    kind: Kind
    records: list[Record]


def read(body: bytes, now: int) -> Message:
    """One bad record refuses the whole message, as at an APEL centre."""
    if len(body) > MAX_MESSAGE_BYTES:
        raise BadMessage(f"the message is over the limit of {MAX_MESSAGE_BYTES >> 20} MiB")
    body = body.removeprefix(codecs.BOM_UTF8).lstrip()
    if not body:
        raise BadMessage("the message is empty")
    if body.startswith(b"<"):
        from apel.messages import car

        kind, found = KINDS["car"], car.parse(body)
    else:
        kind, found = text.parse(body)
    records: list[Record] = []
    try:
        for values in found:
            record = assemble(kind, values)
            check(kind, record, now)
            records.append(record)
    except BadRecord as error:
        raise BadMessage(f"record {len(records) + 1}: {error}") from None
    return Message(kind, records)
