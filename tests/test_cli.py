"""What all commands share: help, completion, and the launchers."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from apel.cli import COMMANDS, cli
from tests.paths import ROOT
from tests.records import pbs

# A build backend that needs no registry. Its `apel` prints its arguments.
BACKEND = """
import zipfile

def build_editable(folder, *_, **__):
    with open("builds", "a") as log:
        log.write("built\\n")
    with zipfile.ZipFile(f"{folder}/echo-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("echo.py", "import sys\\ndef main(): print(sys.argv[1:])")
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\\nName: echo\\nVersion: 1\\n",
            "WHEEL": "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n",
            "entry_points.txt": "[console_scripts]\\napel = echo:main\\n",
            "RECORD": "",
        }.items():
            wheel.writestr(f"echo-1.dist-info/{name}", text)
    return "echo-1-py3-none-any.whl"
"""


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_and_the_shared_options(name):
    command = cli.get_command(click.Context(cli), name)
    assert command.help
    assert "Usage:" in CliRunner().invoke(cli, [name, "--help"]).stdout
    for each in getattr(command, "commands", {name: command}).values():
        assert {"-c", "--db"} <= {flag for option in each.params for flag in option.opts}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("rep", "report"),
        ("policy pl", "plan"),
        ("status --format p", "prometheus"),
        ("report --by month,que", "month,queue"),
        ("jobs --exp", "--explain"),
    ],
)
def test_bash_completes(typed, offered):
    script = f"""
        eval "$(_APEL_COMPLETE=bash_source apel)"
        COMP_WORDS=(apel {typed}) COMP_CWORD={len(typed.split())}
        _apel_completion apel
        echo "${{COMPREPLY[@]}}"
    """
    path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    answer = subprocess.check_output(["bash", "-c", script], env={"PATH": path}, timeout=60)
    assert answer.decode() == f"{offered}\n"


@pytest.mark.parametrize("flag", ["--site", "--cluster"])
def test_an_empty_name_is_not_taken_for_the_default(lite, flag):
    assert "the name is empty" in lite.run("parse", lite.logs, flag, "", status=2).stderr


@pytest.mark.slow
def test_the_launcher_makes_its_environment_when_needed(tmp_path):
    root = tmp_path / "a checkout"
    shutil.copytree(ROOT / "bin", root / "bin")
    (root / "backend.py").write_text(BACKEND)
    project = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    (root / "pyproject.toml").write_text(project)
    (root / ".venv/bin").mkdir(parents=True)  # as an interrupted attempt leaves it
    (root / ".venv/bin/python").symlink_to(sys.executable)
    (tmp_path / "link").symlink_to(root / "bin/apel")

    def start(python=sys.executable):
        environment = os.environ | {"PYTHON": python, "PIP_NO_INDEX": "1"}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([tmp_path / "link", "a b"], env=environment, **pipes)

    for process in [start(), start()]:
        assert process.communicate(timeout=300)[0] == "['a b']\n"
    assert start().communicate(timeout=60) == ("['a b']\n", "")
    assert (root / "builds").read_text() == "built\n"
    (root / "pyproject.toml").write_text(f"{project}# changed\n")
    # Only making the environment again needs a Python.
    assert "3.11 or later is needed" in start("false").communicate(timeout=60)[1]


def test_a_report_of_logs_names_the_settings_that_it_finds(lite, monkeypatch):
    def report(*flags):
        result = CliRunner().invoke(cli, ["report", "logs", "--by", "vo", *flags])
        assert result.exit_code == 0
        return result

    monkeypatch.chdir(lite.folder)
    lite.write("log", pbs(1))
    lite.configure("[rule:a]\nmatch = true\nvo = ruled")
    assert "using the settings apel.cfg" in report().stderr
    assert "ruled" in report().stdout
    assert "aurora" in report("-c", os.devnull).stdout
    lite.configure("[rlue:a]")
    assert "going on without settings" in report().stderr
