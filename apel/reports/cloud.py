"""The usage of VMs and of their GPUs, grouped by any keys. It is known by whole months."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Connection

from apel.db import cloud_usage
from apel.db.cloud_usage import Group
from apel.db.queries import Selection
from apel.model.text import counted
from apel.model.times import month_of, month_text
from apel.reports.figures import Figure


class Standing(Figure):
    """A figure that holds at a time, and so does not add up over times."""

    @property
    def adds_up(self) -> bool:
        return False


KEYS = (
    "site", "year", "month", "vo", "vo_group", "vo_role", "user", "group", "dn", "service", "image",
    "status", "cores", "benchmark", "vm",
)  # fmt: skip
MEASURES = {
    each.name: each
    for each in (
        Standing("vms", "count", "VMs, each counted once; rows do not add up"),
        Figure("wall_s", "s", "Wall time"),
        Figure("cpu_s", "s", "CPU time as sent, which from cASO is the allocation"),
        Figure("core_s", "s", "Wall time times the cores that the VM had then"),
        Figure("gpu_s", "s", "The time that VMs had GPUs, times the GPUs"),
        Figure("inbound_gb", "count", "Network traffic in"),
        Figure("outbound_gb", "count", "Network traffic out"),
        Figure("doubts", "count", "Reports that do not follow on, and negative summaries"),
    )
}
FIGURES = tuple(MEASURES)[:-1]
BRIEF = ("vms", "wall_s", "cpu_s", "core_s", "gpu_s")
MAIN = "core_s"

Row = dict[str, Any]


def usage(
    conn: Connection,
    keys: Sequence[str],
    selection: Selection,
    figures: Sequence[str] = FIGURES,
    spread: bool = False,
) -> list[Row]:
    """Each row has the keys and the figures. What is missing is None. It is always spread."""
    of_vms = cloud_usage.of_vms(conn, keys, selection)
    summaries = cloud_usage.of_summaries(conn, keys, selection)
    gpus = cloud_usage.of_accelerators(conn, keys, selection, vms_only=True)
    rows = added_up([*of_vms, *summaries, *gpus], keys, figures)
    # A summary does not say which VMs it counts, and one VM can be in several months.
    days, measured = selection.days, {_plain(each.key) for each in of_vms}
    if "vms" in figures and "month" not in keys and month_of(days[0]) != month_of(days[-1]):
        for key, found in ((_plain(each.key), each.figures) for each in summaries):
            if found["months"] != 1 or key in measured:
                rows[key]["vms"] = None
    return list(rows.values())


def added_up(
    groups: Iterable[Group], keys: Sequence[str], figures: Sequence[str]
) -> dict[tuple[Any, ...], Row]:
    """Rows by their keys' values, in order, with each figure rounded once and half up."""
    sums: defaultdict[tuple[Any, ...], dict[str, float]] = defaultdict(dict)
    for group in groups:
        found = sums[_plain(group.key)]
        for name in figures:
            if (value := group.figures.get(name)) is not None:
                found[name] = found.get(name, 0) + value
    return {
        values: {key: _shown(key, value) for key, value in zip(keys, values, strict=True)}
        | {
            name: int(sums[values][name] + 0.5) if name in sums[values] else None
            for name in figures
        }
        for values in sorted(sums, key=lambda key: [(each is not None, each) for each in key])
    }


def _plain(key: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(each or None for each in key)


def _shown(key: str, value: Any) -> Any:
    if key in ("month", "year"):
        return month_text(value) if key == "month" else str(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def notes(
    conn: Connection,
    keys: Sequence[str],
    selection: Selection,
    figures: Sequence[str] = FIGURES,
    spread: bool = False,
) -> list[str]:
    """What these figures leave out, or rest on."""
    said = whole_months_note(selection)
    doubted = cloud_usage.of_vms(conn, (), selection)
    if doubts := int(doubted[0].figures["doubts"] or 0) if doubted else 0:
        said.append(
            f"{counted(doubts, 'report has', 'reports have')} a counter that fell, or that went "
            "on after the VM's end; a fall takes nothing away, and time after the end is not "
            "booked; --columns doubts finds them"
        )
    if undated := cloud_usage.undated_vms(conn, selection):
        said.append(f"{counted(undated, 'VM has', 'VMs have')} sent no time, and so no month")
    for summary in cloud_usage.of_summaries(conn, (), selection):
        said.append("some usage is from cloud summaries, in the months that their sender chose")
        if negative := int(summary.figures["doubts"] or 0):
            said.append(
                f"negative times are left out of {counted(negative, 'summary', 'summaries')}"
            )
    return said


def whole_months_note(selection: Selection) -> list[str]:
    """For a period that begins or ends within a month."""
    return (
        [] if selection.is_whole_months else ["this usage has no days, so whole months are shown"]
    )
