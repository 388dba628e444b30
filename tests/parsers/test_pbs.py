"""PBS and Torque records, job by job."""

import pytest

from apel.model.events import REQUEUED
from tests.parsers.reading import read, usage
from tests.paths import WRITTEN


def record(items="", letter="E", used="resources_used.cput=10 resources_used.walltime=00:10:00"):
    times = "start=1773100800 end=1773101400"
    return f"03/10/2026 00:10:00;{letter};1.srv;user=ana group=astro {times} {used} {items}"


def by_number(name):
    return {
        (event.job.partition(".")[0] + event.part): event for event in read(WRITTEN / name).kept
    }


def test_each_duration_has_its_own_form():
    jobs = by_number("pbs-mixed-durations.log")
    assert {job: usage(event)[:2] for job, event in jobs.items()} == {
        **dict.fromkeys(("201", "202", "203"), (3600, 3000)),
        "204": (360000, 356400),
    }


def test_core_lists():
    jobs = by_number("pbs-core-lists.log")
    assert {job: (*usage(event), event.gpus) for job, event in jobs.items()} == {
        "211": (600, 1500, 3, 2, None),
        "212": (600, 2700, 5, 1, None),
        "213": (600, 9000, 16, 2, 2),
        "214[7]": (600, 540, 1, 1, None),
    }


def test_a_job_of_2858_chunks():
    event = read(WRITTEN / "pbs-many-vnodes.log").only
    assert (event.started, event.ended) == (1772359200, 1772362800)
    assert usage(event) == (3600, 9_774_360, 2858, 1)
    assert (event.rss_kib, event.vmem_kib) == (292_659_200, 585_318_400)


def test_forms():
    jobs = by_number("pbs-forms.log")
    assert {job: usage(event) for job, event in jobs.items()} == {
        "101": (108_000, 1_620_000, 16, 2),
        "102": (1000, 3600, 4, 1),
        "103" + REQUEUED: (600, 1800, 4, 1),
        "103": (1200, 4200, 4, 1),
        "104[1]": (100, 360, 4, 1),
        "104[2]": (100, 360, 4, 1),
        "105": (300, None, 4, 1),
        "106": (2000, 11_000, 6, 2),
    }
    assert (jobs["101"].gpus, jobs["101"].rss_kib) == (2, 3_145_728)
    assert (jobs["102"].identity.account, jobs["102"].rss_kib) == ("dark matter; run 2", 0)
    assert jobs["105"].rss_kib is None


def test_what_is_skipped_and_warned_of():
    reading = read(WRITTEN / "pbs-forms.log", charge_requeues=False)
    assert not reading.rejected
    assert (reading.skipped["array parent"], reading.skipped["requeued run"]) == (1, 1)
    assert [count for text, count in reading.warnings.items() if "resources_used" in text] == [1]
    never = record(used="Exit_status=-1").replace("start=1773100800", "start=0")
    assert read(never).skipped == {"never started": 1}
    assert "gave nodes back" in str(read(record(letter="u")).warnings)


@pytest.mark.parametrize(
    ("text", "ms"),
    [("19:23:4", 69_784_000), ("1:2:3", 3_723_000), ("0:00:01.5", 1500), ("12.25", 12_250)],
)
def test_durations(text, ms):
    assert read(record(f"resources_used.cput={text}")).only.cpu_ms == ms


@pytest.mark.parametrize(
    ("items", "kib"),
    [
        ("2048 run_count=1", 2),
        ("3GB", 3 << 20),
        ("1.5mb", 1536),
        ("12.5M", 12_800),
        ("1kw", 4),
        ("1kw exec_vnode=(a:ncpus=1)", 8),
    ],
)
def test_sizes(items, kib):
    assert read(record(f"resources_used.mem={items}")).only.rss_kib == kib


@pytest.mark.parametrize(
    ("items", "expected"),
    [
        ("exec_host=a/34", (1, 1, None)),
        ("exec_host=a/0+b/0+a/1 unique_node_count=3", (3, 2, None)),
        ("exec_host=a/0*0 exec_vnode=(a[0]:ngpus=2:ncpus=24+a[1]:ncpus=24)", (48, 1, 2)),
        ("exec_host=a/0-3 Resource_List.ncpus=1 exec_gpus=a-gpu/0+a-gpu/1", (4, 1, 2)),
        ("Resource_List.nodes=2:ppn=4:gpus=1 Resource_List.nodect=2", (8, 2, 2)),
        ("Resource_List.select=2:ncpus=4:ngpus=1+ncpus=1", (9, 0, 2)),
        ("Resource_List.procs=12", (12, 0, None)),
        ("exec_host=a/0 Resource_List.gpu=2", (1, 1, 2)),
        ("exec_host=a/0 Resource_List.gpus=2", (1, 1, 2)),
        ("exec_host=a/0 Resource_List.nGPUs=2", (1, 1, 2)),
        ("exec_vnode=(a:ncpus=2:GPU=1)", (2, 0, 1)),
        ("exec_host=a/0 Resource_List.ngpus=0", (1, 1, 0)),
        ("exec_host=a/0 Resource_List.gpu=2 Resource_List.ngpus=0", (1, 1, 2)),
        ("exec_host=a/0 Resource_List.ngpus=0 Resource_List.nodes=1:gpus=2", (1, 1, 2)),
        ("exec_host=a/0 Resource_List.neednodes=1:ppn=1:gpus=2", (1, 1, 2)),
        ("Resource_List.nodes=2:ppn=4:gpu=4", (8, 0, 8)),
        ("exec_vnode=(a:ncpus=2:gpu=1)+(b:ncpus=2:gpu=1)", (4, 0, 2)),
        ("exec_host=a/0+b/0 Resource_List.nodect=2:ppn=1:gpu=2", (2, 2, 4)),
        ("exec_host=a/0-7 Resource_List.mppwidth=1", (8, 1, None)),
        ("", (1, 0, None)),
    ],
)
def test_cores_nodes_and_gpus(items, expected):
    event = read(record(items)).only
    assert (event.cores, event.nodes, event.gpus) == expected


@pytest.mark.parametrize(
    ("items", "account"),
    [
        ("account=dark matter session=1", "dark matter"),
        ('account="x user=eve start=1"', "x user=eve start=1"),
        ('account="a"b" project=p', 'a"b'),
        ("""account=a resources_used.json='{"a": " user=eve"}'""", "a"),
        ("account=a jobname=it's xuser=eve", "a"),
    ],
)
def test_free_text_stays_in_its_item(items, account):
    event = read(record(items)).only
    assert (event.identity.user, event.identity.account) == ("ana", account)
    assert event.started == 1773100800


@pytest.mark.parametrize(
    "time", ["2026-03-10T00:10:00Z", "2026-03-10 00:10:00+01:00", "3/10/26 0:10:00.123456"]
)
def test_the_prefix_is_not_used(time):
    assert read(record().replace("03/10/2026 00:10:00", time)).only == read(record()).only


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (record() + record(), "run together"),
        (record() + record(letter="S"), "run together"),
        (record(letter="S") + record(), "run together"),
        (record()[:24] + record(), "run together"),
        (record().replace(" end=", " "), "end= is missing"),
        (record("resources_used.walltime=00:10"), "neither HH:MM:SS nor seconds"),
        (record("resources_used.cput=-1:00:00"), "neither HH:MM:SS nor seconds"),
        (record("resources_used.cput=-5"), "negative"),
        (record("resources_used.mem=20"), "cut short"),
        (record("resources_used.mem=lots"), "not a size"),
        (record(used="Resources_Used.cput=10"), "lower case"),
        (record('a="1" ' * 1001), "1,000 quoted values"),
        ("03/10/2026 00:10:00;End;1.srv;user=ana", "time;letter;id;message"),
        (record().replace(" start=", " etime=1start="), "has usage, but start= is missing"),
        (record().replace("start=1773100800", "start=0"), "has usage, but start= is missing"),
    ],
    ids=lambda value: value[-24:],
)
def test_damaged_records_are_rejected(line, reason):
    reading = read(line, "pbs")
    assert not reading.kept
    assert reason in reading.rejected[0]


def test_a_crays_cores_are_its_width_times_its_depth():
    assert {job: usage(event)[2:] for job, event in by_number("pbs-cray-mppwidth.log").items()} == {
        "7301": (96, 4),
        "7302": (48, 2),
        "7303": (1, 1),
    }
