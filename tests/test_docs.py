"""The manual's commands run, print what it shows, and its links lead somewhere.

Commands run in a copy of `conf`, after `apel run` on the example. A comment in a page changes that:

    <!-- no settings -->     anywhere: the page starts with no settings and no database
    <!-- flags only -->      before a block: its commands need more, so only their flags are tried
    <!-- append to FILE -->  before a block: its text is added to that file

`bin/docs` rewrites the command reference, and the output that pages show.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from apel.cli import COMMANDS, GROUPS, cli, reference
from apel.db import schema
from tests.paths import RECORDED, ROOT

README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").rglob("*.md"))]
REWRITE = bool(os.environ.get("APEL_REWRITE_DOCS"))
_BLOCK = re.compile(
    r"(?ms)^(?: *<!-- (?P<note>[^\n]*) -->\n+)? *```(?P<language>\w*)\n(?P<text>.*?)^ *```"
)
_COMMAND = re.compile(r"(?m)^ *(?:\$ )?((?:(?:bin/)?apel|cd var/|mkdir -p var/)(?:.*\\\n)*.*)\n")
# These need more wherever they stand, but for a page that sets everything up itself.
_NEEDS_MORE = re.compile(r"^init |^import |^pool (-c|--collector)|\bm12\b")


def every(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def commands(block):
    """Each command's words, and where in the page the output that is shown begins and ends."""
    if block["language"] not in ("sh", "console"):
        return
    for found in _COMMAND.finditer(block["text"]):
        words = shlex.split(found[1].replace("\\\n", "").partition(" > ")[0], comments=True)
        after = block["text"][found.end() :] if block["language"] == "console" else ""
        start = block.start("text") + found.end()
        if Path(words[0]).name in ("apel", "cd", "mkdir"):
            yield words, slice(start, start + len(re.split(r"(?m)^ *\$ ", after)[0]))


def has_commands(page):
    return any(any(commands(block)) for block in _BLOCK.finditer(page.read_text()))


def links(page):
    for name, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
        yield (page.parent / name).resolve() if name else page, anchor


def test_the_command_reference_is_that_of_the_code():
    page = ROOT / "docs/commands.md"
    if REWRITE:
        page.write_text(reference.markdown())
    assert page.read_text() == reference.markdown(), "run bin/docs"


@pytest.mark.slow
@every([*filter(has_commands, PAGES)])
def test_the_commands_run_and_print_what_is_shown(page, tmp_path, monkeypatch):
    shutil.copytree(
        ROOT / "conf", tmp_path / "conf", ignore=shutil.ignore_patterns("*.db*", "*-spool")
    )
    for name, saved in ("jobs", "condor_q.long"), ("slots", "condor_status.long"):
        shutil.copy(RECORDED / "htcondor/snapshot" / saved, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("APEL_CONFIG", raising=False)
    text = page.read_text()
    from_nothing = "<!-- no settings -->" in text or page.name == "reading.md"
    if not from_nothing:
        monkeypatch.setenv("APEL_CONFIG", "conf/example.cfg")
        assert CliRunner().invoke(cli, ["run"]).exit_code == 0
    printed = []
    for block in _BLOCK.finditer(text):
        note = block["note"] or ""
        if note.startswith("append to "):
            with open(note.removeprefix("append to "), "a") as file:
                file.write(block["text"])
        for (program, *words), shown in commands(block):
            if program == "mkdir":
                os.makedirs(words[-1])
            elif program == "cd":
                monkeypatch.chdir(words[-1])
            elif note == "flags only" or (not from_nothing and _NEEDS_MORE.search(" ".join(words))):
                output_of([*words, "--help"])
            elif (output := output_of(words)) != text[shown] and text[shown]:
                assert REWRITE or output == text[shown], f"{words}: if this is right, run bin/docs"
                printed.append((shown, output))
    for shown, output in reversed(printed):
        text = text[: shown.start] + output + text[shown.stop :]
        page.write_text(text)


def output_of(words):
    result = CliRunner().invoke(cli, words, input="y\n", catch_exceptions=False)
    assert result.exit_code == 0, (words, result.output)
    return result.stdout


@every(PAGES)
def test_commands_and_flags_in_the_text_exist(page):
    for words in map(str.split, re.findall(r"`apel ([a-z][^`]*)`", page.read_text())):
        is_group = isinstance(cli.get_command(click.Context(cli), words[0]), click.Group)
        text = output_of([*words[: 2 if is_group else 1], "--help"])
        assert all(word in text for word in words if word.startswith("--")), words


@every(PAGES)
def test_links_lead_to_a_page_and_a_heading(page):
    for target, anchor in links(page):
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_every_page_can_be_reached_from_the_readme():
    reached = [README]
    for page in reached:
        reached += {target for target, _ in links(page) if target in PAGES} - {*reached}
    assert [page.name for page in PAGES if page not in reached] == []


def test_the_map_has_every_table_and_no_other():
    mapped = set(re.findall(r"(?m)^\| `(\w+)` \|", (ROOT / "docs/tables.md").read_text()))
    tables = {*schema.metadata.tables, "alembic_version"}
    rows = [
        f"| `{name}` | WHAT ONE ROW IS | WHAT IT REFERS TO |" for name in sorted(tables - mapped)
    ]
    assert not rows, "add to docs/tables.md:\n" + "\n".join(rows)
    assert not mapped - tables, "take these out of docs/tables.md"


def test_help_has_each_command_once_in_its_group():
    sections = re.findall(r"(?m)^(\w.*):\n((?:  .*\n)+)", output_of(["--help"]))
    listed = {title: tuple(re.findall(r"(?m)^  (\S+)", rows)) for title, rows in sections}
    del listed["Options"]
    assert listed == GROUPS
    assert len(set(COMMANDS)) == len(COMMANDS)


@pytest.mark.slow
def test_a_command_imports_no_other():
    code = "import sys, apel.cli; apel.cli.cli('sync -h'.split(), standalone_mode=False)"
    code += "; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True, timeout=120).split()
    assert [name for name in COMMANDS if f"apel.cli.{name}" in loaded] == ["sync"]
