"""Safe values, the centre's key, and what is never written."""

import re
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from apel.messages.kinds import KINDS
from apel.messages.read import read
from apel.messages.safe import WIDTHS, centre_key, safe
from apel.messages.write import check, write
from apel.model.errors import BadRecord
from tests.messages.examples import JOB, NORMALISED, NOW, SUMMARY, SYNC, written

PIECES = ["%", "%%", "\n", "\r", " ", "\t", "\0", "é", "\x85", "\udce9", "<&", ":", "a", "A", "/",
          ";", "none", "pkcs7-mime", "Role=", "\\x", "x" * 90]  # fmt: skip
awkward = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("a%%b", r"a\x25\x25b"),
        ("a\r\nb", r"a\x0D\x0Ab"),
        (" a ", r"\x20a\x20"),
        ("é", r"\xC3\xA9"),
        ("application/pkcs7-mime", r"application/pkcs7\x2Dmime"),
        ("q" * 101, "q" * 87),
    ],
)
def test_an_unsafe_value_is_escaped_and_marked(text, start):
    assert re.fullmatch(re.escape(start) + "~[0-9a-f]{12}", safe("queue", text))


@pytest.mark.parametrize("text", ["", "50% done", "a: b", "1[2]", "q" * 100, r"\xC3"])
def test_a_safe_value_is_left_alone(text):
    assert safe("queue", text) == text


@given(st.sampled_from(sorted(WIDTHS)), awkward, awkward)
def test_safe_values_fit_stay_apart_and_stay_as_they_are(field, one, other):
    sent = safe(field, one)
    assert re.fullmatch(f"[ -~]{{0,{WIDTHS[field]}}}", sent)
    assert "%%" not in sent
    assert safe(field, sent) == sent
    assert (sent == safe(field, other)) == (one == other)


@given(
    st.sampled_from(
        [("jobs-v0.3", JOB), ("jobs-v0.4", JOB), ("car", JOB), ("summaries-v0.2", SUMMARY),
         ("summaries-v0.4", SUMMARY), ("normalised-v0.4", NORMALISED), ("sync", SYNC)]
    ),
    st.dictionaries(st.sampled_from(sorted(WIDTHS.keys() - {"benchmark"})), awkward),
)  # fmt: skip
def test_any_text_arrives_under_the_key_that_the_site_expects(example, texts):
    kind, record = example
    named = {f: "x" + text if f in ("site", "job") else text for f, text in texts.items()}
    record = record._replace(**{f: text for f, text in named.items() if f in record._fields})
    body = written(kind, record, description=True)
    [arrived] = read(body, NOW).records
    assert body.isascii()
    assert centre_key(arrived) == centre_key(record)
    if kind != "sync" and record.vo != "none":
        assert arrived.vo == safe("vo", record.vo)


@pytest.mark.parametrize(
    "change",
    [{"vo": SUMMARY.vo.upper()}, {"score": Decimal("15.3004")}, {"description": "x"}, {"jobs": 9}],
)
def test_summaries_that_a_centre_cannot_tell_apart(change):
    assert centre_key(SUMMARY._replace(**change)) == centre_key(SUMMARY)


@pytest.mark.parametrize(
    "change",
    [{"score": Decimal("15.3005")}, {"infrastructure": "local"}, {"cores": 1}, {"month": 202504}],
)
def test_summaries_that_it_can(change):
    assert centre_key(SUMMARY._replace(**change)) != centre_key(SUMMARY)


def test_a_job_s_key_has_its_task_but_not_its_cluster():
    assert centre_key(JOB._replace(cluster="other", submit_host="other")) == centre_key(JOB)
    one, two = (JOB._replace(job=f"{'7' * 300}.{task}") for task in (1, 2))
    assert centre_key(one) != centre_key(two)


@pytest.mark.parametrize("kind", ["jobs-v0.3", "car"])
def test_an_fqan_that_would_override_the_site_s_vo_is_left_out(kind):
    job = JOB._replace(vo="other", vo_group="/other")
    assert read(written(kind, job), NOW).records == [job._replace(fqan="")]


def test_messages_are_cut_between_records():
    jobs = [JOB._replace(job=str(n)) for n in range(5)]
    messages = list(write(KINDS["jobs-v0.4"], jobs, per_message=2))
    assert [count for _, count in messages] == [2, 2, 1]
    assert [job for body, _ in messages for job in read(body, NOW).records] == jobs
    assert list(write(KINDS["jobs-v0.4"], [])) == []


@pytest.mark.parametrize(
    ("kind", "record", "reason"),
    [
        ("jobs-v0.4", JOB._replace(score=None), "score, is missing"),
        ("jobs-v0.3", JOB._replace(benchmark="HS06"), "not one of"),
        ("jobs-v0.3", JOB._replace(score=Decimal("9999999.9995")), "below 10000000"),
        ("jobs-v0.3", JOB._replace(score=Decimal("NaN")), "not a number"),
        ("jobs-v0.3", JOB._replace(cpu_s=2**31), "CpuDuration is over"),
        ("jobs-v0.3", JOB._replace(vmem_kib=2**31), "MemoryVirtual"),
        ("jobs-v0.3", JOB._replace(job="NULL"), "LocalJobId is missing"),
        ("car", JOB._replace(ended=NOW + 3 * 86400), "in the future"),
        ("car", JOB._replace(ended=JOB.started - 1), "before StartTime"),
        ("car", SUMMARY, "does not belong"),
        ("summaries-v0.2", SUMMARY._replace(month=209901), "in the future"),
        ("summaries-v0.2", SUMMARY._replace(month=202504), "outside the month"),
        ("normalised-v0.4", SUMMARY, "NormalisedWallDuration is missing"),
        ("sync", SYNC._replace(site="None"), "Site is missing"),
    ],
)
def test_a_record_that_a_centre_would_reject_is_refused(kind, record, reason):
    with pytest.raises(BadRecord, match=reason):
        check(KINDS[kind], record, NOW)
