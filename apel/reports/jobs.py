"""Single jobs, and the story of one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from typing import Any

from sqlalchemy import Connection

from apel.db import clusters, logs, outbox, policies, received, skips, state
from apel.db.interned import nodes_by_id
from apel.db.measures import COUNT, MEASURES, SECONDS, SHARE
from apel.db.queries import Selection
from apel.db.rows import RatedEvent
from apel.messages.kinds import KINDS
from apel.model.errors import ConfigError
from apel.model.events import FACTS, JOB_OUTCOMES
from apel.model.text import storable
from apel.model.times import DAY_S, first_day, month_of, month_text, time_text
from apel.policy.normalisation import Normaliser
from apel.reports.kinds import Row
from apel.reports.matching import matched, matched_hosts
from apel.reports.reader import Reader
from apel.reports.request import figure
from apel.reports.selecting import one_of, words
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
_TIMES = tuple(
    f"{form}{name}_s" for form in ("", "scaled_", "normalised_") for name in ("wall", "cpu")
)
_MORE_TEXTS = ("issuer", "qos", "gpu_model", "department")
# Every measure that says something of one job, and that jobs can be ranked by.
FIGURES = tuple(
    name
    for name, each in MEASURES.items()
    if each.unit != COUNT and (each.adds_up or each.unit == SHARE)
)
RANKED = tuple(name for name in FIGURES if MEASURES[name].adds_up)
INSTANTS = ("started", "ended", "submitted", "eligible")
STORY = ("read_from", "rule", "rated_by", "published")
# New columns go at the end, even after those of the story.
_FIRST = (*_TEXTS, "fqan", "started", "ended", *_TIMES, "nodes", *_NUMBERS)
_RELEASED = (
    "issuer", "qos", "gpu_model", "department", "submitted", "eligible", "outcome", "exit_code",
    "signal", "requested_wall_s", "requested_kib", "energy_j", "name", "core_s", "gpu_s",
    "efficiency", "normalised_core_s", "wait_s", "cost", "energy_kwh", "co2_kg", "measured_kwh",
    "estimated_kwh", "idle_core_s", "failed_core_s", "wasted_core_s", "memory_used", "wall_used",
)  # fmt: skip
_LATER = tuple(n for n in dict.fromkeys((*_RELEASED, *FACTS, *FIGURES)) if n not in _FIRST)
COLUMNS = (*_FIRST, *_LATER)
EXPLAINED = (*_FIRST, *STORY, *_LATER)
BRIEF = ("job", "cluster", "user", "vo", "queue", "ended", "wall_s", "cpu_s", "cores")

_MOST_PASSED_OVER = 10_000  # beyond this offset, the database skips rows faster


@dataclass(frozen=True, slots=True, kw_only=True)
class Search:
    """Which jobs are wanted. `apel jobs` and the portal both build it."""

    selection: Selection = field(default_factory=Selection)
    job: str = ""
    hosts: Sequence[str] = ()
    no_blah: bool = False
    parts: bool = False
    explain: bool = False
    columns: Sequence[str] = ()  # none stands for all
    sort: str = ""  # one of RANKED, the largest first; without it, in order of ending
    offset: int = 0
    limit: int | None = None

    def __post_init__(self) -> None:
        if self.explain and not self.job:
            raise ConfigError("--explain needs a job's id")

    @property
    def shown(self) -> Sequence[str]:
        return self.columns or (EXPLAINED if self.explain else COLUMNS)


def parse_columns(text: str) -> tuple[str, ...]:
    """Raises ValueError."""
    return tuple(dict.fromkeys(one_of(each, COLUMNS, "column") for each in words(text)))


def parse_sort(text: str) -> str:
    """Raises ValueError."""
    name = figure(text.lower().removeprefix("-").removesuffix(":desc"))
    return one_of(name, RANKED, "figure that ranks jobs")


def find(reader: Reader, search: Search) -> tuple[Iterator[Row], list[str]]:
    """The rows, as they are read; and a note for each filter that matches nothing."""
    selection, notes = matched(reader, search.selection)
    hosts, unknown_hosts = matched_hosts(reader, list(map(storable, search.hosts)))
    where: dict[str, Any] = {**selection.where}
    where |= {} if search.parts or search.explain else {"part": [""]}
    where |= {"joined": [False]} if search.no_blah else {}
    figures = [name for name in FIGURES if name in search.shown]
    selection, job = replace(selection, where=where), storable(search.job.strip())
    read = partial(reader.events, job=job, hosts=hosts, figures=figures, order=search.sort)
    if search.limit and not (search.sort or job) and search.offset <= _MOST_PASSED_OVER:
        end = search.offset + search.limit
        parts = (read(each, limit=end) for each in _ever_longer(reader, selection))
        events: Iterable[RatedEvent] = islice(chain.from_iterable(parts), search.offset, end)
    else:
        events = read(selection, limit=search.limit, offset=search.offset)
    rows = (
        job_row(event, figures) | (story(reader.conn, event) if search.explain else {})
        for event in events
    )
    return rows, [*notes, *unknown_hosts]


def _ever_longer(reader: Reader, selection: Selection) -> Iterator[Selection]:
    """Its days, in parts. To give the first few jobs of a period, a database sorts them all."""
    days, length = selection.days, 1
    start, stop = days.start, max(days.start, reader.span(Selection()).start)
    while start < days.stop:
        stop = min(stop + length, days.stop)
        yield replace(selection, days=range(start, stop))
        start, length = stop, length * 4


def why_missing(reader: Reader, search: Search) -> list[str]:
    """For a search that found nothing. Skipped records are nobody's, so no limit can show them."""
    unlisted = not_listed(reader, search.selection)
    if reader.limit:
        return ["no job that you may see matches", *unlisted]
    skipped = skips.of_job(reader.conn, storable(search.job.strip())) if search.job else []
    lines = [
        f"the job {each.job} of {each.cluster} was skipped: {each.reason} "
        f"({each.path}{f', line {each.line}' if each.line else ''})"
        for each in skipped
    ]
    return lines or [
        "no stored job matches; `apel sources` and `apel rejects` show where records went",
        *unlisted,
    ]


def not_listed(reader: Reader, selection: Selection) -> list[str]:
    """Notes on usage that totals have, and a list of jobs has not."""
    notes = []
    sealed = state.get(reader.conn, state.SEALED_BEFORE, 0)
    if sealed and selection.days.start < first_day(sealed):
        notes.append(f"the jobs before {month_text(sealed)} have been pruned")
    if reader.has_summaries():
        notes.append("summaries that sites sent have no single jobs")
    return notes


def job_row(event: RatedEvent, figures: Sequence[str]) -> Row:
    """The event comes with the quantities of these figures."""
    usage = Usage([event])
    return (
        {name: getattr(event, name) or None for name in (*_TEXTS, *_MORE_TEXTS, "nodes")}
        | {name: getattr(event, name) for name in _NUMBERS}
        | {name: _fact(name, getattr(event, name)) for name in FACTS}
        | {name: _figure(usage, name) for name in figures}
        | {"fqan": event.fqan or event.ce_fqan or None}
        | {"started": time_text(event.ended - event.elapsed), "ended": time_text(event.ended)}
    )


def _fact(name: str, stored: Any) -> Any:
    if name == "outcome":
        return JOB_OUTCOMES[stored - 1] if stored else None
    return time_text(stored) if name in INSTANTS else stored


def _figure(usage: Usage, name: str) -> float | None:
    """A job's times are kept to the millisecond."""
    if MEASURES[name].unit != SECONDS:
        return usage[name]
    if (seconds := usage.exact(name)) is None:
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
