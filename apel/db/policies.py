"""The policy in force, its history, and what it has made of identities and nodes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, Table, delete, insert, select

from apel.db import bulk
from apel.db.schema import (
    bucket_rates,
    buckets,
    carbon_hours,
    identities,
    nodes,
    owner_spans,
    owners,
    policies,
    rates,
)
from apel.model.events import Identity, Node
from apel.policy.attribution import FIRST_FIELDS, Attribution
from apel.policy.model import FOREVER, Carbon, Policy
from apel.policy.normalisation import Bucket, Normalisation
from apel.policy.tariffs import Tariff

_PAGE = 20_000
_parsed = lru_cache(maxsize=2)(Policy.from_json)  # with a series it is long


class Held(NamedTuple):
    """The id of an attribution or a rate, from the day `since` to the day before `until`."""

    since: int
    until: int
    id: int


def in_force(conn: Connection) -> Policy:
    text = conn.scalar(select(policies.c.policy).order_by(policies.c.id.desc()).limit(1))
    return _parsed(text) if text else Policy()


def record(conn: Connection, policy: Policy, now: int, who: str, changes: Sequence[str]) -> None:
    """Store a policy, which is then the one in force."""
    row = {"policy": policy.to_json(), "applied_at": now, "applied_by": who}
    conn.execute(insert(policies), row | {"changes": "\n".join(changes)})


def history(conn: Connection) -> list[Row[Any]]:
    return list(conn.execute(select(policies).order_by(policies.c.id)))


def identity_pages(conn: Connection, new_only: bool) -> Iterator[list[tuple[Row[Any], Identity]]]:
    return _pages(conn, identities, Identity, "owner_id" if new_only else None)


def node_pages(conn: Connection, new_only: bool) -> Iterator[list[tuple[Row[Any], Node]]]:
    return _pages(conn, nodes, Node, "bucket_id" if new_only else None)


def _pages(conn: Connection, table: Table, record: Any, unset: str | None) -> Iterator[list[Any]]:
    rest = [column for column in table.c if column.name not in record._fields]
    query = select(*table.c[record._fields], *rest).order_by(table.c.id).limit(_PAGE)
    query = query.where(table.c[unset].is_(None)) if unset else query
    after = 0
    while rows := conn.execute(query.where(table.c.id > after)).all():
        yield [(row, record._make(row[: len(record._fields)])) for row in rows]
        after = rows[-1].id


def attribution_ids(conn: Connection, given: Sequence[Attribution]) -> list[int]:
    """Their ids in `owners`. New ones are stored."""
    return bulk.intern(conn, owners, Attribution._fields, given, Attribution()[FIRST_FIELDS:])


def normalisation_ids(conn: Connection, given: Sequence[Normalisation]) -> list[int]:
    """Their ids in `rates`, with no tariff."""
    return _rate_ids(conn, [(*each, *Tariff()) for each in given])


def _rate_ids(conn: Connection, rows: Sequence[Sequence[Any]]) -> list[int]:
    return bulk.intern(conn, rates, (*Normalisation._fields, *Tariff._fields), rows, Tariff())


def attributions_by_id(conn: Connection, ids: Sequence[int]) -> dict[int, Attribution]:
    query = select(owners.c.id, *owners.c[Attribution._fields]).where(
        bulk.among(conn, owners.c.id, ids)
    )
    return {row[0]: Attribution(*row[1:]) for row in conn.execute(query)}


def bucket_ids(conn: Connection, given: set[Bucket]) -> dict[Bucket, int]:
    """A bucket is known by its spans, and so never changes."""
    digests = {bucket: bulk.digest(*bucket) for bucket in given}
    ids = bulk.ids_of(conn, buckets, digests.values())
    if new := [bucket for bucket in given if digests[bucket] not in ids]:
        bulk.insert(conn, buckets, {"digest": [digests[bucket] for bucket in new]})
        ids = bulk.ids_of(conn, buckets, digests.values())
        spans = [(ids[digests[bucket]], span) for bucket in new for span in bucket]
        numbers = _rate_ids(conn, [(*span.normalisation, *span.tariff) for _, span in spans])
        rows = [
            (bucket, span.scope, span.since, span.until, rate)
            for (bucket, span), rate in zip(spans, numbers, strict=True)
        ]
        bulk.insert_rows(conn, bucket_rates, bucket_rates.c.keys(), rows)
    return {bucket: ids[digest] for bucket, digest in digests.items()}


def rates_held(conn: Connection, bucket_id: int) -> dict[str, list[Held]]:
    """A bucket's rates, by scope."""
    found = defaultdict(list)
    for row in conn.execute(select(bucket_rates).where(bucket_rates.c.bucket_id == bucket_id)):
        found[row.scope].append(Held(row.since, row.until, row.rate_id))
    return dict(found)


def rates_with_series(conn: Connection) -> set[int]:
    """Those whose carbon intensity changes by the hour."""
    return set(conn.scalars(select(rates.c.id).where(rates.c.carbon_series != "")))


def attributions_held(conn: Connection, given: Sequence[Row[Any]]) -> dict[int, list[Held]]:
    """For rows of `identities`: their attributions, the earliest first. A new one has none."""
    held: dict[int, list[Held]] = {row.id: [] for row in given}
    query = select(owner_spans).where(bulk.among(conn, owner_spans.c.identity_id, held))
    for span in conn.execute(query.order_by(owner_spans.c.since)):
        held[span.identity_id].append(Held(span.since, span.until, span.owner_id))
    for row in given:
        spans = held[row.id]
        if row.owner_id is None:
            spans.clear()
        else:
            spans.append(Held(spans[-1].until if spans else 0, FOREVER, row.owner_id))
    return held


def set_attributions(conn: Connection, given: Mapping[int, tuple[list[Held], str]]) -> None:
    """For each identity: its attributions and its scope. The last is its own."""
    if not given:
        return
    rows = [(held[-1].id, scope, identity) for identity, (held, scope) in given.items()]
    bulk.update_rows(conn, identities, ("owner_id", "scope"), ("id",), rows)
    conn.execute(delete(owner_spans).where(bulk.among(conn, owner_spans.c.identity_id, given)))
    earlier = [(identity, *span) for identity, (held, _) in given.items() for span in held[:-1]]
    bulk.insert_rows(conn, owner_spans, owner_spans.c.keys(), earlier)


def store_series(conn: Connection, entries: Sequence[Carbon]) -> None:
    """Replace the hours of every carbon series."""
    conn.execute(delete(carbon_hours))
    for entry in entries:
        rows: list[tuple[str, int, int, float, float]] = []
        earlier = 0.0
        for since, until, value in entry.series:
            for hour in range(since, until):
                rows.append((entry.name, hour, len(rows), earlier, value))
                earlier += value
        bulk.insert_rows(conn, carbon_hours, carbon_hours.c.keys(), rows)


def set_buckets(conn: Connection, rows: Sequence[tuple[int, int]]) -> None:
    """Each row is a bucket, and the node that goes into it."""
    bulk.update_rows(conn, nodes, ("bucket_id",), ("id",), rows)
