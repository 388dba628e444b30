"""Whatever happens in whatever order, the totals kept equal those built from nothing."""

import random
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from apel.db.connect import transact
from apel.db.migrate import database
from apel.ingest.reading import Request
from apel.ingest.run import ingest
from apel.reports.correction import correct
from apel.settings.load import load
from apel.settings.sources import Source
from apel.totals.apply import refresh
from apel.unloader.send import send
from tests.records import MARCH, blah, pbs
from tests.site import Site
from tests.unloader.model import ApelCentre, by_vo

KEYS = "site,vo,vo_role,user,cluster,submit_host,infrastructure,benchmark,cores"
RULES = (
    'match = User == "ann"\nvo = aurora',
    'match = Queue == "short"\nvo = Aurora\nrole = pilot',
    'match = Cluster == "b" && Group == "ops"\nsite = SITE-B',
    'match = regexp("borealis", FQAN)\ninfrastructure = local',
    'match = User == "cy"\nsubmit_host = ce2',
)
REACHES = (
    "from = 2026-03-20",
    "from = 2026-02-15\nuntil = 2026-04-02",
    "cluster = a",
    "hosts = wn[12]",
    "hosts = wn[23]\nfrom = 2026-03-05",
    "submit_host = ce2",
    "submit_host = ce1:9619/grid\nfrom = 2026-03",
)


def some_policy(chance):
    rules = chance.sample(RULES, chance.randrange(4))
    sections = [f"[rule:{n}]\n{rule}" for n, rule in enumerate(rules)]
    for n, reach in enumerate(chance.sample(REACHES, chance.randrange(4))):
        type, value = chance.choice([("HEPSPEC", 8), ("HEPscore23", 10), ("Si2k", 3000)])
        sections.append(f"[benchmark:{n}]\ntype = {type}\nvalue = {value}\n{reach}")
    for n, reach in enumerate(chance.sample(REACHES, chance.randrange(3))):
        sections.append(f"[multipliers:{n}]\nwall = {chance.choice([2, 3])}\n{reach}")
    return sections


def some_jobs(chance):
    return [
        pbs(
            n,
            MARCH + chance.randint(-40, 40) * 86_400,
            wall=chance.randrange(1, 5000),
            user=chance.choice(["ann", "bo", "cy"]),
            group=chance.choice(["aurora", "ops"]),
            queue=chance.choice(["short", "long"]),
            host=f"wn{chance.randrange(5)}",
            cores=chance.choice([1, 8]),
        )
        for n in range(150)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_the_totals_kept_equal_a_rebuild_from_nothing(site, tmp_path, seed):
    chance = random.Random(seed)
    jobs, sources = some_jobs(chance), []

    def some_log():
        """Its jobs are of any day, and some of them are in other logs too."""
        if chance.random() < 0.25:
            lines = [blah(n, MARCH - n) for n in chance.sample(range(len(jobs)), 30)]
        else:
            lines = chance.sample(jobs, 25)
        cluster = chance.choice("ab")
        # A first record of its own, or one log would be refused under its second cluster.
        first = (blah if "userDN" in lines[0] else pbs)(1000 + len(sources))
        path = site.write(str(len(sources)), first + "".join(lines))
        sources.append(Source(paths=(str(path),), cluster=cluster))
        return sources[-1]

    with database(site.db) as engine, ThreadPoolExecutor(6) as pool:
        for _ in range(6):
            policy = some_policy(chance)
            site.publish(*policy)
            settings = load(site.config)
            steps = [
                *(partial(ingest, engine, [some_log()], Request(site=site.name)) for _ in range(3)),
                partial(transact, engine, partial(correct, settings=settings)),
                partial(refresh, engine, settings),
                partial(send, engine, settings.publishing, settings.send),
            ]
            chance.shuffle(steps)
            for step in [pool.submit(step) for step in steps]:
                step.result(120)
    site.run("send")

    fresh = Site(tmp_path / "fresh")
    fresh.publish(*policy)
    with database(fresh.db) as engine:
        assert not ingest(engine, sources, Request(site=site.name)).problems
    for time in "day", "month":
        by = "report", "--by", f"{time},{KEYS}"
        assert site.json(*by) == fresh.json(*by)
    assert site.totals()["jobs"] > 150
    assert ApelCentre().load(*site.take_messages()).by_vo() == by_vo(fresh)
