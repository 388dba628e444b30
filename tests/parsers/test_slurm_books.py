"""A Slurm job counts once, with its fullest reading, whatever shapes it arrives in."""

import re
from itertools import permutations

import pytest

from apel.parsers.formats.slurm_job import COLUMNS
from tests.parsers.test_slurm import ADJOINING, COVERING, RESIZED
from tests.parsers.test_slurm_shapes import SAMPLES, WIDE
from tests.paths import RECORDED, ROOT

JSON, JOBCOMP = SAMPLES / "recorded.json.gz", SAMPLES / "recorded-jobcomp.log"
ALLOCATED = RECORDED / "slurm/apel-allocations.txt"


def parse(site, *paths):
    for path in paths:
        site.run("parse", path, "--timezone", "UTC", "--finished")


def books(site):
    facts = "job, ended, elapsed, wall_ms, cpu_ms, cores, nodes, rss_kib, outcome"
    return site.sql(f"SELECT {facts} FROM events ORDER BY ended, job"), site.by("user")


@pytest.mark.slow
@pytest.mark.parametrize(
    "paths",
    [[JSON], *permutations([WIDE, JSON]), *permutations([WIDE, JOBCOMP]), [ALLOCATED, WIDE]],
    ids=lambda paths: " ".join(path.name for path in paths),
)
def test_the_recorded_jobs_give_the_same_books_from_any_shapes(lite, tmp_path, paths):
    alone = type(lite)(tmp_path / "alone")
    parse(alone, WIDE)
    parse(lite, *paths)
    assert books(lite) == books(alone)
    assert lite.totals() == alone.totals()
    assert lite.json("conflicts") == []


def test_a_later_export_mends_one_made_while_a_step_ran(lite):
    parse(lite, SAMPLES / "late-record.sacct")
    assert lite.totals() == {"jobs": 3, "wall_s": 6600, "cpu_s": 17_780, "core_s": 18_600}


@pytest.mark.slow
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("final", "core_s"), [(ADJOINING, 216), (COVERING, 196)])
def test_a_resized_job_in_two_exports(lite, final, core_s, order):
    header = RESIZED.partition("\n")[0]
    parse(lite, *[lite.write("a", RESIZED), lite.write("b", f"{header}\n{final}\n")][::order])
    assert lite.totals(["jobs", "wall_s", "core_s"]) == {"jobs": 1, "wall_s": 28, "core_s": core_s}


def test_the_manual_gives_the_command_that_refusals_give():
    assert re.findall(r"--format=(\S+)", (ROOT / "docs/slurm.md").read_text()) == [COLUMNS]
