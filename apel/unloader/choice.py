"""Decide which usage is published, which is left out, and which is held back."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import NamedTuple

from sqlalchemy import Connection

from apel.db import outbox, seen
from apel.db.rows import Attributed
from apel.settings.links import Publishing


def is_wanted(row: Attributed | seen.Attributed, options: Publishing) -> bool:
    """Whether the rules and the filters of [send] let a row of usage through."""
    vo = (row.vo or "None").lower()
    return (
        row.publish
        and (options.local_jobs or row.infrastructure.lower() != "local")
        and (not options.include_vos or vo in options.include_vos)
        and vo not in options.exclude_vos
    )


def why_held(row: Attributed) -> str | None:
    """What stops wanted usage from being published, and how to mend that."""
    if not row.site:
        return f"the cluster {row.cluster} has no site; set `name` under [site]"
    if row.score is None and getattr(row, "normalised_wall_s", None) is None:
        return (
            f"usage of {row.cluster or row.site} has no benchmark; `apel hosts` lists the hosts. "
            "Add a [benchmark:NAME] section, then run `apel policy apply`"
        )
    return None


class IdleFilter(NamedTuple):
    """A VO in a filter that no job has."""

    vo: str
    text: str
    likely_a_slip: bool  # or else the VO may just not have run anything yet


def idle_filters(conn: Connection, options: Publishing) -> Iterator[IdleFilter]:
    if not (options.include_vos or options.exclude_vos):
        return
    known = {(vo or "None").lower(): vo or "None" for vo in outbox.known_vos(conn)}
    for key, listed in ("include_vos", options.include_vos), ("exclude_vos", options.exclude_vos):
        others = sorted(known.keys() - set(listed))
        for vo in listed if known else ():
            if vo not in known:
                nearest = [known[each] for each in get_close_matches(vo, others, 1, 0)]
                hint = f"; the nearest VO is {nearest[0]}" if nearest else ""
                yield IdleFilter(
                    vo=vo,
                    text=f"{vo} in `{key}` matches no job{hint}",
                    likely_a_slip=bool(get_close_matches(vo, others, 1, 0.75))
                    or (key == "include_vos" and known.keys().isdisjoint(listed)),
                )
