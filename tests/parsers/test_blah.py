"""BLAH lines, one by one."""

import pytest

from apel.model.events import Submission
from apel.model.fqan import membership
from tests.parsers.reading import line_of, read
from tests.parsers.samples import CONDOR
from tests.paths import WRITTEN

LINE = line_of(WRITTEN / "blah-several-fqans.log", 1)
DN = "/DC=org/DC=example/CN=Test Pilot One"
RIGHT = Submission(
    "202.pbs.example.org", 1773100800, DN, "/aurora", "ce1.example.org:9619/ce1.example.org-condor"
)


def test_the_first_fqan_wins():
    lines = read(WRITTEN / "blah-several-fqans.log").kept
    assert [membership(line.fqan) for line in lines] == [
        ("aurora", "/aurora/sim", "Role=production"),
        ("aurora", "/aurora", ""),
        ("aurora", "/aurora/sim", ""),
    ]
    assert lines[1] == RIGHT
    assert lines[2].dn == "/DC=org/DC=example/O=Example Labs, Ltd/CN=Test Pilot Two"


def test_lines_without_a_certificate():
    lines = read(WRITTEN / "blah-no-certificate.log").kept
    assert [(line.job[:3], line.dn, line.fqan) for line in lines] == [
        ("211", "", ""),
        ("212", "", ""),
        ("213", "", "/aurora/Role=pilot/Capability=NULL"),
    ]


def test_the_lines_of_htcondor_ce():
    lines = read(CONDOR / "apel/ce-blah.txt").kept
    assert len(lines) == 26
    assert [line.job.split("#")[1] for line in lines if line.dn] == ["1.0", "11.0"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("2026-03-10 00:00:00", "1773100800"),
        ("2026-03-10 00:00:00", "2026/03/10 00:00:00"),
        ("2026-03-10 00:00:00", r"2026-03-10\ 00:00:00"),
        ("2026-03-10 00:00:00", "2026-03-10T09:00:00+09:00"),
        ('" "', '"  \t"'),
        ("lrmsID", "LRMSID"),
        ('"timestamp', ' "localUser=1" "userFQAN=undefined" "timestamp'),
    ],
)
def test_other_spellings(old, new):
    assert read(LINE.replace(old, new)).only == RIGHT


def test_quotes_in_a_dn():
    dn = '/O="Example" "Labs"/CN="Pilot"'
    assert read(LINE.replace(DN, dn)).only.dn == dn


def test_no_half_line_lends_its_identity_to_the_next():
    other = LINE.replace("Pilot One", "Pilot Two").replace("/aurora", "/borealis")
    for length in range(1, len(other)):
        assert read(other[:length] + LINE, "blah").kept in ([], [RIGHT]), length


@pytest.mark.parametrize(
    "line", [LINE[:-5], LINE.replace("202.pbs.example.org", ""), LINE.replace("2026-03", "March")]
)
def test_damaged_lines_are_rejected(line):
    reading = read(line, "blah")
    assert (reading.kept, len(reading.rejected)) == ([], 1)
