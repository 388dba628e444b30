"""Put records into the outbox as messages."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlalchemy import Connection

from apel.db import outbox
from apel.messages.kinds import Kind
from apel.messages.records import Record
from apel.messages.write import check, write
from apel.model.errors import BadRecord
from apel.settings.links import Publishing
from apel.unloader.held import Held


class Outgoing(NamedTuple):
    """A message that is ready for the outbox."""

    kind: str
    month: int  # the earliest that it is about; pruning goes by it
    body: bytes
    records: int


@dataclass(slots=True)
class Writer:
    """One run's way into the outbox, with what it held back."""

    conn: Connection
    options: Publishing
    now: int = field(default_factory=lambda: int(time.time()))
    revision: int = 0  # of the last message
    queued: list[int] = field(default_factory=list)  # the ids of the messages
    held: Held = field(default_factory=Held)

    def accepts(self, kind: Kind, record: Record, month: int, what: str, jobs: int) -> bool:
        """A record that a centre would refuse would take its whole message with it."""
        try:
            check(kind, record, self.now)
        except BadRecord as error:
            self.held[month, f"a centre would refuse {what}: {error}"] += jobs
            return False
        return True

    def queue(self, kind: Kind, month: int, records: Iterable[Record]) -> list[tuple[int, int]]:
        """Return each message's id and number of records."""
        size, description = self.options.records_per_message, self.options.description
        return [
            (self.add(Outgoing(kind=kind.name, month=month, body=body, records=count)), count)
            for body, count in write(kind, records, per_message=size, description=description)
        ]

    def add(self, message: Outgoing) -> int:
        self.revision = max(self.revision + 1, time.time_ns() // 10**6)
        values = message._asdict() | {"revision": self.revision, "queued_at": self.now}
        self.queued.append(outbox.add(self.conn, **values))
        return self.queued[-1]
