"""Cloud records, cloud summaries and accelerators at a centre."""

import itertools
import json
import random
from collections import Counter

import pytest

from apel.model.times import add_months, first_day, month_text
from apel.reports import cloud, cloud_accelerators
from tests.cloud_examples import (
    DAY,
    GPUS,
    REPORTS,
    SUMMARY,
    H,
    at,
    message,
    notes,
    usage,
    vm,
)

TRUE_USAGE = {
    ("2026-07", "aurora"): (1, 48, 192, 192),
    ("2026-08", "aurora"): (1, 30, 120, 120),
    ("2026-08", "borealis"): (1, 30, 60, 60),
}
DONE = {"Status": "completed"}


def hours(site, by="month", figures="wall_s cpu_s", **where):
    return usage(site, cloud, by, figures, H, **where)


def at_site(body, number):
    return body.replace(b"EXAMPLE-CLOUD", b"CLOUD-%d" % number)


def summary(status, wall_h, **keys):
    record = {"SiteName": "CLOUD", "Month": 8, "Year": 2026, "VO": "aurora", "Status": status}
    record |= {"EarliestStartTime": at("07-30"), "LatestStartTime": at("07-30"), "CpuCount": 4}
    record |= {"WallDuration": wall_h * H, "CpuDuration": wall_h * H * 4, "NumberOfVMs": 1}
    return message(record | keys, header="APEL-cloud-summary-message: v0.4")


def test_the_samples_give_the_true_usage_in_every_order_and_when_repeated(site):
    orders = list(itertools.permutations(REPORTS))
    bodies = [at_site(body, n) for n, order in enumerate(orders) for body in order]
    for again in bodies, bodies[::-1]:
        assert site.receive(*again)["dropped"] == 0
        assert by_site(site) == {f"CLOUD-{n}": TRUE_USAGE for n in range(len(orders))}
    assert hours(site, "", "vms") == {(): 12}
    assert not notes(site, cloud)


def by_site(site):
    found = {}
    for (name, *key), figures in hours(site, "site month vo", "vms wall_s cpu_s core_s").items():
        found.setdefault(name, {})[tuple(key)] = figures
    return found


LIVES = {
    "a report at midnight on the 1st": ([vm(24), vm(48)], {"2026-07": (48, 192)}),
    "no report in the first month": ([vm(78)], {"2026-07": (48, 192), "2026-08": (30, 120)}),
    "shrunk": ([vm(48), vm(78, 1)], {"2026-07": (48, 192), "2026-08": (30, 30)}),
    "grown": ([vm(48, 0.5), vm(78, 8)], {"2026-07": (48, 24), "2026-08": (30, 240)}),
    "resized, with CPU time that adds up": (
        [vm(48), vm(78, 1, CpuDuration=200 * H)],
        {"2026-07": (48, 192), "2026-08": (30, 8)},
    ),
    "a counter restarts": (
        [vm(48), vm(1, RecordCreateTime=at("08-02")), vm(25, RecordCreateTime=at("08-03"))],
        {"2026-07": (48, 192), "2026-08": (25, 100)},
    ),
    "started anew": (
        [vm(24), vm(48, StartTime=at("08-05"))],
        {"2026-07": (24, 96), "2026-08": (48, 192)},
    ),
    "a counter falls": (
        [vm(48), vm(47, RecordCreateTime=at("08-01 01:00"))],
        {"2026-07": (48, 192), "2026-08": (0, 0)},
    ),
    "a counter dips and comes back": (
        [vm(48), vm(0, RecordCreateTime=at("08-02")), vm(96)],
        {"2026-07": (48, 192), "2026-08": (48, 192)},
    ),
    "negative": ([vm(-5), vm(24)], {"2026-07": (24, 96)}),
    "completed with EndTime 0": (
        [vm(36), vm(78, **DONE, RecordCreateTime=at("09-09"))],
        {"2026-07": (48, 192), "2026-08": (30, 120)},
    ),
    "completed with no time at all": (
        [vm(36), vm(78, **DONE, StartTime=None, EndTime=None)],
        {"2026-07": (48, 192), "2026-08": (30, 120)},
    ),
    "no StartTime": (
        [vm(78, **DONE, StartTime=None, EndTime=at("08-02 06:00"))],
        {"2026-07": (48, 192), "2026-08": (30, 120)},
    ),
    "reported on after its end": (
        [vm(24, **DONE, EndTime=at("07-31")), vm(78)],
        {"2026-07": (24, 96)},
    ),
    "suspended through August": (
        [vm(48), vm(48, SuspendDuration=31 * DAY), vm(50, SuspendDuration=31 * DAY)],
        {"2026-07": (48, 192), "2026-08": (0, 0), "2026-09": (2, 8)},
    ),
    "no durations": (
        [vm(0, **DONE, EndTime=at("07-31"), WallDuration="NULL", CpuDuration="NULL")],
        {"2026-07": (None, None)},
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize(("records", "expected"), LIVES.values(), ids=LIVES)
def test_a_life_is_booked_alike_in_every_order(lite, records, expected):
    """One UUID at several sites is several VMs."""
    orders = list(itertools.permutations(records))
    bodies = [message(r | {"SiteName": n}) for n, order in enumerate(orders) for r in order]
    lite.receive(*bodies, message(*(each | {"SiteName": "together"} for each in records)))
    found = hours(lite, "site month")
    for name in (*map(str, range(len(orders))), "together"):
        assert {month: each for (site, month), each in found.items() if site == name} == expected


def test_what_is_not_booked_is_said(lite):
    falling, _ = LIVES["a counter falls"]
    lite.receive(message(*falling, vm(5, VMUUID="b", StartTime=None)))
    assert "1 report has a counter that fell" in notes(lite, cloud)
    assert "1 VM has sent no time" in notes(lite, cloud)
    assert hours(lite, "vm", "doubts") == {"a": 1}


def test_a_report_for_the_same_time_corrects_but_does_not_undo_the_end(site):
    when = {"RecordCreateTime": at("07-31")}
    site.receive(message(vm(24, **when)), message(vm(20, FQAN="borealis", **when)))
    assert hours(site, "vo status") == {("borealis", "started"): (20, 80)}
    site.receive(message(vm(24, **DONE, EndTime=at("07-31"))), message(vm(24, VMUUID="A")))
    assert hours(site, "vo status") == {("aurora", "completed"): (24, 96)}


def random_life(chance, name):
    """Give cASO's records, and the true hours and core hours of each month."""
    start = time = at("01-01") + chance.randrange(2000) * H
    records, truth, cores = [], Counter(), chance.choice([1, 2, 8])
    for _ in range(chance.randint(1, 7)):
        cores = chance.choice([cores, cores, 0.5, 4, 16])
        earlier, time = time, time + chance.choice([1, 24, 24, chance.randint(1, 900)]) * H
        records.append(vm((time - start) // H, cores, VMUUID=name, StartTime=start))
        if chance.random() < 0.3:
            records[-1]["RecordCreateTime"] = time
        for month in range(202601, 202612):
            first, last = (first_day(each) * DAY for each in (month, add_months(month, 1)))
            if (seconds := min(time, last) - max(earlier, first)) > 0:
                truth[name, month_text(month), "wall_s"] += seconds
                truth[name, month_text(month), "core_s"] += seconds * cores
    if chance.random() < 0.5:
        records[-1] |= DONE | {"EndTime": chance.choice([time, 0, None])}
    return records, truth


@pytest.mark.parametrize("seed", range(2))
def test_random_lives_in_random_order_give_their_true_months(site, seed):
    chance = random.Random(seed)
    lives = [random_life(chance, f"vm-{number}") for number in range(120)]
    records = [each for own, _ in lives for each in own]
    if seed:
        chance.shuffle(records)
    else:
        records.sort(key=lambda each: each["StartTime"] + each["WallDuration"])
    records += chance.sample(records, 100)
    site.receive(*(message(*records[first : first + 25]) for first in range(0, len(records), 25)))
    found = usage(site, cloud, "vm month", "wall_s core_s cpu_s")
    truth = sum((each for _, each in lives), Counter())
    expected = {
        (name, month): (seconds, truth[name, month, "core_s"], truth[name, month, "core_s"])
        for (name, month, figure), seconds in truth.items()
        if figure == "wall_s"
    }
    assert found == expected


def test_summaries_count_until_their_month_has_records(site):
    site.receive(SUMMARY, SUMMARY)
    assert hours(site, vo="aurora") == {"2026-07": (36, 144), "2026-08": (42, 168)}
    assert hours(site, "vo", "vms") == {"aurora": None, "borealis": 1}
    assert "from cloud summaries" in notes(site, cloud)
    site.receive(REPORTS[2])  # which reaches back into July, but may not be all of July
    assert hours(site, vo="aurora") == {"2026-07": (36, 144), "2026-08": (30, 120)}
    site.receive(REPORTS[0], SUMMARY)
    assert by_site(site) == {"EXAMPLE-CLOUD": TRUE_USAGE}


@pytest.mark.parametrize("step", [1, -1])
def test_the_summary_that_apel_leaves_behind_does_not_count(lite, step):
    lite.receive(*[summary("started", 24), summary("completed", 42)][::step])
    assert hours(lite) == {"2026-08": (42, 168)}
    lite.receive(summary("started", 50))  # it outran the one that completed, so it is another VM
    assert hours(lite) == {"2026-08": (92, 368)}


def test_a_negative_summary_takes_nothing_away(lite):
    lite.receive(summary("started", 30, CpuDuration=-66 * H), summary("started", 1, CpuCount=2))
    assert hours(lite) == {"2026-08": (31, 4)}
    assert "negative times are left out of 1 summary" in notes(lite, cloud)


def test_gpu_hours_stand_beside_their_vms(site):
    earlier = GPUS.replace(b"108000", b"3600")
    site.receive(earlier, GPUS, earlier, *REPORTS)
    assert hours(site, "month", "gpu_s") == {"2026-07": 96, "2026-08": 60}
    assert hours(site, "user cores", "wall_s gpu_s") == {
        ("u1", 4): (78, 156),
        ("u2", 2): (30, None),
    }
    assert hours(site, "year", "gpu_s", image="image-2") == {"2026": None}


def test_other_devices_and_those_of_jobs_are_no_cloud_gpus(lite):
    sent = json.loads(GPUS)
    july = sent["UsageRecords"][0]
    sent["UsageRecords"] = [
        july | {"Type": "vgpu", "Count": 0.5, "AvailableDuration": 7200.0, "ActiveDuration": None},
        july | {"Type": "FPGA", "ActiveDuration": H},
        july | {"AssociatedRecordType": "job", "Model": "x\0\ud800"},
    ]
    lite.receive(json.dumps(sent))
    assert hours(lite, "site", "gpu_s vms") == {"EXAMPLE-CLOUD": (1, None)}
    assert usage(lite, cloud_accelerators, "used_by type", "accelerator_s gpu_s active_s", H) == {
        ("cloud", "FPGA"): (96, None, 2),
        ("cloud", "vgpu"): (1, 1, 1),
        ("job", "GPU"): (96, 96, 96),
    }
