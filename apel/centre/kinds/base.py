"""What a kind of record gives the centre.

The loader does the rest alike for all: signatures, a signer's sites, limits, repeated messages,
locks, and keeping a bad message aside.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, Engine

from apel.db.clusters import Cluster
from apel.db.interned import Interned
from apel.messages.body import Body
from apel.messages.kinds import Kind
from apel.messages.read import Message
from apel.settings.links import Publishing
from apel.unloader.writer import Outgoing

OLDER = "older"  # than what is stored under its key
SEALED = "sealed"  # its month has been pruned

Dropped = Counter[tuple[int, str]]  # records, by month and by one of those reasons


class Arrival(NamedTuple):
    """The message that some records came in."""

    message_id: int
    kind: Kind
    revision: int  # of two messages about one site, the later has the greater
    received_at: int
    interned: Interned


class Delivery(NamedTuple):
    """One message's records of one site."""

    site: Cluster
    records: Sequence[Any]
    arrival: Arrival


class RecordKind(ABC):
    """One row of the centre's table."""

    name: str  # what its records are called
    families: tuple[str, ...]  # the `kind.family` of each Message that `read` gives
    shares_transactions = False  # whether messages that wait one behind another are stored together

    @abstractmethod
    def read(self, body: Body, now: int) -> Message | None:
        """None if the message is of another kind. BadMessage has it kept aside."""

    def prepare(  # noqa: B027
        self, engine: Engine, sites: Sequence[Cluster], records: Sequence[Any]
    ) -> None:
        """Do what cannot be done inside the message's transaction."""

    @abstractmethod
    def store(
        self, conn: Connection, site: Cluster, records: Sequence[Any], arrival: Arrival
    ) -> Dropped:
        """Store one site's records, under its lock, and count those that were left out."""

    def store_all(self, conn: Connection, deliveries: Sequence[Delivery]) -> list[Dropped]:
        """Have the effect of `store` on each in turn."""
        return [self.store(conn, *each) for each in deliveries]

    def prune(self, conn: Connection, before: int, identities_before: int) -> None:  # noqa: B027
        """Drop detail before one month, and names before another (0 for none). May be repeated."""

    def pass_on(
        self, conn: Connection, options: Publishing, again: range | None
    ) -> Iterable[Outgoing]:
        """What changed since the last call, and the days `again`. All of it enters the outbox."""
        return ()
