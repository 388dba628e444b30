"""Survey a pool where classad2 may crash, and name the ads that make it do so."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from apel.classad import forked
from apel.model.errors import Unavailable
from apel.policy.model import Policy
from apel.pool.question import Question
from apel.pool.snapshot import Snapshot
from apel.pool.survey import Survey, survey

T = TypeVar("T")


def guarded_survey(snapshot: Snapshot, question: Question, policy: Policy) -> Survey:
    def attempt(**part: Any) -> Survey | None:
        try:
            return forked.call(partial(survey, replace(snapshot, **part), question, policy))
        except forked.Endless:
            return None

    if found := attempt():
        return found
    job = _culprit(snapshot.jobs, lambda some: not attempt(jobs=some))
    slot = _culprit(snapshot.slots or [], lambda some: not attempt(jobs=[job], slots=some))
    raise Unavailable(
        f"matching the job {job[1].text('globaljobid')!r} with the slot {slot.text('name')!r} "
        "never ends, as an expression refers to itself; "
        "leave one out with --job-constraint or --slot-constraint"
    )


def _culprit(ads: list[T], crashes: Callable[[list[T]], bool]) -> T:
    while half := len(ads) // 2:
        ads = ads[:half] if crashes(ads[:half]) else ads[half:]
    return ads[0]
