"""Whole months, counts that come again, and order without clocks."""

import time

import pytest

from apel.transport.folders import dirq_entries, tag_of
from apel.transport.label import label_in, without_label
from tests.centre.link import DAY, back_up, books, clock, deliver, restore, sent, warnings
from tests.records import APRIL, MARCH, pbs
from tests.servers.base import free_port
from tests.servers.pki import Authority
from tests.site import Site
from tests.unloader.model import ApelCentre, by_vo, of_table

KINDS = pytest.mark.parametrize("kind", ["normalised-v0.4", "jobs-v0.4"])
MOVED = "[rule:all]\nmatch = true\nvo = moved\nsubmit_host = ce2"


def sender(folder, log, *sections, send="", source=""):
    site = Site(folder)
    site.publish(*sections, send=send, source=source)
    site.write("log", log)
    return site


@pytest.fixture
def own(tmp_path):
    return sender(tmp_path / "own", pbs(1) + pbs(2, group="ops"))


def states(centre):
    return [row["state"] for row in centre.json("sync")]


def dropped(centre):
    return {row["reason"]: row["records"] for row in centre.json("sync", "--dropped")}


def bare(files):
    return [(without_label(name), body) for name, body in files]


@pytest.mark.slow
@KINDS
def test_a_whole_month_replaces_the_rest_only_once_all_of_it_is_there(site, tmp_path, kind):
    send = f"messages = {kind}\nrecords_per_message = 1"
    own = sender(tmp_path / "own", pbs(1) + pbs(2) + pbs(3), MOVED, send=send)
    before = sent(own)
    deliver(site, before[1:])
    restore(own, None)
    own.publish(send=send)
    own.write("log", pbs(4) + pbs(5, group="ops"))
    own.run("parse")
    first, *rest = sent(own, "send", "--all")
    if kind.startswith("normalised"):
        deliver(site, before[:1])
    deliver(site, rest[::-1] + rest)
    assert "moved" in site.by("vo")
    assert "lacks 1 message" in warnings(site)["statement"]
    assert deliver(site, [first])["withdrawn"]
    assert (books(site), states(site), warnings(site)) == (books(own), ["agrees"], {})
    deliver(site, before)
    assert books(site) == books(own)
    assert dropped(site) == ({"withdrawn": 2, "older": 1} if "jobs" in kind else {"withdrawn": 1})


@pytest.mark.slow
@KINDS
def test_another_publisher_of_the_same_site_keeps_its_usage(lite, tmp_path, kind):
    one, other = (
        sender(tmp_path / name, pbs(n), send=f"messages = {kind}", source=f"cluster = {name}")
        for n, name in enumerate("ab")
    )
    deliver(lite, sent(one) + sent(other) + sent(one, "send", "--all"))
    assert (lite.by("submit_host"), states(lite)) == ({"a": 1, "b": 1}, ["agrees"] * 2)


@pytest.mark.slow
def test_a_database_rebuilt_elsewhere_is_known_by_its_submit_host_or_its_id(lite, own, tmp_path):
    deliver(lite, sent(own))
    same_host = sender(tmp_path / "second", pbs(1, group="new"))
    same_host.run("parse")
    deliver(lite, sent(same_host, "send", "--all"))
    assert lite.by("vo") == {"new": 1}
    renamed = sender(tmp_path / "third", pbs(1), MOVED)
    renamed.run("parse")
    deliver(lite, sent(renamed, "send", "--all", "--sender", lite.json("sync")[0]["sender"]))
    assert lite.by("vo") == {"moved": 1}


@pytest.mark.slow
def test_nothing_is_a_month_too(lite, own):
    deliver(lite, sent(own))
    restore(own, None)
    own.publish(send="local_jobs = false")
    own.run("parse")
    deliver(lite, sent(own, "send", "--all"))
    assert lite.totals()["jobs"] == 0


@pytest.mark.slow
def test_a_month_with_usage_held_back_replaces_nothing(lite, own):
    deliver(lite, sent(own))
    restore(own, None)
    own.publish(benchmark="")
    own.run("parse")
    assert "keeps whatever else" in own.run("send", "--all", status=3).stderr
    assert not any(row["whole_month"] for row in own.json("outbox"))
    assert "held back 2 jobs of 2026-03" in warnings(own)["held"]
    own.publish()
    own.run("policy", "apply")
    own.run("send")
    assert warnings(own) == {}


@pytest.mark.slow
def test_jobs_from_before_a_site_s_logs_begin_go_only_if_their_month_is_named(lite, tmp_path):
    late = pbs(2, MARCH + 5 * DAY) + pbs(3, APRIL)
    own = sender(tmp_path / "own", pbs(1) + late, send="messages = car")
    deliver(lite, sent(own))
    restore(own, None)
    own.write("log", late)
    deliver(lite, sent(own) + sent(own, "send", "--all"))
    assert lite.totals()["jobs"] == 3
    deliver(lite, sent(own, "send", "--month", "2026-03"))
    assert lite.totals()["jobs"] == 2


@pytest.mark.slow
def test_a_late_whole_month_undoes_nothing_and_is_no_cause_for_a_warning(lite, own, caplog):
    own.run("parse")
    late = sent(own, "send", "--all")
    own.write("log", pbs(3) + pbs(4, group="new"), append=True)
    with clock(-DAY * 30):
        newer = sent(own)
    deliver(lite, newer + late)
    assert not caplog.text
    assert (books(lite), dropped(lite), warnings(lite)) == (books(own), {"older": 2}, {})


@pytest.mark.slow
def test_a_site_restored_after_a_wrong_clock_is_shown_and_healed(lite, own, caplog):
    deliver(lite, sent(own))
    backup = back_up(own)
    own.write("log", pbs(3), append=True)
    with clock(365 * DAY):
        deliver(lite, sent(own))
    restore(own, backup)
    own.write("log", pbs(4), append=True)
    assert deliver(lite, sent(own))["dropped"] == 2
    assert "dropped as older" in caplog.text
    assert "apel send --month 2026-03" in warnings(lite)["dropped"]
    deliver(lite, sent(own, "send", "--month", "2026-03"))
    own.write("log", pbs(5), append=True)
    deliver(lite, sent(own))
    assert (books(lite), warnings(lite)) == (books(own), {})


def test_revisions_come_back_from_a_clock_that_was_ahead(own):
    """A centre of release 3.0 refuses any that is over a day ahead."""
    with clock(365 * DAY):
        sent(own)
    own.write("log", pbs(3), append=True)
    assert "ahead of this clock" in own.run("run").stderr
    last = own.json("outbox")
    assert last[0]["revision"] - last[-1]["revision"] > 364 * DAY * 1000
    assert own.run("send", "--all").stderr == ""


@pytest.mark.slow
@KINDS
def test_counts_come_again_and_show_usage_that_differs(lite, tmp_path, kind):
    own = sender(tmp_path / "own", pbs(1) + pbs(2, APRIL), send=f"messages = {kind}")
    deliver(lite, sent(own))
    backup = back_up(lite)
    own.publish("[rule:all]\nmatch = true\nvo = moved", send=f"messages = {kind}")
    own.run("policy", "apply")
    deliver(lite, sent(own))
    restore(lite, backup)
    assert (sent(own), warnings(lite)) == ([], {})
    with clock(DAY):
        counts = sent(own)
        assert sent(own) == []
    assert len(of_table("sync", [body for _, body in counts])) == len(counts) == 2
    deliver(lite, counts)
    assert states(lite) == ["usage differs"] * 2
    assert "apel send --since 2026-03 --until 2026-04" in warnings(lite)["sync"]
    for row in lite.json("sync"):
        deliver(lite, sent(own, *row["remedy"].split()[1:]))
    assert (books(lite), warnings(lite)) == (books(own), {})


@pytest.mark.slow
def test_a_submit_host_that_a_restored_site_has_forgotten_is_too_many(lite, own):
    deliver(lite, sent(own))
    backup = back_up(own)
    own.publish(MOVED)
    own.run("policy", "apply")
    deliver(lite, sent(own))
    restore(own, backup)
    own.publish()
    with clock(DAY):
        deliver(lite, sent(own))
    assert states(lite) == ["2 too many", "2 missing"]


@pytest.mark.slow
def test_without_labels_neither_the_centre_s_clock_nor_a_file_s_time_decides(lite, own):
    with clock(3600):
        deliver(lite, bare(sent(own)))
    files = []
    for number in 3, 4:
        own.write("log", pbs(number), append=True)
        files += bare(sent(own))
    for name, body in reversed(files):
        (lite.folder / "inbox" / name).write_bytes(body)
    deliver(lite, [])
    assert books(lite) == books(own)


@pytest.mark.slow
def test_records_for_a_sealed_month_are_counted_and_shown(lite, tmp_path):
    own = sender(tmp_path / "own", pbs(1) + pbs(2, APRIL), send="messages = jobs-v0.4")
    deliver(lite, sent(own))
    lite.run("prune", "--before", "2026-04", "--yes")
    own.write("log", pbs(3), append=True)
    own.run("parse")
    assert deliver(lite, sent(own, "send", "--all"))["dropped"] == 2
    assert (lite.totals()["jobs"], dropped(lite)) == (2, {"sealed": 2})
    assert "sealed" in warnings(lite)["dropped"]


@pytest.mark.slow
def test_a_signed_message_s_label_is_the_one_under_its_signature(lite, tmp_path):
    authority = Authority(tmp_path / "pki")
    one, other = authority.issue("one"), authority.issue("other")
    (lite.folder / "dns").write_text(f"{one.dn}\n{other.dn}\n")
    lite.configure(f"[receive]\nfrom = spool:inbox\ncapath = {authority.capath}\nsigners = dns")
    sites = [
        sender(
            tmp_path / vo, pbs(1, group=vo), send=f"certificate = {by.certificate}\nkey = {by.key}"
        )
        for vo, by in (("a", one), ("b", other), ("c", one))
    ]
    for each in sites:
        each.run("parse")
        files = sent(each, "send", "--all")
        assert not any(label_in(name) for name, _ in files)
        deliver(lite, files)
    assert lite.by("vo") == {"b": 1, "c": 1}


def test_an_apel_centre_takes_whole_months_and_counts_as_any_other_message(own):
    files = sent(own) + sent(own, "send", "--all")
    with clock(8 * DAY):
        files += sent(own)
    centre = ApelCentre().load(*(body for _, body in files))
    assert (centre.by_vo(), centre.counted()) == (by_vo(own), 2)


def test_sent_messages_are_kept_until_the_jobs_too_say_that_time_has_passed(site):
    site.publish(send="keep_days = 10")
    site.write("log", pbs(1))
    with clock(MARCH + DAY - int(time.time())):
        bodies = [body for _, body in sent(site)]
    sent(site)
    assert site.run("outbox", 1, 2).stdout_bytes == b"".join(bodies)
    site.write("log", pbs(2, APRIL), append=True)
    with clock(2 * DAY):
        sent(site)
    assert "is not kept" in site.run("outbox", 1, status=2).stderr
    assert site.json("outbox")[-1]["text_kept"]


def test_a_drain_that_could_not_ask_every_address_is_unfinished(lite, own, activemq):
    queue = f"stomp://127.0.0.1:{activemq.port}/queue/{own.folder.parent.name}"
    own.run("parse")
    own.run("send", "--to", queue)
    origin = f"stomp://127.0.0.1:{free_port()}/queue/none {queue}"
    lite.run("receive", "--drain", "--allow-unsigned", "--from", origin, status=1)
    assert books(lite) == books(own)
    assert lite.json("sync")[0]["sender"]


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["dirq", "ssm"])
def test_labels_travel_through_ssm_s_folders(lite, own, tmp_path, scheme):
    address = f"{scheme}:{tmp_path / 'queue'}"
    for sections in [MOVED], []:
        restore(own, None)
        own.publish(*sections)
        own.run("parse")
        own.run("send", "--all", "--to", address)
    if scheme == "dirq" and not any(map(tag_of, dirq_entries(tmp_path / "queue"))):
        pytest.skip("the temporary folder has no extended attributes; set TMPDIR")
    lite.run("receive", "--drain", "--allow-unsigned", "--from", address)
    assert books(lite) == books(own)


@pytest.mark.slow
@KINDS
def test_messages_in_any_order_leave_no_warning(lite, tmp_path, kind):
    own, rounds = sender(tmp_path / "own", "", send=f"messages = {kind}"), []
    for number in range(4):
        own.write("log", pbs(number), append=True)
        rounds.append(sent(own))
    deliver(lite, rounds[3] + rounds[0])
    assert "dropped" in warnings(lite)
    deliver(lite, rounds[1] + rounds[2])
    assert (books(lite), warnings(lite)) == (books(own), {})


def test_sent_messages_go_with_the_identities_that_they_name(own):
    own.write("log", pbs(3, APRIL), append=True)
    sent(own)
    own.run("prune", "--identities-older-than", 1, "--yes")
    assert [row["text_kept"] for row in own.json("outbox") if row["month"] == "2026-03"] == [
        False
    ] * 2


@pytest.fixture(params=["normalised-v0.4", "jobs-v0.4"])
def forgetful(site, tmp_path, request):
    """It has sent February to June, and has only March and May left."""
    lost = pbs(3, MARCH - 30 * DAY) + pbs(4, APRIL) + pbs(5, APRIL + 60 * DAY)
    kept = pbs(1) + pbs(2, APRIL + 30 * DAY)
    own = sender(tmp_path / "own", kept + lost, send=f"messages = {request.param}")
    deliver(site, sent(own))
    restore(own, None)
    own.write("log", kept)
    deliver(site, sent(own))
    return own


@pytest.mark.slow
def test_months_that_a_site_has_forgotten_are_shown_and_emptied(site, forgetful):
    assert states(site) == ["agrees", "agrees", "1 too many", "agrees", "1 too many"]
    assert "--since 2026-04 --until 2026-06 --empty" in warnings(site)["sync"]
    deliver(site, sent(forgetful, "send", "--month", "2026-03"))
    assert site.totals()["jobs"] == 5
    assert deliver(site, sent(forgetful, "send", "--all"))["withdrawn"] == 2
    assert (list(site.by("month")), warnings(site)) == (["2026-02", "2026-03", "2026-05"], {})
    # What lies before the site's logs begin goes only if that is asked for in so many words.
    assert "--empty" in forgetful.run("send", "--month", "2026-02", status=2).stderr
    forgetful.run("send", "--all", "--empty", status=2)
    deliver(site, sent(forgetful, "send", "--month", "2026-02", "--empty"))
    assert books(site) == books(forgetful)
    forgetful.write("log", pbs(6, APRIL) + pbs(7, APRIL + 60 * DAY), append=True)
    deliver(site, sent(forgetful))
    assert (books(site), warnings(site)) == (books(forgetful), {})


@pytest.mark.slow
@KINDS
def test_a_month_forgotten_after_a_clock_was_ahead_has_its_remedy(lite, tmp_path, kind):
    own = sender(tmp_path / "own", pbs(1), send=f"messages = {kind}")
    deliver(lite, sent(own))
    backup = back_up(own)
    stray = own.write("stray", pbs(2, APRIL))
    with clock(365 * DAY):
        files = sent(own)
    stray.unlink()
    restore(own, backup)
    deliver(lite, files + sent(own, "send", "--all"))
    deliver(lite, sent(own, *lite.json("sync")[1]["remedy"].split()[1:]))
    assert (books(lite), warnings(lite)) == (books(own), {})


def test_a_late_statement_does_not_empty_a_month_that_began_after_it(lite, own):
    own.run("parse")
    late = sent(own, "send", "--all")
    own.write("log", pbs(3, APRIL), append=True)
    deliver(lite, sent(own) + late)
    assert (books(lite), warnings(lite)) == (books(own), {})


@pytest.mark.slow
def test_two_senders_that_go_on_with_one_submit_host_keep_their_jobs(lite, tmp_path):
    one, other = (sender(tmp_path / str(n), pbs(n), send="messages = car") for n in (1, 2))
    deliver(lite, sent(one) + sent(other))
    with clock(DAY):
        deliver(lite, sent(one) + sent(other, "send", "--all") + sent(one, "send", "--all"))
    assert lite.totals()["jobs"] == 2
