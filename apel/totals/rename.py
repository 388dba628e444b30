"""Give a cluster another name, which may be that of a cluster that exists."""

from sqlalchemy import Connection

from apel.db import clusters, events, interned, locks, moving, state, totals
from apel.model.errors import ConfigError
from apel.model.times import days_of
from apel.totals.summariser import summarise


def rename_cluster(conn: Connection, name: str, new_name: str) -> None:
    locks.summariser(conn)
    locks.all_clusters(conn)
    if not (old := clusters.named(conn, name)):
        known = ", ".join(cluster.name for cluster in clusters.local(conn).values()) or "none"
        raise ConfigError(f"there is no cluster {name!r}; there are: {known}")
    if name == new_name:
        return
    summarise(conn)
    existing = clusters.named(conn, new_name)
    if existing and (existing.sealed_before, existing.cutover) != (old.sealed_before, old.cutover):
        raise ConfigError(f"{name!r} and {new_name!r} cannot be merged: one was imported from APEL")
    new = clusters.enrol(conn, new_name, old.site, old.type)
    formats = " ".join(sorted({*old.formats.split(), *new.formats.split()}))
    kept = {"sealed_before": old.sealed_before, "cutover": old.cutover}
    clusters.change(conn, new.id, site=new.site or old.site, formats=formats, **kept)
    for name_of in state.multipliers_of, clusters.owed_to, clusters.resized_of:
        value = state.get(conn, name_of(old.id))
        if not existing:
            state.put(conn, name_of(new.id), value)
        state.put(conn, name_of(old.id), None)
    months = [month for cluster, month in totals.months(conn) if cluster == old.id]
    moving.move(conn, old.id, new.id)
    interned.spoil_caches(conn)
    events.note_dirty(conn, [(new.id, day) for month in months for day in days_of(month)])
    summarise(conn)
