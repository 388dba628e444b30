"""The books agree with sacct."""

import sys
from contextlib import closing

import pytest

from apel.parsers.formats.slurm_job import COLUMNS
from tests.live.books import Books
from tests.servers.base import wait_for
from tests.servers.slurm import Slurm

JOBS = """
sbatch --wrap 'srun timeout 2 sha1sum /dev/zero; srun sleep 3'
sbatch --array 1-3 --wrap 'sleep 1'
sbatch -N2 -n4 -J 'a|b' --wrap 'srun sleep 1; exit 1'
scancel $(sbatch --parsable --hold --wrap true)
sbatch --begin now+4 --time 5 --mem 300M --wrap 'kill -9 $$'
job=$(sbatch --parsable --requeue --wrap '[ "$SLURM_RESTART_COUNT" ] || sleep 60')
until [ "$(squeue -hj $job -o %t)" = R ]; do sleep 0.2; done
sleep 1; scontrol requeue $job
until [ "$(squeue -hj $job -o %t)" = PD ]; do sleep 0.2; done
scontrol update job=$job StartTime=now; echo $job
"""
EXPORT = """
import sys
from pathlib import Path
from apel.parsers.base import Options
from apel.sources import sacct
from apel.sources.live import Live
reading = sacct._Reading(Live(sacct=("sacct",)), Options(), sacct._Position(), Path("/run"))
for fetched in reading._read(range(int(sys.argv[1]), int(sys.argv[1]) + 60)):
    print(fetched.path.read_text())
"""


@pytest.fixture(scope="module")
def cluster():
    with closing(Slurm()) as cluster:
        yield cluster


def cpu_s(row):
    minutes, seconds = row["TotalCPU"].split(":")[-2:]
    return round(int(minutes) * 60 + float(seconds), 3)


def runs(cluster, job):
    """Every run, once slurmdbd has all that there is on the last job."""

    def settled():
        rows = cluster.sacct("JobID", "ElapsedRaw", "TotalCPU", "NCPUS", "NodeList", "End", "State")
        ran = [row for row in rows if row["NodeList"] != "None assigned"]
        states = {row["State"] for row in ran if row["JobID"] == job} - {"REQUEUED", "RUNNING"}
        # A start that reaches slurmdbd late has the job's last state, and its end comes after.
        ended = all(row["End"] != "Unknown" for row in ran)
        if states and ended and all(row["TotalCPU"] != "00:00:00" for row in ran):
            return [row for row in ran if "." not in row["JobID"]]
        return None

    wait_for(lambda: not cluster.shell("squeue -h"), "the jobs to end")
    return wait_for(settled, "slurmdbd to hear of them", 30)


def agree(books, rows):
    assert books.jobs("job", "cores", "wall_s", "cpu_s") == sorted(
        (row["JobID"], int(row["NCPUS"]), int(row["ElapsedRaw"]), cpu_s(row)) for row in rows
    )
    totals = books.totals()
    assert totals["jobs"] == len(rows)
    assert totals["cpu_s"] == pytest.approx(sum(map(cpu_s, rows)), abs=0.5)


def test_slurm(cluster, tmp_path):
    books = Books(cluster, tmp_path, "sacct = sacct\njob_names = true")
    job = cluster.shell(JOBS).split()[-1]
    books("parse")
    rows = runs(cluster, job)
    books("parse")

    assert len(rows) == 8
    agree(books, rows)
    assert books("parse")["stored"] == 0

    facts = cluster.sacct("JobID", "Submit", "Start", "NodeList", "State")
    ran = [row for row in facts if "." not in row["JobID"] and row["NodeList"] != "None assigned"]
    assert books.jobs("job", "outcome") == sorted(
        (row["JobID"], row["State"].lower()) for row in ran
    )
    waits_s = sum(int(row["Start"]) - int(row["Submit"]) for row in ran)
    assert books.totals()["wait_s"] == waits_s >= 4
    jobs = books("jobs")
    [killed] = [job for job in jobs if job["signal"] == 9]
    assert (killed["requested_wall_s"], killed["requested_kib"]) == (300, 307_200)
    assert [(job["exit_code"], job["qos"]) for job in jobs if job["name"] == "a|b"] == [
        (1, "normal")
    ]


@pytest.mark.parametrize(
    "export",
    [
        f"SLURM_TIME_FORMAT=%s sacct -aPD -S now-1day --noconvert --format={COLUMNS}",
        "sacct -apD -S now-1day --format=ALL",
        f"sacct -aPD -S now-1day --delimiter=, --format=JobName,{COLUMNS}",
        "sacct -aD -S now-1day -o JobID,JobName,Start,End,Elapsed,TotalCPU,NCPUS,NodeList,State",
        "sacct -aD -S now-1day --json",
        "cat /run/jobcomp.log",
    ],
    ids=["advised", "all columns", "commas", "fixed width", "json", "jobcomp"],
)
def test_each_export_has_the_jobs_of_the_live_source(cluster, tmp_path, export):
    books = Books(cluster, tmp_path, "sacct = sacct")
    rows = runs(cluster, cluster.shell("sbatch --parsable -J $'a,b|\\nc' --wrap true").strip())
    (tmp_path / "export").write_text(cluster.shell(export))
    assert books("parse", tmp_path / "export", "--finished")["stored"] == len(rows)
    assert books("parse")["stored"] == 0
    agree(books, rows)


def test_a_window_that_opens_during_a_job_has_all_of_its_steps(cluster):
    job = cluster.shell("sbatch --parsable --wrap 'srun true; srun sleep 3'").strip()
    [row] = [row for row in runs(cluster, job) if row["JobID"] == job]
    exported = cluster.run(sys.executable, "-c", EXPORT, row["End"]).stdout
    assert f"\n{job}.0|" in exported
    assert f"|{row['TotalCPU']}|" in exported


def test_a_killed_job_waits_for_its_cpu_time(cluster, tmp_path):
    books = Books(cluster, tmp_path, "sacct = sacct")
    script = 'trap "" TERM; touch begun; until [ -e enough ]; do :; done'
    job = cluster.shell(f"sbatch --parsable --wrap '{script}'").strip()
    cluster.shell(f"until [ -e begun ]; do sleep 0.2; done; sleep 1; scancel {job}")
    wait_for(lambda: "CANCELLED" in cluster.shell(f"sacct -XnPj {job} -o State"), "its end")
    books("parse")
    assert (job,) not in books.jobs("job")

    cluster.shell("touch enough")
    rows = runs(cluster, job)
    books("parse")
    agree(books, rows)


def test_jobs_that_end_while_slurmdbd_is_down(cluster, tmp_path):
    books = Books(cluster, tmp_path, "sacct = sacct")
    books("parse")
    cluster.run("bash", "-c", "pid=$(</run/dbd.pid); kill $pid; tail --pid $pid -f /dev/null")
    job = cluster.shell("sbatch --parsable --wait --wrap true").strip()
    books("parse", status=1)
    assert "Connection refused" in books.said

    cluster.run("slurmdbd")
    wait_for(lambda: "COMPLETED" in cluster.shell(f"sacct -Xnj {job} -o State || true"), "its end")
    rows = runs(cluster, job)
    books("parse")
    agree(books, rows)


def test_a_resized_job_counts_once(cluster, tmp_path):
    books = Books(cluster, tmp_path, "sacct = sacct")
    script = "sleep 2; scontrol update job=$SLURM_JOB_ID NumNodes=1; sleep 2"
    job = cluster.shell(f"sbatch --parsable --wait -N2 --wrap '{script}'").strip()
    wait_for(lambda: "COMPLETED" in cluster.shell(f"sacct -Xnj {job} -o State"), "its end")
    # Its steps never report, so it is read ten minutes later.
    (tmp_path / "export").write_text(cluster.shell(f"sacct -PDj {job} --format={COLUMNS}"))
    books("parse", tmp_path / "export", "--finished")
    rows = [row for row in cluster.sacct("JobID", "Start", "End") if row["JobID"] == job]
    totals = books.totals()
    assert len(rows) == 2
    assert (totals["jobs"], totals["wall_s"]) == (1, int(rows[1]["End"]) - int(rows[0]["Start"]))
