"""Gather the doubts about what is published, and remember which a run has told."""

from functools import partial
from hashlib import sha256

from sqlalchemy import Connection, Engine

from apel.db import state
from apel.db.connect import transact
from apel.health import vos
from apel.health.model import Doubt
from apel.health.unmatched import unmatched
from apel.model.text import encode
from apel.settings.model import Settings

_TOLD = "doubts told"


def doubts(conn: Connection, settings: Settings) -> list[Doubt]:
    """All of them, under the policy in force."""
    return [*vos.doubts(conn, settings), *unmatched(conn)]


def untold(engine: Engine, found: list[Doubt]) -> list[Doubt]:
    """Those that the last run did not have, so that cron mails each once."""
    # Digests, as a subject may be a person's login.
    by_key = {sha256(encode(each.topic + each.subject)).hexdigest()[:16]: each for each in found}
    with engine.connect() as conn:
        told = state.get(conn, _TOLD, [])
    if told != sorted(by_key):
        transact(engine, partial(state.put, name=_TOLD, value=sorted(by_key)))
    return [each for key, each in by_key.items() if key not in told]
