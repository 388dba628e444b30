"""Make one event of two readings of it."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, TypeVar

from sqlalchemy import Connection

from apel.db.events import Stored
from apel.db.interned import Interned, identities_by_id, nodes_by_id
from apel.ingest.join import with_submitter
from apel.model.events import Identity, Node

Value = TypeVar("Value", Identity, Node)


class Blender:
    """Its events refer to identities and nodes that are yet to be made, until `finish`."""

    def __init__(self, conn: Connection, interned: Interned, cluster_id: int) -> None:
        self._identities = _Mixtures[Identity](
            lambda ids: identities_by_id(conn, ids),
            lambda values: interned.identities(conn, cluster_id, values),
        )
        self._nodes = _Mixtures[Node](
            lambda ids: nodes_by_id(conn, ids),
            lambda values: interned.nodes(conn, cluster_id, values),
        )

    def filled(self, event: Stored, other: Stored) -> Stored:
        """An event, with what it lacks taken from the other reading."""
        whole = event._replace(
            cores=event.cores if event.cores > 1 else other.cores or event.cores,
            nodes=event.nodes or other.nodes,
            gpus=_either(event.gpus, other.gpus),
            rss_kib=_either(event.rss_kib, other.rss_kib),
            vmem_kib=_either(event.vmem_kib, other.vmem_kib),
            facts=tuple(map(_either, event.facts, other.facts)),
        )
        return whole._replace(
            merged=event.merged or whole != event,
            identity_id=self._identities.mix(_filled, event.identity_id, other.identity_id),
            node_id=self._nodes.mix(_filled, event.node_id, other.node_id),
        )

    def succeeding(self, event: Stored, old: Stored, keep_multipliers: bool) -> Stored:
        """An event, with what no log can say again: BLAH lines expire, and hosts change."""
        node_id = event.node_id
        return event._replace(
            identity_id=self._identities.mix(with_submitter, event.identity_id, old.identity_id),
            node_id=self._nodes.mix(_as_then, node_id, old.node_id)
            if keep_multipliers
            else node_id,
        )

    def finish(self, events: Sequence[Stored]) -> list[Stored]:
        identities, fuller_identities = self._identities.make()
        nodes, fuller_nodes = self._nodes.make()
        return [
            event._replace(
                identity_id=identities.get(event.identity_id, event.identity_id),
                node_id=nodes.get(event.node_id, event.node_id),
                merged=event.merged
                or event.identity_id in fuller_identities
                or event.node_id in fuller_nodes,
            )
            if event.identity_id < 0 or event.node_id < 0
            else event
            for event in events
        ]


def _either(value: Any, other: Any) -> Any:
    return other if value is None else value


def _filled(value: Value, other: Value) -> Value:
    pairs: Iterable[tuple[Any, Any]] = zip(value, other, strict=True)
    return type(value)(*(theirs if own == "" else own for own, theirs in pairs))


def _as_then(node: Node, old: Node) -> Node:
    return old if node.host == old.host else node


class _Mixtures(Generic[Value]):
    """Mixtures go by negative numbers, so that all can be read and stored at once."""

    def __init__(
        self,
        read: Callable[[set[int]], dict[int, Value]],
        store: Callable[[list[Value]], list[int]],
    ) -> None:
        self._read: Callable[[set[int]], dict[int, Value]] = read
        self._store: Callable[[list[Value]], list[int]] = store
        self._numbers: dict[tuple[Callable[[Value, Value], Value], int, int], int] = {}

    def mix(self, how: Callable[[Value, Value], Value], own: int, other: int) -> int:
        if own == other:
            return own
        return self._numbers.setdefault((how, own, other), -1 - len(self._numbers))

    def make(self) -> tuple[dict[int, int], set[int]]:
        """Each mixture's id, and the mixtures in which a gap was filled."""
        if not self._numbers:
            return {}, set()
        values = self._read({each for _, *pair in self._numbers for each in pair if each > 0})
        fuller = set()
        for (how, own, other), number in self._numbers.items():
            values[number] = how(values[own], values[other])
            if own in fuller or (how is _filled and values[number] != values[own]):
                fuller.add(number)
        numbers = self._numbers.values()
        ids = self._store([values[number] for number in numbers])
        return dict(zip(numbers, ids, strict=True)), fuller
