"""Decide which usage is published, which is left out, and which is held back."""

from typing import Any

from apel.settings.links import Publishing


def is_wanted(row: Any, options: Publishing) -> bool:
    vo = (row.vo or "None").lower()
    return (
        row.publish
        and (options.local_jobs or row.infrastructure.lower() != "local")
        and (not options.include_vos or vo in options.include_vos)
        and vo not in options.exclude_vos
    )


def why_held(row: Any) -> str | None:
    if not row.site:
        return f"the cluster {row.cluster} has no site; set `name` under [site]"
    if row.score is None and getattr(row, "normalised_wall_s", None) is None:
        return (
            f"usage of {row.cluster or row.site} has no benchmark; `apel hosts` lists the hosts. "
            "Add a [benchmark:NAME] section, then run `apel policy apply`"
        )
    return None
