"""LSF's JOB_FINISH records, job by job."""

import pytest

from tests.parsers.reading import line_of, read, usage
from tests.paths import WRITTEN

LOG = WRITTEN / "lsf-hosts-and-quotes.acct"
LINE = line_of(LOG)
HOSTS = '0 4 "wn01" "wn01" "wn02" "wn01" 64 1.0'


def test_hosts_and_quotes():
    jobs = read(LOG).by_job
    assert {job: usage(event)[:2] for job, event in jobs.items()} == {
        "501": (1000, 3700),
        "502": (500, 420),
        "503": (500, 420),
        "504": (200, 155),
    }
    first = jobs["501"]
    assert (first.cores, first.nodes, first.rss_kib, first.vmem_kib) == (4, 2, 204800, 409600)
    assert (first.identity.user, first.identity.queue) == ("aur001", "grid")


def test_short_host_lists_and_the_host_factor():
    line = LINE.replace(HOSTS, '1 "asked" 2 "16*wn01" "8*wn02" 64 2.5')
    plain, scaled = read(line).only, read(line, scale_host_factor=True).only
    assert usage(plain) == usage(scaled) == (1000, 3700, 24, 2)
    assert (plain.node[:3], scaled.node[:3]) == (("wn01", 1, 1), ("wn01", 2.5, 2.5))


def test_an_array_element_with_unknown_usage():
    line = LINE.replace("0 204800 409600", "7 -1 -1").replace("3600.000000 100.000000", "-1 -1")
    reading = read(line)
    assert (reading.only.job, reading.only.cpu_ms, reading.only.rss_kib) == ("501[7]", None, None)


def test_what_is_skipped():
    log = LINE.replace(" 1773100800 ", " 0 ") + "\n" + LINE.replace("JOB_FINISH", "JOB_RESIZE")
    assert read(log).skipped == {"never started": 1, "not the end of a job": 1}


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (LINE[:200], "cut short"),
        (LINE[:200] + LINE, "run together"),
        (LINE.replace('"./fit"', '"./fit" 1 2'), "shifted"),
    ],
)
def test_damaged_records_are_rejected(line, reason):
    reading = read(line)
    assert not reading.kept
    assert reason in reading.rejected[0]
