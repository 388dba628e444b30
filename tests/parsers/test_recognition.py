"""Every format is known by its content, and reads the same however it arrives."""

from datetime import UTC

import pytest

from apel.model.errors import ConfigError
from apel.model.text import decode
from apel.parsers import registry
from benchmarks import logs
from tests.parsers.reading import line_of, read
from tests.parsers.samples import CONDOR, EACH, NAMES, SAMPLES
from tests.paths import RECORDED, WRITTEN

each_sample = pytest.mark.parametrize(("parser", "path"), EACH, ids=NAMES)


@pytest.mark.parametrize("parser", registry.BUILT_IN)
def test_every_built_in_parser_has_samples(parser):
    assert SAMPLES[parser]
    assert any(read(path).kept for path in SAMPLES[parser])
    assert registry.named(registry.format_name(parser)) is parser


@each_sample
def test_each_sample_is_recognised(parser, path):
    head = decode(path.read_bytes()[:65_536])
    assert registry.recognise(head, None) is registry.recognise(head, parser.type) is parser


# Nobody edits the rows that apel fetches from ARC, and JSON with a title is no JSON.
@pytest.mark.slow
@pytest.mark.parametrize(
    "path",
    [path for _, path in EACH if path.name not in ("rows.jsonl", "sacct.json")],
    ids=lambda path: path.name,
)
@pytest.mark.parametrize("title", [b"Jobs of March\n", b"\n\n# exported by hand\n \n"])
def test_lines_above_the_log_lose_no_job(path, title):
    reading, plain = read(title + path.read_bytes() + b"\n\n"), read(path)
    assert reading.kept == plain.kept
    assert len(reading.rejected) <= len(plain.rejected) + title.startswith(b"Jobs")


@pytest.mark.slow
@each_sample
@pytest.mark.parametrize("piece", [211, 4099])
def test_a_log_in_pieces_reads_as_a_whole(parser, path, piece):
    assert read(path, piece=piece) == read(path)


@pytest.mark.parametrize(
    ("path", "advice"),
    [
        (RECORDED / "gridengine/reporting", "reporting file.*read `accounting`"),
        ("=====\nqname        main.q   \nhostname     wn01  ", "qacct -j.*common/accounting"),
        (RECORDED / "gridengine/qacct-totals.txt", "totals of `qacct`.*common/accounting"),
        (CONDOR / "spool/epoch_history", "read `history`"),
        (
            '{\n "timestamp":1,\n "pbs_version":"23",\n "Jobs":{}\n}',
            "qstat.*server_priv/accounting",
        ),
        ("Job Id: 1.srv\n    Job_Name = fit", "qstat.*server_priv/accounting"),
        ("SQLite format 3\0\x10", "SQLite.*type = arc"),
        ("Job id    Name    User    Time Use S Queue", "qstat.*server_priv/accounting"),
        ("03/10/2026 00:10:00;0008;Server@a;Job;1.srv;Job Run", "daemon.*server_priv/accounting"),
        ("Job <501>, User <ana>, Project <default>", "bacct.*lsb.acct"),
        ("000 (001.000.000) 2026-03-10 00:00:00 Job submitted", "event log.*condor_history"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_files_that_would_count_wrongly_are_refused_with_the_file_to_read(path, advice):
    (kind,) = {found for found in ("gridengine", "htcondor") if found in str(path)} or {"pbs"}
    for declared in (None, kind):
        with pytest.raises(ConfigError, match=advice):
            read(path, declared)


@pytest.mark.parametrize(
    "header", ["", "transfer|user|s|files|bytes|from|to|retries|errors|streams\n"]
)
@pytest.mark.parametrize("name", ["copy-1", "a.b"])
def test_another_table_with_bars_is_no_htcondor_log(header, name):
    with pytest.raises(ConfigError):
        read(f"{header}{name}|user1|600|12|734003200|1773100800|1773101400|0|0|4")


def test_a_table_with_numbers_as_ids_is_told_by_its_header():
    line = "1234|user1|600|12|73|1773100800|1773101400|0|0|4"
    assert read(line).only.job == "1234"
    with pytest.raises(ConfigError, match="header"):
        read(f"transfer|user|s|files|bytes|from|to|retries|errors|streams\n{line}")


def test_a_wrong_or_unknown_type_says_so():
    with pytest.raises(ConfigError, match="the type is slurm, but this is a pbs log"):
        read(WRITTEN / "pbs-forms.log", "slurm")
    with pytest.raises(ConfigError, match="choose from gridengine, htcondor, pbs, slurm, lsf"):
        registry.of_type("sun")


def test_other_files_are_no_log():
    assert registry.recognise((WRITTEN / "msg-accented-name.msg").read_text(), None) is None


@pytest.mark.parametrize("name", ['GlobalJobId = "x"', "1773100800:acct:", "EpochWriteDate = 1"])
def test_a_job_name_cannot_pass_for_another_format(name):
    row = line_of(WRITTEN / "slurm-requeued.sacct")
    imitation = row.replace("fit", f"\n{name}\n")
    assert registry.recognise(f"{row}\n{imitation}\n", None).type == "slurm"


@pytest.mark.parametrize("kind", ["gridengine", "pbs", "htcondor", "slurm"])
def test_the_benchmarks_logs_give_their_totals(kind, tmp_path):
    totals = logs.write_log(kind, tmp_path / "log", 200)
    reading = read(tmp_path / "log", timezone=UTC)
    events = reading.kept
    assert (reading.rejected, reading.warnings) == ([], {})
    assert [event.ended for event in events] == sorted(event.ended for event in events)
    assert totals == (
        len(events),
        sum(event.wall_ms for event in events) / 1000,
        sum(event.cpu_ms for event in events) / 1000,
        sum(event.wall_ms * event.cores for event in events) / 1000,
    )


def test_the_benchmarks_blah_lines_match_its_pbs_jobs(tmp_path):
    for kind in ("pbs", "blah"):
        logs.write_log(kind, tmp_path / kind, 50, first_job=7)
    assert list(read(tmp_path / "blah").by_job) == list(read(tmp_path / "pbs").by_job)
