"""A wrong settings file is refused with where and what, and with no secret."""

import pytest

from apel.model.errors import ConfigError
from apel.settings.load import load

SOURCE = "[source:a]\npath = x\n"
SCORE = "type = HEPSPEC\nvalue = 10\n"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "apel.cfg"


def refusal(file, text):
    file.write_bytes(text.encode() if isinstance(text, str) else text)
    with pytest.raises(ConfigError) as caught:
        load(file)
    assert str(file) in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[site]\nnmae = A", "[site] has no key `nmae`; the nearest is `name`"),
        ("[send]\nwithold_dn = true", "nearest is `withhold_dns`"),
        ("[receive]\nalow_unsigned = true", "nearest is `allow_unsigned`"),
        ("[send]\nallow_unsigned = true", "has no key"),
        ("[source:a]\npaths = x", "nearest is `path`"),
        ("[rule:a]\nmacth = true", "nearest is `match`"),
        ("[benchmark:a]\ntype = Si2k\nvalues = 1", "nearest is `value`"),
        ("[policy]\ntrust_tokens = no", "nearest is `trust_routed_tokens`"),
        ("[benchmarks:a]", "nearest is [benchmark]"),
        ("[DEFAULT]\nname = A", "no known section"),
        ("[source]\npath = x", "should be [source:NAME]"),
        ("[site:a]", "should be [site]"),
        ("[site]\n[SITE]", "stands twice"),
        ("[site]\nname = A\nName = B", "already exists"),
        ("My settings\n[site]", "line 1 stands above"),
        ("[site]\nname", "line 2 is not `key = value`"),
        ("[site]\nname = A\n B", "one line"),
        ("[db]\nurl = x.db\n  password_env = A", "`password_env` is indented"),
        ("[site]\nname = é".encode("latin-1"), "not UTF-8"),
        ("[site]".encode("utf-16-le"), "not UTF-8"),
        ("[source:a]\ntype = pbs", "needs `path`"),
        ("# title\n[send]\n\nto = spool:a\nsync = maybe", "(line 5)"),
        ("[site]\n[source:a]\npath = a\n  b\nPth = c", "`path` (line 5)"),
        ("[send] local_jobs = false", "line 1: put the key on a line of its own"),
        ("[send]\nsync = no\nexclude-vos = a", "`exclude_vos` (line 3)"),
        ("[rule:a]\nmatch = User == \u201cann\u201d", "write straight quotes"),
        (SOURCE + "type = pds", "pbs"),
        (SOURCE + "timezone = Europe/Berln", "nearest is Europe/Berlin"),
        (SOURCE + "type = pbs\nschedds = a", "htcondor"),
        (SOURCE + "attribute.User = Owner", "choose another"),
        (SOURCE + "constraint = Owner ==", "not a ClassAd expression"),
        (SOURCE + "scaling = random(2)", "clock or on chance"),
        ("[send]\nsync = maybe", "choose from"),
        ("[send]\nmessages = sync", "choose from jobs-v0.3"),
        ("[send]\nrecords_per_message = 5001", "up to 5000"),
        ("[send]\nrecords_per_message = 2.5", "whole number"),
        ("[send]\nfirst_month = 03/2026", "YYYY-MM"),
        ("[send]\nto = mq.example.org", "write stomp://"),
        ("[send]\nto = stomp://mq.example.org:99999/queue/a", "out of range"),
        ("[send]\nto = ams://ams.example.org/project", "write stomp://"),
        ("[send]\npassword = a\npassword_env = B", "give one of"),
        ("[rule:a]\nvo = x", "needs `match`"),
        ("[benchmark:a]\nvalue = 1", "needs `type`"),
        ("[benchmark:a]\ntype = HS06\nvalue = 1", "choose from HEPscore23"),
        *(
            (f"[benchmark:a]\ntype = Si2k\nvalue = {value}", "above 0")
            for value in ("0", "-1", "12,5", "nan", "inf", "10 HS06")
        ),
        (f"[benchmark:a]\n{SCORE}from = 01/02/2026", "YYYY-MM-DD"),
        (f"[benchmark:a]\n{SCORE}from = 2026-02-30", "from = 2026-02-30"),
        (f"[benchmark:a]\n{SCORE}until = 2026-02", "in full"),
        (f"[benchmark:a]\n{SCORE}from = 2026-02\nuntil = 2026-01-31", "before `from`"),
        (f"[benchmark:a]\n{SCORE}hosts = wn[01-20]", "one character"),
        (f"[benchmark:a]\n{SCORE}hosts = wn[1,2]", "one character"),
        ("[multipliers:a]\nhosts = wn1", "needs `cpu` or `wall`"),
    ],
)
def test_a_mistake_is_named(file, text, said):
    assert said in refusal(file, text)


@pytest.mark.parametrize(
    ("match", "said"),
    [
        ('User = "ann"', "not a ClassAd expression"),
        ('User == "ann', "not a ClassAd expression"),
        ('User == "ann" or User == "bo"', "not a ClassAd expression"),
        ('Usr == "ann"', "Usr is unknown; the nearest is User"),
        ("User == ann", "text goes in double quotes"),
        ("User == 'ann'", "text goes in double quotes"),
        ('TARGET.User == "ann"', "is unknown"),
        ('startsWith(User, "a")', "not a ClassAd function"),
        ("User", "gives text"),
        ("time() > 5", "clock"),
        ("CurrentTime > 5", "clock"),
        ("random(2) == 1", "chance"),
        ('formatTime() == "x"', "clock"),
        ('eval("ti" + "me()") > 0', "clock"),
    ],
)
def test_a_bad_rule_is_refused(file, match, said):
    assert said in refusal(file, f"[rule:a]\nmatch = {match}")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[site]\nname = SITE-A# ours", "the mark # is taken as part of the name (line 2)"),
        ("[site]\nname = SITE\u2013A", "the mark \u2013"),
        ("[site]\nname = \u201cSITE-A", "the mark \u201c"),
        (f"[benchmark:a]\n{SCORE}hosts = wn1 ; wn2", "`; wn2` is a comment"),
    ],
)
def test_a_slip_that_loads_is_shown_by_each_command(lite, text, said):
    lite.config.write_text(f"{text}\n[source:a]\npath = logs")
    assert said in lite.run("run").stderr
    assert said in lite.run("check").stdout
    assert said in lite.run("status", status=1).stdout


@pytest.mark.parametrize(
    "typed",
    [
        "cms; lhcb",
        "cms ; lhcb",
        "cms ;lhcb; # and no others",
        "CMS;\n  LHCb",
        "['cms', 'lhcb']",
        "\u201ccms\u201d, \u2018lhcb\u2019",
        "cms\uff0c\u200blhcb",
        "cms | lhcb.",
        "/cms /lhcb",
        "\n  - cms\n  - lhcb",
        "cms, lhcb ; atlas is wanted",
    ],
)
def test_a_list_of_vos_as_typed_excludes_them_all(file, typed):
    file.write_text(f"[send]\nexclude_vos = {typed}")
    assert load(file).publishing.exclude_vos == ("cms", "lhcb")


@pytest.mark.parametrize("key", ["include_vos", "exclude_vos"])
@pytest.mark.parametrize(
    "typed", ["cms*", "cms/lhcb", "= cms", "cms sync = no", "cms# why", ",", "[]"]
)
def test_a_list_of_vos_that_cannot_be_meant_is_refused(file, key, typed):
    assert "(line 2)" in refusal(file, f"[send]\n{key} = {typed}")


def two(one, other, kind="benchmark"):
    values = SCORE if kind == "benchmark" else "cpu = 2\n"
    return f"[{kind}:a]\n{values}{one}\n[{kind}:b]\n{values}{other}\n"


@pytest.mark.parametrize("kind", ["benchmark", "multipliers"])
@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("", ""),
        ("", "until = 2026-01-31"),
        ("cluster = A", "cluster = a"),
        ("hosts = wn1 wn2", "hosts = WN2"),
        ("hosts = wn*", "hosts = wn1"),
        ("hosts = wn*", "hosts = *.example.org"),
        ("hosts = wn[1-5]", "hosts = wn[!1-4]"),
        ("hosts = a?c\nfrom = 2026-01", "hosts = ?b?\nfrom = 2026-01-01"),
    ],
)
def test_an_ambiguous_overlap_is_refused(file, one, other, kind):
    assert f"[{kind}:a] overlaps [{kind}:b]" in refusal(file, two(one, other, kind))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("", "from = 2026-01"),
        ("", "hosts = *"),
        ("", "cluster = a"),
        ("cluster = a", "cluster = b"),
        ("submit_host = a", "submit_host = b"),
        ("hosts = wn[1-5]*", "hosts = wn[6-9]*"),
        ("hosts = wn?", "hosts = wn??"),
        ("hosts = *.a", "hosts = *.b"),
    ],
)
def test_entries_with_a_clear_winner_are_taken(file, one, other):
    file.write_text(two(one, other))
    assert len(load(file).policy.benchmarks) == 2


@pytest.mark.parametrize(
    "text",
    [
        "password = s3cret\n[send]",
        "[send]\npassword s3cret",
        "[send]\npasword = s3cret",
        "[send]\npassword = s3cret\npassword = s3cret",
        "[send]\nlogin = a\n  password = s3cret",
        "[send]\nto = spool:a\n  password: s3cret",
        "[send]\nto = stomp://a:s3cret@127.0.0.1/queue/a",
        "[send]\nto = stomp://a:s3cret/x y@127.0.0.1/queue/a",
        "[send]\nto = ams://127.0.0.1/project/topic?key=s3cret",
        "[db]\nurl = postgresql:/a:s3cret@127.0.0.1/apel",
        "[db]\nurl = host=127.0.0.1 password=s3cret",
        "[db]\nurl = postgresql://a:s3cret@127.0.0.1:port/apel",
        "[db]\nurl = mysql://a:s3cret@127.0.0.1/apel",
    ],
)
def test_no_message_holds_a_password(lite, text):
    lite.config.write_text(text)
    said = lite.run("report", status=2).output
    assert said.startswith("apel: ")
    assert "s3cret" not in said
