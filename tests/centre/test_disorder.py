"""Through restores, wrong clocks and any order of messages, a centre equals its site or says so."""

import os
import random

import pytest

from tests.centre.link import DAY, back_up, books, clock, deliver, restore, sent, warnings
from tests.records import MARCH, pbs
from tests.site import Site

SEEDS = sorted({17, *range(int(os.environ.get("APEL_TEST_SEEDS", "3")))})
OFFSETS = 0, 0, 0, 3600, -3600, 400 * DAY, -100 * DAY
RULES = (
    "match = true\nvo = aurora",
    'match = User == "bo"\nvo = borealis',
    'match = User == "bo"\nsubmit_host = ce2',
    "match = true\nsubmit_host = ce3",
    'match = User == "ann"\nsite = SITE-B',
    'match = User == "cy"\npublish = false',
)


class World:
    def __init__(self, folder, seed):
        self.chance = random.Random(seed)
        self.site, self.centre = Site(folder / "site"), Site(folder / "centre", name="CENTRE")
        self.send = (
            f"messages = {('normalised-v0.4', 'jobs-v0.4', 'summaries-v0.2', 'car')[seed % 4]}"
        )
        self.send += "\nrecords_per_message = 4"
        self.today, self.jobs, self.rule = 0, 0, RULES[0]
        self.on_the_way, self.delivered = [], []
        self.backups = {self.site: [None], self.centre: [None]}
        self.configure()
        self.add_jobs()

    def configure(self):
        self.site.publish(f"[rule:only]\n{self.rule}", send=self.send)

    def at_site(self, *command, offset=None):
        with clock(self.today + (self.chance.choice(OFFSETS) if offset is None else offset)):
            self.on_the_way += sent(self.site, *command, status=None)

    def at_centre(self, files):
        self.chance.shuffle(files)
        self.delivered += files
        with clock(self.today + self.chance.choice(OFFSETS)):
            deliver(self.centre, files)

    def add_jobs(self):
        lines = [
            pbs(
                self.jobs + n,
                MARCH + (n % 2 * 30 + self.chance.randrange(3)) * DAY,
                wall=self.chance.randrange(100, 5000),
                user=("ann", "bo", "cy")[n % 3],
                group=self.chance.choice(["ops", "dev"]),
            )
            for n in range(6)
        ]
        self.jobs += len(lines)
        self.site.write("log", "".join(lines), append=True)
        self.at_site("run")

    def correct(self):
        self.rule = self.chance.choice(RULES)
        self.configure()
        self.site.run("policy", "apply")
        self.at_site("run")

    def restate(self):
        self.at_site("send", *self.chance.choice([["--all"], ["--month", "2026-03"]]))

    def deliver_some(self):
        self.chance.shuffle(self.on_the_way)
        count = self.chance.randint(0, len(self.on_the_way))
        some, self.on_the_way = self.on_the_way[:count], self.on_the_way[count:]
        self.at_centre(some + self.repeats())

    def repeats(self):
        return self.chance.sample(self.delivered, min(3, len(self.delivered)))

    def lose_one(self):
        del self.on_the_way[-1:]

    def back_up(self):
        side = self.chance.choice([self.site, self.site, self.centre])
        if os.path.exists(side.db):
            self.backups[side].append(back_up(side))

    def restore(self):
        side = self.chance.choice([self.site, self.site, self.centre])
        restore(side, self.chance.choice(self.backups[side][-2:]))
        if side is self.centre:
            self.delivered = []  # it would take a repeat for news
        else:
            self.correct()

    def settle(self, *command):
        self.at_site(*command, offset=0)
        files, self.on_the_way = self.on_the_way, []
        self.at_centre(files + self.repeats())

    def expected(self):
        """The site's own books, without what it does not publish."""
        if "publish" not in self.rule:
            return books(self.site)
        fresh = Site(self.site.folder / f"fresh{self.today}")
        fresh.publish(f"[rule:only]\n{self.rule}")
        lines = (self.site.logs / "log").read_text().splitlines(keepends=True)
        fresh.write("log", "".join(line for line in lines if "user=cy" not in line))
        fresh.run("parse")
        return books(fresh)

    def warnings(self):
        with clock(self.today):
            return warnings(self.centre)


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_the_centre_equals_the_site_after_one_command_and_until_then_says_so(tmp_path, seed):
    world = World(tmp_path, seed)
    steps = [
        world.add_jobs, world.correct, world.restate, world.deliver_some, world.deliver_some,
        world.lose_one, world.back_up, world.back_up, world.restore, world.restore,
    ]  # fmt: skip
    for _ in range(2):
        for step in world.chance.choices(steps, k=10):
            step()
        world.settle("run")
        world.today += 8 * DAY
        world.settle("run")
        expected = world.expected()
        assert books(world.centre) == expected or world.warnings()
        world.settle("send", "--all")
        assert books(world.centre) == expected
        world.today += 8 * DAY
        world.settle("run")
        assert world.warnings() == {}
