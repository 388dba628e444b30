"""`ssmsend`, `ssmreceive` and `apeldbloader`, with a real broker and real daemons."""

import os
import signal
import subprocess
import sys
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from apel.transport import folders
from tests.legacy.installation import Installation
from tests.records import APRIL, pbs
from tests.servers.base import free_port, wait_for
from tests.servers.pki import Authority
from tests.site import Site


def link(port, authority, identity, path, destination):
    files = {"certificate": identity.certificate, "key": identity.key}
    return {
        "broker": {"host": "127.0.0.1", "port": port, "use_ssl": False},
        "certificates": files | {"capath": authority.capath},
        "messaging": {"destination": destination, "path": path},
    }


@pytest.fixture
def start():
    """Run an installed command. Whichever daemon it leaves is stopped at the end."""

    def stop(pidfile):
        with suppress(FileNotFoundError):
            os.kill(int(pidfile.read_text()), signal.SIGTERM)
        wait_for(lambda: not pidfile.exists(), "the daemon to remove its pidfile")

    with ExitStack() as stack:

        def run(program, pidfile, *arguments):
            stack.callback(stop, pidfile)
            words = [Path(sys.executable).with_name(program), *arguments]
            return subprocess.run(words, capture_output=True, text=True, timeout=60)

        yield run


def test_from_a_client_through_a_broker_into_a_centre(old, activemq, tmp_path, start):
    authority, queue = Authority(tmp_path / "pki"), uuid.uuid4().hex
    known, stranger, host = map(authority.issue, ("site", "stranger", "centre"))
    centre = Installation(Site(tmp_path / "centre"))
    spool, dns, log = (centre.folder / name for name in ("spool", "dns", "log"))
    receiver, loader = centre.folder / "receiver.pid", centre.folder / "loader.pid"
    dns.write_text(f"{known.dn}\n")
    receiving = link(activemq.port, authority, host, spool, queue)
    centre.set("receiver", daemon={"pidfile": receiver}, logging={"logfile": log}, **receiving)
    centre.set("loader", loader={"msgpath": spool, "pidfile": loader})
    ssmreceive = "ssmreceive", receiver, "-c", centre.path("receiver"), "-d", dns
    assert start(*ssmreceive).returncode == 0
    assert "still runs" in start(*ssmreceive).stderr
    started = start("apeldbloader", loader, "-c", centre.path("loader"), "-d", centre.path("db"))
    assert started.returncode == 0

    old.site.write("acct", pbs(1) + pbs(2, APRIL) + pbs(3, APRIL))
    old.set("sender", **link(activemq.port, authority, known, old.outgoing, f"/queue/{queue}"))
    old.set("sender", certificates={"server_cert": host.certificate})
    old.set("client", ssm={"enabled": True})
    old.parse()
    old.client("-s", old.path("sender"))
    assert old.take_messages() == []
    wait_for(lambda: centre.site.totals()["jobs"] == 2, "the jobs")

    old.outgoing.mkdir()
    (old.outgoing / "message").write_text("APEL-cloud-message: v0.4\n")
    old.set("sender", **link(activemq.port, authority, stranger, old.outgoing, queue))
    old.run("ssmsend", "sender")
    wait_for(lambda: "is rejected" in log.read_text(), "the stranger's message")
    (entry,) = folders.dirq_entries(spool / "reject")
    assert "is not listed" in (entry / "error").read_text()


def test_messages_stay_while_the_broker_is_away(old, tmp_path):
    authority = Authority(tmp_path / "pki")
    old.site.write("acct", pbs(1) + pbs(2, APRIL))
    old.parse()
    old.client()
    old.set("sender", **link(free_port(), authority, authority.issue("site"), old.outgoing, "q"))
    old.run("ssmsend", "sender", status=1)
    assert len(old.take_messages()) == 2
