"""Select the usage of VMs and accelerators by the keys that users know."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    Double,
    Select,
    and_,
    case,
    cast,
    false,
    func,
    or_,
    select,
)

from apel.db import cloud_summaries as summaries
from apel.db import cloud_vms
from apel.db.queries import Selection
from apel.db.schema import accelerators, cloud_summaries, clusters, vm_months, vm_shapes, vms
from apel.db.sums import summed
from apel.messages.accelerators import CLOUD
from apel.model.times import month_of

Columns = Mapping[str, ColumnElement[Any]]


class Group(NamedTuple):
    """A key that the rows do not have is None, and so is a figure to which nothing was added."""

    key: tuple[Any, ...]
    figures: dict[str, float | None]


def of_vms(conn: Connection, keys: Sequence[str], selection: Selection) -> list[Group]:
    """The figures end with `doubts`, the number of steps that were not booked in full."""
    month, query = vm_months.c, cloud_vms.counted_months()
    if "vm" in (*keys, *selection.where):
        query = query.join(vms, vms.c.id == month.vm_id)
    columns = {**vm_shapes.c, **month, "vm": vms.c.uuid}
    figures = {"vms": func.count(month.vm_id.distinct()), **_sums(columns, per_vm=True)}
    figures["doubts"] = summed(month.doubts)
    return _grouped(conn, query, columns, figures, keys, selection)


def of_summaries(conn: Connection, keys: Sequence[str], selection: Selection) -> list[Group]:
    """The figures end with `months`, how many were added up, and `doubts`, the negative ones."""
    row = cloud_summaries.c
    figures = {"vms": summed(row.vms), **_sums({**row}, per_vm=False)}
    figures["months"] = func.count(row.month.distinct())
    figures["doubts"] = summed(case((or_(row.wall_s < 0, row.cpu_s < 0), 1)))
    return _grouped(conn, summaries.counted(), {**row}, figures, keys, selection)


def _sums(row: Columns, per_vm: bool) -> dict[str, ColumnElement[Any]]:
    """APEL's summariser gives negative months, which are not believed."""
    names = "wall_s", "cpu_s", "inbound_gb", "outbound_gb"
    amounts = {name: row[name] if per_vm else case((row[name] >= 0, row[name])) for name in names}
    amounts["core_s"] = cast(amounts["wall_s"], Double) * func.nullif(row["cores"], 0)
    return {name: summed(amount) for name, amount in amounts.items()}


def of_accelerators(
    conn: Connection, keys: Sequence[str], selection: Selection, vms_only: bool = False
) -> list[Group]:
    """With `vms_only`, the keys that an accelerator does not have are those of its VM."""
    row, query = accelerators.c, select().select_from(accelerators)
    columns: dict[str, ColumnElement[Any]] = {**row}
    if vms_only:
        query = query.where(row.used_by == CLOUD)
        columns["vm"] = func.lower(row.holder)
        del columns["cores"], columns["benchmark"]  # they are the devices' own
    if vms_only and not columns.keys() >= {*keys, *selection.where} - {"site", "year"}:
        month, other = vm_months.c, vm_months.alias()
        newest = select(func.max(other.c.shape_id))
        newest = newest.where(other.c.vm_id == vms.c.id, other.c.month == row.month)
        its_month = month.vm_id == vms.c.id, month.month == row.month
        query = (
            query.outerjoin(
                vms, and_(vms.c.uuid == columns["vm"], vms.c.cluster_id == row.cluster_id)
            )
            .outerjoin(vm_months, and_(*its_month, month.shape_id == newest.scalar_subquery()))
            .outerjoin(vm_shapes, vm_shapes.c.id == month.shape_id)
        )
        columns = {**vm_shapes.c, "status": month.status} | columns
    is_gpu = func.lower(row.type).contains("gpu")  # cASO copies any flavour's text, such as vGPU
    figures = {
        "gpu_s": summed(case((is_gpu, row.devices * row.available_s))),
        "accelerator_s": summed(row.devices * row.available_s),
        "active_s": summed(row.devices * func.coalesce(row.active_s, row.available_s)),
    }
    return _grouped(conn, query, columns, figures, keys, selection)


def undated_vms(conn: Connection, selection: Selection) -> int:
    """Those whose reports belong to no month."""
    columns = {**vm_shapes.c, "site": clusters.c.site, "vm": vms.c.uuid}
    return cloud_vms.undated(conn, *_conditions(columns, selection))


def _grouped(
    conn: Connection,
    query: Select[Any],
    columns: Columns,
    figures: Columns,
    keys: Sequence[str],
    selection: Selection,
) -> list[Group]:
    month, days = columns["month"], selection.days
    columns = {**columns, "site": clusters.c.site, "year": month // 100}
    named = [columns[key].label(f"key_{key}") for key in keys if key in columns]
    query = (
        query.add_columns(*named, *(each.label(name) for name, each in figures.items()))
        .join(clusters, clusters.c.id == columns["cluster_id"])
        .where(month.between(month_of(days[0]), month_of(days[-1])))
        .where(*_conditions(columns, selection))
        .group_by(*named)
        .add_columns(func.count().label("row_count"))  # SQLite 3.34 has no HAVING without keys
    )
    return [
        Group(tuple(row.get(f"key_{key}") for key in keys), {name: row[name] for name in figures})
        for row in conn.execute(query).mappings()
        if row["row_count"]
    ]


def _conditions(columns: Columns, selection: Selection) -> Iterator[ColumnElement[bool]]:
    """The value "" stands for a missing one."""
    for key, values in selection.where.items():
        if key in columns:
            missing = columns[key].is_(None) if "" in values else false()
            given = [each for each in values if key != "cores" or not isinstance(each, str)]
            yield or_(columns[key].in_(given), missing)
        elif "" not in values:
            yield false()
