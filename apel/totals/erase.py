"""Put stand-ins in place of one person's names, in every table. All usage stays as it is."""

import json
import secrets
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from sqlalchemy import Column, Connection

from apel.db import (
    cloud_retention,
    erased,
    erasing,
    interned,
    locks,
    outbox,
    policies,
    schema,
    state,
    totals,
)
from apel.db.erased import Left
from apel.messages.safe import safe
from apel.model.erased import NAMED_AFTER, PERSON, Erased, is_erased, kept_name
from apel.model.events import Identity
from apel.model.text import decode
from apel.policy.attribution import FIRST_FIELDS, Attribution
from apel.policy.model import Policy
from apel.totals import erase_policy, erase_sent
from apel.totals.apply import Proposal, apply
from apel.totals.summariser import summarise

_TEXTS = {
    "events": ("name",),
    "submissions": ("job", "logged_job"),
    "conflicts": ("job",),
    "skips": ("job", "reason"),
    "rejects": ("record", "reason", "state"),
    "refused": ("name", "body", "reason"),
    "logs": ("head", "state"),
    "messages": ("name",),
    "outbox": ("problem",),
    "sources": ("problem",),
    "runs": ("problem",),
    "policies": ("applied_by", "changes"),
}
_WITH_FIELDS = ("identities", "owners", "overview", "summary_rows", "received_summaries")


@dataclass(frozen=True, slots=True, kw_only=True)
class Person:
    """The names that go."""

    stand_ins: dict[str, str]  # by name, as it is stored
    shared: list[str]  # names that their jobs have, and others' too; these stay
    not_in_text: list[str]  # names that are also a number, a queue, a site or others' VO
    names: Erased
    anywhere: Erased  # which finds even those


@dataclass(frozen=True, slots=True, kw_only=True)
class Erasure:
    """What an erasure did."""

    changed: Counter[str]  # values, by table
    renamed: list[tuple[str, str, str]]  # a key of reports, with an old and a new value
    left: dict[int, Left]  # at the centre, by month
    remaining: Counter[str]  # values that still hold a name, by TABLE.COLUMN


def person(conn: Connection, given: Sequence[str], *, linked: bool = True) -> Person:
    """With `linked`, also the names that only their jobs have."""
    people = erasing.people(conn)
    every = {name for user, others in people for name in (user, *others) if name}
    wanted = {name.lower() for name in given}
    own = {name for name in every if name.lower() in wanted}
    own |= {name for name in given if name.lower() not in map(str.lower, own)}
    while linked and (more := _only_theirs(people, own)):
        own |= more
    met = {name for user, others in people if own & {user, *others} for name in (user, *others)}
    salt = erased.known(conn).salt or secrets.token_hex(16)
    by_lower = {name.lower(): f"erased-{secrets.token_hex(4)}" for name in own}
    stand_ins = {name: by_lower[name.lower()] for name in sorted(own)}
    spellings = {each: new for name, new in stand_ins.items() for each in (name, safe("dn", name))}
    kept = {name: kept_name(salt, name, new) for name, new in spellings.items()}
    finder = Erased(salt, [list(kept.values())])
    spared = [kept_name(salt, each, "") for each in every - own if finder.text(each) != each]
    places = "\n".join(erasing.places(conn, own))
    narrow = [
        name
        for name in kept
        if not any(map(str.isalpha, name)) or Erased(salt, [[kept[name]]]).text(places) != places
    ]
    names = [each._replace(in_text=name not in narrow) for name, each in kept.items()]
    return Person(
        stand_ins=stand_ins,
        shared=sorted(name for name in met - own - {""} if not name.startswith("erased-")),
        not_in_text=narrow,
        names=Erased(salt, [names + spared]),
        anywhere=Erased(salt, [[*kept.values(), *spared]]),
    )


def _only_theirs(people: set[tuple[str, tuple[str, ...]]], own: set[str]) -> set[str]:
    """A pool account has many DNs, and a pilot's DN has many accounts."""
    theirs, others_too = set[str](), set[str]()
    for user, others in people:
        if user and others:
            (theirs if user in own else others_too).update(others)
            (theirs if own.intersection(others) else others_too).add(user)
        if own.intersection(others):
            theirs.update(others if not user else ())
    return theirs - others_too - own


def holding(conn: Connection, who: Person) -> Counter[str]:
    """By TABLE.COLUMN: how many values hold one of the names."""
    names = who.anywhere
    return erasing.holding(
        conn, who.stand_ins, lambda text: names.text(text) != text or names.person(text) != text
    )


def erase(conn: Connection, who: Person) -> Erasure:
    """The caller holds the lock for sending, and rolls back for a preview."""
    locks.summariser(conn)
    locks.all_clusters(conn)
    summarise(conn)
    names, changed = who.names, Counter[str]()

    def rewrite(column: Column[Any], new: Callable[[Any], Any]) -> list[tuple[Any, ...]]:
        spellings = {*who.stand_ins, *(safe("dn", name) for name in who.stand_ins)}
        rows = erasing.rewrite(conn, column, spellings, new)
        changed[column.table.name] += len(rows)
        return rows

    kept_rules = erase_policy.rules_to_keep(conn, names, min(who.stand_ins.values()))
    jobs = [(row[1], row[-1]) for row in rewrite(schema.events.c.job, names.text)]
    left = erase_sent.erase(conn, names, jobs)
    rewrite(schema.outbox.c.body, partial(erase_sent.nameless_body, names))
    rewrite(schema.outbox.c.kept, partial(_unless_naming, who.anywhere))
    renamed: set[tuple[str, str, str]] = set()
    ids: dict[str, set[int]] = {}
    for table in map(schema.metadata.tables.__getitem__, _WITH_FIELDS):
        for name in {*PERSON, *NAMED_AFTER, "attributes"}.intersection(table.c.keys()):
            rows = rewrite(table.c[name], partial(_field, names, name, renamed))
            ids.setdefault(table.name, set()).update(row[0] for row in rows)
    changed["events"] += _follow(conn, ids["identities"], ids["owners"])
    for title, columns in _TEXTS.items():
        for name in columns:
            rewrite(schema.metadata.tables[title].c[name], partial(_in_text, names))
    rewrite(schema.policies.c.policy, partial(_in_policy, names))
    _in_state(conn, names, rewrite)
    changed["cloud and storage"] += cloud_retention.erase(conn, who.stand_ins)
    erased.add(conn, names)
    if kept_rules:
        policy = policies.in_force(conn)
        changes = [f"added [rule:{rule.name}], for an erased person" for rule in kept_rules]
        apply(conn, Proposal(replace(policy, rules=kept_rules + policy.rules), {}, changes))
    interned.spoil_caches(conn)
    totals.note_change(conn)
    return Erasure(
        changed=+changed, renamed=sorted(renamed), left=left, remaining=holding(conn, who)
    )


def _field(names: Erased, name: str, renamed: set[tuple[str, str, str]], old: str) -> str:
    new: str = names.field(name, old)
    if new != old and name in ("group", "account", "project", "vo", "department"):
        renamed.add((name, old, new))
    return new


def _in_text(names: Erased, value: str | bytes) -> str | bytes:
    return names.data(value) if isinstance(value, bytes) else names.text(value)


def _unless_naming(names: Erased, kept: bytes) -> bytes | None:
    text = decode(zlib.decompress(kept))
    return kept if names.text(text) == text else None


def _in_policy(names: Erased, text: str) -> str:
    new = erase_policy.nameless(old := Policy.from_json(text), names)
    return text if new == old else new.to_json()


def _in_state(conn: Connection, names: Erased, rewrite: Callable[..., object]) -> None:
    """The keys of objects stay: they name hosts and the like."""

    def clean(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: clean(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(clean, value))
        return names.text(value) if isinstance(value, str) else value

    exact = {name: state.get(conn, name) for name in (erased.NAMES, erased.LEFT, state.PUBLISHING)}
    rewrite(schema.state.c.value, lambda text: json.dumps(clean(json.loads(text))))
    for name, value in exact.items():
        if value is not None:
            state.put(conn, name, value)


def _follow(conn: Connection, identity_ids: Collection[int], owner_ids: Collection[int]) -> int:
    """Let changed rows be found by what they have become. Return the job names that go."""
    later = tuple(Identity())[Identity._fields.index("ce_id") + 1 :]
    erasing.set_digests(
        conn, schema.identities, ("cluster_id", *Identity._fields), later, identity_ids
    )
    erasing.set_digests(
        conn, schema.owners, Attribution._fields, Attribution()[FIRST_FIELDS:], owner_ids
    )
    if outbox.digest_bytes_by_day(conn):  # sent again, single jobs lose the name at the centre too
        outbox.note_unsent(conn, erasing.days_of_jobs(conn, identity_ids))
    identities = interned.identities_by_id(conn, identity_ids)
    return erasing.drop_job_names(conn, [n for n, each in identities.items() if is_erased(each)])
