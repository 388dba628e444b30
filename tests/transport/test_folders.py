"""Spool folders and SSM's queues. The dirq library, which SSM and APEL use, is the other party."""

import os
import time
from contextlib import closing

import pytest
from dirq.queue import Queue
from dirq.QueueSimple import QueueSimple

from apel.model.endpoint import Address, Endpoint
from apel.model.errors import BadMessage, Unavailable
from apel.transport import folders, gatherer, ssm
from apel.transport.base import MAX_PARCEL_BYTES, Parcel
from apel.transport.connect import probe, receiver, sender
from tests.transport.traffic import drain, send_all

BODIES = [b"message %d\n" % n for n in range(12)]
PARCELS = [Parcel(f"name{n}", body) for n, body in enumerate(BODIES)]
SCHEMA = {"body": "string", "signer": "string", "empaid": "string?"}

every_scheme = pytest.mark.parametrize("scheme", ["spool", "dirq", "ssm"])


def at(scheme, *paths):
    return Endpoint(addresses=tuple(Address(scheme, str(path)) for path in paths))


def bodies(parcels):
    return [parcel.body for parcel in parcels]


def files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


@every_scheme
def test_parcels_keep_their_order_when_the_clock_is_set_back(scheme, tmp_path, monkeypatch):
    endpoint = at(scheme, tmp_path / "new/folder")
    send_all(endpoint, PARCELS[:6])
    monkeypatch.setattr(time, "time_ns", lambda: 10**18)
    send_all(endpoint, PARCELS[6:])
    assert bodies(drain(endpoint, 12)) == BODIES
    assert files(tmp_path) == []


@every_scheme
def test_one_consumer_holds_the_folder_and_what_it_drops_comes_again(scheme, tmp_path):
    endpoint = at(scheme, tmp_path)
    send_all(endpoint, PARCELS[:2])
    with closing(receiver(endpoint)) as second:
        with closing(receiver(endpoint)) as first:
            assert first.take(0).body == BODIES[0]
            assert second.take(0) is None
        assert second.take(0).body == BODIES[0]


@every_scheme
def test_several_parcels_are_held_once_each_and_let_go_together(scheme, tmp_path):
    endpoint = at(scheme, tmp_path)
    send_all(endpoint, PARCELS[:4])
    with closing(receiver(endpoint)) as link:
        assert link.take_another() is None
        assert bodies([link.take(0), link.take_another()]) == BODIES[:2]
        link.acknowledge()
        assert bodies([link.take(0), *iter(link.take_another, None)]) == BODIES[2:4]
    assert bodies(drain(endpoint, 2)) == BODIES[2:4]


@every_scheme
def test_a_failed_flush_is_no_delivery(scheme, tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    endpoint = at(scheme, tmp_path)
    send_all(endpoint, PARCELS[:1])
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(Unavailable, match="No space left"):
            send_all(endpoint, PARCELS[1:2])
    assert bodies(drain(endpoint, 1)) == BODIES[:1]


@every_scheme
def test_a_missing_folder_is_made_only_by_sending(scheme, tmp_path):
    endpoint = at(scheme, tmp_path / "missing")
    probe(endpoint, sending=True)
    with pytest.raises(Unavailable, match="does not exist"):
        probe(endpoint, sending=False)
    with pytest.raises(Unavailable, match="does not exist"):
        receiver(endpoint)
    assert os.listdir(tmp_path) == []
    (tmp_path / "missing").touch()
    with pytest.raises(Unavailable, match="is not a folder"):
        sender(endpoint)


@pytest.mark.parametrize("nameless_files", [True, False])
def test_a_plain_spool_holds_only_messages_in_order_of_time(tmp_path, monkeypatch, nameless_files):
    if not nameless_files:
        monkeypatch.setattr(folders, "_nameless_file", lambda _: None)
    send_all(at("spool", tmp_path), PARCELS)
    written = sorted(tmp_path.iterdir(), key=os.path.getmtime)
    assert [path.read_bytes() for path in written] == BODIES
    assert not any(path.stat().st_mode & 0o007 for path in written)


def test_a_person_s_files_are_read_and_an_editor_s_are_not(tmp_path):
    for name in ("march.txt", ".march.txt.swp", "march.txt~", "april.tmp"):
        (tmp_path / name).write_text(name)
    (tmp_path / "link").symlink_to(tmp_path / "april.tmp")
    assert drain(at("spool", tmp_path), 1) == [Parcel("march.txt", b"march.txt")]
    assert len(os.listdir(tmp_path)) == 4


@pytest.mark.slow
def test_a_file_that_grew_after_it_was_taken_is_read_again(tmp_path):
    (tmp_path / "slow").write_text("half")
    with closing(receiver(at("spool", tmp_path))) as link:
        assert link.take(1).body == b"half"
        (tmp_path / "slow").write_text("half, then all")
        link.acknowledge()
        assert link.take(1).body == b"half, then all"


def test_an_oversized_file_is_read_in_part_and_kept_whole(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(2 * MAX_PARCEL_BYTES)
    [parcel] = drain(at("spool", tmp_path), 1)
    assert len(parcel.body) == MAX_PARCEL_BYTES + 1
    [kept] = files(tmp_path / "oversized")
    assert kept.stat().st_size == 2 * MAX_PARCEL_BYTES


def test_dirq_reads_our_spool_and_we_read_its(tmp_path):
    send_all(at("dirq", tmp_path), PARCELS)
    queue = QueueSimple(str(tmp_path))
    seen = []
    for name in queue:
        assert queue.lock(name)
        seen.append(queue.get(name))
        queue.remove(name)
    assert seen == BODIES
    for body in BODIES:
        queue.add(body)
    assert bodies(drain(at("dirq", tmp_path), 12)) == BODIES
    assert queue.count() == 0


def test_ssm_s_incoming_queue_is_read_with_its_signer(tmp_path):
    queue = Queue(str(tmp_path / "incoming"), schema=SCHEMA)
    queue.add({"body": "one", "signer": "/CN=site", "empaid": "id"})
    second = queue.add({"body": "two", "signer": ""})
    expected = [Parcel("id", b"one", signer="/CN=site"), Parcel(second, b"two")]
    assert drain(at("ssm", tmp_path), 2) == expected
    assert files(tmp_path) == []


def test_dirq_reads_our_incoming_and_reject_queues(tmp_path):
    parcel = Parcel("id", b"text", signer="/CN=site")
    send_all(at("ssm", tmp_path), [parcel])
    ssm.reject(tmp_path, parcel, "why")
    parts = {"body": "text", "signer": "/CN=site", "empaid": "id"}
    for name, more in (("incoming", {}), ("reject", {"error": "why"})):
        queue = Queue(str(tmp_path / name), schema=SCHEMA | {"error": "string?"})
        [entry] = queue
        assert queue.lock(entry)
        assert queue.get(entry) == parts | more
        queue.remove(entry)


@pytest.mark.parametrize("body", [b"", b" \n", b"\xff"])
def test_what_would_stop_apel_s_loader_is_kept_out_of_its_queue(tmp_path, body):
    with pytest.raises(BadMessage, match="would stop APEL's loader"):
        send_all(at("ssm", tmp_path), [Parcel("id", body)])
    assert files(tmp_path) == []


def test_several_addresses_take_turns(tmp_path):
    send_all(at("spool", tmp_path / "a"), PARCELS[:3])
    send_all(at("spool", tmp_path / "b"), PARCELS[3:5])
    taken = drain(at("spool", tmp_path / "a", tmp_path / "b"), 5)
    assert bodies(taken) == [BODIES[n] for n in (0, 3, 1, 4, 2)]


def test_a_failed_address_is_named_and_read_once_it_is_back(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(gatherer, "RETRY_S", 0)
    a, b = tmp_path / "a", tmp_path / "b"
    a.mkdir()
    with closing(receiver(at("spool", a, b))) as link:
        assert f"{b} does not exist; messages may be waiting there" in caplog.text
        send_all(at("spool", b), PARCELS[:1])
        a.rmdir()
        assert link.take(1).body == BODIES[0]
        link.acknowledge()
        b.rmdir()
        with pytest.raises(Unavailable, match=f"{a}.*{b}"):
            link.take(1)
