"""Take parcels until told to stop: commit them, and only then acknowledge them."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import tee

from sqlalchemy import Engine

from apel.centre.attention import WHY_DROPPED
from apel.centre.kinds.base import OLDER
from apel.centre.load import Loader
from apel.centre.statements import WITHDRAWN
from apel.centre.write import Loaded
from apel.db.migrate import database
from apel.model.endpoint import Endpoint
from apel.model.errors import Unavailable
from apel.model.text import counted, printable
from apel.model.times import month_text
from apel.settings.model import Settings
from apel.totals.apply import refresh
from apel.transport import connect
from apel.transport.base import Parcel, Receiver
from apel.transport.label import without_label
from apel.transport.verifying import Verifier

_WAIT_S = 0.5
_EMPTY_AFTER_S = 2  # a broker does not say that its queue is empty
_SUMMARISE_EVERY_S = 60
_MOST_BACKOFF_S = 30

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Counts:
    """What a consumer has taken."""

    messages: int = 0
    records: int = 0
    refused: int = 0
    dropped: int = 0  # records, as older or sealed
    withdrawn: int = 0  # stored records that a whole month replaced
    unasked: list[str] = field(default_factory=list)  # why some addresses could not be read


def consume(settings: Settings, endpoint: Endpoint, stop: threading.Event, drain: bool) -> Counts:
    """A service outlasts a broker or a database that is away. A drain raises Unavailable."""
    counts, verifier, backoff_s = Counts(), Verifier(endpoint), 1
    from_server = any(address.host for address in endpoint.addresses)
    wait_s = _WAIT_S if not drain else _EMPTY_AFTER_S if from_server else 0
    while not stop.is_set():
        began = time.monotonic()
        try:
            with database(settings.db, settings.db_password) as engine:
                with closing(connect.receiver(endpoint)) as link:
                    _take(engine, Loader(engine, verifier), link, wait_s, stop, drain, counts)
                    counts.unasked = link.unasked
                refresh(engine, Settings())
            break
        except Unavailable as error:
            if drain:
                raise
            backoff_s = 1 if time.monotonic() - began > _MOST_BACKOFF_S * 2 else backoff_s
            log.warning("%s; trying again in %d s", printable(str(error)), backoff_s)
            stop.wait(backoff_s)
            backoff_s = min(backoff_s * 2, _MOST_BACKOFF_S)
    return counts


def _count(counts: Counts, name: str, loaded: Loaded) -> None:
    counts.messages += 1
    counts.records += loaded.records
    name = without_label(name)[:200]
    if loaded.refusal:
        counts.refused += 1
        log.warning("%s", printable(f"{name} is kept aside: {loaded.refusal}"))
    for (month, reason), number in (loaded.dropped or {}).items():
        if reason == WITHDRAWN:
            counts.withdrawn += number
        else:
            counts.dropped += number
        if loaded.doubt or reason != OLDER:
            what = f"{counted(number, 'record')} of {month_text(month)} {WHY_DROPPED[reason]}"
            log.warning("%s", printable(f"{name}: {what}"))


def _with_those_behind(first: Parcel, link: Receiver, stop: threading.Event) -> Iterator[Parcel]:
    """Each is taken only when it is asked for."""
    yield first
    while not stop.is_set() and (parcel := link.take_another()):
        yield parcel


def _take(
    engine: Engine,
    loader: Loader,
    link: Receiver,
    wait_s: float,
    stop: threading.Event,
    drain: bool,
    counts: Counts,
) -> None:
    summarised, stale = time.monotonic(), True
    while not stop.is_set():
        if parcel := link.take(wait_s):
            waiting, taken = tee(_with_those_behind(parcel, link, stop))
            outcomes = loader.take(waiting)
            link.acknowledge()
            for loaded in outcomes:
                _count(counts, next(taken).name, loaded)
            stale = True
        elif drain:
            return
        if stale and (not parcel or time.monotonic() - summarised > _SUMMARISE_EVERY_S):
            refresh(engine, Settings())
            summarised, stale = time.monotonic(), False
