"""Every key reaches its value, however the file was saved."""

import re
from dataclasses import fields, replace
from datetime import date
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from apel.model.endpoint import Address, Endpoint
from apel.model.errors import ConfigError
from apel.model.times import day_of
from apel.parsers.base import Options
from apel.policy.model import Benchmark, Multipliers, Policy, Rule
from apel.settings.links import Publishing
from apel.settings.load import _LABELLED, _SINGLE, load, read_sections
from apel.settings.section import Section
from apel.settings.sources import Source
from apel.sources.live import Live
from tests.paths import ROOT

FILE = Path(__file__).with_name("every-key.cfg")
HERE = FILE.parent


@pytest.fixture
def read(tmp_path):
    def read(text, *secrets_of):
        (tmp_path / "apel.cfg").write_bytes(text.encode())
        return load(tmp_path / "apel.cfg", *secrets_of)

    return read


def test_sources():
    grid, untyped, pool, hpc = load(FILE).sources
    assert grid == Source(
        name="grid", type="gridengine", cluster="batch.example.org", site="OTHER-SITE",
        paths=(f"{HERE}/logs/accounting*", "/var/log/old accounting"),
        submit_host="ce.example.org", parallel=False, recursive=False, quiet_after_days=1.5,
        qhost=f"{HERE}/qhost.xml", qhost_timeout=5,
        options=Options(time_unit="ms"),
    )  # fmt: skip
    assert untyped.options == Options(
        charge_requeues=False, scale_host_factor=True, timezone=ZoneInfo("Europe/Berlin")
    )
    assert pool.live == Live(
        schedds=("ce1.example.org", "ce2.example.org"), collectors=("cm.example.org",),
        schedd_constraint='Name != "test"', since=date(2026, 3, 14), timeout=60,
    )  # fmt: skip
    assert pool.options == Options(
        constraint='Owner != "probe"', cores="RequestCpus * 2", scaling="Speed / 10.0",
        attributes={"campaign": "toLower(JobBatchName)"},
    )  # fmt: skip
    assert (pool.type, hpc.type) == ("htcondor", "slurm")
    assert hpc.live.sacct == ("sacct", "--clusters", "a b")


def test_policy():
    policy = load(FILE).policy
    rule = Rule(
        name="aurora", match='Campaign == "sim" && User == "ann"', vo="aurora", group="/aurora/sim",
        role="pilot", infrastructure="grid", site="THIRD-SITE", submit_host="ce3.example.org",
        publish=False,
    )  # fmt: skip
    benchmark = Benchmark(
        name="fast", type="HEPSPEC", value=12.5, hosts=("fast*", "wn1"),
        cluster="batch.example.org", submit_host="ce.example.org",
        since=day_of(date(2026, 3, 1)), until=day_of(date(2026, 4, 1)),
    )  # fmt: skip
    assert (policy.prices[0].gib_hour, policy.power[0].pue, policy.carbon[0].g_per_kwh) == (
        0,
        1.3,
        250,
    )
    assert replace(policy, prices=(), power=(), carbon=()) == Policy(
        currency="EUR",
        rules=(rule,),
        benchmarks=(benchmark,),
        multipliers=(Multipliers(name="slow", cpu=0.5, wall=0.75),),
        trust_routed_tokens=False,
    )
    assert Policy.from_json(policy.to_json()) == policy


def test_site_database_and_links():
    settings = load(FILE)
    assert (settings.site, settings.db) == ("EXAMPLE-SITE", f"{HERE}/data/apel.db")
    assert (settings.db_password, settings.sites_quiet_after_days) == ("db-secret", 2)
    assert (settings.stopped_after_hours, settings.idle_months) == (12, {202601, 202602})
    assert settings.warnings == ()
    assert settings.send == Endpoint(
        addresses=(
            Address("stomp+ssl", "/queue/a", "mq1.example.org"),
            Address("stomp", "/queue/a", "mq2.example.org", 6163),
        ),
        login="site", password="send-secret", vhost="grid", token="send-token", auth_port=444,
        timeout=10, certificate=HERE / "host.pem", key=HERE / "host.key",
        capath=HERE / "certificates", encrypt_to=HERE / "centre.pem", check_crls=True,
    )  # fmt: skip
    assert settings.receive == Endpoint(
        addresses=(Address("spool", f"{HERE}/inbox"),), signers=HERE / "dns", allow_unsigned=True
    )
    assert settings.publishing == Publishing(
        messages="jobs-v0.4", sync=False, include_vos=("aurora", "borealis"), exclude_vos=("ops",),
        local_jobs=False, withhold_dns=True, records_per_message=50, description=True,
        first_month=202602, forward_received=True, keep_days=30, kinds=("jobs", "storage"),
    )  # fmt: skip
    assert not re.search("-secret|send-token", repr(settings))


def test_what_is_left_out_has_the_model_s_default(read):
    settings = read("[source:a]\npath = /x\n[send]\nto = spool:/y\nfirst_month =\n")
    assert settings.sources == (Source(name="a", paths=("/x",)),)
    assert settings.send == Endpoint(addresses=(Address("spool", "/y"),))
    assert (settings.publishing, settings.policy, settings.receive) == (Publishing(), None, None)
    assert read("[policy]").policy == Policy()
    assert read("[send]\nfirst_month = Covered").publishing == Publishing(covered_only=True)


def test_the_manual_names_every_section_and_key_that_is_read(monkeypatch):
    asked = set()
    get = Section.get

    def noted(section, key, *rest):
        asked.add(re.sub(r"_(file|env)$", "", key).replace("campaign", "NAME"))
        return get(section, key, *rest)

    monkeypatch.setattr(Section, "get", noted)
    load(FILE)
    manual = (ROOT / "docs/settings.md").read_text()
    assert {field.name for field in fields(Publishing)} - asked == {"covered_only"}
    given = {title.partition(":")[0] for title in read_sections(FILE)}
    assert given == {*_SINGLE, *_LABELLED}, "add the section to every-key.cfg"
    assert [kind for kind in given if not re.search(rf"\[{kind}(:NAME)?\]", manual)] == []
    assert [key for key in asked if f"`{key}`" not in manual] == []


def upper_keys(text):
    return re.sub(r"(?m)^\[?\w+", lambda found: found[0].upper(), text)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "  \n"),
        lambda text: text.replace("\n", " ; the reason\n"),
        lambda text: text.replace("\n", " # why\n"),
        lambda text: text.replace(" = ", ": "),
        lambda text: text.replace("= true", "= Yes").replace("= false", "= OFF"),
        lambda text: text.replace("HEPSPEC", "hepspec").replace("Europe/B", "europe/b"),
        lambda text: text.replace("= gridengine", "= SGE").replace("2026-03-01", "2026/3"),
        lambda text: re.sub(r"(?m)^(url|name|type|value|to|from|hosts) = (.*)", r'\1 = "\2"', text),
        lambda text: re.sub(r"(?m)^(name|vo|to|hosts) = (.*)", "\\1 = \u201c\\2\u201d", text),
        lambda text: text.replace("*, wn1", "*; wn1;").replace("Aurora, ", "Aurora\uff0c\u200b"),
        upper_keys,
    ],
)
def test_other_spellings_mean_the_same(read, change):
    assert read(change(FILE.read_text())) == read(FILE.read_text())


def test_secrets_come_from_a_file_or_a_variable_and_only_when_needed(read, tmp_path, monkeypatch):
    text = "[send]\nto = spool:x\npassword_file = secret\ntoken_env = APEL_TEST_TOKEN\n"
    assert read(text, ()).send.password == ""
    with pytest.raises(ConfigError, match="password_file: cannot read"):
        read(text)
    (tmp_path / "secret").write_bytes(b" a #b \r\n")
    with pytest.raises(ConfigError, match="APEL_TEST_TOKEN is not set"):
        read(text)
    monkeypatch.setenv("APEL_TEST_TOKEN", "t")
    assert (read(text).send.password, read(text).send.token) == (" a #b ", "t")


def test_the_folder_of_the_settings_is_no_glob(tmp_path):
    (tmp_path / "a[1]").mkdir()
    (tmp_path / "a[1]/apel.cfg").write_text("[source:a]\npath = log*\n")
    assert load(tmp_path / "a[1]/apel.cfg").sources[0].paths == (f"{tmp_path}/a[[]1]/log*",)


@pytest.mark.parametrize("page", ["settings", "policy"])
def test_the_manual_s_examples_load(read, page):
    examples = re.findall(r"```ini\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL)
    assert examples
    assert all(settings.policy for settings in map(read, examples))


def test_a_source_that_cannot_be_looked_at_is_left_for_the_reader_to_report(read):
    name = "x" * 300  # which fails for root too, as an unreadable folder does for others
    assert read(f"[source:a]\npath = {name}/log").sources[0].paths[0].endswith(f"{name}/log")
