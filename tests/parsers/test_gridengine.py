"""Grid Engine's accounting lines, job by job."""

import pytest

from apel.model.events import Identity, Node
from tests.parsers.reading import line_of, read, rows, seconds, usage
from tests.parsers.samples import GE_JSON
from tests.paths import RECORDED, WRITTEN

LINE = line_of(WRITTEN / "ge-colon-in-name.acct")
UNIVA_TAIL = ":NONE:NONE:124411904:115065856:sub01:NONE:qsub -l h_rt=1:00:00 fit"


def with_fields(**values):
    positions = {"name": 4, "account": 6, "start": 9, "end": 10, "wall": 13, "cpu": 36}
    positions |= {"category": 39, "pe_task": 41}
    fields = LINE.split(":")
    for name, value in values.items():
        fields[positions[name]] = str(value)
    return ":".join(fields)


@pytest.mark.parametrize(
    "row", rows(RECORDED / "gridengine/expected-rows.csv"), ids=lambda row: row["line"]
)
def test_each_recorded_row(row):
    reading = read(line_of(RECORDED / "gridengine/accounting", int(row["line"]) - 1))
    if row["kind"] == "no-times":
        assert (reading.kept, reading.skipped) == ([], {"never started": 1})
        return
    event, is_task = reading.only, row["kind"] == "pe-task"
    assert event.job == row["job"] + ("" if row["task"] == "0" else "." + row["task"])
    assert event.part == (row["pe_taskid"] if is_task else "")
    assert (event.started, event.ended) == (int(row["start"]), int(row["end"]))
    assert event.wall_ms == (0 if is_task else int(row["wall_s"]) * 1000)
    assert event.cpu_ms == pytest.approx(float(row["cpu_s"]) * 1000, abs=0.5)
    assert (event.identity.user, event.identity.queue) == (row["owner"], "grid.q")
    assert event.cores == int(row["slots"])
    assert event.rss_kib == int(row["ru_maxrss_kib"])
    assert event.vmem_kib == int(row["maxvmem_bytes"]) // 1024


def test_seconds_and_milliseconds_in_one_file():
    jobs = read(WRITTEN / "ge-mixed-time-units.acct").by_job
    assert {job: (event.ended, *usage(event), event.vmem_kib) for job, event in jobs.items()} == {
        "101": (seconds("2026-03-10 01:00:00"), 3600, 3500, 1, 0, 524288),
        "102": (seconds("2026-03-10 03:00:00"), 7200, 28000, 4, 0, 524288),
    }
    assert jobs["101"].rss_kib == 204800


def test_colons_in_a_name_shift_nothing():
    jobs = read(WRITTEN / "ge-colon-in-name.acct").by_job
    assert {job: usage(event)[:2] for job, event in jobs.items()} == {
        "111": (600, 590),
        "112": (900, 850),
        "113": (300, 280),
    }


@pytest.mark.parametrize("colons", range(1, 14))
@pytest.mark.parametrize("piece", [":x", ":7", ":NONE"])
@pytest.mark.parametrize("field", ["name", "account", "category"])
def test_colons_give_the_right_job_or_none(field, piece, colons):
    right = read(LINE).only
    reading = read(with_fields(**{field: "a" + piece * colons}), "gridengine")
    assert not reading.skipped
    assert [event._replace(identity=right.identity) for event in reading.kept] in ([right], [])
    if piece == ":x" or field == "category":
        assert reading.kept


@pytest.mark.parametrize(
    "line", [LINE.removesuffix(":0:0"), LINE + UNIVA_TAIL, LINE + ":0" * 60, "   " + LINE]
)
def test_other_dialects_give_the_same_job(line):
    assert read(line).only == read(LINE).only


@pytest.mark.parametrize(
    ("end", "expected"),
    [
        (1773101400_499, 1773101400),
        (1773101400_500_000, 1773101401),
        (1773187199_900, 1773187199),  # not into the next day
    ],
)
def test_fractions_of_a_second(end, expected):
    assert read(with_fields(end=end)).only.ended == expected


def test_a_forced_unit_holds():
    assert "before 1990" in read(LINE, time_unit="ms").rejected[0]
    in_ms = with_fields(start=1773100800_000, end=1773101400_000)
    assert "future" in read(in_ms, time_unit="s").rejected[0]


@pytest.mark.parametrize(
    ("known_as", "factors"),
    [
        ("wn01.example.org", (2.5, 1.5)),
        ("WN01", (2.5, 1.5)),
        ("wn01.elsewhere.example.org", (1, 1)),
    ],
)
def test_multipliers_are_kept_beside_raw_times(known_as, factors):
    event = read(LINE, multipliers={known_as: (2.5, 1.5)}).only
    assert (event.node, event.wall_ms) == (Node("wn01.example.org", *factors), 600_000)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (LINE[:150], "43 fields"),
        (LINE + LINE, "run together"),
        (LINE[:100] + LINE, "run together"),
        (with_fields(end=1773100799), "before the start"),
        (with_fields(end=0), "before 1990"),
        (with_fields(wall=-1), "negative"),
        (with_fields(cpu="nan"), "NaN"),
    ],
)
def test_impossible_lines_are_rejected(line, reason):
    reading = read(line, "gridengine")
    assert not reading.kept
    assert reason in reading.rejected[0]


def test_json_lines_of_each_version():
    reading = read(GE_JSON)
    old, new, task = reading.kept
    assert (old.job, old.started, old.ended) == ("121", 1773100800, 1773101400)
    assert (usage(old), old.rss_kib, old.vmem_kib) == ((600, 2100.5, 4, 0), 204800, 524288)
    assert (new.job, new.part, usage(new)) == ("122.7", "", (300, 1001.5, 4, 0))
    assert new.identity == Identity("aur001", "aurora", "main.q", "sge", "survey")
    assert (task.part, usage(task)[:2], task.vmem_kib) == ("1.wn01", (0, 91.5), None)
    assert reading.skipped == {"never started": 1}
