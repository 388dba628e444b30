"""Decide who an identity's jobs belong to."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from apel.classad import expressions
from apel.classad.ad import quote, unquote
from apel.model.events import Identity
from apel.model.fqan import Membership, membership
from apel.policy.model import Policy, Rule

NAMES = (
    "User", "Group", "Queue", "Account", "Project", "Cluster", "DN", "FQAN", "Issuer", "Subject",
    "TokenGroups", "SubmitHost", "GlideinSite", "GlideinEntry", "GlideinFactory",
)  # fmt: skip
_NO_RULE = Rule(name="", match="")


class Attribution(NamedTuple):
    """Everything that totals can be grouped by, apart from time, size and speed."""

    site: str = ""
    cluster: str = ""
    submit_host: str = ""
    user: str = ""
    group: str = ""
    queue: str = ""
    account: str = ""
    project: str = ""
    dn: str = ""
    vo: str = ""
    vo_group: str = ""
    vo_role: str = ""
    infrastructure: str = ""
    description: str = ""
    glidein_site: str = ""
    glidein_entry: str = ""
    glidein_factory: str = ""
    publish: bool = True
    parallel: bool = True
    joined: bool = False  # whether a BLAH line was found
    rules: str = ""  # the names of all that match, one a line; the first has decided
    qos: str = ""
    gpu_model: str = ""
    issuer: str = ""
    department: str = ""


FIRST_FIELDS = Attribution._fields.index("qos")  # those of format 0001, and of any message


class _Token(NamedTuple):
    issuer: str
    subject: str
    groups: str


class Attributor:
    """Applies a policy's rules to identities."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._issuers = {rule.name: _issuers_named(rule) for rule in policy.rules}
        self._trusted = set().union(*self._issuers.values())

    def _matches(self, identity: Identity, cluster: str) -> Iterator[Rule]:
        values = self.values(identity, cluster) if self._policy.rules else {}
        for rule in self._policy.rules:
            # Passing only what the rule reads lets identities share one evaluation.
            read = dict.fromkeys(expressions.words(rule.match))
            scope = tuple((name, values[name]) for name in read if name in values)
            if expressions.is_true(expressions.evaluate(rule.match, scope)):
                yield rule

    def attribution(
        self, identity: Identity, cluster: str, site: str = "", type: str = ""
    ) -> Attribution:
        rules = list(self._matches(identity, cluster))
        rule = rules[0] if rules else _NO_RULE
        token = self._token(identity)
        dn = identity.dn or identity.ce_dn or token.subject
        fqan = identity.fqan or identity.ce_fqan
        infrastructure = rule.infrastructure or ("grid" if dn or fqan or token.issuer else "local")
        if not fqan and token.issuer.lower() in self._issuers.get(rule.name, ()):
            fqan = token.groups.partition(",")[0].strip()
        member = membership(fqan or identity.group)
        if rule.vo and rule.vo != member.vo:
            member = Membership(rule.vo)
        role = rule.role if "=" in rule.role or not rule.role else f"Role={rule.role}"
        return Attribution(
            site=rule.site or site,
            cluster=cluster,
            submit_host=rule.submit_host or _submit_host(identity, cluster),
            user=identity.user,
            group=identity.group,
            queue=identity.queue,
            account=identity.account,
            project=identity.project,
            dn=dn,
            vo=member.vo,
            vo_group=rule.group or member.vo_group,
            vo_role=role or member.vo_role,
            infrastructure=infrastructure,
            description=description(type),
            glidein_site=identity.glidein_site,
            glidein_entry=identity.glidein_entry,
            glidein_factory=identity.glidein_factory,
            publish=rule.publish,
            parallel=identity.parallel,
            joined=bool(identity.ce_id or identity.ce_dn or identity.ce_fqan),
            rules="\n".join(each.name for each in rules),
            qos=identity.qos,
            gpu_model=identity.gpu_model,
            issuer=token.issuer,
        )

    def _token(self, identity: Identity) -> _Token:
        """Behind a CE, the job's own token is the router's, and the user's has been renamed."""
        token = _Token(identity.issuer, identity.subject, identity.token_groups)
        if self._policy.trust_routed_tokens and (identity.orig_issuer or identity.orig_subject):
            token = _Token(identity.orig_issuer, identity.orig_subject, identity.orig_token_groups)
        return token if token.issuer.lower() in self._trusted else token._replace(groups="")

    def values(self, identity: Identity, cluster: str) -> dict[str, str]:
        """What rules see of an identity. What is missing is left out, and so is Undefined."""
        texts = (
            identity.user, identity.group, identity.queue, identity.account, identity.project,
            cluster, identity.dn or identity.ce_dn,
            (identity.fqan or identity.ce_fqan).partition(";")[0],
            *self._token(identity), _submit_host(identity, cluster),
            identity.glidein_site, identity.glidein_entry, identity.glidein_factory,
        )  # fmt: skip
        values = json.loads(identity.attributes or "{}") | dict(zip(NAMES, texts, strict=True))
        return {
            name.lower(): quote(value) if isinstance(value, str) else json.dumps(value)
            for name, value in values.items()
            if value not in ("", None)
        }


def description(batch_type: str) -> str:
    """What APEL calls a batch system in InfrastructureDescription."""
    return "APEL-CREAM-" + ("SGE" if batch_type == "gridengine" else batch_type.upper())


def _submit_host(identity: Identity, cluster: str) -> str:
    return identity.ce_id or identity.submit_host or cluster


def _issuers_named(rule: Rule) -> set[str]:
    """The strings in a rule that reads Issuer. ClassAds compare them without regard to case."""
    if "issuer" not in expressions.words(rule.match):
        return set()
    strings = (unquote(text).lower() for text in re.findall(expressions.STRING, rule.match))
    return {name.strip() for text in strings for name in text.split(",")} - {""}


def stated_identity(owner: Attribution, fqan: str) -> Identity:
    """At a centre the sender has decided. Its word is kept in place of a logged identity."""
    return Identity(
        fqan=fqan, attributes=json.dumps(dict(list(owner._asdict().items())[:FIRST_FIELDS]))
    )


def stated_attribution(identity: Identity, site: str) -> Attribution:
    return Attribution(**json.loads(identity.attributes or "{}"))._replace(site=site)
