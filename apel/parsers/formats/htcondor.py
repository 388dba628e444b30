"""HTCondor job ads, in every form that `condor_history` and the schedd write."""

import builtins
import json
import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import ClassVar, NamedTuple, TypeVar

from apel.classad import expressions, forms
from apel.classad.ad import Ad, is_literal
from apel.classad.expressions import Value, is_true
from apel.model.benchmarks import BY_LOWER_NAME
from apel.model.errors import BadRecord, ConfigError
from apel.model.events import Identity, Node, is_factor
from apel.parsers.base import Options, Outcome, Parser, Skipped, identity_of, new_event, node_of
from apel.parsers.formats import htcondor_facts

T = TypeVar("T")

NO_WORKER = {7: "scheduler universe", 9: "grid universe", 12: "local universe"}


def _glidein(name: str) -> tuple[str, ...]:
    return f"match_exp_job_glidein_{name}", f"machineattrglidein_{name}0", f"match_glidein_{name}"


_GLIDEIN = tuple(map(_glidein, ("site", "entry_name", "factory")))
_TOKEN = tuple(
    f"{route}authtoken{part}" for route in ("", "orig_") for part in ("issuer", "subject", "groups")
)
_IDENTITY = (
    "owner", "acctgroup", "accountinggroup", "projectname", "x509userproxysubject",
    "x509userproxyfirstfqan", "x509userproxyfqan", "x509userproxyvoname",
    *_TOKEN, *(name for names in _GLIDEIN for name in names),
)  # fmt: skip
_SLOT = ("cpusprovisioned", "machineattrcpus0", "requestcpus", "gpusprovisioned", "requestgpus")
ATTRIBUTES = (
    *_IDENTITY, "jobuniverse", *_SLOT, *htcondor_facts.ATTRIBUTES, "globaljobid", "routedtojobid",
    "epochwritedate", "qdate", "jobstartdate", "jobcurrentstartdate", "completiondate",
    "enteredcurrentstatus", "remotewallclocktime", "remoteusercpu", "remotesyscpu",
    "cumulativeremoteusercpu", "cumulativeremotesyscpu", "residentsetsize_raw", "residentsetsize",
    "imagesize_raw", "imagesize", "lastremotehost", "machineattrapelscaling0",
    "machineattrapelspecs0",
)  # fmt: skip
# What the stock RequestMemory refers to. With these at hand, it needs no second pass over the ad.
_OFTEN_REFERRED_TO = ("memoryusage", "undefined")
_EPOCH = re.compile(r"(?m)^\*\*\* (?:EPOCH |.*RunInstanceId=)")


def expressions_of(options: Options) -> list[str]:
    """The expressions that a source evaluates in each ad."""
    texts = options.constraint, options.cores, options.scaling, *options.attributes.values()
    return list(filter(None, texts))


def attributes(options: Options) -> set[str]:
    """The names that accounting reads in an ad, in lower case."""
    words = [word for text in expressions_of(options) for word in expressions.words(text)]
    return {*ATTRIBUTES, *words, *(htcondor_facts.NAMES if options.job_names else ())}


class _Ads(Parser):
    type = "htcondor"
    option_keys = frozenset({"constraint", "cores", "scaling", "attribute.NAME", "job_names"})
    lines_per_record = 100
    form: ClassVar[builtins.type[forms.Form]]

    def __init__(self, options: Options | None = None, head: str = "") -> None:
        super().__init__(options, head)
        extra = _OFTEN_REFERRED_TO if expressions_of(self.options) else ()
        self._form = self.form(head, attributes(self.options).union(extra))
        self.end = re.compile(self._form.end.encode())

    @classmethod
    def refuse(cls, head: str) -> None:
        # A submitter can set any attribute, so where there are banners, they alone decide.
        if _EPOCH.search(head) if "\n***" in head else "\nEpochWriteDate = " in head:
            raise ConfigError(
                "this is HTCondor's epoch history, which has an ad for each attempt; read `history`"
            )

    def records(self, text: str) -> Iterable[tuple[int, str]]:
        return self._form.split(text)

    def cut(self, data: bytes, at_end: bool) -> int:
        for start in (max(len(data) - 65_536, 0), 0):
            if ends := [found.end() for found in self.end.finditer(data, start)]:
                return ends[-1]
        return 0

    def parse(self, record: str) -> Outcome:
        ad, options = self._form.read(record), self.options
        if "epochwritedate" in ad.texts:
            raise BadRecord("this is one attempt from the epoch history, not a job")
        job = ad.text("globaljobid")
        if not job:
            raise BadRecord("GlobalJobId is missing")
        if reason := self._skip_reason(ad):
            return Skipped(reason, job, htcondor_facts.number(ad, "enteredcurrentstatus") or 0)
        started = int(_measure(ad, "jobstartdate") or _measure(ad, "jobcurrentstartdate"))
        if not started:
            return Skipped(
                "never started", job, htcondor_facts.number(ad, "enteredcurrentstatus") or 0
            )
        # A removed job has no CompletionDate, or one of 0.
        ended = int(_measure(ad, "completiondate"))
        if ended <= 0:
            ended = int(_measure(ad, "enteredcurrentstatus"))
        wall_s = ad.number("remotewallclocktime")
        if not ended or wall_s is None:
            raise BadRecord(f"{'RemoteWallClockTime' if ended else 'the end time'} is missing")
        # The plain figures cover the last attempt; the cumulative ones are 0 in some ads.
        last = _measure(ad, "remoteusercpu") + _measure(ad, "remotesyscpu")
        every = _measure(ad, "cumulativeremoteusercpu") + _measure(ad, "cumulativeremotesyscpu")
        wall_ms = round(wall_s * 1000)
        cpu_ms = round((last if last < 0 or last > every else every) * 1000)
        identity, node, slot = job_identity(ad, options), self._node(ad), _known_slot(ad)
        cores = (_chosen_cores(ad, options.cores) if options.cores else 0) or slot.cores
        facts = htcondor_facts.facts(ad)
        return new_event(
            job, started, ended, wall_ms, cpu_ms, identity, node, cores,
            rss_kib=_whole(ad.number("residentsetsize_raw", "residentsetsize")),
            vmem_kib=_whole(ad.number("imagesize_raw", "imagesize")),
            gpus=slot.gpus,
            submitted=htcondor_facts.number(ad, "qdate"),
            outcome=facts.outcome,
            exit_code=facts.exit_code,
            signal=facts.signal,
            requested_wall_s=facts.requested_wall_s,
            requested_kib=facts.requested_kib,
            name=htcondor_facts.name(ad) if options.job_names else "",
        )  # fmt: skip

    def _skip_reason(self, ad: Ad) -> str | None:
        if "routedtojobid" in ad.texts and ad.text("routedtojobid"):
            return "source of a routed job"
        if reason := NO_WORKER.get(int(_measure(ad, "jobuniverse"))):
            return reason
        if _measure(ad, "jobstatus") not in (htcondor_facts.REMOVED, htcondor_facts.COMPLETED, 0):
            return "not ended yet"
        if self.options.constraint and not is_true(ad.evaluate(self.options.constraint)):
            return "outside the constraint"
        return None

    def _node(self, ad: Ad) -> Node:
        factor = ad.evaluate(self.options.scaling) if self.options.scaling else None
        if factor is None:
            factor = ad.value("machineattrapelscaling0")
        if factor is not None and not is_factor(factor):
            self.warnings["an unusable scaling factor counts as 1"] += 1
            factor = None
        scale = float(factor or 1)
        host = ad.text("lastremotehost").rpartition("@")[2]
        return node_of(host, scale, scale, _scores(ad.texts.get("machineattrapelspecs0", "")))


def _measure(ad: Ad, name: str) -> float:
    """0 where it is not set. Text in its place is refused, as 0 would lose usage in silence."""
    text = ad.texts.get(name, "0")
    if text.replace(".", "", 1).isdecimal():
        return float(text)
    value = ad.value(name)
    if type(value) is int or type(value) is float:
        return value
    if value is not None:
        raise BadRecord(f"{name} is not a number")
    return 0


def _remembered(names: tuple[str, ...], read: Callable[[Ad], T]) -> Callable[[Ad], T]:
    """`read`, which looks only at these attributes, run once for all ads that have them alike."""

    @lru_cache(maxsize=4096)
    def from_literals(*texts: str | None) -> T | None:
        given = {name: text for name, text in zip(names, texts, strict=True) if text}
        return read(Ad(given)) if all(map(is_literal, given.values())) else None

    return lambda ad: from_literals(*map(ad.texts.get, names)) or read(ad)


class _Slot(NamedTuple):
    cores: int
    gpus: int | None


def _slot(ad: Ad) -> _Slot:
    number = ad.number
    cores = number("cpusprovisioned") or number("machineattrcpus0") or number("requestcpus") or 1
    return _Slot(int(cores), _whole(number("gpusprovisioned", "requestgpus")))


def _chosen_cores(ad: Ad, expression: str) -> int:
    """0 where the source's expression gives no number."""
    cores = ad.evaluate(expression)
    # glideinWMS passes numbers on as strings.
    is_number = is_factor(cores) or (isinstance(cores, str) and cores.isdecimal())
    return max(int(cores or 1), 1) if is_number else 0


def job_cores(ad: Ad, options: Options) -> int:
    """The cores that the job held, or else asked for."""
    return (_chosen_cores(ad, options.cores) if options.cores else 0) or _known_slot(ad).cores


def job_identity(ad: Ad, options: Options) -> Identity:
    """Who the job belongs to, with the source's extra attributes."""
    identity, wanted = _known_identity(ad), options.attributes
    if not wanted:
        return identity
    return _with_attributes(identity, tuple(wanted), *map(ad.evaluate, wanted.values()))


@lru_cache(maxsize=16_384, typed=True)  # or true would be taken for 1
def _with_attributes(identity: Identity, names: tuple[str, ...], *values: Value) -> Identity:
    text = json.dumps(dict(zip(names, values, strict=True)), sort_keys=True)
    return identity_of(*identity._replace(attributes=text))


def _identity(ad: Ad) -> Identity:
    text = ad.text
    return identity_of(
        text("owner"),
        "",
        "",
        text("acctgroup", "accountinggroup"),
        text("projectname"),
        text("x509userproxysubject"),
        text("x509userproxyfirstfqan") or _listed_fqans(ad) or text("x509userproxyvoname"),
        *map(text, _TOKEN),
        *(_pilot(ad, names) for names in _GLIDEIN),
    )


_known_identity = _remembered(_IDENTITY, _identity)
_known_slot = _remembered(_SLOT, _slot)


def _listed_fqans(ad: Ad) -> str:
    _dn, *fqans = ad.text("x509userproxyfqan").split(",")
    return ";".join(fqans).replace("&comma;", ",").replace("&amp;", "&")


def _pilot(ad: Ad, names: tuple[str, ...]) -> str:
    """glideinWMS writes Unknown where the slot did not say."""
    for name in names:
        if name in ad.texts and (value := ad.text(name)) not in ("", "Unknown"):
            return value
    return ""


@lru_cache(maxsize=1024)
def _scores(specs: str) -> str:
    if not specs.startswith("["):
        return ""
    ad = Ad(forms.bracketed(specs))
    scores = {name: ad.number(lower) for lower, name in BY_LOWER_NAME.items()}
    usable = {name: float(score) for name, score in scores.items() if score and is_factor(score)}
    return json.dumps(usable) if usable else ""


def _whole(number: float | None) -> int | None:
    return None if number is None else int(number)


class HistoryAds(_Ads):
    form = forms.Lines
    signature = form.signature


class BracketedAds(_Ads):
    form = forms.Bracketed
    signature = form.signature


class JsonAds(_Ads):
    form = forms.Json
    signature = form.signature


class XmlAds(_Ads):
    form = forms.Xml
    signature = form.signature
