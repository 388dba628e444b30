"""Put stand-ins in place of one person's names, in every table. All usage stays as it is."""

import json
import zlib
from collections import Counter
from collections.abc import Callable, Collection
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
from apel.model.erased import NAMED_AFTER, PERSON, Erased, is_erased
from apel.model.events import Identity
from apel.model.text import decode, encode
from apel.policy.attribution import FIRST_FIELDS, Attribution
from apel.policy.model import Policy
from apel.totals import erase_policy, erase_sent
from apel.totals.apply import Proposal, apply
from apel.totals.erase_names import Person, holding
from apel.totals.summariser import summarise

# A parser's `state` is a log's header, by which the rest of the log is read. It stays.
_TEXTS = {
    "submissions": ("job", "logged_job"),
    "conflicts": ("job",),
    "skips": ("job", "reason"),
    "rejects": ("record", "reason"),
    "refused": ("name", "body", "reason"),
    "messages": ("name",),
    "outbox": ("problem",),
    "sources": ("problem",),
    "runs": ("problem",),
    "policies": ("applied_by", "changes"),
}
_WITH_FIELDS = ("identities", "owners", "overview", "summary_rows", "received_summaries")


@dataclass(frozen=True, slots=True, kw_only=True)
class Erasure:
    """What an erasure did."""

    changed: Counter[str]  # values, by table
    renamed: list[tuple[str, str, str]]  # a key of reports, with an old and a new value
    left: dict[int, Left]  # at the centre, by month
    remaining: Counter[str]  # values that still hold a name, by TABLE.COLUMN


def erase(conn: Connection, who: Person) -> Erasure:
    """The caller holds the lock for sending, and rolls back for a preview."""
    locks.summariser(conn)
    locks.all_clusters(conn)
    summarise(conn)
    names, changed = who.names, Counter[str]()

    def rewrite(column: Column[Any], new: Callable[[Any], Any]) -> list[tuple[Any, ...]]:
        rows = erasing.rewrite(conn, column, who.spellings, new)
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
    rewrite(schema.events.c.name, names.prose)
    rewrite(schema.logs.c.head, lambda head: encode(names.prose(decode(head))))
    for title, columns in _TEXTS.items():
        for name in columns:
            rewrite(schema.metadata.tables[title].c[name], partial(_in_text, names))
    rewrite(schema.policies.c.policy, partial(_in_policy, names))
    _in_state(conn, who)
    changed["cloud and storage"] += cloud_retention.erase(conn, who.spellings)
    if +changed or who.is_new:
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


def _in_state(conn: Connection, who: Person) -> None:
    """The keys of objects stay: they name hosts and the like."""

    def clean(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: clean(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(clean, value))
        return who.names.text(value) if isinstance(value, str) else value

    exact = {name: state.get(conn, name) for name in (erased.NAMES, erased.LEFT, state.PUBLISHING)}
    erasing.rewrite(
        conn, schema.state.c.value, who.spellings, lambda text: json.dumps(clean(json.loads(text)))
    )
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
