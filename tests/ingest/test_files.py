"""Finding files, and reading them as they grow, rotate and break."""

import bz2
import gzip
import lzma
import os
import tempfile
from pathlib import Path

import pytest

from apel.sources import files, log
from tests.paths import RECORDED
from tests.records import ad, gridengine, pbs


def jobs(*numbers):
    return "".join(map(pbs, numbers))


def outcomes(result):
    return tuple(result[name] for name in ("stored", "duplicate", "skipped", "rejected"))


@pytest.fixture
def site(lite):
    lite.publish()
    return lite


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_an_archive_is_known_by_its_content(site, compress):
    site.write("no-suffix", compress(jobs(1, 2).encode()), aged=False)
    assert outcomes(site.json("parse")) == (2, 0, 0, 0)


def test_folders_globs_and_files_are_each_read_once(site):
    first = site.write("2026/03/a.log", jobs(1))
    site.write("2026/04/b.log", jobs(2))
    site.write("2026/.a.log.swp", "an editor's copy\n")
    result = site.json("parse", site.logs / "2026", site.logs / "*/*/*.log", first)
    assert outcomes(result) == (2, 0, 0, 0)


def test_standard_input_is_known_again(site):
    arguments = "parse", "-", "--format", "json"
    assert '"stored": 2' in site.run(*arguments, input=gzip.compress(jobs(1, 2).encode())).stdout
    assert '"read": 1' in site.run(*arguments, input=jobs(1, 2, 3).rstrip()).stdout
    assert site.totals()["jobs"] == 3


def test_only_what_is_new_is_read(site):
    site.write("log", jobs(1, 2), aged=False)
    site.run("parse")
    assert site.json("parse")["read"] == 0
    site.write("log", jobs(3), append=True, aged=False)
    assert outcomes(site.json("parse")) == (1, 0, 0, 0)


def test_a_half_written_record_waits(site):
    line = pbs(2, wall=3600)
    site.write("log", jobs(1) + line[:-3], aged=False)
    assert "waits" in site.run("parse").stderr
    assert list(site.jobs()) == ["1.srv"]
    site.write("log", line[-3:], append=True, aged=False)
    site.run("parse")
    assert site.jobs()["2.srv"]["wall_s"] == 3600


def test_a_last_line_with_no_ending_is_read_in_the_end(site):
    site.write("log", jobs(1, 2).rstrip(), aged=False)
    assert site.json("parse")["stored"] == 1
    site.write("log", "", append=True)
    assert site.json("parse")["stored"] == 1
    (site.logs / "log").rename(site.logs / "log.1")
    assert site.json("parse")["read"] == 0


def test_finished_reads_it_at_once(site):
    site.write("log", jobs(1).rstrip(), aged=False)
    assert site.json("parse", "--finished")["stored"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("before", ["", jobs(1)])
@pytest.mark.parametrize("cut", [3, 100])
def test_a_writer_that_stalled_in_a_record_is_corrected(site, before, cut):
    line = pbs(2, wall=3600)
    site.write("log", before + line[:-cut])
    site.run("parse", "--type", "pbs", status=None)
    site.write("log", line[-cut:] + jobs(3), append=True)
    assert site.json("parse", "--type", "pbs")["conflicts"] == 0
    assert site.jobs()["2.srv"]["wall_s"] == 3600
    assert site.totals()["jobs"] == 2 + bool(before)
    assert site.json("rejects") == []


def test_rotation_by_renaming_and_later_compression(site):
    site.write("log", jobs(1, 2))
    site.run("parse")
    site.write("log.1.gz", gzip.compress(jobs(1, 2, 3).encode()))
    site.write("log", jobs(4))
    assert outcomes(site.json("parse")) == (2, 0, 0, 0)


@pytest.mark.slow
@pytest.mark.parametrize("hole", [0, 5000, 3_000_000])
def test_copytruncate(site, hole):
    site.write("log", jobs(1, 2))
    site.run("parse")
    site.write("log.1", jobs(1, 2, 3))
    site.write("log", b"\0" * hole + jobs(4, 5, 6).encode())
    assert outcomes(site.json("parse")) == (4, 0, 0, 0)
    site.write("log", jobs(7), append=True)
    assert outcomes(site.json("parse")) == (1, 0, 0, 0)


def test_files_that_begin_with_the_same_comment_or_record_are_told_apart(site):
    site.write("a", "# Version: 8.1.9\n" + gridengine(1) + gridengine(2))
    site.write("b", "# Version: 8.1.9\n" + gridengine(3))
    site.write("c", "# Version: 8.1.9\n" + gridengine(1) + gridengine(4))
    assert outcomes(site.json("parse")) == (4, 1, 0, 0)
    site.write("a", gridengine(5), append=True)
    site.write("c", gridengine(6), append=True)
    assert outcomes(site.json("parse")) == (2, 0, 0, 0)


def test_a_copy_read_in_the_same_run_is_not_read_twice(site):
    site.write("a", jobs(1, 2))
    site.write("b", jobs(1, 2))
    assert outcomes(site.json("parse")) == (2, 0, 0, 0)


@pytest.mark.slow
@pytest.mark.parametrize("compress", [gzip.compress, lzma.compress])
def test_a_truncated_archive_gives_its_whole_records_and_later_the_rest(site, compress):
    whole = compress("".join(pbs(n, wall=1000 + n) for n in range(3000)).encode())
    site.write("a", whole[: len(whole) // 2])
    site.write("b", jobs(9000))
    assert "cut short" in site.run("parse", status=3).stderr
    found = site.jobs()
    assert 1 < len(found) < 3001
    assert all(
        job["wall_s"] == 1000 + int(name[:-4]) for name, job in found.items() if name != "9000.srv"
    )
    site.write("a", whole)
    assert outcomes(site.json("parse")) == (3001 - len(found), 0, 0, 0)


def test_an_unreadable_file_stops_no_other(site):
    os.symlink("nowhere", site.logs / "a")
    site.write("b", jobs(1))
    assert "cannot be read" in site.run("parse", status=1).stderr
    assert site.totals()["jobs"] == 1


def test_a_missing_folder_is_an_error_and_an_empty_one_is_not(site):
    site.configure("[source:a]\npath = logs/*.log")
    assert site.run("run").output == ""
    site.configure("[source:a]\npath = gone/*.log")
    assert "gone" in site.run("run", status=1).stderr


def test_crlf_a_byte_order_mark_and_blank_lines_change_nothing(site):
    site.write("log", "\ufeff\r\n" + (jobs(1) + "\n" + jobs(2)).replace("\n", "\r\n"))
    assert outcomes(site.json("parse")) == (2, 0, 0, 0)
    assert site.totals()["wall_s"] == 200


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (jobs(1).encode("utf-16"), "UTF-16"),
        (jobs(1, 2).replace("\n", "\r"), "CR alone"),
        (b"PK\3\4....", "zip"),
        (b"some notes\n", "no log that apel recognises"),
        ((RECORDED / "gridengine/reporting").read_bytes(), "read `accounting`"),
    ],
)
def test_what_is_no_log_is_named(site, content, cause):
    site.write("a", content)
    site.write("b", jobs(1))
    assert cause in site.run("parse", status=2).stderr
    assert site.totals()["jobs"] == 1


def test_a_wrong_type_says_so_and_mending_it_reads_the_file(site):
    site.write("log", jobs(1))
    site.publish(source="type = slurm")
    assert "this is a pbs log" in site.run("parse", status=2).stderr
    site.publish(source="type = pbs")
    assert site.json("parse")["stored"] == 1


def test_a_log_is_refused_under_a_second_cluster(site):
    path = site.write("log", jobs(1, 2))
    site.run("parse", path)
    site.publish(source="cluster = batch")
    assert "apel rename-cluster pbs batch" in site.run("parse", status=2).stderr
    site.run("rename-cluster", "pbs", "batch")
    assert site.json("parse")["read"] == 0
    assert site.by("cluster") == {"batch": 2}


def test_two_servers_may_begin_with_the_same_licence_line(site):
    licence = "03/10/2026 00:00:00;L;license;floating license hour:0\n"
    for number, cluster in enumerate("ab"):
        site.run("parse", site.write(cluster, licence + jobs(number)), "--cluster", cluster)
    assert site.by("cluster") == {"a": 1, "b": 1}


def test_a_file_of_a_source_is_read_with_its_settings(site):
    site.publish(source="cluster = batch")
    site.run("parse", site.write("log", jobs(1)))
    assert site.by("cluster") == {"batch": 1}


def test_a_cluster_keeps_its_site(site):
    site.run("parse", site.write("a", jobs(1)), "--site", "ONE")
    result = site.run("parse", site.write("b", jobs(2)), "--site", "TWO", status=2)
    assert "--cluster" in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("record", [pbs, ad])
@pytest.mark.parametrize("first", [True, False])
def test_an_oversized_record_is_rejected_and_reading_goes_on(site, record, first):
    huge = record(2).replace("ann", "x" * (log.MAX_RECORD_BYTES + 9_000_000))
    site.write("log", (huge + record(1) if first else record(1) + huge) + record(3))
    assert outcomes(site.json("parse", status=3)) == (2, 0, 0, 1)
    assert "over 16 MiB" in site.json("rejects")[0]["reason"]
    site.write("log", record(4), append=True)
    assert outcomes(site.json("parse")) == (1, 0, 0, 0)


@pytest.mark.slow
def test_a_record_of_nine_megabytes_is_read(site):
    site.write("log", ad(1, Environment="x" * 9_000_000) + ad(2))
    assert outcomes(site.json("parse")) == (2, 0, 0, 0)


@pytest.mark.slow
def test_per_job_files_are_whole_at_once(site):
    for number in range(600):
        site.write(f"history.{number}.0", ad(number).removesuffix("*** end\n"), aged=False)
    assert outcomes(site.json("parse")) == (600, 0, 0, 0)
    assert site.json("parse")["read"] == 0


def test_files_with_one_title_are_known_by_what_follows_it(site):
    for number in range(3):
        site.write(str(number), "Accounting export\n" + jobs(number))
    assert outcomes(site.json("parse", status=3)) == (3, 0, 0, 3)
    assert site.sql("SELECT count(DISTINCT fingerprint) FROM logs") == [(3,)]


def test_many_short_lines_are_read_in_pieces_of_bounded_length(site):
    site.write("log", jobs(1) + "\n" * (3 * log.PIECE_LINES) + jobs(2))
    site.run("parse")
    assert site.sql("SELECT first_line FROM spans") == [(1,), (3 * log.PIECE_LINES + 2,)]


SACCT = [
    ["JobID", "User", "Start", "End", "TotalCPU", "AllocTRES", "MaxRSS"],
    ["7", "ann", "1773144000", "1773144100", "01:30", "cpu=4,node=1", ""],
    ["7.batch", "", "1773144000", "1773144100", "01:30", "cpu=4,node=1", "2M"],
]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("above", "separator", "cell"),
    [
        ("", "|", '"{}"'),
        ("", " | ", "{}"),
        ("sep=,\n", ",", '"{}"'),
        ("Jobs of March, at 12:00;;;;;;\n;;;;;;\n", ";", "{}"),
    ],
)
def test_an_sacct_table_saved_by_a_spreadsheet_gives_the_same_job(site, above, separator, cell):
    rows = (separator.join(map(cell.format, row)) + "\n" for row in [*SACCT, [""] * 7])
    site.write("export.csv", above + "".join(rows))
    assert outcomes(site.json("parse")) == (1, 0, 2, 0)
    job = site.jobs()["7"]
    assert [job[name] for name in ("user", "cpu_s", "cores", "rss_kib")] == ["ann", 90, 4, 2048]


def test_linked_folders_are_read_and_a_loop_of_them_ends(site, tmp_path):
    site.write("log", jobs(1))
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (elsewhere / "log").write_text(jobs(2))
    (elsewhere / "back").symlink_to(site.logs)
    (site.logs / "archive").symlink_to(elsewhere)
    assert outcomes(site.json("parse")) == (2, 0, 0, 0)


@pytest.mark.parametrize("pattern", ["*/log", "*/l*", "**/log"])
def test_a_closed_folder_that_a_glob_leads_to_is_reported(pattern):
    user, problems = os.geteuid(), []
    os.seteuid(user or 65534)  # no folder is closed to root
    try:
        with tempfile.TemporaryDirectory() as top:
            os.mkdir(f"{top}/closed", 0)
            os.mkdir(f"{top}/open")
            Path(top, "open/log").touch()
            found = files.find([f"{top}/{pattern}"], True, problems)
    finally:
        os.seteuid(user)
    assert [file.path for file in found] == [f"{top}/open/log"]
    assert list(map(str, problems)) == [f"{top}/closed/: cannot be read: Permission denied"]


def test_two_files_that_begin_like_one_unfinished_record_are_both_read(site):
    site.publish(source="type = pbs")
    site.write("a", jobs(1)[:14])
    site.run("parse", status=3)
    site.write("a", jobs(1))
    site.write("b", jobs(2))
    assert outcomes(site.json("parse")) == (2, 0, 0, 0)
    assert site.json("rejects") == []
