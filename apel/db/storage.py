"""Series of storage records, and their levels."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

from sqlalchemy import Connection, Select, func, select

from apel.db import bulk
from apel.db.schema import clusters, storage_records, storage_series
from apel.messages.star import Holding
from apel.model.storage_levels import Level, Series

NAMING = (
    "system", "share", "media", "storage_class", "path", "volume", "user", "group", "dn", "vo",
    "vo_group", "vo_role", "attributes",
)  # fmt: skip
KEY = ("series_id", "ended")


def series_ids(
    conn: Connection, cluster_id: int, records: Sequence[Holding], as_kept: Sequence[Holding]
) -> list[int]:
    """One for each record. A new series is known by the first, and stored as the second."""
    naming, personal = attrgetter(*NAMING), [bool(each.user or each.dn) for each in records]
    keys = [bulk.digest(cluster_id, *naming(each)) for each in records]
    ids = bulk.ids_of(conn, storage_series, set(keys))
    new = {
        key: (key, cluster_id, *naming(each), flag)
        for key, each, flag in zip(keys, as_kept, personal, strict=True)
        if key not in ids
    }
    bulk.insert_rows(
        conn, storage_series, ("digest", "cluster_id", *NAMING, "personal"), new.values()
    )
    ids |= bulk.ids_of(conn, storage_series, new)
    return [ids[key] for key in keys]


def made_at(conn: Connection, keys: Iterable[tuple[int, int]]) -> dict[Any, tuple[int, int]]:
    """By series and end: when each stored record was created, and its revision."""
    row, (ids, ends) = storage_records.c, zip(*keys, strict=True)
    query = select(row.series_id, row.ended, row.created, row.revision).where(
        bulk.among(conn, row.series_id, set(ids)), row.ended.between(min(ends), max(ends))
    )
    return {
        (each.series_id, each.ended): (each.created, each.revision) for each in conn.execute(query)
    }


def full_records() -> Select[Any]:
    """Rows with the fields of a Holding, and then `personal` and `series_id`."""
    columns = {**storage_series.c, **storage_records.c, "site": clusters.c.site}
    return (
        select(*(columns[name] for name in (*Holding._fields, "personal", "series_id")))
        .join_from(storage_records, storage_series, storage_series.c.id == columns["series_id"])
        .join(clusters, clusters.c.id == storage_records.c.cluster_id)
    )


def systems(
    conn: Connection, where: Mapping[str, Sequence[Any]], seconds: range
) -> Iterator[list[tuple[Series, list[Level]]]]:
    """For each storage system: its series, each with its records of that time in order of end."""
    series, row = storage_series.c, storage_records.c
    columns = {**series, "site": clusters.c.site, "line": func.coalesce(series.part_of, series.id)}
    named = select(*(columns[name].label(name) for name in Series._fields))
    named = named.join_from(storage_series, clusters, clusters.c.id == series.cluster_id)
    named = named.where(*(columns[key].in_(values) for key, values in where.items()))
    found = map(Series._make, conn.execute(named.order_by(series.cluster_id, series.system)).all())
    within = row.ended > seconds.start, (row.started < seconds.stop) | (row.ended <= seconds.stop)
    for _, own in groupby(found, attrgetter("site", "system")):
        by_id = {each.id: each for each in own}
        query = select(storage_records).where(bulk.among(conn, row.series_id, by_id), *within)
        rows = bulk.named_tuples(conn.execute(query.order_by(*row[KEY])))
        yield [
            (by_id[number], list(map(_level, records)))
            for number, records in groupby(rows, attrgetter("series_id"))
        ]


def _level(row: Any) -> Level:
    """A negative size is missing, and a period that does not end after it starts is a moment."""
    used = row.logical_bytes if row.reserved else row.used_bytes
    sizes = used, row.allocated_bytes, row.logical_bytes, row.files
    return Level(
        start=min(row.started, row.ended - 1),
        end=row.ended,
        sizes=tuple([None if each and each < 0 else each for each in sizes]),
    )
