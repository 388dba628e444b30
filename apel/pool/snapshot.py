"""Gather the ads of a pool, from saved output and from live daemons."""

import io
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from apel.classad import forms
from apel.classad.ad import Ad
from apel.model.errors import BadRecord, ConfigError, Unavailable
from apel.model.text import decode
from apel.pool import jobs, slots
from apel.pool.expressions import reads
from apel.pool.pairs import ANY, asked_of_others
from apel.pool.question import Question
from apel.settings.sources import Source
from apel.sources import daemons, files, schedds
from apel.sources.daemons import Collector, Schedd

_HEAD = 65_536
_CLOCKS = ("servertime", "lastheardfrom")  # a schedd's and a collector's; a worker's may be wrong


@dataclass(slots=True)
class Snapshot:
    jobs: list[tuple[Source, Ad]] = field(default_factory=list)
    slots: list[Ad] | None = None  # None when there is no word on slots, rather than no slots
    failures: dict[str, str] = field(default_factory=dict)  # by daemon
    faults: Counter[str] = field(default_factory=Counter)  # of ads that cannot be read

    def time(self) -> int:
        """When the ads were taken, by their own word if they give it."""
        ads = [*(ad for _, ad in self.jobs), *(self.slots or ())]
        said = {ad.texts.get(name, "") for ad in ads for name in _CLOCKS}
        times = [int(text) for text in said if text.isdecimal() and len(text) < 12]
        return max(times, default=int(time.time()))


def take(
    question: Question,
    sources: Sequence[Source],
    job_files: Sequence[Path] = (),
    slot_files: Sequence[Path] = (),
) -> Snapshot:
    """A side that has no files comes from the live sources. Saved jobs are the first source's."""
    found = Snapshot()
    for path in job_files:
        found.jobs += [(sources[0], ad) for ad in _saved(path, found.faults, are_jobs=True)]
    if slot_files:
        found.slots = [ad for path in slot_files for ad in _saved(path, found.faults, False)]
    queues: dict[Schedd, Source] = {}
    collectors: list[Collector] = []
    for source in sources:
        if source.live and not job_files:
            located, failures = daemons.locate(source.live)
            found.failures |= failures
            queues = dict.fromkeys(located, source) | queues
        if source.live and not slot_files:
            collectors += daemons.collectors(source.live)
    if queues or collectors:
        _ask(question, queues, list(dict.fromkeys(collectors)), found)
    return found


def _saved(path: Path, faults: Counter[str], are_jobs: bool) -> list[Ad]:
    text = _text(path, faults).removeprefix("All queues are empty")  # from condor_q -global
    head = text[:_HEAD]
    form = next((form for form in forms.FORMS if form.signature.search(head)), forms.Lines)(head)
    ads, records = [], 0
    for _, record in form.split(text):
        records += 1
        try:
            texts = form.read(record).texts
        except BadRecord as error:
            faults[f"{path}: {error}"] += 1
            continue
        # Most names and values repeat from ad to ad, so sharing them saves most of the memory.
        if texts:
            ads.append(Ad({sys.intern(name): sys.intern(text) for name, text in texts.items()}))
    if records and not any(("jobstatus" in ad.texts) == are_jobs for ad in ads):
        kind, program = ("job", "condor_q") if are_jobs else ("slot", "condor_status")
        raise ConfigError(f"{path} holds no {kind} ads; save the output of {program} -long")
    return ads


def _text(path: Path, faults: Counter[str]) -> str:
    try:
        # A pipe cannot be rewound, as finding out its compression needs.
        content = files.Content(io.BufferedReader(io.BytesIO(path.read_bytes())))
    except OSError as error:
        raise files.unreadable(str(path), error) from None
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
    with closing(content):
        data = b"".join(iter(lambda: content.read(2**20), b""))
    if content.damage:
        faults[f"{path}: {content.damage}"] += 1
    return decode(data).removeprefix("\ufeff")


def _ask(
    question: Question, queues: dict[Schedd, Source], collectors: list[Collector], found: Snapshot
) -> None:
    """Whole ads are large. Ask for some names, and again if the other side reads more of them."""
    job_names = _read_by(question.match, question.job_constraint) | jobs.ATTRIBUTES
    for source in queues.values():
        job_names.update(schedds.attributes(source.options) or [ANY])
    slot_names = _read_by(question.match, question.slot_constraint, question.by) | slots.ATTRIBUTES
    always = {*_CLOCKS} if question.match else {*_CLOCKS, "requirements"}
    constraint = f"({jobs.IDLE_OR_RUNNING}) && ({question.job_constraint or 'true'})"
    asked: tuple[list[str] | None, list[str] | None] = None, None
    while True:
        slot_names |= asked_of_others(ad.texts for _, ad in found.jobs)
        of_slots = _projection(slot_names | always)
        if collectors and of_slots != asked[1]:
            found.slots = _slots(collectors, of_slots, found.failures)
        job_names |= asked_of_others(ad.texts for ad in found.slots or ())
        of_jobs = _projection(job_names | always)
        if not queues or of_jobs == asked[0]:
            return
        found.jobs = list(_jobs(queues, constraint, of_jobs, found.failures))
        asked = of_jobs, of_slots


def _read_by(*texts: str) -> set[str]:
    found = [reads(text) for text in texts]
    return {ANY} if any(one.anything for one in found) else set().union(*(r.names for r in found))


def _projection(names: set[str]) -> list[str]:
    return [] if ANY in names else sorted(names)


def _slots(
    collectors: list[Collector], names: list[str], failures: dict[str, str]
) -> list[Ad] | None:
    answers = {}
    left = [collector for collector in collectors if collector.name not in failures]
    for collector, answer in daemons.each(left, lambda one: one.ads("Startd", "", names)):
        if isinstance(answer, Unavailable):
            failures[collector.name] = f"the collector cannot be asked: {answer}"
        else:
            answers[collector] = answer
    return [ad for one in sorted(answers) for ad in _ads(answers[one])] if answers else None


def _jobs(
    queues: dict[Schedd, Source], constraint: str, names: list[str], failures: dict[str, str]
) -> Iterator[tuple[Source, Ad]]:
    left = [schedd for schedd in queues if schedd.name not in failures]
    for schedd, answer in daemons.each(left, lambda one: one.queue(constraint, names)):
        if isinstance(answer, Unavailable):
            failures[schedd.name] = f"the schedd's queue cannot be read: {answer}"
        else:
            yield from ((queues[schedd], ad) for ad in _ads(answer))


def _ads(lines: Iterable[str]) -> Iterator[Ad]:
    return (Ad(forms.bracketed(line)) for line in lines)
