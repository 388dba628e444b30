"""Each shape in which Slurm gives its jobs, and what a user's text or damage can do to it."""

import gzip
import json
import random
from collections import Counter
from datetime import UTC
from zoneinfo import ZoneInfo

import pytest

from apel.model.errors import ConfigError
from apel.parsers.formats import slurm_table
from apel.parsers.formats.slurm import Slurm
from apel.parsers.formats.slurm_fixed import FixedWidth
from apel.parsers.formats.slurm_jobcomp import JobCompletions
from apel.parsers.formats.slurm_json import SacctJson
from tests.parsers.reading import read
from tests.paths import RECORDED, ROOT

SAMPLES = ROOT / "tests/samples/slurm"
WIDE = RECORDED / "slurm/wide-epoch.txt"
RECORDED_JSON = gzip.decompress((SAMPLES / "recorded.json.gz").read_bytes())
JOBCOMP = (SAMPLES / "jobcomp.log").read_text().splitlines()[1]
FIXED = (SAMPLES / "fixed-width.txt").read_text()
START, END = "2026-03-10T00:00:00", "2026-03-10T01:00:00"
CELLS = {
    "JobID": "7", "JobName": "fit", "User": "ana", "Group": "astro", "Start": START, "End": END,
    "Elapsed": "01:00:00", "TotalCPU": "50:00.000", "NCPUS": "4", "WorkDir": "/w",
    "NodeList": "wn[01-02,05]", "AllocTRES": "cpu=4,mem=8G,node=3", "State": "CANCELLED by 5",
}  # fmt: skip
NO_CORES = ("JobID", "Start", "End", "AllocTRES")
APEL_ROW = f"{{}}|job|ana|astro|{START}|{END}|01:00:00|30:00.000|grid|1|1|wn01|||COMPLETED"
FORGED = f"x|eve|cms|{START}|2026-03-11T00:00:00|1-00:00:00|9-00:00:00|grid|64|1|wn9|||COMPLETED"


def export(*changes, names=tuple(CELLS), bar="|", end=""):
    rows = [[(CELLS | change)[name] for name in names] for change in changes]
    return "\n".join(bar.join(row) + end for row in [names, *rows])


def totals(events):
    return (
        len(events),
        sum(event.wall_ms for event in events) / 1000,
        sum(event.cpu_ms or 0 for event in events) / 1000,
        sum(event.wall_ms * event.cores for event in events) / 1000,
    )


def accounted(event):
    return event.job, event.identity.user, event.identity.group, event.wall_ms, event.cpu_ms


@pytest.mark.parametrize("piece", [None, 64])
@pytest.mark.parametrize(
    ("name", "kind", "expected"),
    [
        ("no-cpu-column.sacct", Slurm, (3, 99_000, 0, 230_400)),
        ("empty-cpu.sacct", Slurm, (4, 7200, 9600, 21_600)),
        ("cpu-in-tres.sacct", Slurm, (4, 6300, 26_370.25, 29_700)),
        ("impossible-cpu.sacct", Slurm, (3, 6000, 10_400, 10_200)),
        ("p-line-break.sacct", Slurm, (3, 6000, 10_700, 12_000)),
        ("long-delimiter.sacct", Slurm, (3, 6000, 10_700, 12_000)),
        ("pipes-in-two-columns.sacct", Slurm, (4, 6900, 11_500, 12_900)),
        ("xdmod-columns.sacct", Slurm, (3, 99_000, 0, 230_400)),
        ("fixed-width.txt", FixedWidth, (3, 6000, 10_700, 12_000)),
        ("jobcomp.log", JobCompletions, (3, 6000, 0, 43_800)),
        ("sacct.json", SacctJson, (3, 5700, 15_501.5, 17_100)),
    ],
)
def test_totals_of_each_sample(name, kind, expected, piece):
    data = (SAMPLES / name).read_bytes()
    for saved in (data, b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n") + b"\r\n"):
        reading = read(saved, kind, piece=piece, timezone=UTC)
        assert (totals(reading.kept), reading.rejected) == (expected, [])


def test_the_recorded_jobs_have_their_waits_and_outcomes():
    events = [event for event in read(WIDE).kept if not event.part]
    assert sum(event.started - event.submitted for event in events if event.submitted) == 45
    assert Counter(event.outcome for event in events) == {
        "completed": 19, "failed": 3, "cancelled": 1, "timeout": 1, "node_failure": 1,
        "preempted": 1, "requeued": 1,
    }  # fmt: skip
    endings = {event.job: (event.exit_code, event.signal) for event in events}
    assert [endings[job] for job in ("2", "10", "14", "1", "27")] == [
        (0, None), (3, None), (None, 9), (None, 15), (None, None),
    ]  # fmt: skip


@pytest.mark.parametrize(
    "layout",
    [
        lambda document: RECORDED_JSON,
        lambda document: json.dumps(document, separators=(",", ":"), sort_keys=True).encode(),
        lambda document: "".join(json.dumps(job) + "\n" for job in document["jobs"]).encode(),
    ],
    ids=["as printed", "one line", "a job a line"],
)
def test_json_gives_what_the_text_export_gives(layout):
    def books(events):
        return sorted(
            (*event[:5], *event.identity[:4], *event[7:11], event.submitted, event.outcome)
            for event in events
        )

    reading = read(layout(json.loads(RECORDED_JSON)), SacctJson, piece=200_000)
    assert (books(reading.kept), reading.rejected) == (books(read(WIDE).kept), [])


def test_a_damaged_job_in_json_costs_only_itself():
    text = (SAMPLES / "sacct.json").read_text()
    for damaged in (text.replace('"fit"', '"fi', 1), text.replace(": 3600", ': "x"', 1)):
        reading = read(damaged, SacctJson)
        assert (len(reading.kept), len(reading.rejected)) == (2, 1)
    cut = read(text[: text.index('"job_id": 7202') - 50], SacctJson)
    assert (len(cut.kept), len(cut.rejected)) == (1, 1)


def test_a_requeued_run_in_later_json_is_pending_with_a_flag():
    document = json.loads((SAMPLES / "sacct.json").read_text())
    document["jobs"][0]["state"]["current"] = ["PENDING", "REQUEUED"]
    assert read(json.dumps(document), SacctJson).kept[0].outcome == "requeued"


def test_jobcomp_has_the_recorded_runs_under_their_ids():
    def runs(events):
        return {(e.job, e.ended, e.identity.user, e.cores, e.outcome) for e in events if not e.part}

    reading = read(SAMPLES / "recorded-jobcomp.log", JobCompletions, timezone=UTC, job_names=True)
    assert (runs(reading.kept), reading.rejected) == (runs(read(WIDE).kept), [])
    assert reading.by_job["19"].name == "two\nlines"


def test_old_jobcomp_ends_with_the_folder():
    assert read(JOBCOMP.partition(" Reserv")[0], JobCompletions).only.job == "7101"


@pytest.mark.parametrize(
    "name", ["a GroupId=cms(1) ProcCnt=64 Account=b", "a\n\n# b", "a ReservationName= ArrayJobId=1"]
)
@pytest.mark.parametrize("key", ["Name=fit", "WorkDir=/data/aur001"])
def test_text_in_jobcomp_stays_text(key, name):
    hostile = JOBCOMP.replace(key, key + name)
    assert read(hostile, JobCompletions).only == read(JOBCOMP, JobCompletions).only


@pytest.mark.parametrize(
    "text",
    [
        JOBCOMP.replace("Name=fit", "Name=" + JOBCOMP.partition("Name=")[2].replace("4", "9")),
        JOBCOMP.replace("Name=fit", "Name=a\nJobId=9 UserId=eve(1) GroupId=cms(1) Name=b"),
        *(JOBCOMP[:size] + JOBCOMP for size in (20, 58, 150, 300)),
        JOBCOMP[:300],
    ],
)
def test_a_forged_cut_or_glued_record_of_jobcomp_is_rejected(text):
    reading = read(text, JobCompletions)
    assert (reading.kept, len(reading.rejected)) == ([], 1)


def test_facts():
    facts = {
        "QOS": "high", "Submit": "2026-03-09T23:00:00", "Eligible": "2026-03-09T23:30:00",
        "Timelimit": "1-00:00:00", "ReqMem": "500Mc", "ConsumedEnergy": "1.50K",
        "ExitCode": "0:125", "State": "OUT_OF_MEMORY",
        "AllocTRES": "cpu=4,gres/gpu:a100=2,gres/gpu=2,gres/gpumem=9G",
    }  # fmt: skip
    event = read(export(facts, names=[*CELLS | facts]), timezone=UTC).only
    assert (event.started - event.submitted, event.started - event.eligible) == (3600, 1800)
    assert (event.identity.qos, event.identity.gpu_model, event.gpus) == ("high", "a100", 2)
    assert (event.requested_wall_s, event.requested_kib, event.energy_j) == (
        86_400,
        2_048_000,
        1500,
    )
    assert (event.outcome, event.exit_code, event.signal) == ("out_of_memory", None, None)
    assert event.name == ""


def test_a_fact_that_cannot_be_read_is_missing():
    facts = {"Submit": "Mon", "Timelimit": "Partition_Limit", "ReqMem": "0?", "ExitCode": "?"}
    facts |= {"ConsumedEnergyRaw": "18446744073709551614", "AllocTRES": "cpu=4"}
    event = read(export(facts, names=[*CELLS | facts])).only
    assert (event.submitted, event.requested_wall_s, event.requested_kib) == (None,) * 3
    assert (event.exit_code, event.energy_j) == (None, None)


def test_a_blank_cpu_time_is_not_taken_from_the_allocation():
    blank = {"TotalCPU": "", "CPUTimeRAW": "14400"}
    assert read(export(blank, names=[*CELLS | blank])).only.cpu_ms is None


def test_an_export_without_steps_has_no_cpu_time():
    reading = read(export({"TotalCPU": "00:00:00"}))
    assert reading.only.cpu_ms is None
    assert "leave -X out" in str(reading.warnings)


def test_cpu_time_is_partial_while_a_step_runs():
    events = read(SAMPLES / "late-record.sacct").kept
    assert [(event.cpu_ms, event.partial) for event in events if event.job == "6402"] == [
        (0, True),
        (13_800_000, False),
    ]


def test_xdmod_is_in_utc_unless_a_zone_is_given():
    path = SAMPLES / "xdmod-columns.sacct"
    assert read(path).kept[0].started == 1773100800
    assert read(path, timezone=ZoneInfo("Europe/Berlin")).kept[0].started == 1773097200
    without_qos = path.read_text().replace("|normal|", "|")
    assert list(map(accounted, read(without_qos).kept)) == list(map(accounted, read(path).kept))


@pytest.mark.parametrize("end", [False, True])
@pytest.mark.parametrize("bar", ["^|^", ";|;", "@", "::", ",", ";", " ", "\t", "¦", "SEP", " | "])
def test_any_delimiter(bar, end):
    text = export({"JobName": f"a{bar}b|c"}, bar=bar, end=bar * end)
    assert read(text, timezone=UTC).only == read(export({}), timezone=UTC).only


@pytest.mark.parametrize("end", ["", "|"])
@pytest.mark.parametrize("first", ["JobID", "JobName", "User", "NodeList"])
@pytest.mark.parametrize(
    "text", ["a|b||c", "a\nb", "a\n\n# b\n#c", "a|b\nc|d\n", "a|b\nc", "2\n3", "|"]
)
def test_free_text_in_several_columns(text, first, end):
    at = [*CELLS].index(first)
    names = [*CELLS][at:] + [*CELLS][:at]
    changes = [{"JobID": "6"}, {"JobName": text, "WorkDir": f"/{text}"}, {"JobID": "8"}]
    plain = read(export({"JobID": "6"}, {}, {"JobID": "8"}))
    for piece in (None, 40):
        reading = read(export(*changes, names=names, end=end), piece=piece)
        assert (reading.kept, reading.rejected) == (plain.kept, [])


def test_a_name_is_kept_whole_if_it_is_asked_for():
    assert read(export({"JobName": "a|b\nc"}), job_names=True).only.name == "a|b\nc"


def test_two_placings_that_differ_are_rejected():
    names = ["JobID", "JobName", "User", "Comment", "Start", "End", "NCPUS"]
    reading = read(export({"Comment": "eve|b"}, names=names))
    assert reading.rejected == ["a separator in a name or comment hides which column is which"]


@pytest.mark.parametrize("name", [FORGED, f"{FORGED}\nrest", "a\nJobID|Group|Start|End|NCPUS\nb"])
def test_a_name_cannot_set_the_group_or_the_usage(name):
    rows = [APEL_ROW.format(1), APEL_ROW.format(2).replace("job", name), APEL_ROW.format(3)]
    reading = read("\n".join(rows), piece=50)
    assert {accounted(event)[1:] for event in reading.kept} == {
        ("ana", "astro", 3_600_000, 1_800_000)
    }
    assert len(reading.kept) + len(reading.rejected) == 3


@pytest.mark.parametrize("steps", [False, True])
def test_a_row_cut_anywhere_and_glued_to_the_next_is_rejected(steps):
    cut, after = APEL_ROW.format(412_002), APEL_ROW.format(412_003)
    after += "\n" + APEL_ROW.format("412003.batch") if steps else ""
    # Within the id, only the steps show it.
    for size in range(1 if steps else 7, len(cut) + 1):
        reading = read(f"{APEL_ROW.format(412_001)}\n{cut[:size]}{after}")
        assert ([*reading.by_job], len(reading.rejected)) == (["412001"], 1), size


def test_a_row_split_outside_its_name_is_rejected():
    row = APEL_ROW.format(2)
    for size in range(row.index("ana") + 1, row.index("COMPLETED")):
        reading = read(f"{APEL_ROW.format(1)}\n{row[:size]}\n{row[size:]}\n{APEL_ROW.format(3)}")
        assert ([*reading.by_job], bool(reading.rejected)) == (["1", "3"], True), size


def test_plain_rows_are_read_as_the_careful_way_reads_them(monkeypatch):
    def outcomes():
        slurm_table.table.cache_clear()
        return [vars(read(text, Slurm, timezone=UTC, job_names=True)) for text in texts]

    chance = random.Random(16)
    sources = [WIDE, RECORDED / "slurm/apel-steps.txt", *sorted(SAMPLES.glob("*.sacct"))]
    texts = []
    for _ in range(150):
        head, *lines = chance.choice(sources).read_text(errors="replace").splitlines(True)
        text = "".join(lines[(start := chance.randrange(len(lines))) : start + 8])
        for _ in range(chance.randint(1, 3)):
            at, junk = chance.randrange(len(text) + 1), chance.choice(["", *'|\n ."#_7'])
            text = text[:at] + junk + text[at + chance.choice([0, 0, 1, 9, 60]) :]
        texts.append(head + text)
    quick = outcomes()
    never = property(lambda table: False, lambda table, value: None)
    monkeypatch.setattr(slurm_table.Table, "is_plain", never, raising=False)
    assert outcomes() == quick
    assert sum(bool(each["rejected"]) for each in quick) > 50
    slurm_table.table.cache_clear()


def test_the_fixed_width_table_counts_bytes_and_line_breaks():
    awkward = FIXED.replace("       fit", "    f\nité").replace(" 204800K", " 2048000+"[1:])
    reading = read(awkward, FixedWidth)
    assert [*reading.by_job] == ["7001001", "7001002", "7001003"]
    assert [(event.rss_kib, event.outcome) for event in reading.kept] == [
        (None, "completed"), (1_228_800, "cancelled"), (None, "out_of_memory"),
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("whole", "cut"),
    [("7001003     ", "12345678_12+"), (" 18:20.000", "100-00:00+"), ("plot", "pl")],
)
def test_a_fixed_width_row_that_is_cut_or_shifted_is_rejected(whole, cut):
    reading = read(FIXED.replace(whole, cut), FixedWidth)
    assert len(reading.kept) == 2
    assert "export with -P" in reading.rejected[0]


@pytest.mark.parametrize(
    ("kind", "text", "named"),
    [
        (Slurm, "JobID|JobName|AllocCPUS|State\n1|a|1|FAILED", "no column for Start or End"),
        (Slurm, f"JobID|Start|End|State\n1|{START}|{END}|FAILED", "no column for NCPUS"),
        (Slurm, "12|a|main|astro|1|COMPLETED|0:0", "no header"),
        (
            Slurm,
            "12           a       main      astro          1  COMPLETED      0:0 ",
            "no header",
        ),
        (Slurm, f"User|Start|End|NCPUS\nana|{START}|{END}|4", "no JobID"),
        (Slurm, "     User    Elapsed  AllocCPUS \n--------- ---------- ---------- ", "no JobID"),
        (Slurm, "Cluster|Account|Login|Proper Name|Used|Energy", "sreport"),
        (Slurm, "JobId=12 JobName=a\n   UserId=ana(1) GroupId=astro(1)", "scontrol"),
        (Slurm, "  JOBID PARTITION     NAME     USER ST       TIME  NODES", "squeue"),
        (FixedWidth, "JobID     State\n----- ---------\n12    COMPLETED", "no column for Start"),
        (SacctJson, '{"jobs": [{"job_id": 12, "job_state": ["RUNNING"]}]}', "squeue"),
    ],
)
def test_a_refusal_names_the_shape_and_the_command_to_use(kind, text, named):
    assert kind.signature.search(text)
    with pytest.raises(ConfigError, match=f"{named}.*sacct -a -P -D"):
        kind.refuse(text + "\n")


def test_xdmod_is_recognised_whatever_the_state():
    row = (SAMPLES / "xdmod-columns.sacct").read_text().splitlines()[0]
    assert read(row.replace("COMPLETED", "NEW_STATE")).only.outcome == ""


def test_commas_in_a_list_of_unknown_form_are_rejected_with_advice():
    flags = {"Flags": "SchedMain,StartReceived"}
    reading = read(export(flags, flags, names=["Flags", *CELLS], bar=","))
    assert ["without --delimiter" in reason for reason in reading.rejected] == [True, True]


def test_row_numbers_from_pandas_are_passed_over():
    text = f",JobID,Start,End,NCPUS\n0,7,{START},{END},4\n1,8,{START},{END},2"
    assert {job: event.cores for job, event in read(text).by_job.items()} == {"7": 4, "8": 2}


def test_steps_that_are_sorted_away_from_their_jobs_draw_a_warning():
    jobs = [{"JobID": job} for job in ("7", "8", "9", "7.batch", "7.0", "8.batch")]
    reading = read(export(*jobs))
    assert (len(reading.kept), reading.skipped["job step"]) == (3, 3)
    assert [count for text, count in reading.warnings.items() if "do not sort" in text] == [2]
    assert not read(export(*sorted(jobs, key=str))).warnings


def test_an_export_whose_jobs_have_other_keys_draws_a_warning():
    assert "JobIDRaw" in str(read(export({}).replace("JobID", "JobIDRaw")).warnings)
    assert "lack seconds" in str(read(export({"Start": START[:-3], "End": END[:-3]})).warnings)


def test_a_time_with_a_zone_name_is_rejected_with_advice():
    assert "SLURM_TIME_FORMAT" in read(export({"End": f"{END} CET"})).rejected[0]


def test_blank_cores_are_right_only_for_a_job_that_never_ran():
    rows = export({"AllocTRES": "", "End": START}, {"AllocTRES": ""}, names=NO_CORES)
    reading = read(rows)
    assert reading.skipped["never started"] == 1
    assert reading.rejected == ["neither NCPUS nor AllocTRES gives the number of cores"]


def test_resources_that_are_cut_in_a_fixed_width_table_are_not_taken_for_whole():
    rows = [
        ("JobID", "Start", "End", "TotalCPU", "AllocTRES", "TRESUsageInTot"),
        ["-" * 19] * 6,
        ("7", START, END, "00:00:00", "cpu=64,gres/gp+", ""),
        ("7.batch", START, END, "00:00:00", "cpu=64,gres/gp+", "cpu=00:00:09,e+"),
        ("7.0", START, END, "00:00:00", "cpu=64,gres/gp+", "cpu=2-10:00:0+"),
    ]
    reading = read("\n".join(" ".join(cell.rjust(19) for cell in row) for row in rows))
    assert (reading.only.cores, reading.only.cpu_ms) == (64, None)
    assert sorted(text.split()[0] for text in reading.warnings) == ["AllocTRES", "TRESUsageInTot"]


@pytest.mark.parametrize("column", ["Start", "End"])
def test_a_completed_job_with_a_blank_time_is_rejected_and_not_skipped(column):
    reading = read(export({column: "", "State": "COMPLETED"}))
    assert reading.rejected == ["the job completed, but its start or end is blank"]


def test_json_is_recognised_below_a_title_but_not_in_a_name():
    text = (SAMPLES / "sacct.json").read_text()
    assert read(f"$ sacct --json --starttime=now-1day\n\n{text}").kept == read(text).kept != []
    assert read(export({"JobName": 'x\n{"allocation_nodes": 1'})).only.job == "7"
