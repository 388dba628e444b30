"""What is stored, on both databases: repeats, conflicts, rejects, and reading again."""

import time

import pytest

from tests.paths import RECORDED, WRITTEN
from tests.records import APRIL, MARCH, ad, gridengine, pbs


@pytest.fixture(autouse=True)
def _settings(site):
    site.publish()


def test_single_jobs_come_back_as_logged(site):
    site.copy(WRITTEN / "pbs-forms.log", WRITTEN / "ge-mixed-time-units.acct")
    site.run("parse")
    jobs = site.jobs()
    first = next(job for name, job in jobs.items() if name.startswith("101."))
    figures = [first[name] for name in ("wall_s", "cpu_s", "cores", "nodes", "gpus", "rss_kib")]
    assert figures == [108_000, 1_620_000, 16, 2, 2, 3_145_728]
    assert (jobs["102"]["ended"], jobs["102"]["vmem_kib"]) == ("2026-03-10T03:00:00Z", 524_288)


@pytest.mark.slow
@pytest.mark.parametrize("count", [3, 600])
def test_any_text_is_kept_whole(site, count):
    names = ["x" * 3000, r"a\N\t'b", "%s?{}", "caf\udce9", "caf\udce8", "é"]
    lines = (pbs(f"{n}\\{'9' * 300}", user=names[n % 6]) for n in range(count * 6))
    site.write("log", "".join(lines).encode(errors="surrogateescape"))
    site.run("parse")
    assert site.by("user") == dict.fromkeys([*names[:3], r"caf\xe9", r"caf\xe8", "é"], count)
    assert f"0\\{'9' * 300}.srv" in site.jobs()


def test_tasks_and_reruns_that_end_together_are_distinct(site):
    site.write("log", gridengine(1, task=1) + gridengine(1, task=2) + gridengine(1, task=2, wall=5))
    assert site.json("parse")["stored"] == 3


def test_a_repeat_with_other_durations_is_a_reported_conflict(site):
    site.write("a", pbs(1) + pbs(2) + pbs(2))
    assert site.json("parse")["duplicate"] == 1
    other = site.write("b", pbs(3) + pbs(1, cpu=7))
    result = site.run("parse")
    assert "conflict" in result.stderr
    (conflict,) = site.json("conflicts")
    assert (conflict["stored_cpu_s"], conflict["cpu_s"], conflict["line"]) == (90, 7, 2)
    assert site.totals()["cpu_s"] == 270
    site.run("parse", other, "--replace")
    assert site.totals()["cpu_s"] == 187
    assert site.json("conflicts") == []


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_job_in_two_forms_is_one_though_their_ends_differ(site, order):
    forms = ad(1), f"ce#1.0#1|ann|100|90|0|{MARCH - 100}|{MARCH + 2}|4644|6652|1|\n"
    for index in order:
        site.run("parse", site.write(str(index), forms[index]))
    assert site.totals()["jobs"] == 1


def test_every_form_of_the_recorded_history_gives_the_same_jobs(site):
    folder = RECORDED / "htcondor"
    forms = (folder / "tool-output").glob("history.*")
    site.copy(*(path for path in forms if path.suffix in (".long", ".json", ".jsonl")))
    site.copy(*(folder / "spool").glob("history"), *(folder / "per-job").iterdir())
    assert site.json("parse")["conflicts"] == 0
    assert site.totals() == {"jobs": 23, "wall_s": 257, "cpu_s": 30, "core_s": 333}


def test_impossible_values_are_set_aside_with_their_place(site):
    bad = pbs(2, end=1000), pbs(3, end=int(time.time()) + 10**6), pbs(4, cpu=-5), "nonsense\n"
    path = site.write("log", pbs(1) + "\n" + "".join(bad) + pbs(5, letter="Q"))
    result = site.json("parse", status=3)
    assert [result[name] for name in ("read", "stored", "skipped", "rejected")] == [6, 1, 1, 4]
    rejects = site.json("rejects")
    assert [(each["file"], each["line"]) for each in rejects] == [
        (str(path), n) for n in range(3, 7)
    ]
    for reject, cause in zip(
        rejects, ("before 1990", "future", "negative", "PBS record"), strict=True
    ):
        assert cause in reject["reason"]
    assert site.run("rejects", rejects[0]["id"]).stdout == bad[0]
    assert site.json("parse")["rejected"] == 0
    (source,) = site.json("sources")
    assert (source["read"], source["rejected"]) == (6, 4)
    assert source["skipped_by_reason"] == {"not the end of a job": 1}
    assert source["last_job"]


def test_a_reject_is_tried_again_with_mended_settings(site):
    site.write("log", gridengine(1) + "nonsense\n")
    site.publish(source="time_unit = ms")
    assert site.json("parse", status=3)["rejected"] == 2
    site.publish()
    result = site.json("rejects", "--retry", status=3)
    assert (result["stored"], result["rejected"]) == (1, 1)
    (source,) = site.json("sources")
    assert (source["read"], source["stored"], source["rejected"]) == (2, 1, 1)
    site.run("rejects", "--discard")
    assert site.json("rejects") == []
    assert site.json("parse", "--replace", status=3)["stored"] == 0
    assert site.totals()["jobs"] == 1


def test_an_ad_that_is_cut_short_stays_rejected(site):
    site.write("log", ad(1) + ad(2).removesuffix("*** end\n"))
    site.run("parse", status=3)
    assert site.json("rejects", "--retry", status=3)["stored"] == 0


def test_replace_moves_jobs_without_doubling_them(site):
    site.copy(WRITTEN / "slurm-local-time.sacct")
    site.run("parse", "--timezone", "UTC", status=3)
    assert site.by("month") == {"2026-04": 1}
    result = site.json("parse", "--timezone", "Europe/Berlin", "--replace")
    assert (result["stored"], result["rejected"]) == (2, 0)
    assert site.by("month") == {"2026-03": 1, "2026-10": 1}
    again = site.json("parse", "--timezone", "Europe/Berlin", "--replace")
    assert (again["stored"], again["duplicate"], again["withdrawn"]) == (0, 2, 0)
    assert "withdrawn" in site.run("sources").stdout


def test_replace_withdraws_what_is_now_skipped(site):
    site.write("log", ad(1) + ad(2, Owner="bob"))
    site.run("parse")
    site.publish(source='constraint = Owner != "bob"')
    assert site.json("parse", "--replace")["withdrawn"] == 1
    assert site.by("user") == {"ann": 1}


def test_replace_takes_an_edited_file(site, monkeypatch):
    monkeypatch.setattr("apel.sources.log.PIECE_BYTES", 400)
    site.write("log", "".join(map(pbs, range(10))))
    site.run("parse")
    site.write(
        "log", pbs(0) + pbs(4, end=APRIL) + "".join(pbs(n, cpu=1) for n in range(5, 10)) + "\n" * 5
    )
    site.run("parse", "--replace")
    assert site.totals()["cpu_s"] == 185


def test_a_dry_run_stores_nothing(site):
    site.write("log", pbs(1) + "nonsense\n")
    result = site.json("parse", "--dry-run", status=3)
    assert (result["stored"], result["usage"][0]["wall_s"], result["rejects"][0]["line"]) == (
        1,
        100,
        2,
    )
    assert site.json("parse", status=3)["stored"] == 1


def test_rejects_are_not_tried_without_their_source(site):
    site.publish(source="time_unit = ms")
    site.write("log", gridengine(1))
    site.run("parse", status=3)
    site.configure()
    assert "[source:batch]" in site.run("rejects", "--retry", status=2).stderr
    assert len(site.json("rejects")) == 1
    assert "discarded 1 record and 0 messages" in site.run("rejects", "--discard").stderr


def test_an_ad_that_crashes_classad2_costs_no_other(site):
    cycle = "RequestCpus = sum(L)\nL = {sum(L)}\n"
    site.write("log", ad(1) + cycle + ad(2) + ad(3, MachineAttrApelScaling0=-1))
    result = site.run("parse", status=3)
    assert "stored 2, duplicate 0, skipped 0, rejected 1" in result.stdout
    assert "warning: 1 job: an unusable scaling factor" in result.stderr
