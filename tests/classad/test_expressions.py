"""ClassAd values: what is read in Python equals what classad2 gives, without its traps."""

import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from apel.classad import expressions
from apel.classad.ad import Ad, quote, unquote
from apel.model.errors import BadRecord, ConfigError

LITERALS = [
    *("0", "42", "-7", "7.0", "-0.5", "2.179100000000000E+04", "1e3", "TRUE", "false"),
    *("undefined", "ERROR", '""', r'"a\"b"', r'"a\\"', r'"\t\n\101\303\251"', '"größe"'),
]


@pytest.mark.parametrize("text", LITERALS)
def test_literals_agree_with_classad2(text):
    assert Ad({"a": text}).value("a") == expressions.evaluate(text, ())


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0")))
@pytest.mark.slow
def test_quoted_text_comes_back(text):
    assert unquote(quote(text)) == expressions.evaluate(quote(text), ()) == text


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("Cpus * 2", 8),
        ("MY.Twice + 1", 9),
        ("Missing", None),
        ("1 / 0", None),
        ("Loop", None),
        ("{1, 2}", None),
        ('stringListMember("b", "a,b")', True),
        ('"Cpus"', "Cpus"),
    ],
)
def test_evaluation(text, value):
    ad = Ad({"cpus": "4", "twice": "Cpus + CPUS", "loop": "Loop + 1", "broken": "1 +"})
    assert ad.evaluate(text) == value


def test_a_truth_value_is_no_number():
    assert Ad({"a": "true", "b": '"3"', "c": "2.5"}).number("a", "b", "missing", "c") == 2.5


@pytest.mark.parametrize(
    "texts",
    [
        {f"a{n}": f"a{n + 1} + a{n + 1}" for n in range(60)},
        {f"a{n}": f"a{n + 1}" for n in range(5000)},
        {"a0": "(" * 50_000 + "1" + ")" * 50_000},
        {"a0": "1" + " + 1" * 3000},
        {"a0": '"' + '\\"' * 40_000},
        {"a0": "x" + '\\"' * 4_000_000},
        {"a0": '"' + "\\n" * 100_001 + '"'},
    ],
    ids=["doubling", "chain", "nesting", "operators", "open string", "long", "escapes"],
)
def test_an_expression_that_would_crash_or_hang_is_refused(texts):
    with pytest.raises(BadRecord):
        Ad(texts).value("a0")


@pytest.mark.parametrize(
    "text",
    [
        'ifThenElse(regexp("^a", User), splitUserName(User), "nosuch()")',
        'STRINGLISTMEMBER ("a", TokenGroups)',
        "User is (undefined) || User isnt (1)",
        "formatTime(Ended)",
    ],
)
def test_known_functions_pass(text):
    assert expressions.check_steady(text) is None


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('false && startsWith(User, "a")', r"startsWith\(\) is not a ClassAd function"),
        ("true(1)", "not a ClassAd expression"),
        ("User ==", "not a ClassAd expression"),
        ("time() > 0", "clock"),
        ("random(2)", "chance"),
        ("CurrentTime > 0", "clock"),
        ('formatTime() == "x"', "clock"),
    ],
)
def test_unknown_and_unsteady_functions_are_refused(text, reason):
    with pytest.raises(BadRecord, match=reason):
        expressions.check_steady(text)


@pytest.mark.parametrize(
    "texts",
    [
        {"a": 'MY["A"] + A'},
        {"a": "sum(L)", "l": "{sum(L)}"},
        {"a": '[x = self["x"]].x'},
        {"a": 'N["x"]', "n": '[x = N["x"]]'},
        {"a": "countMatches(A, {[x = 1]})"},
        {"a": "eval(S)", "s": quote('[x = self["x"]].x')},
        {"a": '/* " */ MY["A"] /* " */ + A'},
    ],
)
def test_a_cycle_that_crashes_classad2_is_refused(texts):
    with pytest.raises(BadRecord, match="refers to itself"):
        Ad(texts).value("a")


def test_what_could_be_such_a_cycle_still_has_its_value():
    ad = Ad({"a": 'sum({B, N["x"]})', "b": "2", "n": "[x = B + 1]", "s": '"eval(S)"'})
    assert (ad.value("a"), ad.evaluate("eval(S) + size(S)")) == (5, None)


@pytest.mark.parametrize(
    "text", ['member("a", {"a", "{b"})', 'split("a b")[0] == "a"', "[x = 1.5E+01; y = 2].x == 15"]
)
def test_literal_lists_and_ads_need_no_process(text, monkeypatch):
    monkeypatch.delattr("os.fork")
    assert Ad({}).evaluate(text) is True


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        ("raise ImportError('libexample.so.3 is missing')", "does not load: libexample.so.3"),
        ("raise ModuleNotFoundError(name='htcondor2')", "is not installed"),
    ],
)
def test_the_cause_is_given_when_htcondor_cannot_be_imported(tmp_path, monkeypatch, module, cause):
    (tmp_path / "htcondor2.py").write_text(module)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "htcondor2", raising=False)
    with pytest.raises(ConfigError, match=cause):
        expressions.bindings.__wrapped__()
