"""Grid Engine's multipliers, from qhost or a file."""

import os

import pytest

from tests.records import APRIL, gridengine


def xml(cpu="2.5", wall="1.5"):
    values = f"<resourcevalue name='cputmult'>{cpu}</resourcevalue>"
    values += f"<resourcevalue name='wallmult'>{wall}</resourcevalue>" if wall else ""
    return f"<qhost><host name='global'/><host name='wn1'>{values}</host></qhost>"


@pytest.fixture
def qhost(lite, monkeypatch):
    """Sets the script that stands in for qhost."""
    lite.configure("[source:ge]\npath = logs\nqhost_timeout = 1")
    program = lite.folder / "qhost"
    monkeypatch.setenv("PATH", f"{lite.folder}{os.pathsep}{os.environ['PATH']}")

    def write(script):
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)

    return write


def factors(site, job):
    found = site.jobs()[job]
    return found["cpu_s"], found["cpu_factor"], found["wall_factor"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "cause"),
    [("echo down >&2; exit 1", "down"), ("sleep 60", "no answer"), ("echo '<qhost'", "XML")],
)
def test_a_failing_qhost_gives_way_to_its_first_answer_or_its_last(lite, qhost, script, cause):
    for job, command in enumerate((script, f'echo "{xml()}"', script)):
        qhost(command)
        lite.write("log", gridengine(job), append=True)
        assert (cause in lite.run("run").stderr) == (command == script)
        assert factors(lite, "0") == ((90, 2.5, 1.5) if job else (90, 1, 1))
    assert [factors(lite, job) for job in "12"] == [(90, 2.5, 1.5)] * 2
    assert lite.run("run").output == ""


def test_jobs_that_wait_for_qhost_get_its_answer_with_nothing_new_to_read(lite, qhost):
    lite.run("parse", lite.write("log", gridengine(1)), "--qhost", saved_ones(lite))
    lite.sql("DELETE FROM memos WHERE name LIKE 'multipliers%'")
    qhost("exit 1")
    lite.write("log", gridengine(2, end=APRIL), append=True)
    for _ in range(2):
        assert "until it answers" in lite.run("run").stderr
    qhost(f'echo "{xml()}"')
    assert lite.run("run").output == ""
    assert lite.by("month", "scaled_wall_s") == {"2026-03": 100, "2026-04": 150}


def saved_ones(site):
    (saved := site.folder / "ones.xml").write_text(xml("1", "1"))
    return saved


def test_a_missing_or_unreadable_value_means_one(lite, qhost):
    qhost(f'echo "{xml("fast", "")}"')
    lite.write("log", gridengine(1))
    lite.run("run")
    assert factors(lite, "1") == (90, 1, 1)


def test_qhost_is_found_from_where_the_log_lies(lite, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("SGE_ROOT", raising=False)
    script = f'#!/bin/sh\n[ "$SGE_CELL" = cell ] && echo "{xml()}"\n'
    lite.write("bin/lx-amd64/qhost", script).chmod(0o755)
    lite.run("parse", lite.write("cell/common/accounting", gridengine(1)))
    assert factors(lite, "1") == (90, 2.5, 1.5)


def test_replace_keeps_the_multipliers_of_the_time_unless_given_a_file(lite, qhost):
    qhost(f'echo "{xml()}"')
    lite.write("log", gridengine(1))
    lite.run("parse")
    qhost(f'echo "{xml("9")}"')
    lite.run("parse", "--replace")
    assert factors(lite, "1") == (90, 2.5, 1.5)
    (saved := lite.folder / "saved.xml").write_text(xml("3"), encoding="utf-8-sig")
    lite.run("parse", "--replace", "--qhost", saved)
    assert factors(lite, "1") == (90, 3, 1.5)


def test_entities_are_refused(lite):
    (saved := lite.folder / "saved.xml").write_text(
        '<!DOCTYPE qhost [<!ENTITY a "2">]>' + xml("&a;")
    )
    assert (
        "entities" in lite.run("parse", lite.write("log", gridengine(1)), "--qhost", saved).stderr
    )
    assert factors(lite, "1") == (90, 1, 1)
