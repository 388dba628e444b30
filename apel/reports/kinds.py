"""The kinds of usage that can be reported on. A new kind is a new row of KINDS."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from sqlalchemy import Connection

from apel.db.measures import MEASURES
from apel.db.queries import Selection
from apel.reports import cloud, cloud_accelerators, storage, usage
from apel.reports.figures import WORK, Figure, Measured

Row = dict[str, Any]

# Each is this figure over the capacity of the row's place and period.
UTILISATIONS = {"utilisation": "core_s", "gpu_utilisation": "gpu_s"}


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Kind:
    """`usage` and `notes` take a connection, keys, a selection, figures, and whether to spread."""

    name: str
    keys: Sequence[str]
    measures: Mapping[str, Measured]
    figures: Sequence[str]  # of JSON and CSV
    brief: Sequence[str]  # of a table
    main: str  # what charts show and --top ranks by, unless another is asked for
    usage: Callable[[Connection, Sequence[str], Selection, Sequence[str], bool], list[Row]]
    notes: Callable[[Connection, Sequence[str], Selection, Sequence[str], bool], list[str]]


JOBS = Kind(
    name="jobs",
    keys=usage.KEYS,
    measures={
        **MEASURES,
        "utilisation": Figure("utilisation", "share", "Spread core time over the capacity"),
        "gpu_utilisation": Figure("gpu_utilisation", "share", "Spread GPU time over the capacity"),
    },
    figures=usage.FIGURES,
    brief=("jobs", "wall_s", "cpu_s", "core_s", "efficiency", "gpu_s", WORK),
    main="core_s",
    usage=usage.usage,
    notes=usage.notes,
)


def _kind(name: str, module: ModuleType) -> Kind:
    return Kind(
        name=name,
        keys=module.KEYS,
        measures=module.MEASURES,
        figures=module.FIGURES,
        brief=module.BRIEF,
        main=module.MAIN,
        usage=module.usage,
        notes=module.notes,
    )


STORAGE = _kind("storage", storage)
KINDS = {
    kind.name: kind
    for kind in (JOBS, _kind("cloud", cloud), _kind("accelerator", cloud_accelerators), STORAGE)
}
