"""What a site sends, under each option."""

import base64
import re

import pytest

from apel.legacy.sent import note_summaries, own_summaries
from apel.messages.kinds import KINDS
from apel.model.endpoint import Endpoint
from apel.settings.links import Publishing
from apel.transport.base import Parcel
from apel.transport.verifying import Verifier
from tests.centre.link import deliver, warnings
from tests.centre.link import sent as spooled
from tests.paths import RECORDED
from tests.records import APRIL, MARCH, ad, blah, pbs
from tests.servers.pki import Authority
from tests.site import Site
from tests.unloader.model import ApelCentre, by_vo, of_table, records

MESSAGES = RECORDED / "apel/messages"
SUMMARY_KINDS = "normalised-v0.4", "normalised-v0.3", "summaries-v0.4", "summaries-v0.2"
LOG = pbs(1) + pbs(2, group="Aurora", cores=4) + pbs(3, group="ops") + pbs(4, APRIL, group="ops")


def fed(site, send=""):
    """Job 1 is a grid job of borealis. The others are local."""
    site.publish(send=send)
    site.write("log", LOG)
    site.write("blah", blah(1))
    site.run("parse")
    return site


def sent(site, *arguments, status=0):
    site.run("send", *arguments, status=status)
    return site.take_messages()


def months(messages):
    return {each["Month"] for each in records(*messages)}


@pytest.mark.slow
@pytest.mark.parametrize("kind", [name for name in KINDS if name != "sync"])
def test_every_kind_gives_both_centres_the_site_s_totals(lite, tmp_path, kind):
    messages = sent(fed(lite, f"messages = {kind}"))
    assert messages[0].startswith(KINDS[kind].header.encode() or b"<")
    ours, theirs = Site(tmp_path / "centre"), ApelCentre().load(*messages)
    ours.receive(*messages)
    assert by_vo(ours) == theirs.by_vo() == by_vo(lite)
    assert theirs.counted() == 4
    assert {row["state"] for row in ours.json("sync")} == {"agrees"}
    assert sent(lite) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("summary-v0.2.txt", "messages = summaries-v0.2"),
        ("summary-v0.4.txt", "messages = summaries-v0.4"),
        ("summary-v0.4-with-description.txt", "messages = summaries-v0.4\ndescription = yes"),
        ("normalised-summary-v0.3.txt", "messages = normalised-v0.3"),
        ("normalised-summary-v0.4.txt", ""),
        ("job-v0.4.txt", "messages = jobs-v0.4"),
    ],
)
def test_the_five_recorded_jobs_give_the_recorded_messages(lite, name, options):
    def pieces(*bodies):
        return {piece for body in bodies for piece in body.partition(b"\n")[2].split(b"%%\n")}

    lite.publish(send=f"forward_received = true\n{options}")
    lite.receive((MESSAGES / "job-v0.3.txt").read_bytes())
    messages = sent(lite)
    for recorded in (MESSAGES / name).read_bytes(), (MESSAGES / "sync-v0.1.txt").read_bytes():
        header = recorded.splitlines(keepends=True)[0]
        assert pieces(*(each for each in messages if each.startswith(header))) == pieces(recorded)


def test_what_was_received_is_not_passed_on_unasked(lite):
    lite.publish()
    lite.receive((MESSAGES / "job-v0.3.txt").read_bytes())
    assert sent(lite) == []


def test_summaries_that_cannot_go_on_as_jobs_are_named(lite, tmp_path):
    lite.publish(send="forward_received = true\nmessages = jobs-v0.4")
    lite.receive(*sent(fed(Site(tmp_path / "sender"))))
    assert "1 job of 2026-04: SITE-A sent only summaries" in lite.run("send", status=3).stderr
    assert lite.take_messages() == []


@pytest.mark.slow
def test_jobs_both_read_and_received_go_on_once(lite, tmp_path):
    fed(lite, "forward_received = true\nmessages = jobs-v0.4")
    lite.receive(*sent(fed(Site(tmp_path / "sender"), "messages = jobs-v0.4")))
    assert ApelCentre().load(*sent(lite)).by_vo() == by_vo(lite)


def test_days_in_the_wrong_order_are_refused_by_their_own_names(lite):
    result = fed(lite).run("send", "--since", "2026-04", "--until", "2026-03", status=2)
    assert "--until is before --since" in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["normalised-v0.4", "jobs-v0.3"])
@pytest.mark.parametrize(
    ("options", "jobs"),
    [
        ("include_vos = AURORA, borealis", {"aurora": 1, "borealis": 1}),
        ("exclude_vos = aurora", {"borealis": 1, "ops": 2}),
        ("local_jobs = false", {"borealis": 1}),
        ("first_month = 2026-04", {"ops": 1}),
    ],
)
def test_filters_hold_for_usage_and_for_counts(lite, kind, options, jobs):
    centre = ApelCentre().load(*sent(fed(lite, f"messages = {kind}\n{options}")))
    assert {vo: figures[0] for vo, figures in centre.by_vo().items()} == jobs
    assert centre.counted() == sum(jobs.values())


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["normalised-v0.4", "jobs-v0.4", "car"])
def test_a_withheld_dn_is_in_no_message(lite, kind):
    messages = sent(fed(lite, f"messages = {kind}\nwithhold_dns = true\nsync = false"))
    assert {each["GlobalUserName"] for each in records(*messages)} == {"withheld"}
    assert b"CN=Ann" not in b"".join(messages)


def test_records_per_message_and_serial_sources(lite):
    lite.publish(source="parallel = false", send="records_per_message = 2\nsync = false")
    lite.write("log", "".join(pbs(n, group=f"vo{n}", cores=4) for n in range(5)))
    lite.run("run")
    messages = lite.take_messages()
    assert [len(records(each)) for each in messages] == [2, 2, 1]
    assert {(each["Processors"], each["NodeCount"]) for each in records(*messages)} == {("0", "0")}


def test_keys_that_a_centre_cannot_tell_apart_are_added_up_here(lite):
    close = "[benchmark:close]\ntype = HEPscore23\nvalue = 10.0001\nhosts = wn2"
    lite.publish(close, send="messages = summaries-v0.4")
    lite.write("log", pbs(1) + pbs(2, group="AURORA") + pbs(3, host="wn2"))
    lite.run("run")
    assert [each["NumberOfJobs"] for each in of_table("summaries", lite.take_messages())] == ["3"]


def test_a_narrower_filter_cancels_what_was_published(lite):
    centre = ApelCentre().load(*sent(fed(lite)))
    lite.publish(send="exclude_vos = ops\nwithhold_dns = true")
    assert set(centre.load(*sent(lite)).by_vo()) == {"aurora", "borealis"}
    assert centre.by_vo()["borealis"][0] == 1
    assert centre.counted() == 2


@pytest.mark.slow
def test_a_change_of_summary_kind_cancels_the_old_kind(new_site):
    site, ours, theirs = fed(new_site()), new_site(), ApelCentre()
    for kind in (*SUMMARY_KINDS, *SUMMARY_KINDS[1::-1]):
        site.publish(send=f"messages = {kind}")
        messages = sent(site)
        ours.receive(*messages)
        assert by_vo(ours) == theirs.load(*messages).by_vo() == by_vo(site)


@pytest.mark.slow
@pytest.mark.parametrize(("old", "new"), [("car", "summaries-v0.2"), ("normalised-v0.4", "car")])
def test_a_change_between_jobs_and_summaries_is_refused_with_the_way_out(lite, old, new):
    centre = ApelCentre().load(*sent(fed(lite, f"messages = {old}")))
    lite.publish(send=f"messages = {new}")
    lite.write("may", pbs(5, APRIL + 30 * 86_400))
    assert "first_month = 2026-05" in lite.run("run", status=2).stderr
    assert lite.take_messages() == []
    lite.publish(send=f"messages = {new}\nfirst_month = 2026-05")
    assert centre.load(*sent(lite)).by_vo() == by_vo(lite)


def test_a_month_is_sent_again_on_request(lite):
    first = sent(fed(lite))
    assert sent(lite, "--month", "2026-04") == first[2:]
    assert sent(lite, "--until", "2026-03") == first[:2]
    assert sent(lite, "--all") == first
    assert "no usage" in lite.run("send", "--month", "2025-01", status=2).stderr
    assert "give one of" in lite.run("send", "--all", "--month", "2026-03", status=2).stderr
    lite.publish(send="first_month = 2026-04")
    assert "never sent" in lite.run("send", "--month", "2026-03", status=2).stderr


def test_a_dry_run_shows_the_messages_and_keeps_nothing(site):
    shown = fed(site).run("send", "--dry-run").stdout_bytes
    assert site.json("outbox") == site.take_messages() == []
    assert shown == b"".join(sent(site))
    assert site.run("send", "--dry-run").stdout == ""
    assert months(
        [site.run("send", "--dry-run", "--month", "2026-04").stdout_bytes.split(b"%%")[0]]
    ) == {"4"}


def test_a_dry_run_makes_no_database(lite):
    lite.publish()
    lite.run("send", "--dry-run", status=1)
    assert not list(lite.folder.glob("*.db"))


@pytest.mark.slow
def test_a_month_that_logs_may_cover_in_part_waits_to_be_asked_for(lite):
    assert (
        "2026-03 of pbs is not published" in fed(lite, "first_month = covered").run("send").stderr
    )
    assert months(lite.take_messages()) == {"4"}
    assert months(sent(lite, "--all")) == months(sent(lite, "--since", "2026-01")) == {"4"}
    assert months(sent(lite, "--month", "2026-03")) == {"3"}
    lite.write("late", pbs(9, MARCH))
    lite.run("run")
    assert months(lite.take_messages()) == {"3"}


def test_usage_with_no_site_is_held_until_the_settings_name_one(lite):
    lite.name = ""
    assert "has no site" in fed(lite).run("send", status=3).stderr
    lite.name = "SITE-A"
    lite.publish()
    assert ApelCentre().load(*sent(lite)).by_vo() == by_vo(lite)


def test_awkward_text_stops_no_message(lite):
    names = "/O=Université Exemple, Nord/CN=A", "/CN=a%%b", "/CN=" + "x" * 300, "/CN=" + "x" * 301
    lite.publish()
    lite.write("history", "".join(ad(n, x509userproxysubject=dn) for n, dn in enumerate(names)))
    lite.run("run")
    centre = ApelCentre().load(*lite.take_messages())
    assert len(centre.tables["summaries"]) == 4
    assert centre.by_vo() == by_vo(lite)


@pytest.mark.slow
def test_6000_summaries_are_cut_to_fit_once_signed_and_encoded(lite, tmp_path):
    authority = Authority(tmp_path / "pki")
    certificate, key, _ = authority.issue()
    pair = f"certificate = {certificate}\nkey = {key}\n"
    lite.publish(send=f"{pair}encrypt_to = {certificate}\nrecords_per_message = 5000")
    lite.write("log", "".join(pbs(n, group=f"vo{n}") for n in range(6000)))
    lite.run("run")
    messages = lite.take_messages()
    assert 800_000 < max(len(base64.b64encode(each)) for each in messages) < 990_000
    centre = Site(tmp_path / "centre")
    centre.configure(f"[receive]\nfrom = spool:inbox\n{pair}capath = {authority.capath}")
    assert centre.receive(*messages)["records"] == 6001
    assert len(centre.by("vo")) == 6000


def test_an_expired_certificate_sends_nothing_and_a_failing_one_is_warned_of(lite, tmp_path):
    authority = Authority(tmp_path / "pki")
    expired, failing = authority.issue_expired(), authority.issue(to_day=10)
    fed(lite, f"certificate = {expired.certificate}\nkey = {expired.key}")
    assert "expired" in lite.run("send", status=2).stderr
    assert lite.take_messages() == []
    lite.publish(send=f"certificate = {failing.certificate}\nkey = {failing.key}")
    assert "renew it" in lite.run("send").stderr
    assert len(lite.take_messages()) == len(lite.json("outbox")) == 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("option", "text", "slip"),
    [
        ("exclude_vos = auroa", "auroa in `exclude_vos` matches no job; the nearest VO is", True),
        ("include_vos = cms", "cms in `include_vos` matches no job", True),
        ("include_vos = ops, cms", "cms in `include_vos` matches no job", False),
    ],
)
def test_a_vo_in_a_filter_that_no_job_has_is_named(lite, option, text, slip):
    assert text in fed(lite, option).run("run").stderr
    assert text in lite.run("status", status=None).stdout
    assert ("filter" in warnings(lite)) == slip
    lite.write("more", pbs(9))
    assert text not in lite.run("run").stderr


@pytest.mark.slow
def test_a_key_that_apel_sent_keeps_its_accents_until_it_is_cancelled(lite, tmp_path):
    dn, authority = "/CN=Renée Lefèvre", Authority(tmp_path / "pki")
    certificate, key, signer = authority.issue()
    signing = f"certificate = {certificate}\nkey = {key}"
    lite.publish(send=signing)
    lite.write("history", ad(1, x509userproxysubject=dn))
    lite.run("parse")
    lite.run("report")
    with lite.connection() as conn:
        note_summaries(conn, Publishing(), own_summaries(conn, Publishing(), 202603))
    (tmp_path / "dns").write_text(signer)
    verifier = Verifier(Endpoint(addresses=(), capath=authority.capath, signers=tmp_path / "dns"))
    for number, filters in (2, ""), (3, ""), (4, "include_vos = other"):
        lite.publish(send=f"{signing}\n{filters}")
        lite.write("history", ad(number, x509userproxysubject=dn), append=True)
        lite.run("run")
        summary, _count = lite.take_messages()
        assert summary.isascii()
        assert f"GlobalUserName: {dn}\n" in verifier.unwrap(Parcel("", summary)).body.decode()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["normalised-v0.4", "jobs-v0.4"])
def test_filling_in_facts_publishes_nothing_again(lite, kind):
    lite.publish(send=f"messages = {kind}")
    log = lite.write("log", pbs(1) + pbs(2, APRIL))
    lite.run("run")
    lite.take_messages()
    lite.sql("UPDATE events SET outcome = NULL, exit_code = 77, submitted = NULL")
    lite.run("parse", "--replace", log)
    assert lite.sql("SELECT 1 FROM events WHERE exit_code = 77") == []
    assert sent(lite) == []


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["normalised-v0.4", "jobs-v0.4"])
def test_jobs_with_no_cpu_time_are_counted_aloud_and_sent_with_0(lite, tmp_path, kind):
    lite.publish(send=f"messages = {kind}")
    lite.write("log", pbs(1) + re.sub(r" resources_used.cput=\S+", "", pbs(2) + pbs(3)))
    lite.run("parse")
    said = "2 jobs of 2026-03 have no CPU time, and will be sent with 0"
    assert said in lite.run("send", "--dry-run").stderr
    assert said in lite.run("run").stderr
    files = spooled(lite, "send")
    assert ApelCentre().load(*(body for _, body in files)).by_vo() == {"aurora": (3, 300, 90, 3000)}
    deliver(centre := Site(tmp_path / "centre"), files)
    assert centre.json("sync")[0]["state"] == "agrees"
