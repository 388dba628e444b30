"""`apel pool`, on saved output."""

import csv
import json

import pytest
from click.testing import CliRunner

from apel.cli import cli
from tests.paths import RECORDED
from tests.pool.ads import SAVED_JOBS, SAVED_SLOTS
from tests.servers.base import free_port

SAVED = ("--jobs", SAVED_JOBS, "--slots", SAVED_SLOTS)


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def apel(*arguments, status=0):
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_json():
    match = "MY.RequestCpus <= TARGET.Cpus && MY.RequestMemory <= TARGET.Memory"
    output = apel("pool", *SAVED, "--match", match, "--by", "SlotType", "--format", "json").stdout
    found = json.loads(output)
    names = ("name", "slots", "matching", "share", "unique")
    assert found["unmatched"] == 1
    assert [[group[name] for name in names] for group in found["groups"]] == [
        ["Dynamic", 2, 3, 2, 1],
        ["Partitionable", 1, 2, 1, 0],
    ]


def test_tables_and_csv():
    shown = apel("pool", *SAVED).stdout
    assert "4 idle jobs, 2 running, 3 slots; 3 idle jobs match nothing" in shown
    assert "TARGET.Memory >= RequestMemory" in shown
    asked = ("--show", "jobs", "--jobs-by", "user", "--older-than", "0.2m", "--format", "csv")
    [row] = csv.DictReader(apel("pool", *SAVED, *asked).stdout.splitlines())
    assert (row["user"], row["idle"], row["old"]) == ("alice", "4", "4")


def test_the_vo_is_that_of_the_policy_in_force_and_no_database_is_made(tmp_path):
    def propose(vo):
        rule = f'[rule:alice]\nmatch = User == "alice"\nvo = {vo}\n'
        (tmp_path / "apel.cfg").write_text(f"[site]\nname = SITE\n{rule}")

    def vos():
        rows = json.loads(apel("pool", *SAVED, "--show", "jobs", "--format", "json").stdout)
        return [row["vo"] for row in rows]

    propose("aurora")
    assert vos() == ["aurora"]
    assert [path.name for path in tmp_path.iterdir()] == ["apel.cfg"]
    apel("parse", RECORDED / "htcondor/per-job/history.2.0")
    propose("lyra")
    assert vos() == ["aurora"]


@pytest.mark.parametrize("option", ["--collector", "--db"])
def test_what_cannot_be_reached_is_named_and_the_rest_is_counted(option):
    dead = f"127.0.0.1:{free_port()}"
    where = dead if option == "--collector" else f"postgresql://apel@{dead}/apel"
    result = apel("pool", "--jobs", SAVED_JOBS, option, where, "--format", "json", status=1)
    assert dead in result.stderr
    assert json.loads(result.stdout)["totals"]["idle"] == 4


def test_an_ad_that_cannot_be_read_needs_attention(tmp_path):
    (tmp_path / "jobs").write_text("JobStatus = 1\nRequirements = 1 +\n")
    result = apel("pool", "--jobs", "jobs", "--slots", SAVED_SLOTS, status=3)
    assert "not a ClassAd expression: 1 +" in result.stderr


@pytest.mark.slow
def test_the_pair_that_crashes_classad2_is_named(tmp_path):
    cycle = 'TARGET["A"]'

    def save(name, ad, odd_one):
        ads = (f"{ad % n}\nA = {cycle if n == odd_one else 'false'}\n\n" for n in range(5))
        (tmp_path / name).write_text("".join(ads))

    save("jobs", 'GlobalJobId = "job%d"\nJobStatus = 1\nRequirements = A', 3)
    save("slots", 'MyType = "Machine"\nName = "slot%d"\nRequirements = true', 1)
    asked = "pool", "--jobs", "jobs", "--slots", "slots"
    assert "job 'job3' with the slot 'slot1'" in apel(*asked, status=1).stderr
    shown = apel(*asked, "--job-constraint", 'GlobalJobId == "job2"').stdout
    assert "1 idle job, 0 running, 5 slots; 1 idle job matches nothing" in shown
