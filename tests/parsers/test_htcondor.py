"""HTCondor's job ads and pipe-separated lines, job by job."""

import json
import re

import pytest

from apel.parsers.formats.htcondor import HistoryAds
from tests.parsers.reading import line_of, read, rows, usage
from tests.parsers.samples import CONDOR
from tests.paths import WRITTEN

EXPECTED = {row["GlobalJobId"]: row for row in rows(CONDOR / "expected/batch.tsv", "\t")}
NO_JOB = {"7.0": "never started", "8.0": "local universe", "16.0": "scheduler universe"}
AD = """\
GlobalJobId = "ce#1.0#1773100740"
Owner = "ana"
JobStartDate = 1773100800
CompletionDate = 1773101400
RemoteWallClockTime = 600.0
RemoteUserCpu = 500.0
"""


def per_job(number):
    return read(CONDOR / f"per-job/history.{number}")


def number_of(job):
    return job.split("#")[1]


@pytest.fixture(scope="module")
def jobs():
    return {job: per_job(number_of(job)).only for job in EXPECTED if number_of(job) not in NO_JOB}


@pytest.mark.parametrize("job", EXPECTED, ids=number_of)
def test_each_recorded_job(job):
    reading = per_job(number_of(job))
    if number_of(job) in NO_JOB:
        assert (reading.kept, reading.skipped) == ([], {NO_JOB[number_of(job)]: 1})
        return
    event = reading.only
    row = {name: float(text) for name, text in EXPECTED[job].items() if text[0].isdigit()}
    assert (event.job, event.identity.user) == (job, "alice")
    assert event.started == row["JobStartDate"]
    assert event.ended == row.get("CompletionDate", row["EnteredCurrentStatus"])
    assert event.wall_ms == row["RemoteWallClockTime"] * 1000
    assert event.cpu_ms == row["CumulativeRemoteUserCpu"] * 1000
    assert (event.cores, event.gpus) == (row["CpusProvisioned"], row["GPUsProvisioned"])
    assert (event.rss_kib, event.vmem_kib) == (row.get("ResidentSetSize_RAW"), row["ImageSize_RAW"])
    assert event.node[:3] == ("ce01.example.org", 1.25, 1.25)
    assert json.loads(event.node.scores) == {"HEPscore23": 15.5, "HEPSPEC": 14.37, "Si2k": 2793}


@pytest.mark.parametrize(
    ("pattern", "count"),
    [
        ("spool/history*", 23),
        ("tool-output/history.long", 23),
        ("tool-output/history.json", 23),
        ("tool-output/history.jsonl", 23),
        ("tool-output/six.xml", 5),
        ("tool-output/six.long-new", 5),
    ],
)
def test_a_job_is_equal_in_every_form(jobs, pattern, count):
    events = [event for path in CONDOR.glob(pattern) for event in read(path).kept]
    assert len(events) == count
    assert events == [jobs[event.job] for event in events]


@pytest.mark.parametrize("layout", [{}, {"indent": 2}, {"indent": "\t", "ensure_ascii": False}])
def test_json_written_again_by_another_program(jobs, layout):
    ads = json.loads((CONDOR / "tool-output/history.json").read_text())
    assert read(json.dumps(ads, **layout)).by_job == jobs


@pytest.mark.parametrize(
    ("name", "shifted"), [("apel-script", 2), ("all-started", 3), ("ce-batch", 4)]
)
def test_pipe_lines_give_the_same_key_and_wall_time(jobs, name, shifted):
    reading = read(CONDOR / f"apel/pipe-{name}.txt")
    assert len(reading.rejected) == shifted
    for event in reading.kept:
        if number_of(event.job) not in NO_JOB:
            right = jobs[event.job]
            assert (event[:4], event.cores) == (right[:4], right.cores)
            assert event.cpu_ms == float(EXPECTED[event.job]["RemoteUserCpu"]) * 1000


def test_identities():
    assert per_job("9.0").only.identity.account == "group_physics.higgs"
    proxy, token = per_job("11.0").only.identity, per_job("12.0").only.identity
    assert proxy.fqan.startswith("/atlas/Role=production")
    assert {",", "'"} < set(proxy.dn)
    assert not proxy.dn.isascii()
    assert (bool(token.issuer), token.orig_issuer) == (True, "")
    routed = per_job("1.0").only.identity
    assert (routed.issuer, routed.orig_issuer) == ("", "https://cms-auth.example.org/")
    assert per_job("13.0").only.identity.glidein_site


def test_the_source_of_a_routed_job_is_skipped():
    reading = read(CONDOR / "ce-schedd/history")
    assert (reading.kept, reading.skipped) == ([], {"source of a routed job": 1})


def test_token_identities():
    events = read(WRITTEN / "htcondor-token-identity.history").kept
    assert [usage(event)[:2] for event in events] == [(1000, 910)] * 4
    people = [event.identity for event in events]
    assert [(who.fqan, who.orig_issuer, who.orig_token_groups) for who in people] == [
        ("/aurora/Role=pilot/Capability=NULL", "", ""),
        ("", "https://auth.aurora.example.org/", ""),
        ("", "https://auth.shared.example.org/", "/borealis/prod,/borealis"),
        ("", "https://auth.unknown.example.org/", ""),
    ]


def test_node_benchmarks():
    events = read(WRITTEN / "htcondor-node-benchmarks.history").kept
    assert [usage(event)[:2] for event in events] == [(1000, 910)] * 3
    assert [event.node[1:] for event in events] == [
        (1, 1, '{"HEPscore23": 20.0, "HEPSPEC": 18.0}'),
        (0.5, 0.5, ""),
        (1, 1, ""),
    ]


def test_a_trailing_separator_and_a_factor():
    events = read(WRITTEN / "htcondor-trailing-separator.txt").kept
    assert [(*usage(event)[:2], *event.node[1:3]) for event in events] == [
        (600, 520, 1, 1),
        (600, 520, 1, 1),
        (600, 520, 1.5, 1.5),
    ]


def test_a_missing_column_is_rejected():
    reading = read(WRITTEN / "htcondor-missing-field.txt")
    assert [usage(event) for event in reading.kept] == [(600, 520, 8, 0)]
    assert len(reading.rejected) == 1


@pytest.mark.parametrize("column", range(9))
@pytest.mark.parametrize("factor", ["", "1|", "1.5|"])
def test_no_shifted_line_is_stored(column, factor):
    fields = line_of(WRITTEN / "htcondor-missing-field.txt").split("|")[:10]
    del fields[column]
    reading = read("|".join(fields) + "|" + factor, "htcondor")
    assert (reading.kept, len(reading.rejected)) == ([], 1)


@pytest.mark.parametrize(
    ("lines", "cores"),
    [
        ("RequestCpus = 2 + 2", 4),
        ("RequestCpus = ifThenElse(Big, Wanted, 1)\nBig = true\nWanted = Half * 2\nHalf = 4", 8),
        ("RequestCpus = TARGET.Cpus", 1),  # and not Undefined's 2
        ("RequestCpus = RequestCpus", 1),
        ("RequestCpus = 1\nMachineAttrCpus0 = 6", 6),
        ("RequestCpus = 3\nCpusProvisioned = 0", 3),
        ("RequestCpus = 1\nrequestcpus = 5  ", 5),
        ("\t RequestCpus = 2", 2),
        ("REQUESTCPUS=7.000000E+00", 7),
    ],
)
def test_cores(lines, cores):
    assert read(AD + lines).only.cores == cores


def test_an_identity_that_is_an_expression_is_not_taken_from_another_ad():
    ads = [f'{AD}AcctGroup = strcat("group_", Vo)\nVo = "{vo}"\n' for vo in ("a", "b")]
    events = read("\n".join(ads)).kept
    assert [event.identity.account for event in events] == ["group_a", "group_b"]


def test_names_in_another_case_after_text_that_changes_length_when_lowered():
    ad = 'Note = "İİİ"\n' + re.sub(r"(?m)^\w+", lambda name: name[0].upper(), AD)
    assert read(ad).only == read(AD).only


def test_the_fqan_list_is_unescaped():
    ad = AD + 'x509UserProxyFQAN = "/CN=a&comma; b,/aurora/Role=a&amp;b,/aurora"'
    assert read(ad).only.identity.fqan == "/aurora/Role=a&b;/aurora"


def test_a_sources_expressions():
    event = read(
        AD + 'Glidein_Cpus = "16"\nSpeed = 3\nProject = "x"',
        cores="Glidein_Cpus",
        scaling="Speed / 2.0",
        attributes={"Project": "toUpper(Project)", "Absent": "Nothing"},
    ).only
    assert (event.cores, event.node.wall_factor) == (16, 1.5)
    assert json.loads(event.identity.attributes) == {"Project": "X", "Absent": None}
    assert read(AD, constraint="Nothing > 1").skipped == {"outside the constraint": 1}
    assert read(AD, constraint='Owner == "ANA"').kept


def test_an_unusable_factor_counts_as_1_with_a_warning():
    reading = read(AD + "MachineAttrApelScaling0 = -2")
    assert (reading.only.node.cpu_factor, len(reading.warnings)) == (1, 1)


@pytest.mark.parametrize(
    ("lines", "reason"), [("JobStatus = 2", "not ended yet"), ("JobUniverse = 9", "grid universe")]
)
def test_what_is_skipped(lines, reason):
    assert read(AD + lines).skipped == {reason: 1}


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (AD + AD.replace("#1.0", "#2.0"), "run together"),
        (AD + "EpochWriteDate = 1773101400", "epoch history"),
        (AD.replace("GlobalJobId", "Id"), "GlobalJobId is missing"),
        (AD.replace("RemoteWall", "Wall"), "RemoteWallClockTime is missing"),
        (AD.replace("Completion", "Some"), "end time is missing"),
        (AD + 'RemoteUserCpu = "500"', "not a number"),
        (AD + 'JobStartDate = "2026-03-10"', "not a number"),
        (AD + "RemoteUserCpu = -1", "negative"),
        (AD + "RequestCpus = 1 +", "not a ClassAd expression"),
    ],
    ids=lambda value: value[-24:],
)
def test_bad_ads_are_rejected(text, reason):
    reading = read(text, HistoryAds)
    assert not reading.kept
    assert reason in reading.rejected[0]
