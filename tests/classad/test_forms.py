"""Each form gives the same attributes, and damage stays within one ad."""

import pytest

from apel.classad import expressions
from apel.classad.forms import Bracketed, Json, Lines, Xml, bracketed
from apel.model.errors import BadRecord
from apel.model.text import decode
from tests.paths import RECORDED

CONDOR = RECORDED / "htcondor"
OUTPUTS = [
    (Lines, "history.long"),
    (Json, "history.json"),
    (Json, "history.jsonl"),
    (Xml, "six.xml"),
    (Bracketed, "six.long-new"),
]


def ads(kind, text, wanted=()):
    form = kind(text, wanted)
    return [form.read(record) for _, record in form.split(text)]


@pytest.mark.parametrize("job", ["10.0", "11.0", "13.0"])
@pytest.mark.parametrize(("kind", "name"), OUTPUTS)
def test_every_attribute_is_what_classad2_reads(kind, name, job):
    library = expressions.library()
    right = library.parseOne((CONDOR / f"per-job/history.{job}").read_text(), library.Parser.Old)
    text = (CONDOR / "tool-output" / name).read_text()
    (ad,) = [ad for ad in ads(kind, text) if ad.text("globaljobid") == right["GlobalJobId"]]
    assert {name: ad.value(name.lower()) for name in right} == {
        name: pytest.approx(expressions.plain(right.eval(name))) for name in right
    }


@pytest.mark.parametrize(
    ("written", "value"),
    [(r'"a\b\n"', r"a\b\n"), (r'"a\\b"', r"a\\b"), (r'"C:\dir\"', "C:\\dir\\"), (r'"a\"b"', 'a"b')],
)
def test_backslashes_in_the_old_syntax(written, value):
    assert ads(Lines, f"A = {written}\n")[0].value("a") == value


def test_bytes_that_are_not_utf8_survive():
    (ad,) = ads(Lines, decode((CONDOR / "odd/history.26.0").read_bytes()))
    assert "\udce9" in ad.text("latin1")


@pytest.mark.parametrize(
    ("kind", "text"), [(Lines, "A = B + 1\nB = 2\n"), (Json, r'{"A": "\/Expr(B + 1)\/", "B": 2}')]
)
def test_an_attribute_that_was_not_wanted_is_found_when_referred_to(kind, text):
    (ad,) = ads(kind, text, ["a"])
    assert list(ad.texts) == ["a"]
    assert ad.value("a") == 3


@pytest.mark.parametrize(("kind", "name"), OUTPUTS)
def test_line_numbers_lead_to_each_ad(kind, name):
    text = (CONDOR / "tool-output" / name).read_text()
    lines, records = text.split("\n"), list(kind(text).split(text))
    assert len(records) in (6, 26)
    assert all(record.partition("\n")[0] in lines[line] for line, record in records)


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        (Json, '{"A": 1, "B\n{"A": 2}\n'),
        (Json, '[\n{\n  "A": 1,\n{\n  "A": 2\n}\n]\n'),
        (Bracketed, "[\n  A = 1;\n[\n  A = 2\n]\n"),
        (Xml, '<c>\n  <a n="A"><i>1\n<c>\n  <a n="A"><i>2</i></a>\n</c>\n'),
    ],
)
def test_an_ad_that_was_cut_short_spares_the_next(kind, text):
    form = kind(text)
    (_, cut), (_, whole) = form.split(text)
    assert form.read(whole).value("a") == 2
    with pytest.raises(BadRecord):
        form.read(cut)


def test_a_history_ad_without_its_banner_is_unfinished():
    with pytest.raises(BadRecord, match="cut short"):
        ads(Lines, "A = 1\n*** Offset = 0\nA = 2\n")


def test_brackets_and_semicolons_in_values():
    assert bracketed('[ A = "];"; B = [ C = 1; D = {2, (3)} ]; ]') == {
        "a": '"];"',
        "b": "[ C = 1; D = {2, (3)} ]",
    }


@pytest.mark.parametrize("declared", ['"expanded"', 'SYSTEM "{path}"'])
def test_no_xml_entity_is_expanded(declared, tmp_path):
    (tmp_path / "entity").write_text("expanded")
    entity = declared.format(path=(tmp_path / "entity").as_uri())
    text = f'<!DOCTYPE classads [<!ENTITY e {entity}>]>\n<c><a n="A"><s>&e;</s></a></c>\n'
    form = Xml(text)
    (_, declaration), (_, ad) = form.split(text)
    with pytest.raises(BadRecord, match="declares entities"):
        form.read(declaration)
    with pytest.raises(BadRecord, match="not well-formed"):
        form.read(ad)
