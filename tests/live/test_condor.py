"""The books agree with condor_history, and `apel pool` with the saved output of the tools."""

from contextlib import closing

import pytest

from tests.live.books import Books
from tests.servers.base import wait_for
from tests.servers.condor import BATCH, COLLECTOR, ENTRY, GRID, Condor

SOURCE = f"collectors = {COLLECTOR}\ntimeout = 5"


@pytest.fixture
def pool():
    with closing(Condor()) as pool:
        yield pool


def history(pool, *schedds):
    """The id, cores, wall and CPU time of each job that ran in a slot."""
    cpu = "CumulativeRemoteUserCpu+CumulativeRemoteSysCpu"
    asked = "-constraint 'JobUniverse == 5 && JobStartDate > 0' -af GlobalJobId CpusProvisioned"
    lines = "".join(
        pool.shell(f"condor_history -name {schedd} {asked} RemoteWallClockTime {cpu}")
        for schedd in schedds
    )
    return sorted((job, *map(float, rest)) for job, *rest in map(str.split, lines.splitlines()))


def stored(books):
    return books.jobs("job", "cores", "wall_s", "cpu_s")


def test_two_schedds_of_which_one_is_frozen(pool, tmp_path):
    books = Books(pool, tmp_path, SOURCE)
    pool.submit(BATCH, "timeout 3 sha1sum /dev/zero", "request_cpus = Want", "+Want = 3")
    pool.submit(BATCH, "sleep 1", count=3)
    pool.submit(BATCH, "true", "universe = local")
    pool.submit(GRID, "sleep 1", count=2)
    removed = pool.submit(BATCH, "sleep 600"), pool.submit(BATCH, "true", "requirements = false")
    wait_for(lambda: sorted(pool.states(BATCH)) == ["1", "2"], "the short jobs to end")
    pool.shell(f"condor_rm {' '.join(removed)}")
    pool.drain(BATCH, GRID)

    with pool.frozen():
        counts = books("parse", status=1)
    assert f"{GRID}: the schedd's history cannot be read: no answer within 5 s" in books.said
    assert (counts["stored"], counts["skipped"]) == (5, 2)
    assert stored(books) == history(pool, BATCH)

    pool.submit(BATCH, "sleep 1")
    pool.drain(BATCH)
    assert books("parse")["read"] == 3
    jobs = history(pool, BATCH, GRID)
    assert stored(books) == jobs
    totals = books.totals()
    assert totals["core_s"] == sum(cores * wall_s for _, cores, wall_s, _ in jobs)
    assert totals["scaled_wall_s"] == pytest.approx(totals["wall_s"] * 1.25, abs=0.5)
    assert books("parse")["read"] == 0

    from_files = books("parse", "/run/alice/spool/history", "/run/alice/grid/history")
    assert (from_files["stored"], from_files["duplicate"]) == (0, len(jobs))


def test_waits_and_outcomes(pool, tmp_path):
    books = Books(pool, tmp_path, SOURCE)
    pool.configure("PERIODIC_EXPR_INTERVAL", 1)
    expected = {
        pool.submit(BATCH, "true"): "completed",
        pool.submit(BATCH, "exit 7"): "failed",
        pool.submit(BATCH, "sleep 600", "allowed_job_duration = 1"): "timeout",
        pool.submit(BATCH, "sleep 600"): "cancelled",
    }
    wait_for(lambda: sorted(pool.states(BATCH)) == ["2", "5"], "one job to be held")
    pool.shell(f"condor_rm {' '.join(expected)} || true")
    pool.drain(BATCH)
    books("parse")

    ads = pool.shell("condor_history -af ClusterId JobStartDate-QDate").splitlines()
    rows = books("report", "--by", "outcome")
    assert {row["outcome"]: (row["jobs"], row["wait_s"]) for row in rows} == {
        expected[cluster]: (1, int(wait_s)) for cluster, wait_s in map(str.split, ads)
    }
    assert len(rows) == len(expected)


def test_choosing_schedds_and_attributes(pool, tmp_path):
    pool.submit(BATCH, "true")
    pool.submit(GRID, "true", "+Pilot = Half * 2", "+Half = 3", '+Odd = "é\\x"')
    pool.drain(BATCH, GRID)

    chosen = (
        f'{SOURCE}\nschedd_constraint = regexp("^grid", Name)\ncores = Pilot\nattribute.odd = Odd'
    )
    books = Books(pool, tmp_path, chosen)
    books("parse")
    assert books.jobs("cores") == [(6,)]

    books = Books(pool, tmp_path, f"schedds = {BATCH}, nowhere")
    assert books("parse", status=1)["stored"] == 1
    assert "nowhere: no collector lists this schedd" in books.said


def test_gaps(pool, tmp_path):
    books = Books(pool, tmp_path, SOURCE)

    def run(count):
        pool.submit(BATCH, "true", count=count)
        pool.drain(BATCH)

    run(1)
    books("parse")
    pool.configure("HISTORY_HELPER_MAX_HISTORY", 2)
    run(3)
    assert books("parse", status=3)["stored"] == 2
    assert "only its newest 2 jobs" in books.said

    pool.configure("HISTORY_HELPER_MAX_HISTORY", 1000)
    pool.shell("rm spool/history")
    pool.configure("MAX_HISTORY_LOG", 1_000_000)  # which makes the schedd open it again
    run(1)
    assert books("parse", status=3)["stored"] == 1
    assert "no longer reaches back" in books.said


def test_the_pool(pool, tmp_path):
    books = Books(pool, tmp_path, SOURCE)
    pool.submit(BATCH, "sleep 600", "request_cpus = 12")
    wait_for(lambda: "Busy" in pool.shell("condor_status -af Activity"), "the job to start")
    pool.submit(BATCH, "true", "request_cpus = 12", count=2)
    # Each side reads an attribute of the other that nothing else asks for.
    pool.submit(GRID, "true", "+Shape = Form", '+Form = "square"', count=3)
    pool.submit(GRID, "true", 'requirements = GLIDEIN_Site == "Elsewhere"')
    pool.shell(f"for name in {BATCH} {GRID}; do condor_q -name $name -long; done > jobs")
    pool.shell("condor_status -long > slots")

    live = books("pool", "--jobs-by", "schedd")
    saved = books("pool", "--jobs", "/run/alice/jobs", "--slots", "/run/alice/slots")

    assert [(row["schedd"], row["idle"], row["running"]) for row in live["jobs"]] == [
        (BATCH, 2, 1),
        (GRID, 4, 0),
    ]
    assert [(row["name"], row["running"]) for row in live["entries"]] == [(ENTRY, 1)]
    assert live["groups"] == [
        {"name": ENTRY, "slots": 2, "idle_slots": 1, "running_slots": 1}
        | {"matching": 2, "share": 2, "unique": 2, "running": 1}
    ]
    assert [(row["side"], row["jobs"]) for row in live["clauses"]] == [("slot", 3), ("job", 1)]
    assert (saved["groups"], saved["unmatched"]) == (live["groups"], 4)
    assert books("pool", "--match", 'TARGET.GLIDEIN_Site == "Here"')["unmatched"] == 0
    assert books("pool", "--job-constraint", "Form =?= undefined")["unmatched"] == 1

    with pool.frozen():
        partial = books("pool", status=1)
    assert (list(partial["unreachable"]), partial["totals"]["idle"]) == ([GRID], 2)
    assert not (tmp_path / "apel.db").exists()
