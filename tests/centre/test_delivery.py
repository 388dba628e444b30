"""A site and a centre, with a real broker and a real PostgreSQL between them."""

import os
import signal
import subprocess
import sys
import uuid
from contextlib import ExitStack

import pytest
from sqlalchemy import text

from apel.db.migrate import database
from tests.paths import RECORDED, ROOT, WRITTEN
from tests.records import APRIL, pbs
from tests.servers.base import free_port, wait_for
from tests.site import BENCHMARK, Site
from tests.unloader.model import by_vo


@pytest.fixture
def centre(tmp_path, postgres):
    centre = Site(tmp_path / "centre", postgres.new_database())
    with database(centre.db):
        return centre


@pytest.fixture
def start():
    """Starts a command that does not outlive the test."""
    with ExitStack() as stack:

        def start(site, *arguments):
            process = stack.enter_context(site.start(*arguments))
            stack.callback(process.kill)
            return process

        yield start


PAUSING = """
import itertools, os, signal
from apel.centre.load import Loader
from apel.cli import cli
from apel.transport.connect import _FailOver

def pausing(step, count=itertools.count(1)):
    def paused(*arguments):
        result = step(*arguments)
        if next(count) == 10:
            os.kill(os.getpid(), signal.SIGSTOP)
        return result
    return paused

_FailOver.send, Loader.take = pausing(_FailOver.send), pausing(Loader.take)
cli()
"""


@pytest.fixture
def paused():
    """Starts a command that stops once its tenth message has gone on, before it records that.

    Watching its progress from outside would be a race, which a quick command wins.
    """
    with ExitStack() as stack:

        def start(site, command):
            words = [sys.executable, "-c", PAUSING, command, "-c", site.config]
            process = stack.enter_context(
                subprocess.Popen(words, cwd=ROOT, stderr=subprocess.PIPE, text=True)
            )
            stack.callback(process.kill)
            assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
            return process

        yield start


def link(site, centre, port, send=""):
    queue = f"stomp://127.0.0.1:{port}/queue/{uuid.uuid4().hex}"
    site.configure(
        "[source:all]\npath = logs\nqhost = off", BENCHMARK, f"[send]\nto = {queue}\n{send}"
    )
    centre.configure(f"[receive]\nfrom = {queue}\nallow_unsigned = true")


def at_least(site, rows, number):
    def reached():
        with engine.connect() as conn:
            return conn.scalar(text(f"SELECT count(*) FROM {rows}")) >= number

    with database(site.db) as engine:
        wait_for(reached, f"{number} of {rows}", 180)


def stop(service):
    service.send_signal(signal.SIGTERM)
    _, said = service.communicate(timeout=60)
    assert service.returncode == 0, said
    assert "Traceback" not in said
    return said


def test_three_kinds_of_log_reach_the_centre_and_again_changes_nothing(lite, centre, activemq):
    link(lite, centre, activemq.port)
    lite.copy(
        RECORDED / "gridengine/accounting",
        RECORDED / "htcondor/spool/history",
        WRITTEN / "pbs-forms.log",
    )
    lite.run("run")
    assert len(lite.by("cluster")) == 3
    centre.run("receive", "--drain")
    arrived = centre.json("report", "--by", "site,month,submit_host,vo,cores")
    for ours, theirs in zip(
        lite.json("report", "--by", "site,month,submit_host,vo,cores"), arrived, strict=True
    ):
        assert ours["jobs"] == theirs["jobs"]
        for name in "scaled_wall_s", "scaled_cpu_s", "normalised_wall_s", "normalised_cpu_s":
            # Each summary is rounded by itself, and a row here may add up a few.
            assert ours[name] == pytest.approx(theirs[name], abs=1)
    sent = lite.json("outbox")
    assert lite.run("run").output == ""
    assert lite.json("outbox") == sent
    lite.run("send", "--all")
    assert centre.json("receive", "--drain")["messages"] == len(sent)
    assert centre.json("report", "--by", "site,month,submit_host,vo,cores") == arrived


def test_with_the_broker_down_messages_wait_for_the_next_run(site, centre, activemq):
    link(site, centre, free_port())
    site.write("log", pbs(1))
    assert "wait for the next run: 2" in site.run("run", status=1).stderr
    assert "refused" in site.json("outbox", "--waiting")[0]["problem"]
    assert "refused" in centre.run("receive", "--drain", status=1).stderr
    link(site, centre, activemq.port)
    site.write("log", pbs(2), append=True)
    site.run("run")
    assert site.json("outbox", "--waiting") == []
    assert all(row["sent_at"] for row in site.json("outbox", "--month", "2026-03"))
    centre.run("receive", "--drain")
    assert by_vo(centre) == by_vo(site) == {"aurora": (2, 200, 180, 2000)}


def test_a_database_outage_is_no_bad_message(lite, centre, activemq, postgres, start):
    link(lite, centre, activemq.port)
    service = start(centre, "receive")
    lite.write("log", pbs(1))
    lite.run("run")
    at_least(centre, "VNormalisedSuperSummaries", 1)
    postgres.stop()
    try:
        lite.write("log", pbs(2, APRIL), append=True)
        lite.run("run")
        assert "cannot use the database" in service.stderr.readline()
    finally:
        postgres.start()
    at_least(centre, "messages", 4)
    stop(service)
    assert len(centre.sql("SELECT * FROM VNormalisedSuperSummaries")) == 2
    assert (by_vo(centre), centre.json("rejects")) == (by_vo(lite), [])


def test_several_consumers_share_a_queue_and_a_database(lite, centre, activemq, start):
    link(lite, centre, activemq.port, "messages = jobs-v0.4\nrecords_per_message = 5")
    services = [start(centre, "receive") for _ in range(3)]
    sessions = "pg_stat_activity WHERE datname = current_database()"
    at_least(centre, sessions, 4)
    lite.write("log", "".join(pbs(n, APRIL - n * 5000, user=f"u{n % 2}") for n in range(200)))
    lite.run("run")
    rules = '[rule:a]\nmatch = User == "u0"\nvo = moved\n'
    lite.config.write_text(f"{lite.config.read_text()}\n{rules}")
    lite.run("policy", "apply")
    lite.run("send")
    at_least(centre, "messages", len(lite.json("outbox")))
    assert [stop(service) for service in services] == [""] * 3
    assert by_vo(centre) == by_vo(lite)


@pytest.mark.parametrize("name", ["activemq", "rabbitmq"])
def test_killing_the_sender_the_broker_and_the_consumer_loses_nothing(
    request, name, lite, centre, paused
):
    def restart_under(process):
        broker.kill()
        broker.start()
        process.send_signal(signal.SIGCONT)
        return process

    broker = request.getfixturevalue(name)
    link(lite, centre, broker.port, "records_per_message = 1")
    lite.write("log", "".join(pbs(n, wall=n + 1, group=f"vo{n}") for n in range(49)))
    lite.run("parse")
    paused(lite, "send").kill()
    assert restart_under(paused(lite, "send")).wait(60) == 1
    paused(lite, "send").kill()
    lite.run("send")
    assert len(lite.json("outbox")) == 50

    paused(centre, "receive").kill()
    consumer = restart_under(paused(centre, "receive"))
    at_least(centre, "messages", 50)
    assert "trying again" in stop(consumer)
    assert by_vo(centre) == by_vo(lite)
    assert [row["state"] for row in centre.json("sync")] == ["agrees"]
