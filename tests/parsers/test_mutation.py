"""Damage of any kind gives rejects: never another exception, and never a wait."""

import faulthandler
import random
import re

import pytest

from apel.model.errors import ConfigError
from apel.model.events import Event
from apel.model.text import decode
from apel.parsers import registry
from tests.parsers.reading import read
from tests.parsers.samples import SAMPLES

ROUNDS = 150
SAMPLE_BYTES = 12_000
PIECES = [
    *(bytes([byte]) for byte in b"\n\n\t :;|=,.+-*/\\\"'[]{}()<>&#0"),
    *(b"", b"-1", b"nan", b"inf", b"1e999", b"9" * 30, b"9" * 5000, b"NONE", b"null", b"true"),
    *(b"undefined", b"[]", b"{}", b"[" * 2000, b"\xff", b"\n***\n", b"\\ud800", b"\\u0000"),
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
    faulthandler.dump_traceback_later(120, exit=True, file=2)
    yield
    faulthandler.cancel_dump_traceback_later()


def mutated(data, draw):
    for _ in range(draw.randint(1, 6)):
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
    for event in reading.kept:
        assert type(event.job) is str
        if isinstance(event, Event):
            numbers = (*event[1:5], *event[7:12])
            assert {type(number) for number in numbers} <= {int, type(None)}
            assert {type(text) for text in event.identity[:18]} == {str}
    assert all(reading.rejected)
    try:
        assert registry.recognise(decode(data), None) in (*registry.BUILT_IN, None)
    except ConfigError:
        assert b"Epoch" in data or re.search(rb"(?m)^\d{9,16}:", data)


@pytest.mark.parametrize("parser", registry.BUILT_IN)
def test_seeded_damage(parser):
    draw = random.Random(parser.__name__)
    samples = [path.read_bytes()[:SAMPLE_BYTES] for path in sorted(SAMPLES[parser])]
    for _ in range(ROUNDS):
        check(mutated(draw.choice(samples), draw), parser, piece=draw.choice([None, 1000]))


@pytest.mark.parametrize("parser", registry.BUILT_IN)
def test_long_repeats(parser):
    draw = random.Random(parser.__name__)
    sample = min((path.read_bytes() for path in SAMPLES[parser]), key=len)[:SAMPLE_BYTES]
    for repeat in REPEATS:
        filler = (repeat * (LONG // len(repeat))).encode()
        at = draw.choice([0, draw.randrange(len(sample))])
        check(sample[:at] + filler + sample[at:], parser)
