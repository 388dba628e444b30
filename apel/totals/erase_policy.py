"""Take erased names out of a policy, while their jobs stay whose they were."""

import re
from collections.abc import Iterator
from dataclasses import asdict, replace

from sqlalchemy import Connection

from apel.classad import expressions
from apel.db import clusters, erased, policies
from apel.model.erased import STAND_IN, Erased, has_stand_in
from apel.model.errors import ConfigError
from apel.model.events import Identity
from apel.policy.attribution import NAMES, Attribution, Attributor
from apel.policy.departments import MATCHED
from apel.policy.model import Member, Policy, Rule

_KEPT_RULE = re.compile(rf"{STAND_IN.pattern}-kept-\d+")


def nameless(policy: Policy, names: Erased) -> Policy:
    """With stand-ins in its rules and its table of departments."""
    rules = (
        replace(
            rule,
            match=re.sub(expressions.STRING, lambda text: names.text(text[0]), rule.match),
            name=names.text(rule.name),
            vo=names.text(rule.vo),
            group=names.text(rule.group),
            role=names.text(rule.role),
        )
        for rule in policy.rules
    )
    members = (Member(**names.fields(asdict(member))) for member in policy.departments)
    return replace(policy, rules=tuple(rules), departments=tuple(members))


def proposable(conn: Connection, policy: Policy, in_force: Policy) -> Policy:
    """What settings propose, with stand-ins. What they have dropped about those stays in force."""
    if not (names := erased.known(conn)) or policy == in_force:
        return policy
    policy = nameless(policy, names)
    kept = (rule for rule in in_force.rules if _KEPT_RULE.fullmatch(rule.name))
    rules = *kept, *(rule for rule in policy.rules if not _KEPT_RULE.fullmatch(rule.name))
    listed = set(map(_who, policy.departments))
    dropped = (
        member
        for member in in_force.departments
        if has_stand_in(_who(member)) and _who(member) not in listed
    )
    return replace(policy, rules=rules, departments=(*policy.departments, *dropped))


def _who(member: Member) -> tuple[str, ...]:
    return tuple(getattr(member, name) for name in MATCHED)


def rules_to_keep(conn: Connection, names: Erased, stand_in: str) -> tuple[Rule, ...]:
    """Rules for the stand-ins, where the real names decided. A pattern would not fit a stand-in.

    Raises ConfigError if other people's jobs would move.
    """
    policy = policies.in_force(conn)
    changed = nameless(policy, names)
    before, after = Attributor(policy), Attributor(changed)
    by_name = {old.name: (old, new) for old, new in zip(policy.rules, changed.rules, strict=True)}
    read = {word for rule in policy.rules for word in expressions.words(rule.match)}
    kept: dict[str, Rule] = {}
    for identity, cluster in _identities(conn) if policy.rules else ():
        hidden = names.identity(identity)
        if hidden == identity and changed.rules == policy.rules:
            continue
        was = before.attribution(identity, cluster)
        old, new = by_name.get(was.rules.partition("\n")[0], (None, None))
        was = Attribution(**names.fields(was._asdict()))
        now = after.attribution(hidden, cluster)
        moves = was._replace(rules="") != now._replace(rules="")
        if moves and hidden == identity:
            raise ConfigError(
                f"[rule:{old.name if old else now.rules.splitlines()[0]}] needs that name to tell "
                "other people's jobs; reword it, and run `apel policy apply` first"
            )
        if moves or (hidden != identity and old and new and old.match != new.match):
            match = _fitting(after, hidden, cluster, read)
            kept.setdefault(match, _rule(f"{stand_in}-kept-{len(kept) + 1}", match, was, new))
    return tuple(kept.values())


def _identities(conn: Connection) -> Iterator[tuple[Identity, str]]:
    local = clusters.local(conn)
    for page in policies.identity_pages(conn, new_only=False):
        yield from ((each, local[r.cluster_id].name) for r, each in page if r.cluster_id in local)


def _fitting(attributor: Attributor, identity: Identity, cluster: str, read: set[str]) -> str:
    """An expression for its stand-ins, and for all else that the rules read of it."""
    values = attributor.values(identity, cluster)
    wanted = read & {*values, *map(str.lower, NAMES)}
    wanted |= {name for name, value in values.items() if STAND_IN.search(value)}
    wanted.discard("issuer")  # to name one in a rule is to trust it
    return " && ".join(f"{name} =?= {values.get(name, 'undefined')}" for name in sorted(wanted))


def _rule(name: str, match: str, was: Attribution, decided: Rule | None) -> Rule:
    rule = replace(decided, name=name, match=match) if decided else Rule(name=name, match=match)
    if was.issuer:  # its groups count only under a rule that names it
        return replace(rule, vo=was.vo, group=was.vo_group, role=was.vo_role)
    return rule
