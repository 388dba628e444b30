"""The table of what a centre takes. A new kind of record is one module, and one row here."""

from collections.abc import Iterator

from sqlalchemy import Connection

from apel.centre.kinds import accelerators, batch, cloud, cloud_summaries, storage
from apel.centre.kinds.base import RecordKind
from apel.messages.body import Body
from apel.messages.read import Message, unknown
from apel.settings.links import Publishing
from apel.unloader.writer import Outgoing

RECORD_KINDS: tuple[RecordKind, ...] = (
    batch.Jobs(),
    batch.Summaries(),
    batch.Counts(),
    cloud.Machines(),
    cloud_summaries.Summaries(),
    accelerators.Accelerators(),
    storage.Storage(),
)
BY_FAMILY = {family: kind for kind in RECORD_KINDS for family in kind.families}


def read(data: bytes, now: int) -> Message:
    """Read a message of any kind, or raise BadMessage."""
    body = Body(data)
    for kind in RECORD_KINDS:
        if message := kind.read(body, now):
            return message
    raise unknown(body)


def prune(conn: Connection, before: int, identities_before: int) -> None:
    """Apply `apel prune` to each kind's own tables."""
    for kind in RECORD_KINDS:
        kind.prune(conn, before, identities_before)


def pass_on(conn: Connection, options: Publishing, again: range | None) -> Iterator[Outgoing]:
    """What each kind has for the next centre, beside the usage that `apel send` adds up."""
    for kind in RECORD_KINDS:
        yield from kind.pass_on(conn, options, again)
