"""The library calls that programs written for APEL make."""

import subprocess
import sys
from datetime import datetime
from importlib import import_module

import pytest

from apel.db.records import BlahdRecord, EventRecord
from apel.parsers import BlahParser, HTCondorParser, LSFParser, PBSParser, SGEParser, SlurmParser
from tests.parsers.reading import line_of
from tests.parsers.samples import CONDOR, GE_JSON
from tests.paths import RECORDED, WRITTEN

SGE_LINE = line_of(WRITTEN / "ge-mixed-time-units.acct", -1)
PBS_LINE = line_of(WRITTEN / "pbs-core-lists.log")
PIPE_LINE = line_of(WRITTEN / "htcondor-trailing-separator.txt", 2)


def fields(record, *names):
    return tuple(map(record.get_field, names))


def test_every_field_of_a_record():
    record = PBSParser("SITE", "batch.example.org", True).parse(PBS_LINE + "\r\n")
    expected = {
        "Site": "SITE",
        "JobName": "211.pbs.example.org",
        "LocalUserID": "aur001",
        "LocalUserGroup": "aurora",
        "WallDuration": 600,
        "CpuDuration": 1500,
        "StartTime": datetime.fromisoformat("2026-03-10 00:00:00"),
        "StopTime": datetime.fromisoformat("2026-03-10 00:10:00"),
        "Infrastructure": "APEL-CREAM-PBS",
        "MachineName": "batch.example.org",
        "Queue": "grid",
        "MemoryReal": 204800,
        "MemoryVirtual": 409600,
        "Processors": 3,
        "NodeCount": 2,
    }
    assert isinstance(record, EventRecord)
    assert {name: record.get_field(name) for name in expected} == expected
    with pytest.raises(KeyError):
        record.get_field("Colour")


def test_without_mpi_there_are_no_counts():
    assert fields(PBSParser("S", "m", False).parse(PBS_LINE), "Processors", "NodeCount") == (0, 0)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"cputmult": 2.5, "wallmult": 1.5}, (10_800, 70_000)),
        ({"cputmult": "2"}, (7200, 56_000)),
        ({"cputmult": "fast", "wallmult": None}, (7200, 28_000)),
    ],
)
def test_multipliers_scale_the_durations(values, expected):
    parser = SGEParser("S", "m", True)
    parser.multipliers = {SGE_LINE.split(":")[1]: values, "other": {"wallmult": 9}}
    assert fields(parser.parse(SGE_LINE), "WallDuration", "CpuDuration") == expected


def test_milliseconds_with_and_without_the_setting():
    parser = SGEParser("S", "m", True)
    told = fields(parser.parse(SGE_LINE), "StopTime", "Infrastructure")
    parser.set_ms_timestamps(True)
    assert fields(parser.parse(SGE_LINE), "StopTime", "Infrastructure") == told
    assert told == (datetime.fromisoformat("2026-03-10 03:00:00"), "APEL-CREAM-SGE")
    with pytest.raises(ValueError, match="before 1990"):
        parser.parse(line_of(WRITTEN / "ge-colon-in-name.acct"))


def test_each_dialect_is_taken():
    assert SGEParser("S", "m", True).parse(line_of(GE_JSON)).get_field("CpuDuration") == 2101
    parser = HTCondorParser("S", "m", True)
    assert fields(parser.parse(PIPE_LINE), "WallDuration", "CpuDuration") == (900, 780)
    ad = (WRITTEN / "htcondor-node-benchmarks.history").read_text().partition("***")[0]
    record = parser.parse(ad + "RequestCpus = 2 + 2\nCpusProvisioned = undefined")
    assert fields(record, "WallDuration", "Processors") == (1000, 4)


@pytest.mark.parametrize(
    ("kind", "line"),
    [
        (SGEParser, "# Version: 8.1.9\n"),
        (SGEParser, ""),
        (SGEParser, line_of(RECORDED / "gridengine/accounting", 20)),
        (PBSParser, PBS_LINE.replace(";E;", ";S;")),
        (PBSParser, PBS_LINE.replace(";E;", ";R;")),
        (HTCondorParser, (CONDOR / "per-job/history.7.0").read_text()),
    ],
    ids=range(6),
)
def test_a_line_without_a_job_gives_none(kind, line):
    assert kind("S", "m", True).parse(line) is None


@pytest.mark.parametrize("kind", [SGEParser, PBSParser, HTCondorParser])
@pytest.mark.parametrize("line", ["nonsense", f"{PBS_LINE}\n{PBS_LINE}"], ids=["one", "two"])
def test_a_bad_line_is_a_value_error(kind, line):
    with pytest.raises(ValueError, match=r"\w"):
        kind("S", "m", True).parse(line)


def test_only_expressions_need_the_htcondor_package():
    program = f"""
import sys
sys.modules.update(dict.fromkeys(["htcondor2", "classad2", "sqlalchemy", "lxml"]))
from apel.db.records import EventRecord
from apel.model.errors import ConfigError
from apel.parsers import HTCondorParser, PBSParser, SGEParser

ad = open({str(WRITTEN / "htcondor-node-benchmarks.history")!r}).read().partition("***")[0]
for kind, text in [
    (SGEParser, {SGE_LINE!r}), (PBSParser, {PBS_LINE!r}),
    (HTCondorParser, {PIPE_LINE!r}), (HTCondorParser, ad),
]:
    print(kind("S", "m", True).parse(text).get_field("WallDuration"))
try:
    HTCondorParser("S", "m", True).parse(ad + "RemoteUserCpu = 2 + 2")
except ConfigError as error:
    print(error)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True, timeout=60)
    assert printed.startswith("7200\n600\n900\n1000\nClassAd expressions")


@pytest.mark.parametrize(
    "kind", [BlahParser, HTCondorParser, LSFParser, PBSParser, SGEParser, SlurmParser]
)
def test_each_parser_is_under_apel_s_module_name(kind):
    module = import_module(f"apel.parsers.{kind.__name__.removesuffix('Parser').lower()}")
    assert getattr(module, kind.__name__) is kind
    assert kind("SITE", "batch").recognize(PBS_LINE) == (kind is PBSParser)


def test_a_slurm_line():
    line = "7|fit|ana|astro|2026-03-10T10:00:00|2026-03-10T10:10:00|00:10:00|2400|grid|4|2|n[1-2]|"
    parser = SlurmParser("SITE", "batch", False)  # as in APEL, its counts do not depend on `mpi`
    record = parser.parse(line + "2M|4M|COMPLETED")
    names = "JobName", "WallDuration", "CpuDuration", "Processors", "NodeCount", "MemoryReal"
    assert fields(record, *names, "Infrastructure") == (
        "7",
        600,
        2400,
        4,
        2,
        2048,
        "APEL-CREAM-SLURM",
    )
    assert parser.parse(line + "||RUNNING") is None


def test_an_lsf_line_is_scaled_when_asked():
    line = line_of(WRITTEN / "lsf-hosts-and-quotes.acct").replace(" 64 1.0 ", " 64 2.5 ")
    parser = LSFParser("SITE", "batch", True)
    assert fields(parser.parse(line), "WallDuration", "CpuDuration") == (1000, 3700)
    parser.set_scaling(True)
    assert fields(parser.parse(line), "WallDuration", "CpuDuration") == (2500, 9250)


def test_a_blah_line():
    record = BlahParser("SITE", "batch").parse(
        '"timestamp=2026-03-01 12:00:00" "userDN=/CN=Ana" "userFQAN=/aurora/Role=pilot" '
        '"userFQAN=/other" "ceID=ce:8443/grid" "jobID=CREAM1" "lrmsID=7.Batch" "localUser=1"'
    )
    assert isinstance(record, BlahdRecord)
    who = fields(record, "GlobalUserName", "FQAN", "VO", "VOGroup", "VORole")
    assert who == ("/CN=Ana", "/aurora/Role=pilot", "aurora", "/aurora", "Role=pilot")
    assert fields(record, "CE", "GlobalJobId", "LrmsId") == ("ce:8443/grid", "CREAM1", "7.Batch")
    times = fields(record, "ValidFrom", "TimeStamp", "ValidUntil")
    assert [f"{each:%m-%d %H}" for each in times] == ["02-28 12", "03-01 12", "03-29 12"]
