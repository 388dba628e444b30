"""Time the matching of jobs to slots against trying every pair.

    python -m benchmarks.pool
    python -m benchmarks.pool --profile --jobs condor_q.long --slots condor_status.long

Trying every pair is timed on a sample of the jobs, against all of the slots, and scaled up.
"""

import argparse
import cProfile
import pstats
import time
from pathlib import Path

from apel.classad import expressions
from apel.classad.ad import Ad
from apel.policy.model import Policy
from apel.pool import matching
from apel.pool.question import Question
from apel.pool.snapshot import Snapshot, take
from apel.pool.survey import survey
from apel.settings.sources import Source

COLOURS = ("red", "orange", "yellow", "green", "blue", "indigo", "violet")
JOBS, SLOTS = 3000, 10_010
SAMPLE = 21  # three jobs of each colour
TARGET = 100


def made_up() -> Snapshot:
    """Each ad also has attributes of its own, which the expressions do not read."""
    jobs = [
        {
            "globaljobid": f'"schedd.example.org#{number}.0#1750000000"',
            "clusterid": str(number),
            "jobstatus": "1",
            "owner": f'"user{number % 50}"',
            "wanted": f'"{COLOURS[number % 7]}"',
            "requestcpus": str(1 << number % 4),
            "requestmemory": "2000 * RequestCpus",
            "requirements": "TARGET.Colour == Wanted && TARGET.Memory >= RequestMemory",
        }
        for number in range(JOBS)
    ]
    slots = [
        {
            "name": f'"slot1@node{number}.example.org"',
            "state": '"Unclaimed"',
            "activity": '"Idle"',
            "loadavg": str(number / SLOTS),
            "colour": f'"{COLOURS[number % 7]}"',
            "cpus": "8",
            "memory": "16000",
            "start": "TARGET.RequestCpus <= Cpus",
            "requirements": "START",
        }
        for number in range(SLOTS)
    ]
    return Snapshot([(Source(), Ad(job)) for job in jobs], [Ad(slot) for slot in slots])


def measure() -> list[tuple[str, float, float | None]]:
    """Each figure with its name, and the least that it should be."""
    snapshot = made_up()
    jobs = [ad.texts for _, ad in snapshot.jobs]
    slots = [(ad.text("colour"), ad.texts) for ad in snapshot.slots or ()]
    # Pairwise is given its ads ready parsed, and stops at a job's first false Requirements.
    sample = [expressions.scope(job.items()) for job in jobs[:SAMPLE]]
    offered = [(colour, expressions.scope(slot.items())) for colour, slot in slots]
    requirements = expressions.expression("MY.Requirements")
    began = time.process_time()
    pairwise = [
        {
            colour
            for colour, slot in offered
            if requirements.eval(job, slot) is True and requirements.eval(slot, job) is True
        }
        for job in sample
    ]
    pairwise_s = (time.process_time() - began) * JOBS / SAMPLE

    conditions = Question().conditions
    began = time.process_time()
    matches = matching.count(conditions, list(map(matching.Candidate, jobs)), slots, 0)
    matching_s = time.process_time() - began

    found = matching.count(
        conditions, list(map(matching.Candidate, jobs[:SAMPLE])), slots, 0
    ).groups
    if any(found[name].matching != sum(name in job for job in pairwise) for name in COLOURS):
        raise SystemExit("the two ways of matching disagree")
    return [
        (f"pool: pairwise, s (from {SAMPLE} of {JOBS:,} jobs)", pairwise_s, None),
        ("pool: classes and buckets, s", matching_s, None),
        ("pool: pairs evaluated", matches.evaluated, None),
        ("pool: times faster than pairwise", pairwise_s / matching_s, TARGET),
    ]


def profile(job_files: list[Path], slot_files: list[Path], question: Question) -> None:
    with cProfile.Profile() as profiler:
        saved = job_files or slot_files
        snapshot = take(question, [Source()], job_files, slot_files) if saved else made_up()
        totals = survey(snapshot, question, Policy()).totals
    print(totals)
    pstats.Stats(profiler).strip_dirs().sort_stats("cumulative").print_stats(25)


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the matching of jobs to slots.")
    parser.add_argument("--profile", action="store_true", help="print where the time goes")
    parser.add_argument("--jobs", type=Path, action="append", default=[], help="condor_q -long")
    parser.add_argument("--slots", type=Path, action="append", default=[], help="condor_status")
    parser.add_argument("--match", default="")
    parser.add_argument("--by", default=Question().by)
    given = parser.parse_args()
    if given.profile or given.jobs or given.slots:
        profile(given.jobs, given.slots, Question(match=given.match, by=given.by))
        return
    figures = measure()
    for name, figure, target in figures:
        print(f"{name:45} {figure:12,.2f}" + (f"  (target {target})" if target else ""))
    raise SystemExit(any(target and figure < target for _, figure, target in figures))


if __name__ == "__main__":
    main()
