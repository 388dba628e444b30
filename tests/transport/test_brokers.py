"""STOMP against real ActiveMQ and RabbitMQ."""

import socket
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest

from apel.model.endpoint import Address, Endpoint
from apel.model.errors import Unavailable
from apel.transport.base import MAX_PARCEL_BYTES, Parcel
from apel.transport.connect import probe, receiver, sender
from tests.servers.base import free_port
from tests.servers.pki import Authority
from tests.transport.traffic import drain, send_all

PARCELS = [Parcel(f"a:b/{n}", b"\n\nbody\0\r\n%d" % n, n or None) for n in range(5)]
LARGE = Parcel("large", bytes(range(1, 256)) * 4000, 7)


@pytest.fixture(params=["activemq", "rabbitmq"])
def broker(request):
    return request.getfixturevalue(request.param)


def plain(*ports, **settings):
    queue = f"/queue/{uuid.uuid4().hex}"
    addresses = tuple(Address("stomp", queue, "127.0.0.1", port) for port in ports)
    return Endpoint(addresses=addresses, **settings)


def secure(broker):
    client = broker.authority.issue()
    queue = f"/queue/{uuid.uuid4().hex}"
    return Endpoint(
        addresses=(Address("stomp+ssl", queue, "127.0.0.1", broker.tls_port),),
        certificate=client.certificate,
        key=client.key,
        capath=broker.authority.capath,
    )


def test_parcels_arrive_whole_and_in_order_without_pings(broker, capfd):
    threads = threading.active_count()
    endpoint = plain(broker.port, login="guest", password=broker.PASSWORD)
    send_all(endpoint, [Parcel("ping", b"x"), *PARCELS, LARGE, Parcel("empty", b"")])
    probe(endpoint, sending=False)
    assert drain(endpoint, 7) == [*PARCELS, LARGE, Parcel("empty", b"")]
    assert threading.active_count() == threads
    assert capfd.readouterr() == ("", "")


def test_what_is_not_acknowledged_comes_again(broker):
    endpoint = plain(broker.port)
    send_all(endpoint, PARCELS)
    with closing(receiver(endpoint)) as first:
        assert first.take(10) == PARCELS[0]
        first.acknowledge()
        assert first.take(10) == first.take(10) == PARCELS[1]
    assert drain(endpoint, 4) == PARCELS[1:]


def test_a_killed_broker_is_noticed_and_loses_nothing(broker):
    endpoint = plain(broker.port)
    with closing(sender(endpoint)) as link, closing(receiver(secure(broker))) as idle:
        for parcel in PARCELS:
            link.send(parcel)
        broker.kill()
        try:
            with pytest.raises(Unavailable, match=str(broker.port)):
                link.send(LARGE)
            with pytest.raises(Unavailable, match=str(broker.tls_port)):
                idle.take(10)
        finally:
            broker.start()
        link.send(LARGE)
    assert drain(endpoint, 6) == [*PARCELS, LARGE]


def test_tls_with_a_ca_folder_or_file(broker):
    endpoint = secure(broker)
    send_all(endpoint, [*PARCELS, LARGE])
    assert drain(replace(endpoint, capath=broker.authority.cafile), 6) == [*PARCELS, LARGE]


def test_tls_needs_trust_both_ways(broker, tmp_path):
    endpoint = secure(broker)
    with pytest.raises(Unavailable, match="certificate verify failed"):
        sender(replace(endpoint, capath=Authority(tmp_path, "Other CA").capath))
    with pytest.raises(Unavailable, match=str(broker.tls_port)):
        sender(replace(endpoint, certificate=None, key=None))
    with pytest.raises(Unavailable, match="cannot read the CAs"):
        sender(replace(endpoint, capath=tmp_path / "missing"))


def test_a_wrong_login_is_explained_without_the_password(rabbitmq, capfd):
    with pytest.raises(Unavailable, match="Access refused") as caught:
        sender(plain(rabbitmq.port, login="guest", password="s3cret"))
    assert "s3cret" not in str(caught.value)
    assert capfd.readouterr() == ("", "")


def test_a_backslash_that_was_doubled_by_hand_still_works(rabbitmq):
    endpoint = plain(rabbitmq.port, login="guest", password=rabbitmq.PASSWORD.replace("\\", "\\\\"))
    send_all(endpoint, PARCELS[:1])
    assert drain(endpoint, 1) == PARCELS[:1]


def test_the_queue_goes_on_after_a_message_past_the_limit(broker):
    endpoint = plain(broker.port)
    send_all(endpoint, [Parcel("huge", bytes(MAX_PARCEL_BYTES + 10**6)), PARCELS[0]])
    huge, following = drain(endpoint, 2)
    assert (huge.name, len(huge.body), following) == ("huge", MAX_PARCEL_BYTES + 1, PARCELS[0])


def test_fail_over_at_the_start(activemq):
    endpoint = plain(free_port(), activemq.port)
    send_all(endpoint, PARCELS)
    assert drain(endpoint, 5) == PARCELS


def test_fail_over_in_mid_run(activemq, rabbitmq):
    endpoint = plain(activemq.port, rabbitmq.port, timeout=2)
    with closing(sender(endpoint)) as link, activemq.frozen():
        link.send(PARCELS[1])
    assert drain(replace(endpoint, addresses=endpoint.addresses[1:]), 1) == [PARCELS[1]]


def test_a_receiver_reads_every_broker_that_a_sender_may_have_used(activemq, rabbitmq):
    endpoint = plain(activemq.port, rabbitmq.port)
    send_all(endpoint, PARCELS[:2])
    send_all(replace(endpoint, addresses=endpoint.addresses[1:]), PARCELS[2:])
    assert sorted(drain(endpoint, 5)) == PARCELS


def test_two_consumers_share_a_queue(broker):
    endpoint = plain(broker.port)
    send_all(endpoint, PARCELS)
    with closing(receiver(endpoint)) as slow:
        held = slow.take(10)
        assert sorted([held, *drain(endpoint, 4)]) == PARCELS


def test_a_stranger_s_odd_headers_do_not_block_the_queue(broker):
    endpoint = plain(broker.port)
    with socket.create_connection(("127.0.0.1", broker.port), 10) as link:
        link.sendall(b"CONNECT\naccept-version:1.1\nhost:/\n\n\0")
        assert link.recv(1000).startswith(b"CONNECTED")
        for headers in (b"empa-id:caf\xc3\xa9\\n\napel-revision:soon", b"other:1"):
            queue = endpoint.addresses[0].path.encode()
            link.sendall(b"SEND\ndestination:%s\nreceipt:1\n%s\n\ntext\0" % (queue, headers))
            assert b"RECEIPT" in link.recv(1000)
    assert drain(endpoint, 2) == [Parcel("café\n", b"text"), Parcel("noid", b"text")]


def test_tls_checks_the_broker_s_name(activemq):
    endpoint = secure(activemq)
    # The same address, spelt in a way that the certificate does not list.
    elsewhere = replace(endpoint.addresses[0], host="0x7f000001")
    with pytest.raises(Unavailable, match="mismatch"):
        sender(replace(endpoint, addresses=(elsewhere,)))


def test_a_revoked_broker_is_refused_when_crls_are_checked(activemq):
    endpoint = replace(secure(activemq), check_crls=True)
    probe(endpoint, sending=True)
    activemq.authority.revoke(activemq.identity)
    try:
        with pytest.raises(Unavailable, match="certificate revoked"):
            probe(endpoint, sending=True)
    finally:
        activemq.authority.revoked.pop()
        activemq.authority.publish_crl()


def test_every_failed_address_is_named():
    ports = free_port(), free_port()
    with pytest.raises(Unavailable, match=f"{ports[0]}.*refused.*{ports[1]}.*refused"):
        probe(plain(*ports), sending=True)


def test_heart_beats_keep_a_link_and_every_wait_on_a_frozen_broker_ends(broker):
    endpoint = plain(broker.port, timeout=1.5)
    with (
        closing(sender(endpoint)) as small,
        closing(sender(endpoint)) as large,
        closing(receiver(endpoint)) as busy,
        closing(receiver(plain(broker.port, timeout=1.5))) as idle,
    ):
        assert idle.take(3.5) is None
        small.send(PARCELS[0])
        assert busy.take(10) == PARCELS[0]
        with ThreadPoolExecutor(5) as pool, broker.frozen():
            for wait in (
                pool.submit(busy.acknowledge),
                pool.submit(small.send, PARCELS[1]),
                pool.submit(large.send, Parcel("flood", b"x" * 15_000_000)),
                pool.submit(idle.take, 30),
                pool.submit(sender, endpoint),
            ):
                assert isinstance(wait.exception(30), Unavailable)


def test_a_frame_behind_a_run_of_heart_beats_is_not_lost():
    def serve(listener):
        with listener.accept()[0] as link:
            link.recv(1000)
            link.sendall(b"\n\n\nCONNECTED\nversion:1.2\n\n\0")
            goodbyes.append(link.recv(1000))

    goodbyes = []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = threading.Thread(target=serve, args=[listener])
        server.start()
        probe(plain(listener.getsockname()[1], timeout=5), sending=True)
        server.join(10)
    assert goodbyes[0].startswith(b"DISCONNECT")
