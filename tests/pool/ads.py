"""Write pools for the tests, and count them."""

from apel.classad.ad import Ad
from apel.policy.model import Policy
from apel.pool.question import Question
from apel.pool.snapshot import Snapshot
from apel.pool.survey import survey
from apel.settings.sources import Source
from tests.paths import RECORDED

NOW = 1_750_000_000
SAVED_JOBS = RECORDED / "htcondor/snapshot/condor_q.long"
SAVED_SLOTS = RECORDED / "htcondor/snapshot/condor_status.long"


def _texts(attributes):
    return {name.lower(): str(text) for name, text in attributes.items() if text is not None}


def job(**attributes):
    return _texts({"JobStatus": 1, "Requirements": "true", "ServerTime": NOW} | attributes)


def slot(**attributes):
    usual = {"State": '"Unclaimed"', "Activity": '"Idle"', "Requirements": "true"}
    return _texts(usual | attributes)


def counted(jobs, slots, policy=None, **question):
    snapshot = Snapshot([(Source(), Ad(texts)) for texts in jobs], list(map(Ad, slots)))
    return survey(snapshot, Question(**question), policy or Policy())


def column(rows, name, key="name"):
    return {row[key]: row[name] for row in rows}
