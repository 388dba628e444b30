"""Who and what wasted the most core time."""

from dataclasses import replace

from apel.db.queries import Selection
from apel.reports import jobs
from apel.reports.answer import Answer, answer
from apel.reports.matching import matched
from apel.reports.reader import Reader
from apel.reports.request import Request

WASTED = "wasted_core_s"
FIGURES = (
    WASTED, "idle_core_s", "failed_core_s", "core_s", "jobs", "efficiency", "memory_used",
    "wall_used",
)  # fmt: skip
_JOB_KEYS = ("job", "cluster", "user", "dn", "ended", "outcome", "cores")
_WIDE_KEYS = ("cluster", "ended")
_JOB_FIGURES = (WASTED, "efficiency", "memory_used", "wall_used")


def person_key(reader: Reader, selection: Selection) -> str:
    """A centre is sent DNs, and not always the local names."""
    has_users = any(row["user"] for row in reader.usage(("user",), selection, ("jobs",)))
    return "user" if has_users else "dn"


def worst(reader: Reader, request: Request) -> Answer:
    """By the request's keys, or else by person. Those who wasted nothing are left out."""
    by = request.by or (person_key(reader, matched(reader, request.selection)[0]),)
    found = answer(reader, replace(request, by=by, columns=FIGURES))
    return replace(found, rows=[row for row in found.rows if row[WASTED]])


def worst_jobs(reader: Reader, selection: Selection, most: int, *, brief: bool = False) -> Answer:
    """`brief` leaves out the keys that a narrow table has no room for."""
    selection = matched(reader, selection)[0]
    whole_jobs = replace(selection, where={**selection.where, "part": [""]})
    events = reader.first_events(whole_jobs, most, figures=_JOB_FIGURES, order=WASTED)
    rows = [row for event in events if (row := jobs.job_row(event, _JOB_FIGURES))[WASTED]]
    unused = "dn" if any(row["user"] for row in rows) or not rows else "user"
    return Answer(
        keys=[key for key in _JOB_KEYS if key not in (unused, *_WIDE_KEYS * brief)],
        figures={name: reader.shown(name) for name in _JOB_FIGURES},
        rows=rows,
        notes=jobs.not_listed(reader, selection),
    )
