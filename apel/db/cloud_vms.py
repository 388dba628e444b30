"""VMs, their reports, and their usage by month. The caller holds the site's lock."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from sqlalchemy import Connection, and_, delete, func, select, update
from sqlalchemy.sql.expression import Select

from apel.db import bulk
from apel.db.cloud_batches import Merge, find
from apel.db.schema import cloud_months, clusters, vm_months, vm_reports, vm_shapes, vms
from apel.messages.cloud import Report
from apel.model.cloud_meter import COUNTERS, Counters, Meter

SHAPE = tuple(name for name in vm_shapes.c.keys() if name in Report._fields)  # noqa: SIM118
shape_of = attrgetter(*SHAPE)


class Vm(NamedTuple):
    """A row of `vms`. Read its meters with `meters_of`."""

    id: int
    cluster_id: int
    uuid: str
    measured: int | None
    meter: str | None
    pruned_meter: str | None


class Stored(NamedTuple):
    """A row of `vm_reports`, with what booking needs of its shape."""

    vm_id: int
    measured: int
    month: int
    cluster_id: int
    shape_id: int
    uuid: str
    name: str
    storage_record: str
    status: str
    created: int | None
    started: int | None
    ended: int | None
    suspended_s: int | None
    wall_s: int | None
    cpu_s: int | None
    inbound_gb: int | None
    outbound_gb: int | None
    revision: int
    message_id: int
    service: str
    cores: float | None
    erased: bool


class Booked(NamedTuple):
    """What some reports give to a row of `vm_months`."""

    status: str
    started: int | None
    used: Counters
    doubts: int


class Changed(NamedTuple):
    """What is noted in a row of `cloud_months`."""

    measured: bool  # some VM was, in that month
    message_id: int


Months = dict[tuple[int, int, int], Booked]  # by VM, month and shape

_KEY = ("vm_id", "measured")
_COLUMNS = tuple(vm_reports.c.keys())
_UNREAD = json.dumps(Meter())
_REPLACED = "{new}"
_ADDED = dict.fromkeys((*COUNTERS, "doubts"), "COALESCE({old} + {new}, {old}, {new})")
_STORED = select(vm_reports, *vm_shapes.c["service", "cores"], vm_shapes.c.digest.is_(None)).join(
    vm_shapes, vm_shapes.c.id == vm_reports.c.shape_id
)


def meters_of(texts: Iterable[str | None]) -> list[Meter]:
    """One that has read nothing where there is no text. One call of `json` does for them all."""
    stored = json.loads(f"[{','.join([text or _UNREAD for text in texts])}]")
    return [
        Meter(time, tuple(counters), tuple(booked), *more)
        for time, counters, booked, *more in stored
    ]


def _texts(meters: Iterable[Meter | None]) -> list[str | None]:
    """A meter holds no text, so one call of `json` can write them all, with "" between."""
    joined = json.dumps([part for meter in meters for part in (meter, "")], separators=(",", ":"))
    return [None if text == "null" else text for text in f"{joined[1:-1]},".split(',"",')[:-1]]


def shape_ids(conn: Connection, cluster_id: int, shapes: Iterable[Any]) -> dict[Any, int]:
    """Each has the values of SHAPE. New ones are stored."""
    by_digest = {bulk.digest(cluster_id, *shape): shape for shape in dict.fromkeys(shapes)}
    ids = bulk.ids_of(conn, vm_shapes, by_digest)
    if new := {key: (key, cluster_id, *by_digest[key]) for key in by_digest if key not in ids}:
        bulk.insert_rows(conn, vm_shapes, ("digest", "cluster_id", *SHAPE), new.values())
        ids |= bulk.ids_of(conn, vm_shapes, new)
    return {shape: ids[key] for key, shape in by_digest.items()}


def enrol(conn: Connection, keys: Sequence[tuple[int, str]]) -> list[Vm]:
    """The VM of each site's id and UUID. New ones are stored."""
    found = _by_uuid(conn, keys)
    if new := [key for key in dict.fromkeys(keys) if key not in found]:
        bulk.insert_rows(conn, vms, ("cluster_id", "uuid"), new)
        found |= _by_uuid(conn, new)
    return list(map(found.__getitem__, keys))


def _by_uuid(conn: Connection, keys: Sequence[tuple[int, str]]) -> dict[tuple[int, str], Vm]:
    """It may have others, where two of the sites use one UUID."""
    cluster_ids, uuids = zip(*keys, strict=True)
    found = list(map(Vm._make, find(conn, vms, set(cluster_ids), "uuid", uuids)))
    return dict(zip(map(attrgetter("cluster_id", "uuid"), found), found, strict=True))


def with_reports_before(conn: Connection, month: int) -> list[Vm]:
    old = select(vm_reports.c.vm_id).where(vm_reports.c.month.between(1, month - 1))
    return list(map(Vm._make, conn.execute(select(*vms.c[Vm._fields]).where(vms.c.id.in_(old)))))


def new_meters(meters: Sequence[tuple[Vm, int, Meter | None]]) -> Merge:
    """Each is a VM, the time of its last report, and its meter."""
    texts = _texts([meter for _, _, meter in meters])
    rows = [
        (vm.id, vm.cluster_id, vm.uuid, last, text, None)
        for (vm, last, _), text in zip(meters, texts, strict=True)
    ]
    return Merge(vms, rows, {"measured": _REPLACED, "meter": _REPLACED})


def set_pruned_meters(conn: Connection, meters: Mapping[int, Meter]) -> None:
    rows = list(zip(_texts(meters.values()), meters, strict=True))
    bulk.update_rows(conn, vms, ("pruned_meter",), ("id",), rows)


def same_keys(conn: Connection, new: Sequence[Stored]) -> dict[tuple[int, int], Stored]:
    """The stored reports that may have the VM and the time of one of these."""
    if not new:
        return {}
    times, measured = {each.measured for each in new}, vm_reports.c.measured
    query = _STORED.where(
        bulk.among(conn, vm_reports.c.vm_id, {each.vm_id for each in new}),
        measured.between(min(times), max(times)),
        bulk.among(conn, measured + 0, times),  # a filter, and not a probe for each VM and time
    )
    return {(each.vm_id, each.measured): each for each in map(Stored._make, conn.execute(query))}


def reports_of(conn: Connection, vm_ids: Iterable[int]) -> Iterator[Stored]:
    """By VM, in order of time."""
    query = _STORED.where(bulk.among(conn, vm_reports.c.vm_id, vm_ids))
    return map(Stored._make, conn.execute(query.order_by(*vm_reports.c[_KEY])))


def add_reports(conn: Connection, new: Sequence[Stored], replaced: Sequence[Stored]) -> None:
    bulk.delete_rows(conn, vm_reports, _KEY, [(each.vm_id, each.measured) for each in replaced])
    if new:
        columns = dict(zip(Stored._fields, zip(*new, strict=True), strict=True))
        bulk.insert(conn, vm_reports, {name: columns[name] for name in _COLUMNS})


def restamp(conn: Connection, column: str, values: Iterable[tuple[Stored, int]]) -> None:
    """Give each report another revision or message."""
    rows = [(value, each.vm_id, each.measured) for each, value in values]
    bulk.update_rows(conn, vm_reports, (column,), _KEY, rows)


def clear_months(conn: Connection, vm_ids: Iterable[int], first_month: int) -> None:
    own = bulk.among(conn, vm_months.c.vm_id, vm_ids)
    conn.execute(delete(vm_months).where(own, vm_months.c.month + 0 >= first_month))


def added_months(months: Months) -> Merge:
    """It adds to what is there. The status and the start are replaced."""
    rows = [(*key, m.status, m.started, *m.used, m.doubts) for key, m in months.items()]
    return Merge(vm_months, rows, {"status": _REPLACED, "started": _REPLACED} | _ADDED)


def changed_months(changed: Mapping[tuple[int, int, str], Changed]) -> Merge:
    """By site, month and service."""
    rows = [(*key, each.measured, False, each.message_id) for key, each in changed.items()]
    return Merge(cloud_months, rows, {"measured": "{old} OR {new}", "message_id": _REPLACED})


def set_summarised(conn: Connection, cluster_id: int, month: int, services: Iterable[str]) -> None:
    """These services, and no others, have summaries for the month."""
    row = cloud_months.c
    here = update(cloud_months).where(row.cluster_id == cluster_id, row.month == month)
    conn.execute(here.values(summarised=bulk.among(conn, row.service, services)))


def counted_months() -> Select[Any]:
    """A query with no columns yet, of the usage that no summary stands in for."""
    month, shape, row = vm_months.c, vm_shapes.c, cloud_months.c
    alike = row.cluster_id == shape.cluster_id, row.month == month.month
    return (
        select()
        .select_from(vm_months)
        .join(vm_shapes, shape.id == month.shape_id)
        .join(cloud_months, and_(*alike, row.service == shape.service))
        .where(row.measured | ~row.summarised)
    )


def full_reports() -> Select[Any]:
    """Rows with the fields of a Report."""
    columns = {**vm_shapes.c, **vm_reports.c, "site": clusters.c.site}
    return (
        select(*(columns[name] for name in Report._fields))
        .join_from(vm_reports, vm_shapes, vm_shapes.c.id == vm_reports.c.shape_id)
        .join(clusters, clusters.c.id == vm_reports.c.cluster_id)
    )


def undated(conn: Connection, *conditions: Any) -> int:
    """How many VMs have nothing but reports with no time."""
    query = (
        select(func.count(vms.c.id.distinct()))
        .join_from(vms, vm_reports, vm_reports.c.vm_id == vms.c.id)
        .join(vm_shapes, vm_shapes.c.id == vm_reports.c.shape_id)
        .join(clusters, clusters.c.id == vms.c.cluster_id)
    )
    return conn.scalar(query.where(vms.c.measured < 0, *conditions)) or 0
