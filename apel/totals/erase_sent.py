"""Erase names from what was sent, without counting its usage twice at the centre.

A centre knows a summary by its DN and VO, and a job by its id. Once such a name is gone, the record
can be neither replaced nor cancelled. It is *left* at the centre, and taken off what is sent later.
"""

import json
import re
from collections.abc import Sequence
from decimal import Decimal
from functools import cache, partial
from operator import eq
from typing import Any

from sqlalchemy import Connection

from apel.db import bulk, erased, erasing, outbox
from apel.db.erased import Left
from apel.messages.checksum import Checksum
from apel.messages.kinds import CAR_NAMESPACE, KINDS
from apel.messages.records import Summary
from apel.messages.safe import centre_key
from apel.model.erased import Erased
from apel.model.errors import Unavailable
from apel.model.text import decode, encode
from apel.model.times import DAY_S, month_of, month_text
from apel.totals.summaries import WITHHELD

_FIELDS = {
    "GlobalUserName": "dn", "LocalUserId": "user", "VO": "vo", "VOGroup": "vo_group",
    "VORole": "vo_role", "FQAN": "fqan", "LocalJobId": "group",
    "Group": "vo", "GroupAttribute": "fqan",
}  # fmt: skip
_KEYS = "|".join(_FIELDS)
# After `Key: `, or after the tag that opens an element of XML.
_VALUE = re.compile(
    rf"(^({_KEYS}): |<(?:\w+:)?({_KEYS})(?: [^>]*)?>)((?(2).*|[^<]*))", re.MULTILINE
)
_HEADERS = tuple(kind.header for kind in KINDS.values() if kind.header)
_AMOUNTS = ("jobs", "wall_s", "cpu_s", "normalised_wall_s", "normalised_cpu_s")


def erase(conn: Connection, names: Erased, jobs: Sequence[tuple[int, str]]) -> dict[int, Left]:
    """`jobs` are the ends and new ids of those whose ids change. Return what is newly left.

    Raises Unavailable while it is not known what the centre has.
    """
    entries = outbox.listed(conn)
    waiting = {entry.id: entry.month for entry in entries if entry.sent_at is None}
    new: dict[int, Left] = {}

    @cache
    def was_told(month: int) -> bool:
        """Whether a message that has left may have held a name."""
        gone = (e for e in entries if e.month == month and e.sent_at and e.kind != "sync")
        texts = (outbox.text_of(conn, entry.id) for entry in gone)
        return any(text is None or nameless_body(names, text) != text for text in texts)

    for month in sorted(outbox.published_months(conn)):
        for row in outbox.published_in(conn, month).values():
            values = json.loads(row.record)
            if (hidden := names.fields(values)) == values:
                continue
            erasing.unpublish(conn, month, row.digest)
            if row.message_id not in waiting:
                checksum = Checksum.of_record(_summary(values))
                left = [{"record": hidden, "checksum": checksum}] * any(checksum[:3])
                new.setdefault(month, Left([], [])).summaries.extend(left)
            elif was_told(month) or row.verbatim:
                raise _not_yet(month)
            else:
                key = bulk.digest(KINDS[row.kind].family, *centre_key(_summary(hidden)))
                moved = row._replace(digest=key, record=json.dumps(hidden))
                outbox.note_published(conn, [moved._asdict()])
    sent_days, unsent = outbox.digest_bytes_by_day(conn), outbox.unsent(conn)
    for ended, job in jobs:
        if (day := ended // DAY_S) in sent_days and was_told(month := month_of(day)):
            if day in unsent or month in waiting.values():
                raise _not_yet(month)
            new.setdefault(month, Left([], [])).jobs.append([ended, job])
    _add_left(conn, names, new)
    return {month: left for month, left in new.items() if any(left)}


def _not_yet(month: int) -> Unavailable:
    return Unavailable(
        f"nothing is erased: the centre has part of {month_text(month)} under that name, and the "
        "rest is not sent, so it would count twice; run `apel send` first"
    )


def _add_left(conn: Connection, names: Erased, new: dict[int, Left]) -> None:
    every = erased.left(conn)
    for left in every.values():
        left.summaries[:] = [e | {"record": names.fields(e["record"])} for e in left.summaries]
        left.jobs[:] = [[ended, names.text(job)] for ended, job in left.jobs]
    for month, left in new.items():
        old = every.get(month) or Left([], [])
        every[month] = Left(old.summaries + left.summaries, old.jobs + left.jobs)
    erased.set_left(conn, every)


def nameless_body(names: Erased, body: bytes) -> bytes:
    """A message of jobs or summaries changes field by field, as what it was made from does."""
    text = decode(body)
    if not (text.startswith(_HEADERS) or CAR_NAMESPACE in text[:500]):
        return names.data(body)
    return encode(_VALUE.sub(lambda it: it[1] + names.field(_FIELDS[it[2] or it[3]], it[4]), text))


def _summary(values: dict[str, Any]) -> Summary:
    return Summary(**values)._replace(score=values["score"] and Decimal(values["score"]))


def less_left(conn: Connection, month: int, summaries: Sequence[Summary]) -> list[Summary]:
    """What the centre lacks of a month. A correction may have given its part another key."""
    rest, left = list(summaries), erased.left_in(conn, month).summaries
    theirs = erasing.dns_and_vos_of_stand_ins(conn, month) if left else set()
    for gone in (_summary(each["record"]) for each in left):
        vos = {vo for dn, vo in theirs if gone.dn in (dn, WITHHELD)} | {gone.vo}
        alike = [
            each
            for each in rest
            if each.vo in vos and (gone.dn == WITHHELD or each.dn in (gone.dn, WITHHELD))
        ]
        if best := max(alike, key=partial(_likeness, gone), default=None):
            rest.remove(best)
            less = _less(best, gone)
            rest += [less] * bool(less.jobs or less.wall_s or less.cpu_s)
    return rest


def _likeness(gone: Summary, summary: Summary) -> tuple[bool, int]:
    return summary.jobs >= gone.jobs, sum(map(eq, centre_key(gone), centre_key(summary)))


def checksums_left(conn: Connection, month: int) -> list[Checksum]:
    return [Checksum(*each["checksum"]) for each in erased.left_in(conn, month).summaries]


def _less(whole: Summary, part: Summary) -> Summary:
    rest: dict[str, Any] = {}
    for name in _AMOUNTS:
        have, gone = getattr(whole, name), getattr(part, name)
        if have is not None and gone is None:  # it was sent in a kind that is not normalised
            raw = name.removeprefix("normalised_")
            gone = have * getattr(part, raw) // max(getattr(whole, raw), 1)
        rest[name] = None if have is None else max(have - gone, 0)
    return whole._replace(**rest)
