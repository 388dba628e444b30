"""Damaged, foreign and unusual messages."""

import random
import re

import pytest

from apel.messages.body import MAX_MESSAGE_BYTES
from apel.messages.read import read
from apel.messages.safe import centre_key
from apel.messages.write import write
from apel.model.errors import BadMessage
from tests.messages.examples import JOB, MESSAGES, NOW, SYNC, written

TEXT, CAR = written("jobs-v0.3", JOB), written("car", JOB)
EMI = b"http://eu-emi.eu/namespaces"
DAMAGE = [b"", b"\n", b"%%", b":", b"\0", b"\xff", "\u2028٣²".encode(), b"-1", b"0", b"13", b"None",
          b"9" * 19, b"9" * 5000, b"1e999999999", b"1e-999999999", b"NaN", b"sNaN", b"{}", b"<",
          b"{si2k: -0.5}", b"0001-01-01T00:00:00+14:00", b"9999-12-31T23:59:59-14:00", b"PT",
          b"P999999999999999999Y", b"PT1.S", b"<![CDATA[x]]>", b"<a/>", b"&", b"&#10;"]  # fmt: skip


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (b"APEL-cloud-message: v0.4\n", "cloud accounting"),
        (b"APEL-cloud-summary-message: v0.4\n", "cloud accounting"),
        (b'<a xmlns="%s/2011/02/storagerecord"/>' % EMI, "storage accounting"),
        (b'<a xmlns="%s/2012/11/aggregatedcomputerecord"/>' % EMI, "AUR"),
        (b"<html/>", "not CAR"),
        (b'<?xml version="1.0" encoding="unheard-of"?><a/>', "not well formed"),
        (b'<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "DTD"),
        (TEXT + b" " * MAX_MESSAGE_BYTES, "over the limit"),
        (TEXT.replace(b"grid", b"gr\0d"), "line 5 holds a NUL"),
        (TEXT.replace(b"grid", b"gr\xefd"), "line 5 is not UTF-8"),
        (TEXT + b"Colour: red", "record 2: the key 'Colour' is unknown"),
        (written("sync", SYNC, SYNC).replace(b"%%\n", b""), "%% line is missing"),
        (CAR.replace(b"PT3600S", b"an hour"), "record 1: WallDuration is not an ISO 8601"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_reason_is_given(body, reason):
    with pytest.raises(BadMessage, match=reason):
        read(body, NOW)


def test_keys_come_in_any_order():
    header, *lines, end = TEXT.splitlines()
    assert read(b"\n".join([header, *reversed(lines), end]), NOW).records == [JOB]


def test_car_memory_is_converted_or_dropped():
    assert read(CAR.replace(b'"KB">2048000', b'"MB">2000'), NOW).records == [JOB]
    assert read(CAR.replace(b">2048000", b">lots"), NOW).records == [JOB._replace(rss_kib=None)]


@pytest.mark.parametrize("body", [TEXT, CAR], ids=["text", "car"])
@pytest.mark.parametrize("kib", [b"2147483648", b"-1"])
def test_impossible_memory_does_not_cost_the_job(body, kib):
    assert read(body.replace(b"2048000", kib), NOW).records == [JOB._replace(rss_kib=None)]


@pytest.mark.parametrize("path", sorted(MESSAGES.iterdir()), ids=lambda path: path.name)
def test_damage_is_refused_or_gives_records_that_can_be_passed_on(path):
    whole, chance = path.read_bytes(), random.Random(path.name)
    values = [found.span() for found in re.finditer(rb"(?<=: ).+|(?<=>)[^<]+", whole)]
    refused = 0
    for _ in range(600):
        start = chance.randrange(len(whole))
        start, end = chance.choice(
            [*values, *[(start, start + chance.randrange(30))] * len(values)]
        )
        try:
            kind, records = read(whole[:start] + chance.choice(DAMAGE) + whole[end:], NOW)
        except BadMessage as error:
            assert str(error).isprintable()  # noqa: PT017
            refused += 1
        else:
            again = [r for body, _ in write(kind, records) for r in read(body, NOW).records]
            assert list(map(centre_key, again)) == list(map(centre_key, records))
    assert 0 < refused < 600
