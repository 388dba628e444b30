"""apel works when installed outside the checkout. Its dependencies are borrowed, not fetched.

The RPMs and DEBs themselves are tried by packaging/check.
"""

import json
import re
import runpy
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from apel.cli import COMMANDS
from tests.paths import ROOT
from tests.records import ad, pbs
from tests.servers.base import need

PACKAGES = Path(sysconfig.get_path("purelib"))
PIP = sys.executable, "-m", "pip", "--disable-pip-version-check"
OFFLINE = "--no-index", "--no-deps", "--no-build-isolation"


def call(*words, status=0, **options):
    done = subprocess.run(words, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == status, done.stderr
    return done


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A repository of the files as they are now."""
    folder = tmp_path_factory.mktemp("project")
    shutil.copytree(ROOT / "apel", folder / "apel", ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md", "LICENSE", ".gitignore":
        shutil.copy(ROOT / name, folder)
    git = (
        need(shutil.which("git"), "git"),
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@localhost",
    )
    for words in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Test"]:
        call(*git, *words, cwd=folder)
    return folder


def installed(folder, requirement, without=()):
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    for each in PACKAGES.iterdir():
        if "apel" not in each.name and not each.name.startswith(("__pycache__", *without)):
            (packages / each.name).symlink_to(each)
    call(*PIP, "--python", folder / "bin/python", "install", "--no-compile", *OFFLINE, requirement)
    where = call(folder / "bin/python", "-c", "import apel; print(apel.__file__)", cwd=folder)
    assert where.stdout.startswith(str(packages))
    return folder / "bin/apel"


@pytest.mark.slow
def test_from_a_git_url_the_example_runs(project, tmp_path):
    apel = installed(tmp_path / "venv", f"git+{project.as_uri()}")
    shutil.copytree(ROOT / "conf/example-logs", tmp_path / "example-logs")
    shutil.copy(ROOT / "conf/example.cfg", tmp_path / "apel.cfg")
    done = call(apel, "run", cwd=tmp_path)
    assert done.stdout + done.stderr == ""
    assert list((tmp_path / "example-spool").iterdir())


@pytest.mark.slow
def test_from_a_wheel_it_works_without_htcondor(project, tmp_path, lite):
    call(sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, project)
    apel = installed(tmp_path / "venv", *tmp_path.glob("*.whl"), without=("htcondor", "classad"))
    lite.publish()
    lite.write("pbs", pbs(1))
    lite.write("history", ad(2, RequestCpus=4))
    for command in "--help", "check", "run":
        call(apel, command, cwd=lite.folder)
    rows = json.loads(call(apel, "report", "--format", "json", cwd=lite.folder).stdout)
    assert sum(row["core_s"] for row in rows) == 500
    assert lite.take_messages()
    assert "<svg" in call(apel, "report", "--format", "html", cwd=lite.folder).stdout
    lite.publish('[rule:ann]\nmatch = User == "ann"\nvo = aurora')
    refusal = call(apel, "run", cwd=lite.folder, status=2).stderr
    assert "htcondor" in refusal
    assert "Traceback" not in refusal


def test_the_packages_pin_every_library_at_a_version_that_is_allowed():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    text = (ROOT / "packaging/requirements.txt").read_text()
    pins = dict(re.findall(r"(?m)^([\w-]+)==(\S+).*\n +--hash=", text))
    for each in map(Requirement, [*project["dependencies"], *extras["ams"], *extras["import"]]):
        assert pins.get(canonicalize_name(each.name), "0") in each.specifier, "run packaging/pin"
        assert each.specifier, f"give {each.name} the lowest version that works"
    assert "://" not in text


def test_every_command_has_a_manual_page_in_which_text_stays_text():
    manpages = runpy.run_path(str(ROOT / "packaging/manpages.py"))
    pages = manpages["pages"]("1.2.3")
    assert {f"apel-{name}" for name in COMMANDS} | {"apel", "apel-policy-plan"} <= set(pages)
    assert r"\fB\-\-no\-backup\fR" in pages["apel-upgrade"]
    assert manpages["_roff"](".x `a`\n'b' \\n") == r"\&.x \fBa\fR \(aqb\(aq \en"
