"""Damaged, foreign and unusual messages."""

import pytest

from apel.messages.body import MAX_MESSAGE_BYTES
from apel.messages.read import read
from apel.model.errors import BadMessage
from tests.messages.examples import JOB, NOW, SYNC, written

TEXT, CAR = written("jobs-v0.3", JOB), written("car", JOB)
EMI = b"http://eu-emi.eu/namespaces"


@pytest.mark.parametrize(
    ("body", "reason"),
    [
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
