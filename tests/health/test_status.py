"""`apel status`."""

import json
import shutil

from prometheus_client.parser import text_string_to_metric_families

from tests.records import APRIL, ad, blah, pbs
from tests.reports.summaries import summary, sync
from tests.servers.pki import Authority

PATIENT = "quiet_after_days = 100000"


def findings(site, status):
    found = site.json("status", status=status)["findings"]
    return {each["topic"]: f"{each['level']} {each['text']}" for each in found}


def ran(site, *records, status=0, **settings):
    site.publish(source=PATIENT, **settings)
    site.write("log", "".join(records))
    site.run("run", status=status)
    return site


def test_a_healthy_site_in_each_format(site):
    ran(site, pbs(1), pbs(1), pbs(2), pbs(3, end=APRIL))
    lines = site.run("status").stdout.splitlines()
    assert lines[0] == "APEL OK: nothing needs attention"
    assert lines[4].split() == ["2026-03", "3", "1", "0", "2", "2", "2", "2"]
    assert max(map(len, lines)) <= 100
    found = site.json("status")
    assert (found["status"], [row["sent"] for row in found["months"]]) == ("OK", [2, 1])
    families = text_string_to_metric_families(site.run("status", "--format", "prometheus").stdout)
    samples = {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}
    assert samples["apel_status",] == samples["apel_waiting_messages",] == 0
    assert samples["apel_jobs", "2026-03", "read"] == 3


def test_faults_in_the_records(site):
    ran(site, pbs(1), pbs(1, cpu=5), pbs(2, wall=-5), status=3, benchmark="")
    site.write("ads", ad(1, x509UserProxySubject="/CN=Ann"))
    site.run("run", status=3)
    found = findings(site, 1)
    assert "has no benchmark" in found.pop("held")
    assert found == {
        "rejects": "WARNING 1 rejected record; see `apel rejects`",
        "conflicts": "WARNING 1 repeat with other durations; see `apel conflicts`",
        "no_vo": "WARNING 1 job of 2026-03 has no VO; see `apel report --by user,dn --vo ''`",
        "no_benchmark": "WARNING 2 jobs of 2026-03 have no benchmark, and cannot be sent; "
        "see `apel hosts`",
    }
    assert [row["dn"] for row in site.json("report", "--by", "user,dn", "--vo", "")] == ["/CN=Ann"]


def test_sources_that_are_new_quiet_or_missing(site):
    ran(site, pbs(1))
    site.publish("[source:new]\npath = logs/none*", source=PATIENT)
    assert "new has never been read" in site.run("status", status=1).stdout
    site.publish()
    site.run("run")
    site.sql("UPDATE sources SET last_job_at = 1700000000")
    assert "is quiet: no job since 2023-11-14" in findings(site, 1)["source"]
    shutil.rmtree(site.logs)
    assert site.run("status", status=2).stdout.startswith("APEL CRITICAL: the source batch is miss")
    site.run("run", status=1)
    site.logs.mkdir()
    assert "failed in its last run" in findings(site, 2)["source"]


def test_a_stuck_outbox_becomes_critical(site):
    site.spool.touch()
    ran(site, pbs(1), status=1, send="sync = false")
    assert findings(site, 1)["outbox"].startswith("WARNING 1 message waits in the outbox")
    site.sql("UPDATE outbox SET queued_at = queued_at - 90000")
    assert "is not a folder" in findings(site, 2)["outbox"]
    site.spool.unlink()
    site.run("send")
    assert findings(site, 0) == {}


def test_an_unapplied_policy_is_left_unapplied(site):
    ran(site, pbs(1)).publish("[rule:all]\nmatch = User != Group\nvo = x", source=PATIENT)
    assert "apel policy apply" in findings(site, 1)["policy"]
    assert site.by("vo") == {"aurora": 1}


def test_notes_leave_the_status_ok(lite):
    lite.write("blah", blah(1))
    ran(lite, pbs(1), pbs(2), send="first_month = covered")
    assert set(findings(lite, 0)) == {"no_blah", "partly_covered"}
    assert "NOTE     1 job of 2026-03 has no BLAH line" in lite.run("status").stdout


def test_usage_with_no_site(lite):
    lite.name = ""
    assert "no site" in findings(ran(lite, pbs(1), status=3), 1)["no_site"]


def test_certificates_near_and_past_their_end(lite, tmp_path):
    ran(lite, pbs(1))
    authority = Authority(tmp_path / "pki")
    for days, status, word in (10, 1, "expires"), (-1, 2, "expired"):
        host = authority.issue(from_day=-30, to_day=days)
        lite.publish(source=PATIENT, send=f"certificate = {host.certificate}\nkey = {host.key}")
        assert f" {word} on " in findings(lite, status)["certificate"]
    host.certificate.unlink()
    assert "cannot read" in findings(lite, 2)["certificate"]


def test_a_centre(site):
    site.receive(summary("NORTH"), sync("NORTH", 10))
    assert findings(site, 0) == {}
    site.receive(summary("SOUTH"), sync("SOUTH", 11), b"nonsense", status=3)
    site.sql("UPDATE clusters SET heard_at = 1700000000 WHERE site = 'NORTH'")
    found = findings(site, 1)
    assert found["refused_messages"] == "WARNING 1 message kept aside; see `apel rejects`"
    assert "NORTH has gone quiet" in found["quiet_site"]
    assert "counts of SOUTH differ" in found["sync"]


def test_what_cannot_be_known_is_unknown(lite):
    assert lite.run("status", status=3).stdout.startswith("APEL UNKNOWN: there is no database")
    assert not list(lite.folder.glob("apel.db*"))
    assert "apel_status 3.0" in lite.run("status", "--format", "prometheus", status=3).stdout
    assert "--wrong" in lite.run("status", "--wrong", status=3).stderr
    lite.configure("[sned]")
    assert json.loads(lite.run("status", "--format", "json", status=3).stdout)["months"] == []


def test_settings_that_the_probe_may_not_read(lite, monkeypatch):
    def refused(path, *_, **__):
        raise PermissionError(13, "Permission denied", str(path))

    lite.publish()
    monkeypatch.setattr("os.access", lambda *_, **__: False)
    monkeypatch.setattr("apel.cli.options.load", refused)
    assert "apel_status 3" in lite.run("status", "--format", "prometheus", status=3).stdout
