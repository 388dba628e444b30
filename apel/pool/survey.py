"""Count a snapshot of a pool."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from apel.model.events import Identity
from apel.model.text import storable
from apel.model.times import time_text
from apel.policy.attribution import Attributor
from apel.policy.model import Policy
from apel.pool import clauses, jobs, matching, slots
from apel.pool.jobs import Job
from apel.pool.matching import Candidate, Demand
from apel.pool.pairs import JOB
from apel.pool.question import Question
from apel.pool.slots import UNKNOWN, Slot
from apel.pool.snapshot import Snapshot
from apel.settings.sources import Source

Row = dict[str, Any]
T = TypeVar("T")
K = TypeVar("K", str, tuple[str, ...])


@dataclass(frozen=True, slots=True)
class Survey:
    """The field names are those of the JSON output."""

    time: str | None
    totals: Row
    jobs: list[Row]
    entries: list[Row]
    groups: list[Row]
    unmatched: int | None  # None when there is no word on slots
    clauses: list[Row]
    unreachable: dict[str, str]
    faults: dict[str, int]


def survey(snapshot: Snapshot, question: Question, policy: Policy) -> Survey:
    now = snapshot.time()
    faults = snapshot.faults.copy()
    queued = list(jobs.read(snapshot.jobs, question, _vo_of(policy), now, faults))
    listed = list(slots.read(snapshot.slots or (), question, now, faults))
    counted = [(slot.group, slot) for slot in listed if slot.group is not None]
    by_name = {slot.name.lower(): slot for slot in listed if slot.name}
    placed = [(job, by_name.get(job.slot.lower())) for job in queued if job.is_running]

    candidates = [Candidate(job.texts) for job in queued if not job.is_running]
    candidates += [Candidate(job.texts, slot.group) for job, slot in placed if slot and slot.group]
    offered = [(group, slot.texts) for group, slot in counted]
    matches = matching.count(question.conditions, candidates, offered, now)
    blamed = clauses.blame(matches)
    faults.update(matches.pairs.faults)

    keyed = ((tuple(getattr(job, key) for key in question.jobs_by), job) for job in queued)
    entries = ((slot.entry if slot else UNKNOWN, job) for job, slot in placed)
    return Survey(
        time=time_text(now),
        totals=_job_counts(queued, question) | _slot_counts([slot for _, slot in counted]),
        jobs=_rows(keyed, lambda key, some: _keys(question, key) | _job_counts(some, question)),
        entries=_rows(entries, lambda name, some: {"name": name} | _use(some)),
        groups=_rows(counted, lambda name, some: _group(name, some, matches.groups[name])),
        unmatched=None if snapshot.slots is None else matches.unmatched.total(),
        clauses=[
            {"side": "job" if side == JOB else "slot", "clause": storable(text), "jobs": count}
            for (side, text), count in blamed
        ],
        unreachable=dict(sorted(snapshot.failures.items())),
        faults={storable(fault): count for fault, count in faults.items()},
    )


def _vo_of(policy: Policy) -> jobs.VoOf:
    owner = cache(Attributor(policy).attribution)

    def vo_of(identity: Identity, source: Source) -> str:
        identity = identity._replace(submit_host=source.submit_host)
        return owner(identity, source.cluster or "htcondor").vo

    return vo_of


def _rows(keyed: Iterable[tuple[K, T]], row: Callable[[K, list[T]], Row]) -> list[Row]:
    groups = defaultdict(list)
    for key, item in keyed:
        groups[key].append(item)
    return [row(key, groups[key]) for key in sorted(groups)]


def _keys(question: Question, values: tuple[str, ...]) -> Row:
    return {key: value or None for key, value in zip(question.jobs_by, values, strict=True)}


def _job_counts(some: list[Job], question: Question) -> Row:
    waits = [job.idle_s for job in some if not job.is_running]
    old = sum(wait > question.older_than_s for wait in waits)
    return {"idle": len(waits), "old": old} | _use(some)


def _use(some: list[Job]) -> Row:
    return {
        "running": sum(job.is_running for job in some),
        "core_hours": round(sum(job.core_s for job in some) / 3600, 4),
    }


def _slot_counts(some: list[Slot]) -> Row:
    return {
        "slots": len(some),
        "idle_slots": sum(slot.is_idle for slot in some),
        "running_slots": sum(slot.is_running for slot in some),
    }


def _group(name: str, some: list[Slot], demand: Demand) -> Row:
    return {
        "name": name,
        **_slot_counts(some),
        "matching": demand.matching,
        "share": demand.share,
        "unique": demand.unique,
        "running": demand.running,
    }
