"""Find the rules, benchmarks and prices that match no job, and what they may have meant."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import fields
from difflib import SequenceMatcher
from fnmatch import filter as matching

from sqlalchemy import Connection

from apel.classad import expressions
from apel.classad.ad import unquote
from apel.db import policies, seen
from apel.health.model import Doubt
from apel.model.text import listed
from apel.policy.model import Dated, Rule
from apel.policy.normalisation import LIMITS, is_pattern, limit
from apel.settings.section import nearest

_TOPIC = "matches_nothing"
_MOST_COMPARED = 50  # closely, which is slow; a name can have a value for every job
# The fields of an identity that each of a rule's names is taken from.
_FIELDS = {
    "user": ("user",),
    "group": ("group",),
    "queue": ("queue",),
    "account": ("account",),
    "project": ("project",),
    "dn": ("dn", "ce_dn"),
    "fqan": ("fqan", "ce_fqan"),
    "issuer": ("issuer", "orig_issuer"),
    "subject": ("subject", "orig_subject"),
    "tokengroups": ("token_groups", "orig_token_groups"),
    "glideinsite": ("glidein_site",),
    "glideinentry": ("glidein_entry",),
    "glideinfactory": ("glidein_factory",),
}
_ATTRIBUTED = {"cluster": "cluster", "submithost": "submit_host"}


def unmatched(conn: Connection) -> Iterator[Doubt]:
    """Of the policy in force. With no jobs yet there is nothing to say."""
    if not (matches := seen.attribution_values(conn, "rules")):
        return
    policy = policies.in_force(conn)
    for rule in policy.rules:
        yield from _rule(conn, rule, [names.split("\n") for names in matches])
    parts = (getattr(policy, field.name) for field in fields(policy))
    entries = [each for part in parts if isinstance(part, tuple) for each in part]
    dated = [each for each in entries if isinstance(each, Dated)]
    hosts = seen.hosts(conn) if any(each.hosts or each.cluster for each in dated) else {}
    for entry in dated:
        title = f"[{type(entry).__name__.lower()}:{entry.name}]"
        if text := _why_unreached(conn, entry, hosts):
            yield Doubt(topic=_TOPIC, subject=title, text=f"{title} {text}")


def _rule(conn: Connection, rule: Rule, matches: list[list[str]]) -> Iterator[Doubt]:
    """Each of `matches` has the rules that match some job, in order."""
    title = f"[rule:{rule.name}]"
    winners = {names[0] for names in matches if rule.name in names}
    if not winners:
        yield Doubt(topic=_TOPIC, subject=title, text=f"{title} matches no job{_hint(conn, rule)}")
    elif rule.name not in winners:
        earlier = listed([f"[rule:{name}]" for name in sorted(winners)])
        text = f"{title} decides no job: those that it matches go to {earlier}"
        yield Doubt(topic=_TOPIC, subject=title, text=text, mend="move it up")


def _hint(conn: Connection, rule: Rule) -> str:
    """For the first text in the rule that no job has, the nearest that one has."""
    values: dict[str, str] = {}
    for name in dict.fromkeys(expressions.words(rule.match)):
        found = _values(conn, name)
        if not found and name in _FIELDS:
            spelt = re.search(rf"(?i)\b{name}\b", rule.match)
            return f"; none has a value for {spelt[0] if spelt else name}"
        values |= dict.fromkeys(found, name)
    known = {value.lower() for value in values}
    for text in map(unquote, re.findall(expressions.STRING, rule.match)):
        if values and text.lower() not in known:
            return f'; the nearest to "{text}" is "{_nearest(text, values)}"'
    return ""


def _values(conn: Connection, name: str) -> set[str]:
    if name in _ATTRIBUTED:
        return seen.attribution_values(conn, _ATTRIBUTED[name]) - {""}
    if name in _FIELDS:
        return set().union(*(seen.identity_values(conn, field) for field in _FIELDS[name])) - {""}
    kept = (json.loads(text or "{}") for text in seen.identity_values(conn, "attributes"))
    return {str(values[name]) for values in kept if values.get(name) is not None}


def _nearest(text: str, known: Collection[str]) -> str:
    """A host's name without its domain is nearest to the whole name."""
    if whole := [value for value in known if value.lower().startswith(f"{text.lower()}.")]:
        return min(whole)
    likeness = SequenceMatcher(b=text.lower()[:255])

    def roughly(value: str) -> float:
        likeness.set_seq1(value.lower())
        return likeness.quick_ratio()

    return nearest(text[:255], sorted(sorted(known), key=roughly)[-_MOST_COMPARED:])


def _why_unreached(conn: Connection, entry: Dated, hosts: dict[str, set[str]]) -> str:
    if entry.cluster and entry.cluster.lower() not in hosts:
        return _none("cluster", [entry.cluster], hosts)
    for key in LIMITS:
        if given := limit(entry, key):
            known = {value.lower() for value in seen.attribution_values(conn, key)}
            if idle := [value for value in given if value not in known]:
                return _none(key, idle, known)
    known = hosts[entry.cluster.lower()] if entry.cluster else set().union(*hosts.values())
    idle = [
        host
        for host in entry.hosts
        if not (matching(known, host) if is_pattern(host) else host in known)
    ]
    return _none("hosts", idle, known) if idle else ""


def _none(key: str, given: list[str], known: Collection[str]) -> str:
    names = set(known) - {""}
    hint = f"; the nearest is {_nearest(given[0], names)}" if names else ""
    return f"{key} = {listed(given)} matches no job{hint}"
