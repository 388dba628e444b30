"""What a slot's ad says of it."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from apel.classad.ad import Ad
from apel.classad.expressions import is_true
from apel.model.errors import BadRecord
from apel.model.text import storable
from apel.pool.expressions import at_time
from apel.pool.pairs import Texts
from apel.pool.question import ENTRY, Question

UNKNOWN = "UNKNOWN"
_ENTRY = ("glidein_entry_name", "glidein_name", "glidein_factory", "glidein_schedd")
ATTRIBUTES = {
    "name", "mytype", "myaddress", "state", "activity", "is_monitor_vm", "glideclient_name", *_ENTRY
}  # fmt: skip


class Slot(NamedTuple):
    name: str
    entry: str
    group: str | None  # None is left out of the counts, but can still place a job
    is_idle: bool
    is_running: bool
    texts: Texts


def read(ads: Iterable[Ad], question: Question, now: int, faults: Counter[str]) -> Iterator[Slot]:
    """Collectors that stand in for each other list the same slots."""
    seen = set()
    for ad in ads:
        try:
            key = ad.text("name"), ad.text("myaddress")
            if key not in seen and ad.text("mytype").lower() in ("", "machine", "slot"):
                yield _slot(ad, question, now)
                if key[0]:
                    seen.add(key)
        except BadRecord as error:
            faults[str(error)] += 1


def _slot(ad: Ad, question: Question, now: int) -> Slot:
    *names, schedd = map(ad.text, _ENTRY)
    parts = *names, schedd.rpartition("@")[2]
    entry = storable("@".join(parts)) if all(parts) else UNKNOWN
    group = None
    if _is_counted(ad, question, now):
        group = entry if question.by.lower() == ENTRY else _group(ad, at_time(question.by, now))
    state = ad.text("state").lower(), ad.text("activity").lower()
    return Slot(
        ad.text("name"),
        entry,
        group,
        is_idle=state == ("unclaimed", "idle"),
        is_running=state in (("claimed", "busy"), ("claimed", "retiring")),
        texts=ad.texts,
    )


def _is_counted(ad: Ad, question: Question, now: int) -> bool:
    # A front end signs its glideins as FRONTEND.GROUP.
    client = ad.text("glideclient_name") + "."
    constraint = at_time(question.slot_constraint, now)
    return (
        not is_true(ad.value("is_monitor_vm"))
        and (not question.frontend or client.startswith(question.frontend + "."))
        and (not constraint or is_true(ad.evaluate(constraint)))
    )


def _group(ad: Ad, by: str) -> str:
    value = ad.value(by.lower()) if by.isidentifier() else ad.evaluate(by)
    if value is None or value == "":
        return UNKNOWN
    return storable(value) if isinstance(value, str) else json.dumps(value)
