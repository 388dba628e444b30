"""Cloud summaries: those that sites sent, those made here, and those last passed on."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, and_, delete, func, select, update

from apel.db import bulk, cloud_vms
from apel.db.schema import (
    cloud_months,
    cloud_published,
    cloud_summaries,
    clusters,
    vm_months,
    vm_shapes,
)
from apel.db.sums import summed
from apel.messages.cloud import CloudSummary
from apel.model.cloud_meter import COUNTERS

SUMS = (*COUNTERS, "memory_mb", "disk_gb")
_KEY = ("service", "dn", "vo", "vo_group", "vo_role", "image", "cores", "benchmark", "score")


class SiteMonth(NamedTuple):
    """What is passed on as a whole."""

    cluster_id: int
    month: int
    made: bool  # with summaries of the VMs' usage


def received(conn: Connection, cluster_id: int, month: int) -> dict[int, CloudSummary]:
    """By id, whether they count or not."""
    row = cloud_summaries.c
    query = select(row.id, *_as_summary()).join(clusters, clusters.c.id == row.cluster_id)
    rows = conn.execute(query.where(row.cluster_id == cluster_id, row.month == month))
    return {number: CloudSummary._make(values) for number, *values in rows}


def _as_summary() -> list[ColumnElement[Any]]:
    return [cloud_summaries.c.get(name, clusters.c.site) for name in CloudSummary._fields]


def erased_digests(conn: Connection, cluster_id: int) -> set[str]:
    row = cloud_summaries.c
    query = select(row.digest).where(row.cluster_id == cluster_id, row.erased)
    return set(conn.scalars(query.where(row.digest.is_not(None))))


def set_void(conn: Connection, cluster_id: int, month: int, ids: Iterable[int]) -> None:
    """These, and no others of the month, do not count."""
    row = cloud_summaries.c
    here = update(cloud_summaries).where(row.cluster_id == cluster_id, row.month == month)
    conn.execute(here.values(void=bulk.among(conn, row.id, ids)))


def counted() -> Select[Any]:
    """A query with no columns yet, of the received summaries that count."""
    row, month = cloud_summaries.c, cloud_months.c
    alike = (row[name] == month[name] for name in ("cluster_id", "month", "service"))
    query = select().select_from(cloud_summaries).join(cloud_months, and_(*alike))
    return query.where(~row.void, ~month.measured)


def made() -> Select[Any]:
    """Summaries of the VMs' usage: the fields of a CloudSummary, and `message_id`."""
    month, shape = vm_months.c, vm_shapes.c
    key = {"site": clusters.c.site, "month": month.month, "status": month.status}
    key |= {name: shape[name] for name in _KEY}
    columns: dict[str, ColumnElement[Any]] = {
        **key,
        **{name: summed((month if name in month else shape)[name]) for name in SUMS},
        "cloud_type": func.max(shape.cloud_type),
        "first_start": func.min(month.started),
        "last_start": func.max(month.started),
        "vms": func.count(month.vm_id.distinct()),
    }
    return (
        cloud_vms.counted_months()
        .add_columns(*(columns[name].label(name) for name in CloudSummary._fields))
        .add_columns(func.max(cloud_months.c.message_id).label("message_id"))
        .join(clusters, clusters.c.id == shape.cluster_id)
        .group_by(*key.values())
    )


def given() -> Select[Any]:
    """The received summaries that count, with the columns of `made`."""
    query = counted().add_columns(*_as_summary(), cloud_summaries.c.message_id)
    return query.join(clusters, clusters.c.id == cloud_summaries.c.cluster_id)


def of_month(conn: Connection, place: SiteMonth, with_erased: bool) -> Iterator[CloudSummary]:
    """The next centre has an erased person's under the name, unless names are withheld."""
    sources = (given(), ~cloud_summaries.c.erased), (made(), vm_shapes.c.digest.is_not(None))
    queries = [
        each if with_erased else each.where(kept) for each, kept in sources[: 1 + place.made]
    ]
    here = cloud_months.c.cluster_id == place.cluster_id, cloud_months.c.month == place.month
    for query in queries:
        for row in conn.execute(query.where(*here)):
            values = {name: getattr(row, name) for name in CloudSummary._fields}
            sums = {name: round(values[name]) for name in SUMS if values[name] is not None}
            yield CloudSummary(**values | sums)


def published(conn: Connection, place: SiteMonth) -> dict[str, CloudSummary]:
    """By the digest of their key."""
    query = select(*cloud_published.c["digest", "record"]).where(*_published_in(place))
    return {digest: CloudSummary(**json.loads(record)) for digest, record in conn.execute(query)}


def set_published(conn: Connection, place: SiteMonth, by_key: Mapping[str, CloudSummary]) -> None:
    conn.execute(delete(cloud_published).where(*_published_in(place)))
    rows = [(*place, key, each.dn, json.dumps(each._asdict())) for key, each in by_key.items()]
    bulk.insert_rows(conn, cloud_published, cloud_published.c.keys(), rows)


def _published_in(place: SiteMonth) -> list[ColumnElement[bool]]:
    return [cloud_published.c[name] == value for name, value in place._asdict().items()]
