"""Spread usage, costs and departments equal a naive model, whatever happens in between."""

import random
from collections import Counter, defaultdict
from datetime import UTC, datetime
from statistics import fmean
from typing import NamedTuple

import pytest

from apel.db.queries import Selection
from apel.model.times import DAY_S
from apel.reports.usage import usage
from tests.records import at

START, HOUR_S = at("2026-02-24 00:00"), 3600
FIGURES = (
    "wall_s",
    "cpu_s",
    "core_s",
    "gpu_s",
    "normalised_core_s",
    "cost",
    "energy_kwh",
    "co2_kg",
)


class Job(NamedTuple):
    id: int
    user: str
    queue: str
    host: str
    started: int
    ended: int
    wall: int
    cpu: int
    cores: int
    gpus: int
    gib: int
    joules: int

    def record(self):
        items = {
            "user": self.user, "group": "aurora", "queue": self.queue, "start": self.started,
            "exec_host": f"{self.host}/0*{self.cores}", "end": self.ended,
            "Resource_List.ngpus": self.gpus, "Resource_List.mem": self.gib and f"{self.gib}gb",
            "resources_used.cput": self.cpu, "resources_used.energy_used": self.joules,
            "resources_used.walltime": self.wall,
        }  # fmt: skip
        text = " ".join(f"{name}={value}" for name, value in items.items() if value)
        return f"03/10/2026 12:00:00;E;{self.id}.srv;{text}\n"


def some_job(chance, number):
    """Some begin or end at midnight, and some take no time."""
    ended = START + chance.randrange(9) * DAY_S + chance.choice([0, 1, chance.randrange(DAY_S)])
    elapsed = chance.choice([0, 1, ended % DAY_S, DAY_S, chance.randrange(3 * DAY_S)])
    wall, cores = chance.randint(elapsed // 2, elapsed) + 1, chance.choice([1, 8])
    return Job(
        number, chance.choice(["ann", "bo", "cy"]), chance.choice(["short", "long"]),
        chance.choice(["wn1", "wn2"]), ended - elapsed, ended, wall, chance.randint(1, wall),
        cores, chance.choice([0, 0, 2]), chance.choice([0, 4]), chance.choice([0, 0, 90_000]),
    )  # fmt: skip


def day_text(time):
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d}"


class Policy:
    """One of a family of policies, as settings and as plain arithmetic."""

    def __init__(self, chance):
        self.change = START + chance.randrange(1, 8) * DAY_S
        self.moved = chance.choice(["ann", "bo", "nobody"])
        self.early, self.late, self.long, self.score = (chance.randint(1, 9) for _ in range(4))
        self.by_hour = chance.choice([None, [chance.randrange(500) for _ in range(13 * 24)]])

    def write(self, site):
        day, constant = day_text(self.change), f"g_per_kwh = {self.early}00"
        (site.folder / "departments.csv").write_text(
            f"user,department,from\nann,A,\nbo,A,\n{self.moved},B,{day}\n"
        )
        times = (START + (hour - 72) * HOUR_S for hour in range(13 * 24))
        rows = zip(times, self.by_hour or (), strict=False)
        (site.folder / "grid.csv").write_text(
            "time,g_per_kwh\n" + "".join(f"{datetime.fromtimestamp(t, UTC)},{g}\n" for t, g in rows)
        )
        site.publish(
            "[policy]\ndepartments = departments.csv",
            f'[rule:moved]\nmatch = User == "{self.moved}"\nvo = borealis',
            f"[benchmark:fast]\ntype = HEPscore23\nvalue = {self.score}\nhosts = wn2",
            f"[price:early]\ncore_hour = 0.0{self.early}\ngpu_hour = 1.5\ngib_hour = 0.003",
            f"[price:late]\ncore_hour = 0.0{self.late}\nfrom = {day}",
            f"[price:long]\ncore_hour = 0.{self.long}\nqueue = long\nhosts = wn1",
            "[power:all]\ncore_watts = 12\ngpu_watts = 300\npue = 1.25",
            f"[power:new]\ncore_watts = {self.late}\nhosts = wn2\nfrom = {day}",
            f"[carbon:grid]\n{'file = grid.csv' if self.by_hour else constant}",
        )

    def booked(self, job):
        late, hours = job.ended >= self.change, job.wall / HOUR_S
        price = (self.late if late else self.early) / 100
        if (job.queue, job.host) == ("long", "wn1"):
            price = self.long / 10
        watts = job.cores * (self.late if late and job.host == "wn2" else 12) + job.gpus * 300
        kwh = 1.25 * (job.joules / 3_600_000 or hours * watts / 1000)
        grams = self.early * 100
        if self.by_hour:
            seconds = range(job.started, max(job.ended, job.started + 1))
            grams = fmean(self.by_hour[(s - START) // HOUR_S + 72] for s in seconds)
        figures = (
            job.wall, job.cpu, job.wall * job.cores, job.wall * job.gpus,
            job.wall * job.cores * (self.score if job.host == "wn2" else 10),
            hours * (job.cores * price + job.gpus * 1.5 + job.gib * 0.003), kwh, kwh * grams / 1000,
        )  # fmt: skip
        moved = job.user == self.moved
        return {
            "vo": "borealis" if moved else "aurora",
            "department": "B" if moved and late else None if job.user == "cy" else "A",
            "queue": job.queue,
            **dict(zip(FIGURES, figures, strict=True)),
        }


def shares(job):
    """Second by second."""
    days = Counter(second // DAY_S for second in range(job.started, job.ended))
    return {day * DAY_S: n / days.total() for day, n in days.items()} or {job.ended: 1}


def check(site, books, spans):
    for time, length in ("day", 10), ("month", 7):
        for keys in ("vo", "department"), ("queue",):  # the overview has only the first two
            for spread in False, True:
                expected = defaultdict(Counter)
                for job, row in books.items():
                    rest = tuple(row[key] for key in keys)
                    expected[day_text(job.ended)[:length], *rest]["jobs"] += 1
                    for when, share in (spans[job] if spread else {job.ended: 1}).items():
                        for name in FIGURES:
                            expected[day_text(when)[:length], *rest][name] += row[name] * share
                with site.connection() as conn:
                    rows = usage(conn, (time, *keys), Selection(), ("jobs", *FIGURES), spread)
                found = {tuple(row[key] for key in (time, *keys)): row for row in rows}
                assert found.keys() == expected.keys()
                for key, row in found.items():
                    assert row["jobs"] == expected[key]["jobs"]
                    for name in FIGURES:
                        room = 0.55 if name.endswith("_s") else 1e-5
                        assert row[name] == pytest.approx(expected[key][name], abs=room), (
                            key,
                            name,
                        )


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_through_late_jobs_corrections_and_pruning(site, seed):
    chance = random.Random(seed)
    books, spans, sealed_before = {}, {}, 0
    for step in range(5):
        policy = Policy(chance)
        policy.write(site)
        jobs = [some_job(chance, 100 * step + n) for n in range(10)]
        site.write(f"log{step}", "".join(job.record() for job in jobs))
        site.run("parse", status=None)
        site.run("policy", "apply")
        for job in (*books, *jobs):
            if job.ended >= sealed_before:
                books[job] = policy.booked(job)
                spans[job] = spans.get(job) or shares(job)
        if step == 2:
            site.run("prune", "--before", "2026-03", "--yes")
            sealed_before = at("2026-03-01 00:00")
        check(site, books, spans)
    site.run("prune", "--identities-older-than", 0, "--yes")
    check(site, books, spans)
