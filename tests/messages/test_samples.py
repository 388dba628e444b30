"""Messages that APEL wrote or loaded, and the rows that its database then held."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from apel.messages.kinds import FIELDS
from apel.messages.read import read
from apel.messages.safe import centre_key
from apel.model.benchmarks import normalising_factor
from apel.model.errors import BadMessage
from tests.messages.examples import MESSAGES, NOW, sample, written
from tests.paths import RECORDED, ROOT, WRITTEN

LOADED = json.loads((RECORDED / "apel/loaded-rows.json").read_bytes())
CASES = json.loads((RECORDED / "apel/loader-cases.json").read_bytes())

# APEL loads these, to its harm.
REFUSED = {
    "level negative": "ServiceLevel is negative",
    "sync month 13": "Month is not from 1 to 12",
    "sync negative count": "NumberOfJobs is negative",
}
# APEL rejects these, though the usage in them can mean only one thing.
TOLERATED = {
    "summary header without space",
    "byte order mark",
    "blank line inside record",
    "lower-case key",
    "job v0.4 type line before dictionary, other case",
    "CAR unprefixed attributes",
    "CAR leading comment",
    "memory 2^31",
}
# APEL drops these values, or makes them up.
KEPT_FROM_CAR = {"MemoryReal": 2048000, "MemoryVirtual": 4096000}
OURS_DIFFER = {
    "CAR without FQAN": {"VOGroup": "/alpha", "VORole": "Role=production"},
    "CAR without benchmark": {"ServiceLevelType": "None", "ServiceLevel": None},
}


def as_row(record, keys):
    """Spell a record as APEL's views do."""
    values = {"year": None} | record._asdict()
    if "month" in values:
        values["year"], values["month"] = divmod(values["month"], 100)
    row = {}
    for key in keys:
        value = values[FIELDS[key]]
        if key.endswith("Time") and value is not None:
            value = f"{datetime.fromtimestamp(value, UTC):%Y-%m-%d %H:%M:%S}"
        row[key] = "None" if value == "" else str(value) if isinstance(value, Decimal) else value
    return row


def comparable(rows):
    return sorted(
        json.dumps(row | {"ServiceLevelType": row.get("ServiceLevelType", "").lower()})
        for row in rows
    )


def assert_loaded(records, views, but=()):
    rows = [{k: v for k, v in row.items() if k not in but} for v in views.values() for row in v]
    assert comparable(as_row(record, rows[0]) for record in records) == comparable(rows)


@pytest.mark.parametrize("name", sorted(path.name for path in MESSAGES.iterdir()))
def test_each_sample_loads_as_at_apel_and_is_written_back(name):
    kind, records = sample(name)
    assert_loaded(records, LOADED[name], KEPT_FROM_CAR if kind.name == "car" else ())
    assert read(written(kind.name, *records, description=True), NOW) == (kind, records)


@pytest.mark.parametrize("name", sorted(path.name for path in MESSAGES.glob("*.txt")))
def test_text_is_written_with_apel_s_keys_in_its_order(name):
    def keys(body):
        return [line.partition(b":")[0] for line in body.splitlines()]

    kind, records = sample(name)
    body = written(kind.name, *records, description="description" in name)
    assert keys(body) == keys((MESSAGES / name).read_bytes())


def test_the_three_forms_of_a_job_agree():
    jobs = sample("job-v0.3.txt").records
    assert sample("job-v0.4.txt").records == jobs
    assert read(written("car", *jobs), NOW).records == jobs
    # APEL's CAR has the memory, though its loader drops it, but no description.
    assert sample("job-car.xml").records == [job._replace(description="") for job in jobs]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_each_case_is_decided_as_at_apel_or_as_documented(case):
    name, body = case["name"], case["message"].encode()
    if name in TOLERATED:
        assert len(read(body, NOW).records) == 1
    elif name in REFUSED:
        with pytest.raises(BadMessage, match=REFUSED[name]):
            read(body, NOW)
        assert REFUSED[name] in (ROOT / "docs/messages.md").read_text()
    elif case["outcome"] != "accepted":
        with pytest.raises(BadMessage):
            read(body, NOW)
    else:
        kind, records = read(body, NOW)
        ours = OURS_DIFFER.get(name, {}) | (KEPT_FROM_CAR if kind.name == "car" else {})
        views = {view: [row | ours for row in rows] for view, rows in case["rows"].items()}
        assert_loaded(records, views)


def summaries(name):
    return read((WRITTEN / name).read_bytes(), NOW).records


def test_only_si2k_is_divided_and_the_benchmark_stays():
    records = summaries("msg-benchmark-types.msg")
    assert [record.benchmark for record in records] == ["HEPSPEC", "HEPscore23", "Si2k"]
    for record in records:
        factor = normalising_factor(record.benchmark, record.score)
        assert (record.wall_s * factor, record.cpu_s * factor) == (10000, 9000)


def test_a_month_s_second_summary_has_the_key_of_the_first():
    [first], [second] = (summaries(f"msg-month-replaced-{n}.msg") for n in (1, 2))
    assert centre_key(first) == centre_key(second)
    assert (second.jobs, second.wall_s, second.cpu_s) == (12, 6000, 5400)


def test_an_accented_name_loads_and_is_sent_as_ascii():
    [record] = summaries("msg-accented-name.msg")
    assert record.dn == "/DC=org/DC=example/O=Université Exemple, Nord/CN=Test Pilot Three"
    assert rb"O=Universit\xC3\xA9 Exemple, Nord/" in written("summaries-v0.2", record)
