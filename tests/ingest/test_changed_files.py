"""Files that change behind their checkpoint, damaged archives, limits, and the deep check."""

import bz2
import gzip
import lzma
import time

import pytest

from apel.db import skips
from apel.health import audit
from apel.ingest import reading
from apel.ingest.run import unread
from apel.settings.sources import Source
from tests.records import APRIL, MARCH, ad, at, blah, gridengine, pbs

PACKERS = [gzip.compress, bz2.compress, lzma.compress]


def jobs(numbers, record=pbs, shift=0, **values):
    return "".join(record(n, end=MARCH + n * 60 + shift, **values) for n in numbers)


@pytest.fixture(autouse=True)
def _settings(lite, monkeypatch):
    lite.publish()
    monkeypatch.setattr("apel.sources.sums.BLOCK_BYTES", 1000)
    monkeypatch.setattr("apel.sources.log.PIECE_BYTES", 5000)
    monkeypatch.setattr("apel.ingest.reading.PIECE_BYTES", 5000)
    monkeypatch.setattr("apel.ingest.reading._is_large", lambda _: False)


def states(site, status=0):
    return [row["state"] for row in site.json("verify", status=status)]


@pytest.mark.slow
@pytest.mark.parametrize("record", [pbs, gridengine, ad])
@pytest.mark.parametrize(("before", "after"), [(0, 0), (70, 0), (0, 20), (45, 75), (95, 10)])
def test_a_hole_that_fills_in_gives_the_right_jobs(lite, record, before, after):
    def log(count):
        return "".join(record(n, MARCH + n, wall=100 + n) for n in range(100, count))

    start, stop = len(log(110)) + before, len(log(115)) + after
    lite.write("log", log(200)[:start] + "\0" * (stop - start) + log(200)[stop:])
    lite.run("parse", status=None)
    assert all(job["wall_s"] == 100 + time_of(job) - MARCH for job in lite.json("jobs"))
    lite.write("log", log(210))
    lite.run("parse")
    assert sorted(job["wall_s"] for job in lite.json("jobs")) == list(range(200, 310))
    assert lite.json("rejects") == lite.json("conflicts") == []


def time_of(job):
    return at(job["ended"])


def test_a_hole_may_fill_in_after_the_log_is_rotated(lite):
    lite.write("log", jobs(range(5)) + "\0" * len(jobs([5])) + jobs(range(6, 60)))
    lite.run("parse")
    lite.write("log.1.gz", gzip.compress(jobs(range(60)).encode()))
    lite.write("log", jobs([60]))
    lite.run("parse")
    assert lite.totals()["jobs"] == 61


def test_a_rewritten_file_counts_as_it_now_is_even_when_put_back(site):
    site.publish()
    first = jobs(range(80))
    site.write("log", first)
    site.run("parse")
    site.write("log", first.replace(jobs([9]), jobs([9], cpu=10, group="corona")))
    assert "1 job: changed in" in site.run("parse").stderr
    assert site.by("vo", "cpu_s") == {"aurora": 79 * 90, "corona": 10}
    site.write("log", first)
    site.run("parse")
    assert site.by("vo") == {"aurora": 80}
    assert site.json("sources")[0]["withdrawn"] == 2


@pytest.mark.slow
def test_jobs_that_leave_a_rewritten_file_stay_until_replace(lite):
    lite.write("log", jobs(range(10)))
    lite.run("parse")
    lite.write("log", jobs(range(6)))
    assert "without 4 jobs" in lite.run("parse").stderr
    assert (lite.totals()["jobs"], states(lite, 3)) == (10, ["differs"])
    assert lite.json("parse", "--replace")["withdrawn"] == 4
    assert (lite.totals()["jobs"], states(lite)) == (6, ["agrees"])


def test_a_log_of_format_0001_gets_its_checksums_as_it_grows(lite):
    lite.write("log", jobs(range(60)))
    lite.run("parse")
    lite.sql("UPDATE logs SET sums = ''")
    lite.write("log", jobs([60]), append=True)
    assert lite.json("parse")["read"] == 1
    lite.write("log", jobs(range(61)).replace(jobs([3]), jobs([3], cpu=10)))
    assert lite.json("parse")["withdrawn"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["log", "mended"])
@pytest.mark.parametrize("cron_first", [False, True])
def test_replace_withdraws_jobs_whose_times_were_wrong(site, name, cron_first):
    site.publish()
    site.write("lines", blah(3))
    site.write("log", jobs(range(40), shift=7200))
    site.run("parse")
    site.sql("DELETE FROM submissions")
    path = site.write(name, jobs(range(40)))
    if cron_first:
        assert ("count twice" in site.run("parse").stderr) == (name == "log")
    assert site.json("parse", "--replace", path)["withdrawn"] == 40
    assert site.by("vo") == {"aurora": 39, "borealis": 1}
    assert min(map(time_of, site.json("jobs"))) == MARCH


def test_replace_withdraws_a_job_that_was_dropped_as_the_times_were_put_right(lite):
    lite.write("log", jobs(range(10), shift=7200))
    lite.run("parse")
    lite.write("log", jobs([0, 1, 2, 3, 4, 5, 6, 7, 9]))
    assert lite.json("parse", "--replace")["withdrawn"] == 10


def test_replace_takes_every_field_from_another_file(lite):
    lite.write("log", jobs(range(5), group="wrong"))
    lite.run("parse")
    lite.run("parse", "--replace", lite.write("mended", jobs(range(5), host="wn2", cores=4)))
    assert lite.by("vo", "core_s") == {"aurora": 2000}


def test_replace_follows_a_file_whose_first_record_changed(lite):
    lite.write("log", jobs(range(10)))
    lite.run("parse")
    lite.write("log", pbs(99) + jobs([1, 2, 3, 5, 6, 7, 8, 9]))
    lite.run("parse", "--replace")
    assert sorted(lite.jobs()) == [f"{n}.srv" for n in (1, 2, 3, 5, 6, 7, 8, 9, 99)]


@pytest.mark.slow
@pytest.mark.parametrize("gone", [0, 4, 9])
@pytest.mark.parametrize("shift", [0, 7200])
def test_replace_withdraws_a_job_that_left_the_file_some_versions_ago(lite, gone, shift):
    first, *rest = (n for n in range(10) if n != gone)
    texts = [jobs(range(10)), jobs([first, *rest])]
    if gone:
        texts.append(jobs([first], shift=shift, wall=107) + jobs(rest, shift=shift))
    for text in texts:
        lite.write("log", text)
        lite.run("parse", status=None)
    lite.run("parse", "--replace")
    assert list(lite.jobs()) == [f"{n}.srv" for n in (first, *rest)]


@pytest.mark.slow
@pytest.mark.parametrize("next_file", [range(20, 30), range(3, 25)])
def test_replace_keeps_what_was_rotated_or_has_left_a_rolling_export(lite, next_file):
    lite.write("log", jobs(range(20)))
    lite.run("parse")
    lite.write("log", jobs(next_file) + pbs(19, end=MARCH + 5000))  # a rerun
    lite.run("parse")
    assert lite.json("parse", "--replace")["withdrawn"] == 0
    assert lite.totals()["jobs"] == next_file.stop + 1
    assert lite.json("verify")[0]["log_gone"] == next_file.start


@pytest.mark.slow
@pytest.mark.parametrize("compress", PACKERS)
def test_nothing_is_believed_of_an_archive_that_fails_its_checksum(lite, compress):
    good = compress(jobs(range(100)).encode())
    place = {gzip.compress: -6, bz2.compress: 11, lzma.compress: -30}[compress]
    lite.write("log", good[:place] + bytes([good[place] ^ 1]) + good[place + 1 :])
    assert "none of it was read" in lite.run("parse", status=3).stderr
    assert lite.totals()["jobs"] == 0
    lite.write("log", good)
    assert lite.json("parse")["stored"] == 100


def test_the_sound_members_of_an_archive_are_read(lite):
    one, two = (gzip.compress(jobs(some).encode()) for some in (range(3), range(3, 9)))
    lite.write("log", one + two[:-8] + bytes(4) + two[-4:])
    assert lite.json("parse", status=3)["stored"] == 3
    lite.write("log", one + two + bytes(512))
    assert lite.json("parse")["stored"] == 6


@pytest.mark.slow
@pytest.mark.parametrize("compress", [bz2.compress, lzma.compress])
@pytest.mark.parametrize("filling", [b"\0", b"\n"])
def test_an_archive_that_expands_without_end_is_refused(lite, monkeypatch, compress, filling):
    monkeypatch.setattr("apel.sources.compression.FREE_BYTES", 2**20)
    lite.write("a", compress(filling * 2**21) * 50)
    lite.write("b", pbs(1))
    assert "expands over 1,000 times" in lite.run("parse", status=3).stderr
    assert lite.totals()["jobs"] == 1


@pytest.mark.slow
def test_a_file_of_junk_is_given_up_until_its_rejects_are_dealt_with(lite, monkeypatch):
    monkeypatch.setattr("apel.ingest.commit.MOST_REJECTS", 1500)
    lite.write("a", pbs(1) + "junk\n" * 3200 + pbs(2))
    lite.write("b", pbs(3))
    for _ in range(2):
        assert "not read past line" in lite.run("parse", status=3).stderr
    assert len(lite.json("rejects")) < 2500
    assert sorted(lite.jobs()) == ["1.srv", "3.srv"]
    lite.run("rejects", "--discard")
    assert lite.json("parse", status=3)["stored"] == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("numbers", "read"),
    [(lambda n: [0, n], 80), (lambda n: range(41), 41), (lambda n: range(n + 1), 41)],
    ids=["others", "copies", "snapshots"],
)
def test_many_files_with_one_first_record_are_each_opened_a_few_times(
    lite, monkeypatch, numbers, read
):
    opened, real = [], reading.Log
    monkeypatch.setattr(reading, "Log", lambda *given: opened.append(1) or real(*given))
    for number in range(1, 41):
        lite.write(f"{number:02}", jobs(numbers(number)))
    result = lite.json("parse")
    assert (result["stored"], result["read"]) == (41, read)
    assert len(opened) <= 3 * 40


@pytest.mark.slow
def test_the_deep_check_names_each_job_and_changes_nothing(site):
    site.publish()
    site.write("log", jobs(range(6)) + pbs(7, end=APRIL))
    site.run("parse")
    site.write("log", pbs(8, end=APRIL + 5), append=True)
    assert [(row["state"], row["unread"]) for row in site.json("verify")] == [
        ("agrees", 0),
        ("agrees", 1),
    ]
    site.sql("DELETE FROM events WHERE job = '1.srv'")
    site.sql("UPDATE events SET cpu_ms = 5 WHERE job = '2.srv'")
    site.sql("UPDATE events SET job = 'x' WHERE job = '3.srv'")
    before = site.sql("SELECT * FROM events"), site.sql("SELECT * FROM logs")
    assert states(site, 3) == ["differs", "agrees"]
    found = site.json("verify", "--jobs", status=3)
    assert [(job["job"], job["fault"], job["fields"], job["line"]) for job in found] == [
        ("1.srv", "missing", None, 2),
        ("2.srv", "different", "cpu_ms", 3),
        ("3.srv", "missing", None, 4),
        ("x", "extra", None, 4),
    ]
    assert (site.sql("SELECT * FROM events"), site.sql("SELECT * FROM logs")) == before
    site.run("parse", "--replace")
    assert states(site) == ["agrees", "agrees"]


@pytest.mark.slow
def test_a_record_that_comes_after_its_month_is_sealed_is_not_lost_in_silence(lite):
    lite.write("log", pbs(1) + pbs(2, end=int(time.time()) - 60))
    lite.run("run")
    lite.run("prune", "--before", "2026-04", "--yes")
    assert "came after" not in lite.run("parse", "--replace").stderr
    assert states(lite) == ["sealed", "agrees"]
    lite.write("log", pbs(3), append=True)
    assert "1 record of 2026-03 came after the month was sealed" in lite.run("run").stderr
    assert states(lite, 3) == ["differs", "agrees"]
    with lite.connection() as conn:
        assert dict(audit.warnings(conn))["sealed_records"].startswith("1 record of 2026-03 came")
        assert [(each.reason, each.line) for each in skips.of_job(conn, "3")] == [("sealed", 3)]
    lite.run("sources", "--dismiss-sealed")
    with lite.connection() as conn:
        assert list(audit.warnings(conn)) == []


def test_unread_input_is_named(lite):
    source = Source(name="batch", paths=(str(lite.logs),))
    lite.write("a", pbs(1))
    grown = lite.write("b", pbs(2))
    lite.run("parse")
    lite.write("b", pbs(3), append=True)
    with lite.connection() as conn:
        assert unread(conn, [source]) == [str(grown)]
