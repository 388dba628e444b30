"""Damage sample messages, and see that each is refused with a reason or read into sound records.

python -m tests.messages.fuzz --seconds 600 --seed 1
"""

import argparse
import faulthandler
import itertools
import random
import re
import resource
import time
from collections import Counter

from apel.centre.kinds import read
from apel.messages.kinds import KINDS
from apel.messages.safe import centre_key
from apel.messages.write import write
from apel.model.errors import BadMessage
from apel.transport.label import label_in
from tests.paths import RECORDED, WRITTEN

NOW = 1_790_000_000
MEMORY_BYTES = 2**30
HANG_S = 120
SAMPLES = sorted(
    [*(RECORDED / "apel/messages").iterdir(), *WRITTEN.glob("msg-*"), *WRITTEN.glob("centre/*")]
)
LABEL = b".v1.0123456789ab.202603.f17.r1790000000000.p1of3.s1790000000000_17.d10.c1_2_3_4.all.end"
DAMAGE = [b"", b"\n", b"%%", b":", b"\0", b"\xff", "\u2028٣²".encode(), b"-1", b"0", b"13", b"None",
          b"9" * 19, b"9" * 5000, b"1e999999999", b"1e-999999999", b"NaN", b"sNaN", b"{}", b"<",
          b"{si2k: -0.5}", b"0001-01-01T00:00:00+14:00", b"9999-12-31T23:59:59-14:00", b"PT",
          b"P999999999999999999Y", b"PT1.S", b"<![CDATA[x]]>", b"<a/>", b"&", b"&#10;", b"\r",
          b"<a>" * 3000, b"[" * 3000, b"1_0", b"\xef\xbb\xbf", b"<!DOCTYPE a>",
          b"null", b'"']  # fmt: skip
_VALUE = re.compile(rb"(?<=: ).+|(?<=>)[^<]+|(?<==\")[^\"]+")


def damaged(data, chance):
    for _ in range(chance.choice([1, 1, 1, 2, 5])):
        start = chance.randrange(len(data) + 1)
        end, other = start + chance.randrange(30), chance.randrange(len(data) + 1)
        if chance.random() < 0.5 and (value := _VALUE.search(data, start)):
            start, end = value.span()
        pieces = (
            chance.choice(DAMAGE),
            data[other : other + chance.randrange(200)],
            chance.randbytes(1),
        )
        data = data[:start] + chance.choices(pieces, [6, 2, 1])[0] + data[end:]
    return data[: chance.randrange(len(data) + 1)] if chance.random() < 0.05 else data


def outcome(data):
    try:
        kind, records = read(data, NOW)
    except BadMessage as error:
        assert str(error).isprintable(), error  # noqa: PT017
        return "refused"
    assert all(record.site for record in records)
    if kind.name in KINDS:  # what was read can be passed on
        again = [each for body, _ in write(kind, records) for each in read(body, NOW).records]
        assert list(map(centre_key, again)) == list(map(centre_key, records))
    return "read"


def fuzz(seed, rounds, seconds):
    """Each round damages each sample, and a label."""
    chance, outcomes = random.Random(seed), Counter()
    samples, deadline = [path.read_bytes() for path in SAMPLES], time.monotonic() + seconds
    for _ in itertools.islice(itertools.count(), rounds):
        if time.monotonic() > deadline:
            break
        faulthandler.dump_traceback_later(HANG_S, exit=True)
        for sample in samples:
            data = damaged(sample, chance)
            try:
                outcomes[outcome(data)] += 1
            except Exception as error:
                error.add_note(f"the message was {data!r}")
                raise
        label = label_in(damaged(LABEL, chance).decode(errors="replace"))
        assert label is None or label_in(str(label)) == label
    return outcomes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rounds", type=int)
    parser.add_argument("--seconds", type=float, default=600)
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    found = fuzz(**vars(parser.parse_args()))
    print(found["read"], "read,", found["refused"], "refused")
