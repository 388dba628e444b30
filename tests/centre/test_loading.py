"""What a centre makes of the messages that reach it."""

import json
import re

import pytest

from tests.paths import RECORDED, WRITTEN
from tests.records import APRIL, pbs
from tests.site import Site
from tests.unloader.model import by_vo

LOADED = json.loads((RECORDED / "apel/loaded-rows.json").read_text())
CASES = json.loads((RECORDED / "apel/loader-cases.json").read_text())

OLD, NEW = ((WRITTEN / f"msg-month-replaced-{n}.msg").read_bytes() for n in (1, 2))


def recorded(name):
    return (RECORDED / "apel/messages" / name).read_bytes()


def as_text(row, names):
    """APEL lower-cases some benchmarks' names."""
    texts = {name.lower(): str(value) for name, value in row.items()}
    for name, same in ("servicelevel", float), ("serviceleveltype", str.lower):
        if name in texts:
            texts[name] = str(same(texts[name]))
    return [texts[name.lower()] for name in names]


def test_the_recorded_messages_load_to_the_rows_that_apel_has(site):
    """Each is given a site of its own, named after its file."""
    site.receive(*(recorded(name).replace(b"EXAMPLE-SITE", name.encode()) for name in LOADED))
    for name, views in LOADED.items():
        ((view, expected),) = views.items()
        dropped = ("MemoryReal", "MemoryVirtual") if name.endswith(".xml") else ()  # by APEL
        names = [each for each in expected[0] if each not in ("Site", *dropped)]
        found = site.sql(f"SELECT * FROM {view} WHERE Site = '{name}'")
        assert sorted(as_text(row._asdict(), names) for row in found) == sorted(
            as_text(row, names) for row in expected
        ), name


@pytest.mark.slow
def test_every_case_of_apel_s_loader_is_loaded_or_kept_aside(site):
    counts = site.receive(*(case["message"] for case in CASES), status=3)
    assert counts["messages"] == len(CASES)
    documented = "is negative|Month is not from|Year is not from|Site is given twice"
    for row in site.json("rejects"):
        if CASES[int(row["file"])]["outcome"] == "accepted":
            assert re.search(documented, row["reason"])
    assert site.totals()["jobs"] > 0


def test_only_si2k_is_divided_by_250(lite):
    lite.receive((WRITTEN / "msg-benchmark-types.msg").read_bytes())
    for figure, seconds in ("normalised_wall_s", 10000), ("normalised_cpu_s", 9000):
        assert lite.by("benchmark", figure) == dict.fromkeys(
            ("HEPSPEC", "HEPscore23", "Si2k"), seconds
        )


def test_a_month_is_replaced_and_without_revisions_arrival_decides(site):
    site.receive(OLD, NEW, NEW)
    assert site.totals(("jobs", "wall_s", "cpu_s")) == {"jobs": 12, "wall_s": 6000, "cpu_s": 5400}
    site.receive(OLD.replace(b"aurora", b"AURORA").replace(b"EXAMPLE-SITE", b"example-site"))
    assert site.by("site") == {"EXAMPLE-SITE": 10}


def test_an_accented_name_loads_and_can_be_sent_on(lite):
    lite.publish(send="forward_received = true")
    lite.receive((WRITTEN / "msg-accented-name.msg").read_bytes())
    assert lite.by("dn") == {"/DC=org/DC=example/O=Université Exemple, Nord/CN=Test Pilot Three": 2}
    lite.run("send")
    summary, _sync = lite.take_messages()
    assert rb"O=Universit\xC3\xA9 Exemple, Nord" in summary


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.slow
def test_jobs_and_summaries_of_one_site_are_counted_once(site, step):
    names = "job-v0.3.txt", "summary-v0.2.txt", "job-car.xml", "normalised-summary-v0.4.txt"
    for name in names[::step]:
        site.receive(recorded(name))
        assert site.totals(("jobs", "normalised_wall_s")) == {
            "jobs": 5,
            "normalised_wall_s": 217406,
        }


def test_summaries_stand_for_the_jobs_of_their_own_submit_host_only(lite):
    lite.receive(
        recorded("job-v0.3.txt"), OLD.replace(b"2026", b"2025").replace(b"17731", b"17416")
    )
    assert lite.by("month") == {"2025-03": 14, "2025-04": 1}


def test_a_site_that_is_its_own_centre_counts_its_jobs_once(site):
    site.publish()
    site.write("log", pbs(1) + pbs(2))
    site.run("run")
    site.receive(*site.take_messages(), OLD)
    assert site.by("site") == {"SITE-A": 2, "EXAMPLE-SITE": 10}


def test_a_centre_s_own_policy_leaves_received_usage_alone(lite):
    lite.receive(recorded("job-v0.4.txt"))
    before = by_vo(lite)
    lite.publish("[rule:all]\nmatch = true\nvo = mine", "[multipliers:all]\nwall = 2")
    lite.run("policy", "apply")
    assert by_vo(lite) == before


@pytest.mark.slow
def test_a_bad_message_is_kept_aside_with_its_reason_and_blocks_nothing(site):
    bad = {
        b"": "empty",
        b"\xff\0junk": "UTF-8",
        b"APEL-unknown-message: v0.4\n": "not a known APEL header",
        b"<html/>": "not CAR",
        OLD.replace(b"Month: 3", b"Month: 13"): "record 1: Month",
        OLD + b" " * 2**24: "16 MiB",
    }
    assert site.receive(*bad, NEW, status=3) == {
        "messages": 7,
        "records": 1,
        "refused": 6,
        "dropped": 0,
        "withdrawn": 0,
    }
    assert site.totals()["jobs"] == 12
    listed = site.json("rejects")
    assert all(word in row["reason"] for word, row in zip(bad.values(), listed, strict=True))
    assert site.run("rejects", listed[1]["id"]).stdout_bytes == b"\xff\0junk"
    site.receive(b"\xff\0junk", status=3)
    assert len(site.json("rejects")) == 6


@pytest.mark.slow
def test_absurd_figures_do_not_stop_the_summariser(lite):
    header, record = OLD.replace(b"Duration: 4500", b"Duration: %d" % 10**15).split(b"\n", 1)
    scores = (record.replace(b"Level: 10.0", b"Level: %d" % n) for n in range(1, 9300))
    lite.receive(b"\n".join([header, *scores]))
    assert lite.totals()["jobs"] == 92_990


@pytest.mark.slow
def test_a_refused_message_is_tried_again_in_its_place_in_time(site):
    inbox = site.folder / "inbox"
    inbox.mkdir()
    (inbox / "1").write_bytes(OLD)
    (inbox / "2").write_bytes(recorded("job-v0.4.txt"))
    (site.folder / "dns").write_text("/CN=nobody\n")
    authority = RECORDED / "apel/signed/test-ca.pem"
    site.configure(f"[receive]\nfrom = spool:inbox\ncapath = {authority}\nsigners = dns")
    site.run("receive", "--drain", status=3)
    assert site.json("rejects", "--retry", status=3)["messages_refused"] == 2
    site.receive(NEW)
    site.configure("[receive]\nfrom = spool:inbox\nallow_unsigned = true")
    assert site.json("rejects", "--retry")["messages_loaded"] == 2
    assert (site.totals()["jobs"], site.json("rejects")) == (17, [])


def test_sync_compares_a_site_s_counts_and_names_it_when_it_goes_quiet(site, tmp_path):
    def states(*arguments):
        return [(row["month"], row["state"], row["quiet"]) for row in site.json("sync", *arguments)]

    sender = Site(tmp_path / "sender")
    sender.publish()
    sender.write("log", pbs(1) + pbs(2, APRIL) + pbs(3, APRIL))
    sender.run("run")
    march, march_count, april, april_count = sender.take_messages()
    site.receive(march, april_count)
    assert states() == [("2026-03", "no count sent", False), ("2026-04", "2 missing", False)]
    assert "SITE-A differ" in site.run("status", status=1).stdout
    site.receive(april, march_count.replace(b"Jobs: 1", b"Jobs: 0"))
    assert states() == [("2026-03", "1 too many", False), ("2026-04", "agrees", False)]
    site.sql("UPDATE clusters SET heard_at = heard_at - 8 * 86400")
    assert states("--from", "2026-04") == [("2026-04", "agrees", True)]
    assert "SITE-A has gone quiet" in site.run("sync").stderr
    site.configure("[receive]\nquiet_after_days = 9")
    assert site.run("sync").stderr == ""
