"""The time that VMs and jobs had accelerators, grouped by any keys. It is known by whole months."""

from collections.abc import Sequence

from sqlalchemy import Connection

from apel.db import cloud_usage
from apel.db.queries import Selection
from apel.reports.cloud import Row, added_up, whole_months_note
from apel.reports.figures import Figure

KEYS = (
    "site", "year", "month", "vo", "vo_group", "vo_role", "dn", "service", "used_by", "type",
    "model",
)  # fmt: skip
MEASURES = {
    each.name: each
    for each in (
        Figure(
            "accelerator_s", "s", "The time that devices of any type were held, times their number"
        ),
        Figure("gpu_s", "s", "The part of that which is GPUs"),
        Figure("active_s", "s", "The part of it in which they were in use"),
    )
}
FIGURES = BRIEF = tuple(MEASURES)
MAIN = "accelerator_s"


def usage(
    conn: Connection,
    keys: Sequence[str],
    selection: Selection,
    figures: Sequence[str] = FIGURES,
    spread: bool = False,
) -> list[Row]:
    """Each row has the keys and the figures. What is missing is None."""
    groups = cloud_usage.of_accelerators(conn, keys, selection)
    return list(added_up(groups, keys, figures).values())


def notes(
    conn: Connection,
    keys: Sequence[str],
    selection: Selection,
    figures: Sequence[str] = FIGURES,
    spread: bool = False,
) -> list[str]:
    """What these figures rest on."""
    return whole_months_note(selection)
