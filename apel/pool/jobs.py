"""What a queued job's ad says of it."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from apel.classad.ad import Ad
from apel.classad.expressions import is_true
from apel.model.errors import BadRecord
from apel.model.events import Identity
from apel.model.text import storable
from apel.parsers.formats.htcondor import NO_WORKER, job_cores, job_identity
from apel.pool.expressions import at_time
from apel.pool.pairs import Texts
from apel.pool.question import Question
from apel.settings.sources import Source

_IDLE, _RUNNING = 1, 2
IDLE_OR_RUNNING = f"JobStatus == {_IDLE} || JobStatus == {_RUNNING}"
ATTRIBUTES = {"remotehost", "qdate"}  # beyond those that accounting reads

VoOf = Callable[[Identity, Source], str]


class Job(NamedTuple):
    schedd: str
    user: str
    vo: str
    is_running: bool
    idle_s: float  # 0 for a running job
    core_s: float  # 0 for an idle job
    slot: str
    texts: Texts


def read(
    ads: Iterable[tuple[Source, Ad]],
    question: Question,
    vo_of: VoOf,
    now: int,
    faults: Counter[str],
) -> Iterator[Job]:
    """The idle and running jobs that the books will count, each once."""
    constraint = at_time(question.job_constraint, now)
    seen = set()
    for source, ad in ads:
        try:
            name = ad.text("globaljobid")
            if (
                name not in seen
                and ad.number("jobstatus") in (_IDLE, _RUNNING)
                and ad.number("jobuniverse") not in NO_WORKER
                and not ad.text("routedtojobid")
                and (not constraint or is_true(ad.evaluate(constraint)))
            ):
                yield _job(ad, source, vo_of, now)
                if name:
                    seen.add(name)
        except (ValueError, OverflowError) as error:
            faults[str(error)] += 1


def _job(ad: Ad, source: Source, vo_of: VoOf, now: int) -> Job:
    identity = job_identity(ad, source.options)
    is_running = ad.number("jobstatus") == _RUNNING
    idle_s = core_s = 0.0
    if is_running:
        # RemoteWallClockTime holds the earlier attempts, and grows only when this one ends.
        started = ad.number("jobcurrentstartdate") or ad.number("enteredcurrentstatus") or now
        wall_s = (ad.number("remotewallclocktime") or 0) + max(now - started, 0)
        core_s = wall_s * job_cores(ad, source.options)
        if not 0 <= core_s < math.inf:
            raise BadRecord("a running job's time or cores are negative or endless")
    else:
        idle_s = max(now - (ad.number("enteredcurrentstatus") or ad.number("qdate") or now), 0)
    return Job(
        storable(ad.text("globaljobid").partition("#")[0]),
        storable(identity.user),
        storable(vo_of(identity, source)),
        is_running,
        idle_s,
        core_s,
        ad.text("remotehost"),
        ad.texts,
    )
