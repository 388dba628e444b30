"""Damaged and unusual cloud, accelerator and storage messages."""

import random
import re

import pytest

from apel.centre import kinds
from apel.messages import accelerators, cloud, star
from apel.model.errors import BadMessage
from tests.cloud_examples import GPUS, REPORTS, SAMPLES, STAR, SUMMARY, at, message, vm
from tests.messages.fuzz import DAMAGE

NOW = at("09-01")
VM = REPORTS[0]


def read(body):
    return kinds.read(body.encode() if isinstance(body, str) else body, NOW)


def written(kind, records):
    if kind in (cloud.REPORTS, cloud.SUMMARIES):
        return cloud.write(kind, records, 1000)
    return (star if kind is star.STAR else accelerators).write(records, 1000)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (VM.replace(b"\n", b" "), "the header is not on a line of its own"),
        (VM + b"Colour: red", "record 1: the key 'Colour' is unknown"),
        (REPORTS[1].replace(b"%%\n", b""), "%% line is missing"),
        (message(vm(1), vm(1, VMUUID="NULL")), "record 2: SiteName or VMUUID is missing"),
        (message(vm(10_000)), "StartTime plus WallDuration is more than two days in the future"),
        (message(vm(1, cores=-1)), "CpuCount is not a number from 0"),
        (message(vm(1, CpuDuration=10**13)), "a duration or the traffic is over"),
        (message(*[vm(400_000, StartTime=1)] * 2200), "over 100,000 years"),
        (SUMMARY.replace(b"Month: 7", b"Month: 0"), "the month is not from 1 to 12"),
        (SUMMARY.replace(b"Month: 7", b"Month: 12"), "month 12 of 2026 is in the future"),
        (b'{"Type": "APEL Public IP message"}', "only APEL-accelerator-message is read"),
        (b'{"a": ' + b"[" * 1_000_000, "not well formed"),
        (GPUS.replace(b'"Count": 2', b'"Count": [2]'), "Count is neither text nor a number"),
        (GPUS.replace(b'"Count"', b'"Number"'), "record 1: Count is missing"),
        (STAR.replace(b"sr:StorageSystem", b"sr:System"), "record 1: StorageSystem is missing"),
        (STAR.replace(b">1000<", b">many<"), "FileCount is not a whole number"),
        (b'<a xmlns="%s"/>' % star.NAMESPACE.encode(), "holds no StorageUsageRecord"),
    ],
    ids=lambda value: value if isinstance(value, str) and "APEL-cloud" not in value else "",
)
def test_the_reason_is_given(body, reason):
    with pytest.raises(BadMessage, match=reason):
        read(body)


@pytest.mark.parametrize("name", sorted(SAMPLES))
def test_a_message_as_an_editor_saves_it_or_as_it_is_passed_on_is_the_same(name):
    kind, records = read(body := SAMPLES[name])
    assert read(body.replace(b"\n", b"\r")).records == records
    assert read(b"\xef\xbb\xbf\r\n" + body.replace(b"\n", b" \r\n\r\n")).records == records
    assert [each for _, body, _ in written(kind, records) for each in read(body).records] == records


def test_version_two_has_fewer_keys_and_an_fqan_wins_over_a_vo():
    old = message(
        vm(1, VO="other"), vm(1, FQAN=None, VO="other"), header="APEL-cloud-message: v0.2"
    )
    assert [(each.vo, each.service) for each in read(old).records] == [
        ("aurora", ""),
        ("other", ""),
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["cloud-3.msg", "cloud-summary-from-apel.msg", "accelerator.json", "star.xml"]
)
def test_damage_is_refused_or_gives_records_that_can_be_stored_and_passed_on(site, name):
    whole, chance, taken = SAMPLES[name], random.Random(name), []
    values = [
        found.span()
        for found in re.finditer(rb'(?<=: ).+?(?=,?$)|(?<=>)[^<]+|(?<==")[^"]+', whole, re.M)
    ]
    for _ in range(500):
        start = chance.randrange(len(whole))
        start, end = chance.choice([chance.choice(values), (start, start + chance.randrange(30))])
        damaged = whole[:start] + chance.choice(DAMAGE) + whole[end:]
        try:
            kind, records = read(damaged)
        except BadMessage as error:
            assert str(error).isprintable()  # noqa: PT017
        else:
            taken.append(damaged)
            assert sum(len(read(body).records) for _, body, _ in written(kind, records)) == len(
                records
            )
    assert 0 < len(taken) < 500
    assert site.receive(*taken[:25])["refused"] == 0
