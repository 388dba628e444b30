"""The policy in force, its history, and what it has made of identities and nodes."""

from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, Row, Table, insert, select

from apel.db import bulk
from apel.db.schema import bucket_rates, buckets, identities, nodes, owners, policies, rates
from apel.model.events import Identity, Node
from apel.policy.attribution import Attribution
from apel.policy.model import Policy
from apel.policy.normalisation import Bucket, Normalisation, Span

_PAGE = 20_000


def in_force(conn: Connection) -> Policy:
    text = conn.scalar(select(policies.c.policy).order_by(policies.c.id.desc()).limit(1))
    return Policy.from_json(text) if text else Policy()


def record(conn: Connection, policy: Policy, now: int, who: str, changes: Sequence[str]) -> None:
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
    return bulk.intern(conn, owners, Attribution._fields, given)


def normalisation_ids(conn: Connection, given: Sequence[Normalisation]) -> list[int]:
    return bulk.intern(conn, rates, Normalisation._fields, given)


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
        numbers = normalisation_ids(conn, [span.rate for _, span in spans])
        rows = [
            (bucket, *span[:3], rate) for (bucket, span), rate in zip(spans, numbers, strict=True)
        ]
        bulk.insert_rows(conn, bucket_rates, bucket_rates.c.keys(), rows)
    return {bucket: ids[digest] for bucket, digest in digests.items()}


def bucket(conn: Connection, bucket_id: int) -> Bucket:
    query = (
        select(*bucket_rates.c["scope", "since", "until"], *rates.c[Normalisation._fields])
        .join(rates, rates.c.id == bucket_rates.c.rate_id)
        .where(bucket_rates.c.bucket_id == bucket_id)
    )
    return tuple(
        Span(row[0], row[1], row[2], Normalisation(*row[3:])) for row in conn.execute(query)
    )


def set_owners(conn: Connection, rows: Sequence[tuple[int, str, int]]) -> None:
    """Each row is an owner, a scope, and the identity that gets them."""
    bulk.update_rows(conn, identities, ("owner_id", "scope"), ("id",), rows)


def set_buckets(conn: Connection, rows: Sequence[tuple[int, int]]) -> None:
    bulk.update_rows(conn, nodes, ("bucket_id",), ("id",), rows)
