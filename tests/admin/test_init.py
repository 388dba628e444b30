"""`apel init`, on a made-up host."""

import os
import pty
import socket
import subprocess
import sys

import pytest
from click.testing import CliRunner

from apel.admin import discover
from apel.cli import cli
from apel.settings.load import load
from tests.records import ad, blah, gridengine, pbs

FLAGS = "--site", "SITE-A", "--benchmark", "hepscore23=12.5", "--to", "spool:out"
HERE = socket.gethostname()


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Writes the files of a host that has nothing else."""
    root = tmp_path / "root [1]"
    monkeypatch.setattr(discover, "ROOT", root)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(root / "bin"))
    for name in os.environ:
        if name.startswith(("SGE_", "PBS_", "LSF_", "SLURM_", "ARC_", "APEL_")):
            monkeypatch.delenv(name)

    def write(name, text=""):
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)
        return path

    return write


def apel(*arguments, status=0):
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def clusters(folder):
    return {source.name: source.cluster for source in load(folder / "apel.cfg").sources}


@pytest.mark.parametrize("given", ["notes", "missing*"])
def test_logs_that_give_no_job_are_told(host, given):
    folder = host("notes", "No log.\n").parent
    assert "no job was found" in apel("init", os.path.relpath(folder / given), *FLAGS).stderr


@pytest.mark.slow
def test_a_site_publishes_in_three_commands(host, tmp_path):
    host("opt/sge/default/common/accounting", gridengine(1))
    host("opt/sge/default/common/act_qmaster", "ge.example.org\n")
    host("opt/sge/default/common/reporting", "1700000000:host:not accounting\n")
    host("var/lib/condor/spool/history", ad(2, x509UserProxyFirstFQAN="/aurora"))
    host("var/lib/condor/spool/history.20260101T000000", ad(3, x509UserProxyFirstFQAN="/aurora"))
    host("var/spool/torque/server_priv/accounting/20260310", pbs(4))
    host("var/spool/torque/server_name", "torque.example.org:15001\n")
    host("var/log/cream/accounting/blahp.log-20260310", blah(4))
    said = apel("init", *FLAGS).stderr
    assert "first_month = covered" in said
    assert "a first send would publish the VOs aurora (3 jobs), borealis (1 job)" in said
    assert clusters(tmp_path) == {
        "gridengine": "ge.example.org", "htcondor": HERE, "pbs": "torque.example.org", "blah": "",
    }  # fmt: skip
    assert (tmp_path / "apel.cfg").stat().st_mode & 0o777 == 0o600
    assert "0 faults" in apel("check").stdout
    apel("run")
    sent = "".join(path.read_text() for path in (tmp_path / "out").iterdir())
    assert "VO: borealis" in sent
    assert "NormalisedWallDuration: {HEPscore23: 2500}" in sent
    assert "\nSITE-A,4," in apel("report", "--by", "site", "--format", "csv").stdout


def test_each_system_is_asked_where_its_logs_are(host, tmp_path, monkeypatch):
    log = host("elsewhere/ge/cell/common/accounting.jsonl")
    monkeypatch.setenv("SGE_ROOT", str(log.parents[2]))
    jobs = host("elsewhere/jobs/history.1.0").parent
    host("bin/condor_config_val", f"#!/bin/sh\n[ $1 = PER_JOB_HISTORY_DIR ] && echo '{jobs}'\n")
    daily = host("elsewhere/pbs/server_priv/accounting/20260310").parent
    host("etc/pbs.conf", f"#PBS_HOME=/old\nPBS_SERVER=pbs1\nPBS_HOME={daily.parents[1]}\n")
    sacct = host("bin/sacct")
    host("etc/slurm/slurm.conf", "clustername = hpc  # ours\n")
    share = host("elsewhere/lsf/farm/logdir/lsb.acct").parents[2]
    monkeypatch.setenv("LSF_ENVDIR", str(host("lsf/lsf.conf", f'LSB_SHAREDIR="{share}"\n').parent))
    apel("init")
    assert clusters(tmp_path) == {
        "gridengine": HERE, "htcondor": HERE, "pbs": "pbs1", "slurm": "hpc", "lsf": "farm",
    }  # fmt: skip
    _, condor, server, slurm, _ = load(tmp_path / "apel.cfg").sources
    assert (condor.paths, server.paths) == ((str(jobs),), (str(daily),))
    assert slurm.live.sacct == (str(sacct),)
    assert "several" in apel("init", "--dry-run", "--cluster", "one", status=2).stderr


def test_an_arc_ce_is_found_beside_its_batch_system(host, tmp_path):
    host("var/spool/pbs/server_priv/accounting/20260310", pbs(1))
    control = host("elsewhere/control/accounting/accounting.db", "no database").parents[1]
    host("etc/arc.conf", f"[arex]\ncontroldir = {control}\n")
    apel("init", "--cluster", "batch")
    assert clusters(tmp_path) == {"pbs": "batch", "arc": ""}
    assert load(tmp_path / "apel.cfg").sources[1].live.arc == (f"{control}/accounting",)
    assert "fault    source arc" in apel("check", status=1).stdout


def test_nothing_is_invented(host, tmp_path):
    said = apel("init").stderr
    assert all(text in said for text in ("no batch system", "no name", "benchmark", "nowhere"))
    settings = load(tmp_path / "apel.cfg")
    assert (settings.site, settings.sources, settings.policy, settings.send) == ("", (), None, None)
    assert "nothing to do" in apel("check", status=2).stdout


def test_settings_are_replaced_only_when_asked(host, tmp_path):
    config = tmp_path / "apel.cfg"
    config.write_text("mine")
    assert "--force" in apel("init", status=2).stderr
    assert "name = SITE-A" in apel("init", "--dry-run", *FLAGS).stdout
    assert config.read_text() == "mine"
    apel("init", "--force", *FLAGS)
    assert (load(config).site, config.stat().st_mode & 0o777) == ("SITE-A", 0o600)


def test_paths_hold_for_settings_in_another_folder(host, tmp_path):
    result = apel("init", "logs", *FLAGS, "--db", "a.db", "-c", "my etc/a.cfg", "--cluster", "c")
    assert "apel check -c 'my etc/a.cfg'" in result.stdout
    settings = load(tmp_path / "my etc/a.cfg")
    found = settings.sources[0].paths[0], settings.db, settings.send.addresses[0].path
    assert found == tuple(str(tmp_path / name) for name in ("logs", "a.db", "out"))


def test_the_grid_certificate_is_used_over_tls(host, tmp_path):
    certificate = host("etc/grid-security/hostcert.pem")
    host("etc/grid-security/hostkey.pem")
    host("etc/grid-security/certificates/ca.0")
    said = apel("init", "--to", "stomp+ssl://127.0.0.1/queue/a", "--first-month", "covered").stderr
    settings = load(tmp_path / "apel.cfg")
    assert (settings.send.certificate, settings.publishing.covered_only) == (certificate, True)
    assert "warning" not in said


@pytest.mark.parametrize(
    "flag",
    [
        "--benchmark=15",
        "--benchmark=HEPSPEC=0",
        "--to=mq",
        "--first-month=May",
        "--site=a #b",
        "--site=a ;b",
        "a\nb",
    ],
)
def test_a_wrong_flag_writes_nothing(host, tmp_path, flag):
    apel("init", flag, status=2)
    assert not (tmp_path / "apel.cfg").exists()


@pytest.mark.slow
def test_a_terminal_is_asked_what_no_flag_gives(tmp_path):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"fifteen\nSi2k=2500\n\n")
    words = [sys.executable, "-m", "apel", "init", "logs", "--site", "SITE-A"]
    streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
    subprocess.run(words, cwd=tmp_path, check=True, timeout=60, **streams)
    os.close(keyboard)
    os.close(terminal)
    settings = load(tmp_path / "apel.cfg")
    assert (settings.policy.benchmarks[0].value, settings.send) == (2500, None)
