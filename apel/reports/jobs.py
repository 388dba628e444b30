"""Single jobs, and the story of one."""

from typing import Any

from sqlalchemy import Connection

from apel.db import clusters, logs, outbox, policies, received, state
from apel.db.interned import nodes_by_id
from apel.db.rows import RatedEvent
from apel.messages.kinds import KINDS
from apel.model.times import DAY_S, month_of, month_text, time_text
from apel.policy.normalisation import Normaliser
from apel.settings.links import Publishing
from apel.totals.summaries import heading
from apel.totals.usage import Usage
from apel.unloader.choice import is_wanted, why_held
from apel.unloader.fill import partly_covered, partly_covered_text
from apel.unloader.summaries import key_digest

_TEXTS = (
    "job", "part", "site", "cluster", "submit_host", "queue", "user", "group", "account", "project",
    "dn", "vo", "vo_group", "vo_role", "infrastructure", "host", "glidein_site", "glidein_entry",
    "glidein_factory", "benchmark",
)  # fmt: skip
_NUMBERS = ("score", "wall_factor", "cpu_factor", "cores", "gpus", "rss_kib", "vmem_kib")
FIGURES = tuple(
    f"{form}{name}_s" for form in ("", "scaled_", "normalised_") for name in ("wall", "cpu")
)
COLUMNS = (*_TEXTS, "fqan", "started", "ended", *FIGURES, "nodes", *_NUMBERS)
BRIEF = ("job", "cluster", "user", "vo", "queue", "ended", "wall_s", "cpu_s", "cores")
STORY = ("read_from", "rule", "rated_by", "published")


def job_row(event: RatedEvent) -> dict[str, Any]:
    """The event comes with the quantities of FIGURES."""
    usage = Usage([event])
    return (
        {name: getattr(event, name) or None for name in (*_TEXTS, "nodes")}
        | {name: getattr(event, name) for name in _NUMBERS}
        | {name: _number(usage.exact(name)) for name in FIGURES}
        | {"fqan": event.fqan or event.ce_fqan or None}
        | {"started": time_text(event.ended - event.elapsed), "ended": time_text(event.ended)}
    )


def _number(seconds: Any) -> float | None:
    if seconds is None:
        return None
    return int(seconds) if seconds == int(seconds) else round(float(seconds), 3)


def story(conn: Connection, event: RatedEvent) -> dict[str, str]:
    """Where it was read, what the policy made of it, and when it left."""
    if remote := clusters.get(conn, event.cluster_id).remote:
        message = received.message(conn, event.log_id)
        origin = (
            f"record {event.line} of the message {message.name}, "
            f"received {time_text(message.received_at)} and signed by {message.signer or 'nobody'}"
        )
        rule = rated_by = "the sender's"
    else:
        path, source, host = logs.origin(conn, event.log_id)
        line = f", line {event.line}" if event.line else ""
        origin, rule = f"{path}{line}, by the source {source} on {host}", _rule(event)
        node = nodes_by_id(conn, [event.node_id])[event.node_id]
        rated_by = Normaliser(policies.in_force(conn)).explain(
            node, event.cluster, event.submit_host, event.ended // DAY_S
        )
    return dict(zip(STORY, (origin, rule, rated_by, _departure(conn, event, remote)), strict=True))


def _rule(event: RatedEvent) -> str:
    if event.rules:
        return f"[rule:{event.rules.splitlines()[0]}]"
    if event.fqan or event.ce_fqan:
        return "none matches, so the first FQAN decides"
    return (
        "none matches, so the Unix group decides" if event.vo else "none matches, and it has no VO"
    )


def _departure(conn: Connection, event: RatedEvent, remote: bool) -> str:
    last = state.get(conn, state.PUBLISHING)
    options = Publishing(**last["options"]) if last else Publishing()
    day = event.ended // DAY_S
    if remote and not options.forward_received:
        return "no: what was received is not forwarded"
    if not is_wanted(event, options) or month_of(day) < options.first_month:
        return "no: a rule or the [send] settings leave it out"
    if reason := why_held(event):
        return f"no: {reason}"
    if partly_covered(conn, options).get(event.cluster_id) == month_of(day):
        return f"no: {partly_covered_text(event.cluster, month_of(day))}"
    kind = KINDS[options.messages]
    told: Any
    if kind.family == "jobs":
        what, told = "the last message with jobs of its day", outbox.jobs_published(conn, day)
    else:
        summary = heading(event, month_of(day), kind.family, options.withhold_dns)
        what = f"its summary for {month_text(summary.month)}"
        told = outbox.published_in(conn, summary.month).get(key_digest(kind, summary))
    if not told:
        return "not yet"
    newer = "; its day has changed since" if day in outbox.unsent(conn) else ""
    if not (message := outbox.get(conn, told.message_id)):
        return f"{what} was sent by APEL{newer}"
    if message.sent_at is None:
        return f"{what} waits in the outbox, as message {message.id}{newer}"
    return f"{what} left at {time_text(message.sent_at)}, as message {message.id}{newer}"
