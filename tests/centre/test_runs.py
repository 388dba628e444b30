"""Cloud messages that wait one behind another share a transaction, and fare as they would alone."""

import random
import time

import pytest
from sqlalchemy import event

from apel.centre import load
from apel.centre.kinds import cloud_books
from apel.centre.load import Loader
from apel.db import connect
from apel.model.endpoint import Endpoint
from apel.model.errors import Unavailable
from apel.reports import cloud
from apel.transport.base import Parcel
from apel.transport.verifying import Verifier
from tests.cloud_examples import STAR, H, at, message, usage, vm

STORED = {
    "messages": "SELECT name, records FROM messages ORDER BY id",
    "order": "SELECT name FROM messages WHERE revision < 1000 ORDER BY revision, id",
    "heard": "SELECT site, kind, (SELECT min(name) FROM messages m WHERE m.revision = h.revision"
    " AND m.revision < 1000) FROM heard h JOIN clusters c ON c.id = cluster_id ORDER BY 1, 2",
    "meters": "SELECT site, uuid, measured, meter FROM vms JOIN clusters c ON c.id = cluster_id"
    " ORDER BY 1, 2",
    "reports": "SELECT site, uuid, measured, status, cpu_s, m.name FROM vm_reports"
    " JOIN clusters c ON c.id = cluster_id JOIN messages m ON m.id = message_id ORDER BY 1, 2, 3",
    "months": "SELECT site, month, service, measured, m.name FROM cloud_months"
    " JOIN clusters c ON c.id = cluster_id JOIN messages m ON m.id = message_id ORDER BY 1, 2, 3",
    "dropped": "SELECT site, month, reason, records FROM dropped"
    " JOIN clusters c ON c.id = cluster_id ORDER BY 1, 2, 3",
}


def taken(site, parcels, together=True):
    """The outcomes of each call of the loader, and the number of commits."""
    calls, commits, waiting = [], [], iter(parcels)
    with connect.opened(connect.database_url(site.db)) as engine:
        event.listen(engine, "commit", commits.append)
        loader = Loader(engine, Verifier(Endpoint(addresses=(), allow_unsigned=True)))
        while sum(map(len, calls)) < len(parcels):
            calls.append(loader.take(waiting if together else [next(waiting)]))
    return calls, len(commits)


def parcel(*records, name="m", revision=None):
    return Parcel(name, message(*records).encode(), revision)


def disorder(chance):
    """Late, repeated, corrected, sealed, undated, empty and bad messages, on few VMs."""
    parcels = []
    for number in range(80):
        records = [
            vm(
                chance.choice([12, 24, 60, 78, 900]),
                chance.choice([4, 4, 2]),
                VMUUID=chance.choice("abcdefghijklmnopqrstuvwxyzAB"),
                SiteName=chance.choice("XYZ"),
                Status=chance.choice(["started", "started", "completed"]),
                StartTime=chance.choice([at("07-30")] * 6 + [at("06-01"), None]),
            )
            for _ in range(chance.randrange(5))
        ]
        revision = chance.choice([None, *(chance.randrange(1, 50) for _ in range(3))])
        parcels.append(parcel(*records, name=f"m{number}", revision=revision))
    parcels += [*chance.sample(parcels, 20), Parcel("bad", b"?"), Parcel("storage", STAR)]
    chance.shuffle(parcels)
    return parcels


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_run_leaves_what_its_messages_would_one_by_one(new_site, seed):
    parcels, found = disorder(random.Random(seed)), []
    for site, together in (new_site(), True), (new_site(), False):
        site.receive(message(*(vm(1, SiteName=name) for name in "XYZ")))
        site.sql("UPDATE clusters SET sealed_before = 202607 WHERE site = 'Y'")
        site.sql("UPDATE clusters SET sealed_before = 202608 WHERE site = 'Z'")
        calls, _ = taken(site, parcels, together)
        assert (len(calls) < 10) == together
        stored = {name: site.sql(query) for name, query in STORED.items()}
        stored["outcomes"] = [loaded for call in calls for loaded in call]
        stored["usage"] = usage(site, cloud, "site vm month status", "wall_s cpu_s doubts")
        found.append(stored)
    assert found[0] == found[1]
    assert {reason for _, _, reason, _ in found[0]["dropped"]} == {"older", "sealed"}


def test_a_run_is_one_commit_and_ends_at_any_other_message(lite):
    lite.receive(message(vm(1)), STAR)
    first, second, third = (parcel(vm(hours)) for hours in (2, 3, 4))
    parcels = [first, second, Parcel("bad", b"?"), third, Parcel("storage", STAR), third]
    calls, _ = taken(lite, parcels)
    assert [[bool(each.refusal) for each in call] for call in calls] == [
        [False, False, True],
        [False, False],
        [False],
    ]
    assert usage(lite, cloud, "site", "wall_s", H) == {"CLOUD": 4}
    assert taken(lite, [first] * 20)[1] == taken(lite, [first])[1]


@pytest.mark.parametrize(
    ("limit", "value"), [("_RUN_RECORDS", 4), ("_RUN_SITES", 2), ("_RUN_BYTES", 400)]
)
def test_a_run_is_bounded(lite, monkeypatch, limit, value):
    lite.receive()
    monkeypatch.setattr(load, limit, value)
    calls, _ = taken(lite, [parcel(vm(hours), vm(hours, VMUUID="b")) for hours in range(1, 6)])
    assert list(map(len, calls)) == [2, 2, 1]


def test_a_run_that_is_not_committed_stays_in_the_folder(site, monkeypatch):
    def away(*arguments, book=cloud_books.book, steps=[]):  # noqa: B006
        if steps:
            raise Unavailable("the database is away")
        steps.append(book(*arguments))

    site.receive()
    inbox = site.folder / "inbox"
    for hours in 1, 2, 3:
        (inbox / str(hours)).write_text(message(vm(hours)))
    with monkeypatch.context() as patch:
        patch.setattr(cloud_books, "book", away)
        site.run("receive", "--drain", "--from", f"spool:{inbox}", "--allow-unsigned", status=1)
    assert len(list(inbox.iterdir())) == 3
    assert site.sql("SELECT count(*) FROM vm_reports") == [(0,)]
    assert site.receive()["messages"] == 3
    assert usage(site, cloud, "site", "wall_s", H) == {"CLOUD": 3}


def test_a_message_that_is_kept_aside_keeps_its_place_after_a_quick_run(lite, monkeypatch):
    lite.receive()
    now_ns = time.time_ns()
    monkeypatch.setattr(time, "time_ns", lambda: now_ns)
    taken(lite, [*(parcel(vm(hours)) for hours in range(1, 6)), Parcel("bad", b"?")])
    revisions = [revision for (revision,) in lite.sql("SELECT revision FROM messages ORDER BY id")]
    assert revisions == sorted(set(revisions))
    assert lite.sql("SELECT arrived_ms FROM refused") >= [(revisions[-1],)]
