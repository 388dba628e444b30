"""STOMP frames in any pieces, and what is said to brokers that are not at hand."""

import random
import socket
import threading
import time
import tracemalloc
from contextlib import closing, contextmanager, suppress
from itertools import chain, repeat

import pytest
from stomp.utils import parse_frame

from apel.model.endpoint import Address, Endpoint
from apel.transport.base import MAX_PARCEL_BYTES, Parcel
from apel.transport.connect import receiver, sender
from apel.transport.stomp_frames import Frames
from tests.paths import WRITTEN


def bodies(pieces, count):
    frames = Frames(iter(pieces).__next__)
    return [parse_frame(frames.next()[:-1]).body for _ in range(count)]


def test_frames_are_the_same_however_the_bytes_are_cut():
    stream = (
        b"\n\r\nMESSAGE\r\ncontent-length:5\r\ncontent-length:1\r\n\r\n\0\n\n\0a\0\n"
        b"MESSAGE\nx-content-length:9\n\n\ntext\0RECEIPT\n\n\0"
    )
    chance = random.Random(1)
    for _ in range(300):
        cuts = sorted(chance.sample(range(1, len(stream)), chance.randrange(40)))
        pieces = [stream[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        assert bodies(pieces, 3) == [b"\0\n\n\0a", b"\ntext", b""]


@pytest.mark.parametrize(("header", "byte"), [(b"content-length:200000000\n", b"\0"), (b"", b"x")])
def test_a_huge_body_is_not_held_and_the_next_frame_follows(header, byte):
    pieces = [b"MESSAGE\n%s\n" % header], repeat(byte * 10**5, 2000), [b"\0MESSAGE\n\nnext\0"]
    tracemalloc.start()
    try:
        huge, following = bodies(chain(*pieces), 2)
        assert tracemalloc.get_traced_memory()[1] < 4 * MAX_PARCEL_BYTES
    finally:
        tracemalloc.stop()
    assert (len(huge), following) == (MAX_PARCEL_BYTES + 1, b"next")


@pytest.mark.parametrize("start", [b"MESSAGE\n", b"MESSAGE\ncontent-length:2000000000\n\n"])
def test_a_frame_with_no_end_ends_the_connection(start):
    with pytest.raises(OSError, match="over 1"):
        bodies(chain([start], repeat(b"x" * 10**5, 100)), 1)


@contextmanager
def literal_broker(password, connections):
    """It takes a login as STOMP says, with no escapes. Yields its port and each frame's headers."""
    heard = {}

    def serve():
        for _ in range(connections):
            with listener.accept()[0] as link, suppress(OSError):
                frames, command = Frames(lambda link=link: link.recv(9999)), ""
                while command != "DISCONNECT":
                    command, *lines = frames.next().decode().partition("\n\n")[0].split("\n")
                    heard[command] = headers = dict(line.split(":", 1) for line in lines)
                    if "receipt" in headers:
                        link.sendall(f"RECEIPT\nreceipt-id:{headers['receipt']}\n\n\0".encode())
                    elif headers.get("passcode", "") == password:
                        link.sendall(b"CONNECTED\nversion:1.2\n\n\0")
                    else:
                        break

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)
        server = threading.Thread(target=serve, daemon=True)
        server.start()
        yield listener.getsockname()[1], heard
        server.join(30)


@pytest.mark.parametrize(("path", "routing"), [("/queue/a", "ANYCAST"), ("/topic/a", None)])
def test_artemis_is_told_that_a_queue_is_one(path, routing):
    with literal_broker("", 2) as (port, heard):
        endpoint = Endpoint(addresses=(Address("stomp", path, "127.0.0.1", port),))
        with closing(sender(endpoint)) as link:
            link.send(Parcel("name", b"text"))
        receiver(endpoint).close()
    assert heard["SEND"].get("destination-type") == routing
    assert heard["SUBSCRIBE"].get("subscription-type") == routing


def test_a_backslash_reaches_a_broker_that_takes_no_escapes():
    with literal_broker(r"a\nb", 2) as (port, heard):
        address = Address("stomp", "/queue/a", "127.0.0.1", port)
        sender(Endpoint(addresses=(address,), login="site", password=r"a\nb")).close()
    assert "DISCONNECT" in heard


def trickle(server, body):
    """A broker with one message, which pauses in the middle of it."""
    with server.accept()[0] as link:
        while frame := link.recv(65536):
            if frame.startswith((b"CONNECT", b"STOMP")):
                link.sendall(b"CONNECTED\nversion:1.2\n\n\0")
            if receipt := frame.partition(b"\nreceipt:")[2].partition(b"\n")[0]:
                link.sendall(b"RECEIPT\nreceipt-id:%b\n\n\0" % receipt)
            if frame.startswith(b"SUBSCRIBE"):
                link.sendall(b"MESSAGE\nack:1\nmessage-id:1\nsubscription:1\n\n" + body[:50])
                time.sleep(0.8)
                link.sendall(body[50:] + b"\0")


@pytest.mark.slow
def test_a_drain_waits_for_a_message_that_has_begun_to_arrive(lite, monkeypatch):
    monkeypatch.setattr("apel.centre.consumer._EMPTY_AFTER_S", 0.4)
    body = (WRITTEN / "msg-month-replaced-1.msg").read_bytes()
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=trickle, args=(server, body), daemon=True).start()
        origin = f"stomp://127.0.0.1:{server.getsockname()[1]}/queue/slow"
        counts = lite.json("receive", "--drain", "--allow-unsigned", "--from", origin)
    assert counts["messages"] == 1
