"""Matching by classes and buckets gives what trying every pair gives."""

import math
import random
from fractions import Fraction

import pytest

from apel.classad import expressions
from apel.pool import matching
from apel.pool.expressions import conjuncts
from apel.pool.pairs import JOB, REQUIREMENTS, Condition
from tests.pool.ads import NOW, column, counted, job, slot

NAMES = ("A", "B", "C", "D", "E")


def reference(chance):
    name = chance.choice(NAMES)
    name = chance.choice((name, name.lower()))
    if chance.random() < 0.02:
        return chance.choice((f'eval("{name}")', f"'{name}'", f"[X={name}].X"))
    return chance.choice(("", "", "MY.", "TARGET.", "target . ")) + name


def term(chance):
    return chance.choices(
        (
            str(chance.randrange(3)),
            reference(chance),
            f"({reference(chance)} ?: 1)",
            f"{reference(chance)} + 1",
            '"a && B"',
        ),
        (12, 3, 2, 1, 0.3),
    )[0]


def condition(chance, depth=2):
    if depth and chance.random() < 0.5:
        left, right = condition(chance, depth - 1), condition(chance, depth - 1)
        return f"({left} {chance.choice(('&&', '||'))} {right})"
    if chance.random() < 0.02:  # never in an attribute: a cycle of these crashes classad2
        return f'TARGET["{chance.choice(NAMES)}"] =?= 1'
    return f"{reference(chance)} {chance.choice(('<=', '>=', '=!=', '=!=', '=='))} {term(chance)}"


def some_ads(chance, most):
    """Ads that differ from a few patterns in one attribute, so that many are alike."""
    patterns = [
        {name: term(chance) for name in NAMES if chance.random() < 0.7}
        | {"Requirements": chance.choice((condition(chance), condition(chance), "true"))}
        for _ in range(3)
    ]
    return [
        chance.choice(patterns) | {chance.choice(NAMES): chance.choice((term(chance), None))}
        for _ in range(chance.randrange(most))
    ]


def pairwise(jobs, slots, match):
    """The definitions as they read, with whole ads and classad2's own matching."""

    def matches(one, other):
        try:
            if match:
                return expressions.expression(match).eval(one, other) is True
            return one.symmetricMatch(other)
        except expressions.library().ClassAdException:  # HTCondor 24, for a cycle of references
            return False

    offered = [(texts["group"].strip('"'), expressions.scope(texts.items())) for texts in slots]
    places = {texts["name"]: texts["group"].strip('"') for texts in slots}
    groups = {
        name: dict.fromkeys(("matching", "share", "unique", "running"), 0) for name, _ in offered
    }
    unmatched = 0
    for texts in jobs:
        ad = expressions.scope(texts.items())
        matched = {name for name, other in offered if matches(ad, other)}
        if texts["jobstatus"] == "2":
            if places.get(texts["remotehost"]) in matched:
                groups[places[texts["remotehost"]]]["running"] += 1
            continue
        unmatched += not matched
        for name in matched:
            groups[name]["matching"] += 1
            groups[name]["share"] += Fraction(1, len(matched))
            groups[name]["unique"] += len(matched) == 1
    return unmatched, {
        name: counts | {"share": math.ceil(counts["share"])} for name, counts in groups.items()
    }


@pytest.mark.slow
def test_every_count_equals_pairwise_matching():
    telling = 0
    for seed in range(250):
        chance = random.Random(seed)
        slots = [
            slot(**ad, Name=f'"s{index}"', Group=f'"g{chance.randrange(4)}"')
            for index, ad in enumerate(some_ads(chance, 20))
        ]
        jobs = [
            job(**ad, JobStatus=chance.choice((1, 1, 2)), RemoteHost=f'"s{chance.randrange(20)}"')
            for ad in some_ads(chance, 25)
        ]
        match = chance.choice(("", condition(chance)))
        unmatched, groups = pairwise(jobs, slots, match)

        found = counted(jobs, slots, match=match, by="Group")

        names = ("matching", "share", "unique", "running")
        got = {row["name"]: {name: row[name] for name in names} for row in found.groups}
        assert (found.unmatched, got) == (unmatched, groups), f"seed {seed}"
        assert sum(row["jobs"] for row in found.clauses) == (unmatched if slots else 0)
        telling += bool(unmatched and any(counts["matching"] for counts in groups.values()))
    assert telling > 60


def test_only_what_is_read_parts_the_ads():
    # Memory is read of slots only, Disk of slots only, and Serial of one job only.
    wants = "Disk > 0 && TARGET.Memory >= Need"
    jobs = [job(Requirements=wants, Need="Base", Base=n % 2, Memory=n, Serial=n) for n in range(40)]
    jobs.append(job(Requirements="MY.Serial > 0", Serial=1))
    slots = [("g", slot(Memory=n % 3, Disk=1, Need=n, Name=f'"{n}"')) for n in range(30)]

    found = matching.count(REQUIREMENTS, list(map(matching.Candidate, jobs)), slots, NOW)

    assert (len(found.pairs.classes), len(found.pairs.buckets)) == (3, 3)
    assert found.groups["g"].matching == 41


@pytest.mark.parametrize("match", ['eval(strcat("A", "")) == B', 'MY["A"] == TARGET["B"]'])
def test_a_computed_name_may_read_anything(match):
    found = counted([job(A=1), job(A=2)], [slot(B=0), slot(B=2)], match=match)
    assert (found.unmatched, found.groups[0]["matching"]) == (1, 1)


def test_a_pair_is_judged_once_however_many_groups_share_the_bucket():
    slots = [(f"g{n}", slot(Cpus=1)) for n in range(50)]
    jobs = [matching.Candidate(job())] * 10
    assert matching.count([Condition(JOB, "TARGET.Cpus > 0")], jobs, slots, NOW).evaluated == 1


def test_shares_are_summed_exactly():
    # Nine ninths are 1.0000000000000002 in floating point.
    jobs = [job(Requirements=f"{n} >= 0") for n in range(9)]
    found = counted(jobs, [slot(Site=n) for n in range(9)], by="Site")
    assert set(column(found.groups, "share").values()) == {1}


@pytest.mark.parametrize("value", ["undefined", "error", '"true"', "0", "Nowhere", r'"\351"', None])
def test_only_true_matches(value):
    assert counted([job(Requirements=value)], [slot()]).unmatched == 1


@pytest.mark.parametrize("clock", ["time()", "CurrentTime", "MY.CurrentTime"])
def test_the_clock_stands_at_the_time_of_the_ads(clock):
    retiring = [slot(Requirements=f"{clock} < Retire", Retire=NOW + n, Site=n) for n in (0, 1)]
    assert column(counted([job()], retiring, by="Site").groups, "matching") == {"0": 0, "1": 1}


def test_a_broken_expression_is_reported_and_matches_nothing():
    found = counted([job(Requirements="1 +"), job()], [slot()])
    assert (found.unmatched, found.groups[0]["matching"]) == (1, 1)
    assert list(found.faults) == ["not a ClassAd expression: 1 +"]


def test_each_unmatched_job_is_put_down_to_the_clause_that_denies_it_most_slots():
    wants = '(TARGET.Site == "a") && (TARGET.Memory >= Need)'
    jobs = [job(Requirements=wants, Need=need) for need in (9, 9, 8, 1)]
    jobs.append(job(Requirements="true", Owner='"mallory"'))
    start = {"Requirements": "START", "Start": 'Cpus > 0 && Owner =!= "mallory"', "Cpus": 1}
    slots = [slot(Site=f'"{site}"', Memory=4, **start) for site in "abb"]

    assert counted(jobs, slots).clauses == [
        {"side": "job", "clause": "TARGET.Memory >= Need", "jobs": 3},
        {"side": "slot", "clause": 'Owner =!= "mallory"', "jobs": 1},
    ]


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("((a && b)) && (c)", ("a", "b", "c")),
        ("a && b || c", ("a && b || c",)),
        ("a && b ? c : d", ("a && b ? c : d",)),
        ("(a) == (b) && x =?= y", ("(a) == (b)", "x =?= y")),
        ('f(a && b) && s == ") && ("', ("f(a && b)", 's == ") && ("')),
        ("!(a && b)", ("!(a && b)",)),
    ],
)
def test_clauses(text, parts):
    assert conjuncts(text) == parts
