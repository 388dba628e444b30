"""HTCondor job ads, in every form that `condor_history` and the schedd write."""

import builtins
import json
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import ClassVar

from apel.classad import forms
from apel.classad.ad import Ad, is_literal
from apel.classad.expressions import is_true
from apel.model.benchmarks import BY_LOWER_NAME
from apel.model.errors import BadRecord
from apel.model.events import Identity, Node, is_factor
from apel.parsers.base import Options, Outcome, Parser, identity_of, new_event, node_of

NO_WORKER = {7: "scheduler universe", 9: "grid universe", 12: "local universe"}
_REMOVED, _COMPLETED = 3, 4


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
ATTRIBUTES = (
    *_IDENTITY, "globaljobid", "jobuniverse", "jobstatus", "routedtojobid", "epochwritedate",
    "jobstartdate", "jobcurrentstartdate", "completiondate", "enteredcurrentstatus",
    "remotewallclocktime", "remoteusercpu", "remotesyscpu", "cumulativeremoteusercpu",
    "cumulativeremotesyscpu", "cpusprovisioned", "machineattrcpus0", "requestcpus",
    "gpusprovisioned", "requestgpus", "residentsetsize_raw", "residentsetsize", "imagesize_raw",
    "imagesize", "lastremotehost", "machineattrapelscaling0", "machineattrapelspecs0",
)  # fmt: skip


class _Ads(Parser):
    type = "htcondor"
    option_keys = frozenset({"constraint", "cores", "scaling", "attribute.NAME"})
    lines_per_record = 100
    form: ClassVar[builtins.type[forms.Form]]

    def __init__(self, options: Options | None = None, head: str = "") -> None:
        super().__init__(options, head)
        self._form = self.form(head, ATTRIBUTES)
        self.end = re.compile(self._form.end.encode())

    def records(self, text: str) -> Iterable[tuple[int, str]]:
        return self._form.split(text)

    def cut(self, data: bytes, at_end: bool) -> int:
        for start in (max(len(data) - 65_536, 0), 0):
            if ends := [found.end() for found in self.end.finditer(data, start)]:
                return ends[-1]
        return 0

    def parse(self, record: str) -> Outcome:
        ad = self._form.read(record)
        if "epochwritedate" in ad.texts:
            raise BadRecord("this is one attempt from the epoch history, not a job")
        job = ad.text("globaljobid")
        if not job:
            raise BadRecord("GlobalJobId is missing")
        if reason := self._skip_reason(ad):
            return reason
        started = _measure(ad, "jobstartdate") or _measure(ad, "jobcurrentstartdate")
        if not started:
            return "never started"
        # A removed job has no CompletionDate, or one of 0.
        ended = _measure(ad, "completiondate")
        if ended <= 0:
            ended = _measure(ad, "enteredcurrentstatus")
        wall_s = ad.number("remotewallclocktime")
        if not ended or wall_s is None:
            raise BadRecord(f"{'RemoteWallClockTime' if ended else 'the end time'} is missing")
        # The plain figures cover the last attempt; the cumulative ones are 0 in some ads.
        last = _measure(ad, "remoteusercpu") + _measure(ad, "remotesyscpu")
        every = _measure(ad, "cumulativeremoteusercpu") + _measure(ad, "cumulativeremotesyscpu")
        return new_event(
            job=job,
            started=int(started),
            ended=int(ended),
            wall_ms=round(wall_s * 1000),
            cpu_ms=round((last if last < 0 or last > every else every) * 1000),
            identity=job_identity(ad, self.options),
            node=self._node(ad),
            cores=job_cores(ad, self.options),
            rss_kib=_whole(ad.number("residentsetsize_raw", "residentsetsize")),
            vmem_kib=_whole(ad.number("imagesize_raw", "imagesize")),
            gpus=_whole(ad.number("gpusprovisioned", "requestgpus")),
        )

    def _skip_reason(self, ad: Ad) -> str | None:
        if ad.text("routedtojobid"):
            return "source of a routed job"
        if reason := NO_WORKER.get(int(_measure(ad, "jobuniverse"))):
            return reason
        if _measure(ad, "jobstatus") not in (_REMOVED, _COMPLETED, 0):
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
    value = ad.value(name)
    if type(value) is int or type(value) is float:
        return value
    if value is not None:
        raise BadRecord(f"{name} is not a number")
    return 0


def job_cores(ad: Ad, options: Options) -> int:
    """The cores that the job held, or else asked for."""
    if options.cores:
        cores = ad.evaluate(options.cores)
        # glideinWMS passes numbers on as strings.
        if is_factor(cores) or (isinstance(cores, str) and cores.isdecimal()):
            return max(int(cores or 1), 1)
    number = ad.number
    return int(
        number("cpusprovisioned") or number("machineattrcpus0") or number("requestcpus") or 1
    )


def job_identity(ad: Ad, options: Options) -> Identity:
    identity = _literal_identity(*map(ad.texts.get, _IDENTITY)) or _identity(ad)
    if not options.attributes:
        return identity
    attributes = {name: ad.evaluate(source) for name, source in options.attributes.items()}
    return identity_of(*identity._replace(attributes=json.dumps(attributes, sort_keys=True)))


@lru_cache(maxsize=4096)
def _literal_identity(*texts: str | None) -> Identity | None:
    """The same few people submit most jobs. None says that the rest of the ad is needed."""
    given = {name: text for name, text in zip(_IDENTITY, texts, strict=True) if text}
    return _identity(Ad(given)) if all(map(is_literal, given.values())) else None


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
