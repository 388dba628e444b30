"""Drop old cloud reports, and remove people's names from cloud and storage records.

The caller holds the lock of all clusters.
"""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, delete, insert, or_, select, update

from apel.db import bulk, cloud_vms, erased, interned
from apel.db.cloud_batches import merge
from apel.db.cloud_vms import Booked, Months
from apel.db.schema import (
    accelerators,
    cloud_published,
    cloud_summaries,
    messages,
    storage_records,
    storage_series,
    vm_months,
    vm_reports,
    vm_shapes,
)
from apel.model.cloud_meter import COUNTERS
from apel.model.times import DAY_S, first_day

_NAMELESS = {"user": "", "group": "", "dn": ""}


def drop_reports(conn: Connection, before: int) -> None:
    """One with no time goes by its arrival."""
    row = vm_reports.c
    old = select(messages.c.id).where(messages.c.received_at < first_day(before) * DAY_S)
    dated, undated = row.month.between(1, before - 1), (row.month == 0) & row.message_id.in_(old)
    conn.execute(delete(vm_reports).where(dated | undated))


def forget_vms(conn: Connection, before: int) -> None:
    """Move earlier months' usage to shapes that name nobody."""
    old = vm_months.c.month < before
    shapes = select(vm_shapes).where(vm_shapes.c.id.in_(select(vm_months.c.shape_id).where(old)))
    for shape in conn.execute(shapes.where(_names_anybody(vm_shapes))).mappings().all():
        values = tuple(({**shape} | _NAMELESS)[name] for name in cloud_vms.SHAPE)
        (nameless,) = cloud_vms.shape_ids(conn, shape["cluster_id"], [values]).values()
        _move(conn, old & (vm_months.c.shape_id == shape["id"]), nameless)
    used = (vm_shapes.c.id.in_(select(each.c.shape_id)) for each in (vm_months, vm_reports))
    conn.execute(delete(vm_shapes).where(~or_(*used)))
    interned.spoil_caches(conn)


def _move(conn: Connection, wanted: ColumnElement[bool], shape_id: int) -> None:
    months: Months = {}
    for row in conn.execute(select(vm_months).where(wanted)):
        used = tuple(getattr(row, name) for name in COUNTERS)
        months[row.vm_id, row.month, shape_id] = Booked(row.status, row.started, used, row.doubts)
    conn.execute(delete(vm_months).where(wanted))
    merge(conn, cloud_vms.added_months(months))


def forget_summaries(conn: Connection, before: int) -> None:
    old = cloud_summaries.c.month < before
    conn.execute(update(cloud_summaries).where(old).values(dn="", digest=None, erased=True))
    conn.execute(delete(cloud_published).where(cloud_published.c.month < before))


def forget_accelerators(conn: Connection, before: int) -> None:
    conn.execute(update(accelerators).where(accelerators.c.month < before).values(dn=""))


def forget_storage(conn: Connection, before: int) -> None:
    """A series that goes on gives its earlier records to a nameless part of itself."""
    series, row = storage_series.c, storage_records.c
    old = row.ended <= first_day(before) * DAY_S
    named = _names_anybody(storage_series), series.id.in_(select(row.series_id).where(old))
    for each in conn.execute(select(storage_series).where(*named)).mappings().all():
        own, records = row.series_id == each["id"], update(storage_records)
        blanks = {**_NAMELESS, "digest": None} | ({"path": ""} if each["personal"] else {})
        if each["personal"]:
            conn.execute(records.where(own, old).values(record_id=""))
        if conn.scalar(select(row.ended).where(own, ~old).limit(1)):
            part = {name: value for name, value in each.items() if name != "id"} | blanks
            new = insert(storage_series).values(part | {"part_of": each["id"]})
            added: Any = conn.execute(new).inserted_primary_key
            conn.execute(records.where(own, old).values(series_id=added[0]))
        else:
            conn.execute(update(storage_series).where(series.id == each["id"]).values(blanks))


def _names_anybody(table: Table) -> ColumnElement[bool]:
    return or_(*(table.c[name] != "" for name in _NAMELESS))


def without_erased(conn: Connection, records: Sequence[Any]) -> Sequence[Any]:
    """New records of any of these kinds, without what `erase` has removed from the stored ones."""
    if not (names := erased.known(conn)):
        return records

    def cleaned(record: Any) -> Any:
        given = record._asdict()
        if all(names.person(given[key]) == given[key] for key in given.keys() & {"user", "dn"}):
            return record
        blanks = dict.fromkeys(given.keys() & {*_NAMELESS, "name", "path"}, "")
        ids = {key: names.text(given[key]) for key in given.keys() & {"record_id"}}
        return record._replace(**blanks, **ids)

    return list(map(cleaned, records))


def erase(conn: Connection, names: Collection[str]) -> int:
    """Remove one person, given as user names, DNs or subjects. Return the rows that named them.

    Totals stay. A VM's name goes too, as people name their machines after themselves.
    """
    names = [name for name in names if name]

    def theirs(table: Table) -> ColumnElement[bool]:
        columns = (table.c[name] for name in ("user", "dn") if name in table.c)
        return or_(*(bulk.among(conn, column, names) for column in columns))

    shapes = select(vm_shapes.c.id).where(theirs(vm_shapes))
    series = select(storage_series.c.id).where(theirs(storage_series))
    statements = (
        update(vm_reports).where(vm_reports.c.shape_id.in_(shapes)).values(name=""),
        update(vm_shapes).where(theirs(vm_shapes)).values(_NAMELESS | {"digest": None}),
        update(accelerators).where(theirs(accelerators)).values(dn=""),
        delete(cloud_published).where(theirs(cloud_published)),
        update(storage_records).where(storage_records.c.series_id.in_(series)).values(record_id=""),
        # These two keep their digests, or a record that came again would count twice.
        update(cloud_summaries).where(theirs(cloud_summaries)).values(dn="", erased=True),
        update(storage_series).where(theirs(storage_series)).values(_NAMELESS | {"path": ""}),
    )
    return sum(conn.execute(statement).rowcount for statement in statements)
