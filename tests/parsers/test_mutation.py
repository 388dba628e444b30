"""Damage of any kind gives rejects: never another exception, a wait, or much memory.

APEL_FUZZ_SECONDS makes each parser's seeded test go on for that long; `-s` shows the counts.
"""

import faulthandler
import os
import random
import re
import resource
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import get_args, get_type_hints

import pytest

from apel.classad import forms
from apel.model.errors import BadRecord, ConfigError
from apel.model.events import JOB_OUTCOMES, Event, Identity, Node, Submission
from apel.model.text import decode
from apel.parsers import loop, registry
from apel.parsers.base import Parser
from apel.parsers.formats import gridengine, htcondor, pbs_items
from apel.sources.log import clean
from tests.parsers.reading import LATEST, read
from tests.parsers.samples import SAMPLES

SECONDS = float(os.environ.get("APEL_FUZZ_SECONDS", 0))
MORE_MEMORY = 300 * 2**20
ROUNDS = 100
TYPES = {
    kind: [get_args(hint) or hint for hint in get_type_hints(kind).values()]
    for kind in (Event, Submission, Identity, Node)
}
SAMPLE_BYTES = 12_000
PIECES = [
    *(bytes([byte]) for byte in b"\n\n\t :;|=,.+-*/\\\"'[]{}()<>&#0"),
    *(b"", b"-1", b"nan", b"inf", b"1e999", b"9" * 30, b"9" * 5000, b"NONE", b"null", b"true"),
    *(b"undefined", b"[]", b"{}", b"[" * 2000, b"\xff", b"\n***\n", b"\\ud800", b"\\u0000"),
    *(b" queue=", b" group=a ", b" start=1", b' account="a b" ', b"1_0", b"1773100800", b"\0"),
    *(text.encode() for text in ("İ", "²", "٣", "\u2028", "0001-01-01T00:00:00", "\nJobID|End\n")),
]
# What makes a careless pattern start again at every position.
REPEATS = [
    *("1", "a", " ", '"', '\\"', "[", "1:", "1|", "1;", "a=", ' a="', "JobID|", "<c>", "] "),
    *("(", "a/0+", '"a=" ', "1.", "\n[", "\n ", "\n1|"),
]
LONG = 100_000  # at which a quadratic pattern takes minutes, and a linear one no time


@pytest.fixture(autouse=True)
def deadline():
    """No signal handler runs while a pattern is matching, so a thread has to end the wait."""
    faulthandler.dump_traceback_later(300 + SECONDS, exit=True, file=2)
    yield
    faulthandler.cancel_dump_traceback_later()


@pytest.fixture(autouse=True)
def memory_cap():
    limits = resource.getrlimit(resource.RLIMIT_AS)
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + MORE_MEMORY, limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, limits)


def rounds(name, least=ROUNDS):
    stop = time.monotonic() + SECONDS
    for done in count():
        if done >= least and time.monotonic() >= stop:
            print(f"{name}: {done} inputs")
            return
        yield done


def mutated(data, draw, most=6):
    for _ in range(draw.randint(1, most)):
        at = draw.randrange(len(data) + 1)
        match draw.randrange(4):
            case 0:
                data = data[:at] + draw.choice(PIECES) + data[at:]
            case 1:
                data = data[:at] + data[at + draw.choice([1, 5, 100, 2000]) :]
            case 2:
                data = data[:at] + data[draw.randrange(len(data) + 1) :][:300] + data[at:]
            case 3:
                piece = draw.choice(PIECES)
                data = data[:at] + re.sub(rb"\b[\d.]+", lambda _: piece, data[at:], count=3)  # noqa: B023
    return data


def check(data, parser, **options):
    try:
        reading = read(data, parser, **options)
    except ConfigError:  # the whole file is refused
        return
    assert len(reading.lines) == len(reading.kept) + reading.skipped.total() + len(reading.rejected)
    if parser.records is Parser.records:  # each line is one record, and meets one fate
        lines = enumerate(clean(data.lstrip(b"\0")).split("\n"), 1)
        due = {at for at, line in lines if line.strip()[:1] not in ("", "#")}
        assert due <= set(reading.lines)
        assert len(set(reading.lines)) == len(reading.lines)
    for kept in reading.kept:
        for record in (kept, kept.identity, kept.node) if isinstance(kept, Event) else (kept,):
            assert all(map(isinstance, record, TYPES[type(record)])), record
        assert getattr(kept, "outcome", "") in ("", *JOB_OUTCOMES)
    assert all(reading.rejected)
    with suppress(ConfigError):
        assert registry.recognise(decode(data), None) in (*registry.BUILT_IN, None)


def samples_of(parser):
    return [path.read_bytes()[:SAMPLE_BYTES] for path in sorted(SAMPLES[parser])]


@pytest.mark.slow
@pytest.mark.parametrize("parser", registry.BUILT_IN)
def test_seeded_damage(parser):
    draw, samples = random.Random(parser.__name__), samples_of(parser)
    for _ in rounds(parser.__name__):
        data = mutated(draw.choice(samples), draw)
        check(data, parser, piece=draw.choice([None, 1000]), job_names=draw.random() < 0.5)


def test_the_fast_path_for_pbs_agrees_with_the_careful_one():
    draw = random.Random("pbs")
    lines = b"\n".join(samples_of(registry.of_type("pbs")[0])).split(b"\n")
    messages = [line.split(b";", 3)[3] for line in lines if b";E;" in line and len(line) < 2000]
    messages += [message.replace(b" project=", b' account="a1" project=') for message in messages]
    fast = 0
    for _ in rounds("PBS paths", 3000):
        message = clean(mutated(draw.choice(messages), draw, most=2)).partition("\n")[0]
        if items := pbs_items.plain_items(message):
            fast += 1
            assert items == pbs_items.any_items(message), message
    assert fast > 100


def test_the_fast_path_for_grid_engine_agrees_with_the_careful_one():
    """A new parser takes its first line carefully, and trusts that line's width from then on."""
    draw, kind = random.Random("gridengine"), gridengine.GridEngineLines
    lines = [line for line in b"\n".join(samples_of(kind)).split(b"\n") if line.count(b":") == 44]

    def outcome(parser, line):
        return loop.parse_text(parser, line, LATEST).kept

    for _ in rounds("Grid Engine paths", 2000):
        line, warm = clean(mutated(draw.choice(lines), draw, most=2)).partition("\n")[0], kind()
        assert outcome(warm, decode(lines[0]))
        assert outcome(warm, line) == outcome(kind(), line), line


def test_the_fast_path_for_ads_agrees_with_the_careful_one():
    draw, samples = random.Random("ads"), samples_of(htcondor.HistoryAds)
    wanted = {*htcondor.ATTRIBUTES, *forms._EARLY}
    form, whole_form = forms.Lines("\n***", wanted), forms.Lines("\n***")
    for _ in rounds("ad paths"):
        text = clean(mutated(draw.choice(samples), draw))
        assert form._stops(text) == forms.Form._stops(form, text)
        for _, record in form.split(text):
            with suppress(BadRecord):
                texts = whole_form.read(record).texts
                assert form.read(record).texts == {
                    name: texts[name] for name in wanted & set(texts)
                }


@pytest.mark.slow
@pytest.mark.parametrize("parser", registry.BUILT_IN)
def test_long_repeats(parser):
    draw = random.Random(parser.__name__)
    sample = min((path.read_bytes() for path in SAMPLES[parser]), key=len)[:SAMPLE_BYTES]
    for repeat in REPEATS:
        filler = (repeat * (LONG // len(repeat))).encode()
        at = draw.choice([0, draw.randrange(len(sample))])
        check(sample[:at] + filler + sample[at:], parser)
