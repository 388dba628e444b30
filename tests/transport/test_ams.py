"""AMS, through its own client library, against a stand-in."""

import socket
from base64 import b64encode
from contextlib import closing
from dataclasses import replace

import pytest

from apel.messages.kinds import KINDS
from apel.messages.read import read
from apel.messages.records import Sync
from apel.messages.write import write
from apel.model.endpoint import Address, Endpoint
from apel.model.errors import ConfigError, Unavailable
from apel.transport.base import MAX_PARCEL_BYTES, Parcel
from apel.transport.connect import probe, receiver, sender
from apel.transport.signing import Signer
from apel.transport.verifying import Verifier
from tests.messages.examples import JOB, NOW
from tests.paths import WRITTEN
from tests.servers.ams import TOKEN, Ams, error
from tests.transport.traffic import drain, send_all

PARCELS = [Parcel(f"a/{n}", b"body\xff\r\n%d" % n, n or None) for n in range(3)]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with closing(Ams(tmp_path_factory.mktemp("ams"))) as started:
        yield started


@pytest.fixture
def ams(server, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server.reset()
    return server


@pytest.mark.slow
def test_parcels_are_published_as_ssm_expects_and_come_back(ams):
    send_all(ams.endpoint("jobs"), PARCELS)
    assert ams.messages[1] == {
        "attributes": {"empaid": "a/1", "apel-revision": "1"},
        "data": b64encode(PARCELS[1].body).decode(),
    }
    assert drain(ams.endpoint("centre"), 3) == PARCELS


def test_a_certificate_is_exchanged_for_a_token(ams, site):
    known = ams.authority.issue()
    endpoint = ams.endpoint("jobs", token="", certificate=known.certificate, key=known.key)
    send_all(endpoint, PARCELS[:1])
    assert len(ams.messages) == 1
    with pytest.raises(Unavailable, match="auth_x509"):
        sender(replace(endpoint, certificate=site.certificate, key=site.key))


@pytest.mark.slow
def test_what_is_not_acknowledged_comes_again(ams):
    send_all(ams.endpoint("jobs"), PARCELS)
    with closing(receiver(ams.endpoint("centre"))) as link:
        assert link.take(0) == link.take(0) == PARCELS[0]
    assert drain(ams.endpoint("centre"), 3) == PARCELS


def test_a_slow_consumer_still_moves_on(ams):
    send_all(ams.endpoint("jobs"), PARCELS[:2])
    with closing(receiver(ams.endpoint("centre"))) as link:
        assert link.take(0) == PARCELS[0]
        ams.deadline_passed = True
        link.acknowledge()
        assert link.take(0) == PARCELS[1]


def test_two_consumers_skip_nothing(ams):
    send_all(ams.endpoint("jobs"), PARCELS[:2])
    endpoint = ams.endpoint("centre")
    with closing(receiver(endpoint)) as one, closing(receiver(endpoint)) as two:
        assert one.take(0) == two.take(0) == PARCELS[0]
        one.acknowledge()
        two.acknowledge()
        assert ams.offset == 1
        assert two.take(0) == PARCELS[1]


@pytest.mark.slow
def test_a_slow_store_is_not_an_empty_queue(ams):
    send_all(ams.endpoint("jobs"), PARCELS)
    ams.slow_store = True
    assert drain(ams.endpoint("centre"), 3) == PARCELS


def test_a_service_that_takes_no_acknowledgement_is_given_up_on(ams, monkeypatch):
    send_all(ams.endpoint("jobs"), PARCELS)
    monkeypatch.setattr(ams, "acknowledge", lambda _: error(500, "the store is down"))
    with pytest.raises(Unavailable, match="the store is down"):
        drain(ams.endpoint("centre"), 1)


@pytest.mark.slow
def test_an_answer_past_the_limit_is_cut_and_the_queue_goes_on(ams):
    ams.messages.append({"data": "A" * 2 * MAX_PARCEL_BYTES})
    send_all(ams.endpoint("jobs"), PARCELS[:1])
    huge, following = drain(ams.endpoint("centre"), 2)
    assert (len(huge.body), following) == (MAX_PARCEL_BYTES + 1, PARCELS[0])
    ams.faults.append((200, b" " * 2 * MAX_PARCEL_BYTES))
    with pytest.raises(Unavailable, match="over 24 MiB"):
        receiver(ams.endpoint("centre"))


def test_odd_messages_are_handed_on_to_be_refused(ams):
    ams.messages += [{}, {"data": "not base64"}, {"attributes": {"empaid": "x"}}]
    expected = [Parcel("noid", b""), Parcel("noid", b"not base64"), Parcel("x", b"")]
    assert drain(ams.endpoint("centre"), 3) == expected


@pytest.mark.parametrize(
    "fault",
    [
        error(500, f"no such user: {TOKEN}"),
        (503, b"<html>down</html>"),
        (502, b""),
        (307, b""),
        (200, b"<html>a login page</html>"),
        (200, {"messageIds": []}),
        (200, [1]),
    ],
)
def test_only_a_message_id_counts_as_delivery(ams, fault):
    ams.faults.append(fault)
    with pytest.raises(Unavailable, match=r"ams://127\.0\.0\.1") as caught:
        send_all(ams.endpoint("jobs"), PARCELS)
    assert TOKEN not in str(caught.value)
    assert len(ams.paths) == 1


def test_refusals_are_explained(ams, authority):
    with pytest.raises(Unavailable, match="Unauthorized"):
        send_all(ams.endpoint("jobs", token="wrong"), PARCELS)
    with pytest.raises(Unavailable, match="too large"):
        send_all(ams.endpoint("jobs"), [Parcel("large", b"x" * 800_000)])
    with pytest.raises(Unavailable, match="doesn't exist"):
        receiver(ams.endpoint("missing"))
    with pytest.raises(Unavailable, match="certificate verify failed"):
        send_all(ams.endpoint("jobs", capath=authority.capath), PARCELS)
    assert ams.messages == []


@pytest.mark.parametrize("by_certificate", [False, True])
def test_a_silent_service_is_given_up_on(ams, site, by_certificate):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1]
        endpoint = Endpoint(
            addresses=(Address("ams", "/accounting/jobs", "127.0.0.1", port),),
            auth_port=port,
            token="" if by_certificate else TOKEN,
            certificate=site.certificate,
            key=site.key,
            timeout=0.2,
        )
        with pytest.raises(Unavailable, match="timed out"):
            send_all(endpoint, PARCELS)


def test_a_probe_takes_and_sends_nothing(ams):
    probe(ams.endpoint("jobs"), sending=True)
    probe(ams.endpoint("centre"), sending=False)
    with pytest.raises(Unavailable, match="doesn't exist"):
        probe(ams.endpoint("missing"), sending=True)
    assert not any(":" in path for path in ams.paths)


@pytest.mark.parametrize(
    ("name", "token", "reason"),
    [("", TOKEN, "write ams://"), ("jobs", "", "set a token"), ("jobs", "a\nb", "one word")],
)
def test_wrong_settings(ams, name, token, reason):
    with pytest.raises(ConfigError, match=reason):
        sender(ams.endpoint(name, token=token))


def many_summaries():
    first = read((WRITTEN / "msg-benchmark-types.msg").read_bytes(), NOW).records[0]
    return [first._replace(vo=f"vo{n}") for n in range(6000)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "make_records"),
    [
        ("summaries-v0.2", many_summaries),
        ("car", lambda: [JOB._replace(job=str(n)) for n in range(500)]),
        # The shortest lines grow most when signing adds a CR to each.
        ("sync", lambda: [Sync("S", "h", 202501, 0)] * 9000),
    ],
)
def test_every_request_fits_when_signed_and_encrypted(ams, site, centre, kind, make_records):
    records = make_records()
    signer = Signer(
        ams.endpoint(
            "jobs", certificate=site.certificate, key=site.key, encrypt_to=centre.certificate
        )
    )
    bodies = [body for body, _ in write(KINDS[kind], records, per_message=10_000)]
    send_all(ams.endpoint("jobs"), [signer.wrap("name", body, 1) for body in bodies])
    verifier = Verifier(
        Endpoint(addresses=(), certificate=centre.certificate, key=centre.key, allow_unsigned=True)
    )
    parcels = drain(ams.endpoint("centre"), len(bodies))
    assert len(parcels) > 1
    assert [r for p in parcels for r in read(verifier.unwrap(p).body, NOW).records] == records
