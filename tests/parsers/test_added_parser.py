"""The example package of docs/python-api.md, installed and used."""

import re
import subprocess
import sys
import tomllib

import pytest

from apel.model.errors import ConfigError, Unavailable
from apel.parsers import added, registry
from tests.parsers.reading import read, usage
from tests.paths import ROOT

PAGE = (ROOT / "docs/python-api.md").read_text()


def block(start):
    return next(text for text in re.findall(r"(?s)```\w*\n(.*?)```", PAGE) if start in text)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lay the package out as pip does, from the page's own pyproject.toml."""

    def install(module):
        project = tomllib.loads(block("[project.entry-points"))["project"]
        info = tmp_path / f"apel_minibatch-{project['version']}.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
        with (info / "entry_points.txt").open("w") as file:
            for group, entries in project["entry-points"].items():
                print(f"[{group}]", *map(" = ".join, entries.items()), sep="\n", file=file)
        (tmp_path / "apel_minibatch.py").write_text(module)
        monkeypatch.syspath_prepend(tmp_path)
        added.parsers.cache_clear()

    yield install
    sys.modules.pop("apel_minibatch", None)
    added.parsers.cache_clear()


@pytest.mark.parametrize("declared", [None, "minibatch"])
def test_the_example_reads_its_log(install, declared):
    install(block("class MiniBatch"))
    reading = read(block("MINI 41") + "MINI 43 ana\n", declared)
    (event,) = reading.kept
    assert (event.job, event.identity.user, usage(event)) == ("41", "ana", (600, 2300.5, 4, 0))
    assert reading.skipped == {"never started": 1}
    assert reading.rejected == ["there are 3 fields, not 7"]
    assert registry.named("minibatch/MiniBatch").type == "minibatch"


@pytest.mark.parametrize(
    ("module", "message"),
    [
        ("import not_installed", "does not load"),
        ("1 / 0", "does not load: ZeroDivisionError"),
        ("from apel.parsers import Parser as MiniBatch", "has no `type`"),
        ("MiniBatch = 1", "is not an apel.parsers.Parser"),
    ],
)
def test_a_broken_package_is_named_and_stops_no_built_in_type(install, module, message):
    install(module)
    assert registry.of_type("pbs")
    with pytest.raises(ConfigError, match=f"apel_minibatch:MiniBatch {message}"):
        registry.of_type("minibatch")


def changed_example(install, old, new):
    assert old in block("class MiniBatch")
    install(block("class MiniBatch").replace(old, new))
    return read(block("MINI 41"))


def test_times_that_are_floats_become_whole(install):
    event = changed_example(install, "started=int(start)", "started=float(start) + 0.5").only
    assert (type(event.started), event.started) == (int, 1773100800)


def test_a_name_is_kept_only_if_the_source_asks(install):
    assert changed_example(install, "job=job,", "job=job, name='fit',").only.name == ""
    assert read(block("MINI 41"), job_names=True).only.name == "fit"


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("_, job, user", "job, user", "raised ValueError at its line 14: too many values"),
        (
            "started=int(start)",
            "started=start",
            "gave started='1773100800', which is no usable int",
        ),
        ("Identity(user=user)", "user", "gave identity='ana'"),
        ("return Event(", "Event(", "gave None"),
    ],
)
def test_a_parsers_own_fault_is_put_down_to_it(install, old, new, reason):
    reading = changed_example(install, old, new)
    assert reading.rejected[0].startswith(f"the added parser apel_minibatch:MiniBatch {reason}")


def test_any_other_exception_stops_the_run_in_words(install):
    with pytest.raises(Unavailable, match="apel_minibatch:MiniBatch raised NameError"):
        changed_example(install, "int(cores)", "int(slots)")


def test_the_example_of_the_legacy_calls_prints_what_it_says():
    program = block("SGEParser(")
    printed = subprocess.check_output([sys.executable, "-c", program], text=True, timeout=60)
    assert printed.splitlines() == re.findall(r"print\(.*# (.*)", program)
