"""`apel check`."""

import pytest

from tests.paths import RECORDED
from tests.records import gridengine, pbs
from tests.servers.base import free_port
from tests.servers.pki import Authority
from tests.site import BENCHMARK


def said(site, level, status=0, *arguments):
    rows = site.json("check", *arguments, status=status)
    return "\n".join(f"{row['text']} / {row['mend']}" for row in rows if row["level"] == level)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.slow
def test_it_changes_nothing_before_or_after_a_run(site):
    site.publish()
    site.write("log", pbs(1))
    for state in "will be created", "is up to date":
        before = contents(site.folder)
        site.run("check")
        output = site.run("check").stdout
        assert state in output
        assert output.endswith("0 faults, 0 warnings\n")
        assert contents(site.folder) == before
        site.run("run")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "status", "advice"),
    [
        ("[source:a]\npth = logs", 2, "nearest is `path`"),
        ("[source:a]\npath = nowhere", 1, "mend `path`"),
        ("[source:a]\npath = logs/pbs\ntype = lsf", 2, "this is a pbs log"),
        ("[source:a]\npath = logs/notes", 2, "narrow `path`"),
        ("[source:a]\npath = logs/ge\nqhost = none.xml", 1, "qhost -F -xml"),
        ("[source:a]\nsacct = ./no-such-program", 1, "sacct --allusers"),
        ("[send]\nto = spool:logs/pbs/out", 1, "create the folder"),
        ("[send]\nto = spool:out\npassword_env = APEL_NOT_SET", 2, "APEL_NOT_SET is not set"),
        ("[send]\nto = spool:out\ncertificate = logs/notes", 2, "not a certificate"),
        ("[receive]\nfrom = spool:logs", 2, "allow_unsigned"),
        ("[source:a]\npath = nowhere\n[source:b]\npath = logs/notes", 2, "mend `path`"),
    ],
)
def test_each_fault_says_how_to_mend_it(lite, settings, status, advice):
    for name, text in ("pbs", pbs(1)), ("ge", gridengine(1)), ("notes", "Dear reader\n"):
        lite.write(name, text)
    lite.configure(settings)
    assert advice in said(lite, "fault", status)


def test_what_a_run_outlasts_is_a_warning(lite):
    lite.write("notes", "Dear reader\n")
    lite.configure(
        "[source:a]\npath = logs/none*",
        "[source:b]\npath = logs/notes\ntype = lsf",
        "[send]\nto = spool:out\npassword = hunter2",
    )
    lite.config.chmod(0o644)
    warnings = said(lite, "warning")
    assert all(each in warnings for each in ("no file", "all rejected", "no benchmark", "chmod"))
    assert "hunter2" not in lite.run("check").output


def test_many_faults_are_cut_short(lite):
    lite.publish()
    for number in range(8):
        lite.write(f"notes{number}", "Dear reader\n")
    assert said(lite, "fault", 2).splitlines()[5:] == ["and 3 more files / None"]


@pytest.mark.slow
def test_qhost_and_sacct_are_asked(lite):
    lite.write("ge", gridengine(1))
    saved = RECORDED / "gridengine/qhost-F.xml"
    header = "echo \"$@\" | sed 's/.*--format=\\([^ ]*\\).*/\\1/' | tr , '|'"
    sacct = lite.write("../sacct", header)  # as on a cluster with no jobs
    lite.configure(f"[source:a]\npath = logs\nqhost = {saved}", f"[source:b]\nsacct = sh {sacct}")
    assert "qhost lists" in said(lite, "ok")
    assert "sacct answers" in said(lite, "ok")


def test_settings_are_held_against_the_database(site):
    site.publish()
    site.write("log", pbs(1))
    site.run("run")
    site.publish(source="cluster = other", benchmark=BENCHMARK.replace("10", "11"))
    assert "apel rename-cluster pbs other" in said(site, "fault", 2)
    assert "apel policy apply" in said(site, "warning", 2)
    site.sql("UPDATE alembic_version SET version_num = '0000'")
    assert "apel upgrade" in said(site, "fault", 1)


def test_a_site_that_sends_needs_a_name(lite):
    lite.name = ""
    lite.publish()
    assert "`name` under [site]" in said(lite, "fault", 2)


def test_databases_that_cannot_be_used(lite, postgres):
    lite.publish()
    lite.write("log", pbs(1))
    closed = f"postgresql://apel:hunter2@127.0.0.1:{free_port()}/apel"
    owned = postgres.new_database()
    lite.db = owned
    lite.sql("CREATE ROLE only_looks LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    for db, advice in (
        (closed, "the server runs"),
        (owned.replace("apel@", "only_looks@"), "may not write"),
        (lite.folder / "none/apel.db", "folder does not exist"),
        (lite.config, "not a database"),
    ):
        output = lite.run("check", "--db", db, status=1).output
        assert advice in output
        assert "1 file of pbs records" in output
        assert "hunter2" not in output


def test_a_broker_and_certificates(lite, activemq, tmp_path):
    def configure(host, capath=activemq.authority.capath, ports=(activemq.tls_port,), key=None):
        to = " ".join(f"stomp+ssl://127.0.0.1:{port}/queue/check" for port in ports)
        host.key.chmod(0o600)
        keys = f"certificate = {host.certificate}\nkey = {key or host.key}\ncapath = {capath}"
        lite.configure(f"[send]\nto = {to}\ntimeout = 10\n{keys}")
        return lite

    good, issue = activemq.authority.issue(), activemq.authority.issue
    assert configure(good).run("check").stdout.endswith("0 faults, 0 warnings\n")
    assert "the server runs" in said(configure(good, ports=[free_port()]), "fault", 1)
    assert "server runs" in said(configure(good, ports=[free_port(), activemq.tls_port]), "warning")
    assert "capath" in said(configure(good, Authority(tmp_path / "other").capath), "fault", 1)
    assert "does not match" in said(configure(good, key=activemq.identity.key), "fault", 2)
    assert "expires on" in said(configure(issue(to_day=5)), "warning")
    assert "renew it" in said(configure(issue(from_day=-9, to_day=-1)), "fault", 2)


def test_a_password_in_a_urls_query_is_a_secret(lite):
    lite.config.write_text(f"[db]\nurl = postgresql://127.0.0.1:{free_port()}/a?password=hush\n")
    lite.config.chmod(0o644)
    assert "the secret of [db]" in said(lite, "warning", 2)
