"""Every file in conf/ is run, with its paths and servers moved into a temporary folder."""

import getpass
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.paths import ROOT
from tests.records import APRIL, ad, pbs
from tests.servers.base import need
from tests.servers.pki import Authority
from tests.site import Site

CONF = ROOT / "conf"
UNITS = "apel.service", "apel.timer", "apel-receive.service", "apel-serve.service"


def moved(name, root):
    text = (CONF / name).read_text()
    text = text.replace("/opt/apel/bin/apel", str(Path(sys.executable).with_name("apel")))
    return re.sub(r"(?<=[ \n-])/(?=etc/|var/)", f"{root}/", text)


@pytest.fixture
def host(tmp_path):
    """Gives a Site that has an example's settings. All send to, or receive from, one folder."""
    authority = Authority(tmp_path / "pki")
    identity = authority.issue()
    (tmp_path / "queue").mkdir(0o750)

    def make(name, folder, database="", **replacements):
        site = Site(tmp_path / folder)
        for each in "etc/apel", "var/lib/apel", "var/log/apel":
            (site.folder / each).mkdir(parents=True)
        site.config = site.folder / "etc/apel/apel.cfg"
        for file, text in {
            "hostcert.pem": identity.certificate.read_text(),
            "hostkey.pem": identity.key.read_text(),
            "signers": identity.dn,
            "db-password": "secret\n",
        }.items():
            site.config.with_name(file).write_text(text)
            site.config.with_name(file).chmod(0o600)
        shutil.copytree(authority.capath, site.folder / "etc/grid-security/certificates")
        text = re.sub(r"stomp\+ssl://\S+", f"spool:{tmp_path}/queue", moved(name, site.folder))
        text = re.sub(r"postgresql://\S+", database, text)
        for old, new in replacements.items():
            text = text.replace(old, new)
        site.config.write_text(text)
        return site

    return make


def test_every_file_has_a_test():
    made_by_a_run = ("example.db", "example-spool")
    # tests/web runs the queries of "grafana-dashboard.json".
    names = [each.name for each in CONF.iterdir() if not each.name.startswith(made_by_a_run)]
    assert [name for name in names if f'"{name}"' not in Path(__file__).read_text()] == []


@pytest.mark.slow
def test_overlapping_runs_of_the_example_are_silent_and_private(lite):
    shutil.copytree(CONF / "example-logs", lite.folder / "example-logs")
    shutil.copy(CONF / "example.cfg", lite.config)
    for run in [lite.start("run", umask=0) for _ in range(3)]:
        assert (*run.communicate(timeout=120), run.returncode) == ("", "", 0)
    assert lite.by("cluster") == {
        "ce.example.org": 20,
        "ge.example.org": 30,
        "hpc.example.org": 906,
        "pbs.example.org": 30,
    }
    assert list(lite.by("vo")) == ["aurora", "borealis", "cascade", "drift"]
    totals = lite.totals(("wall_s", "scaled_wall_s", "gpu_s"))
    assert totals["scaled_wall_s"] > totals["wall_s"] > totals["gpu_s"] > 0
    messages = list((lite.folder / "example-spool").iterdir())
    assert len(messages) == len({each.read_bytes() for each in messages}) > 0
    for path in *lite.folder.glob("example.db*"), lite.folder / "example-spool", *messages:
        assert not path.stat().st_mode & 0o007, path
    assert lite.run("check").stdout.endswith("0 faults, 0 warnings\n")


@pytest.mark.slow
def test_a_single_host_runs_from_cron_and_its_log_is_rotated(host):
    site = host("single-host.cfg", "site")
    line = moved("apel.cron", site.folder).splitlines()[-1]
    command = re.fullmatch(r"\d+ \* \* \* \* apel ([^%]+)", line)[1]  # cron breaks a line at %
    log = site.folder / "var/log/apel/apel.log"
    complaint = subprocess.check_output(command, shell=True, text=True, timeout=60)
    assert re.fullmatch(r"\d{4}-\S+ apel: .*no such file.*\n", complaint)
    site.write("../var/spool/pbs/server_priv/accounting/1", pbs(1) + pbs(2, end=APRIL))
    assert subprocess.check_output(command, shell=True, timeout=60) == b""
    assert log.read_text() == complaint
    assert [month["sent"] for month in site.json("status", status=None)["months"]] == [0, 1]

    logrotate = need(shutil.which("logrotate", path="/usr/sbin:/usr/bin"), "logrotate")
    rules = site.folder / "rules"
    owner = f"{getpass.getuser()} {os.getgid()}"
    rules.write_text(moved("apel.logrotate", site.folder).replace("apel apel", owner))
    rules.chmod(0o644)
    subprocess.run([logrotate, "-f", "-s", site.folder / "state", rules], check=True, timeout=60)
    assert (log.read_text(), log.with_suffix(".log.1").read_text()) == ("", complaint)


def test_compute_elements_share_a_database_and_reach_a_centre(host, postgres, monkeypatch):
    shared = postgres.new_database()
    token = {"AuthTokenIssuer": "https://auth.aurora.example.org/", "AuthTokenSubject": "pilot"}
    for number in 1, 2:
        element = host("compute-element.cfg", f"ce{number}", shared, ce1=f"ce{number}")
        jobs = ad(number, **token) + ad(10 + number, end=APRIL, **token)
        element.write("../var/lib/condor/spool/history", jobs)
        said = element.run("check").stdout  # the publisher's rule is not in force yet
        assert "0 faults" in said
        assert token["AuthTokenIssuer"] in said
        assert element.run("run").output == ""
    publisher = host("publisher.cfg", "publisher", shared)
    assert publisher.run("run").output == ""
    centre = host("centre.cfg", "centre", postgres.new_database())
    assert "APEL_DB_PASSWORD" in centre.run("check", status=2).stdout
    monkeypatch.setenv("APEL_DB_PASSWORD", "secret")
    assert centre.run("check").stdout.endswith("0 faults, 0 warnings\n")
    centre.run("receive", "--drain")
    (row,) = centre.json("report", "--by", "site,month,vo")
    assert list(row.values())[:4] == ["EXAMPLE-SITE", "2026-04", "aurora", 2]
    assert row["normalised_wall_s"] == 100 * 15 + 100 * 18.5


@pytest.mark.slow
def test_systemd_accepts_the_units_and_apel_their_commands(tmp_path):
    analyze = need(shutil.which("systemd-analyze"), "systemd")
    for name in UNITS:
        (tmp_path / name).write_text(text := moved(name, tmp_path))
        for command in re.findall(r"ExecStart=(.*)", text):
            assert b"Usage:" in subprocess.check_output([*command.split(), "--help"], timeout=60)
    words = [analyze, "verify", "--man=no", *(tmp_path / name for name in UNITS)]
    done = subprocess.run(words, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    assert "apel" not in done.stderr


def test_the_run_may_use_sudo():
    # With User=, each of these sets or implies NoNewPrivileges; see systemd.exec(5).
    forbidding = (
        "NoNewPrivileges", "DynamicUser", "LockPersonality", "MemoryDenyWriteExecute",
        "PrivateDevices", "ProtectClock", "ProtectHostname", "ProtectKernel", "Restrict",
        "SystemCall",
    )  # fmt: skip
    lines = (CONF / "apel.service").read_text().splitlines()
    assert [line for line in lines if line.startswith(forbidding)] == []


def test_the_manuals_role_for_probes_can_look(postgres, tmp_path):
    site = Site(tmp_path, postgres.new_database())
    site.publish()
    site.run("upgrade")
    grant = re.search(r"(?s)```sql\n(.*?)```", (ROOT / "docs/monitoring.md").read_text())[1]
    site.sql(grant.replace("probe", "apel_probe"))  # roles are shared by all tests
    site.write("log", pbs(1))
    site.run("run")
    probe = "--db", site.db.replace("apel@", "apel_probe@")
    for command in "report", "jobs", "hosts", "sources":
        assert site.json(command, *probe) == site.json(command) != []
    assert site.json("status", *probe, status=None)["months"][0]["stored"] == 1
