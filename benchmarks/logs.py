"""Write made-up batch system logs whose totals are known.

    python -m benchmarks.logs pbs 100000 pbs.log

The same count, seed and first job give the same jobs in every kind of log, in the order in which
they end. Times are UTC, and durations are whole seconds.
"""

import argparse
import json
import random
from collections.abc import Callable, Iterator
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from apel.model.times import DAY_S, date_of, day_of

START = date(2025, 4, 1)
DAYS = 91
HOSTS = 500
USERS = 200
FIRST_NUMBER = 1_000_000
CE = "ce.example.org"
SERVER = "batch.example.org"
VOS = (
    "aurora", "borealis", "corona", "dorado", "eridanus", "fornax",
    "gemini", "hydra", "indus", "lyra", "mensa", "norma",
)  # fmt: skip
QUEUES = ("short", "long", "grid", "himem")
CORES = (1, 1, 1, 1, 1, 1, 4, 8, 8, 8)


class Job(NamedTuple):
    number: int
    user: str
    vo: str
    queue: str
    host: str
    cores: int
    submitted: int
    started: int
    ended: int
    wall_s: int
    cpu_s: int
    rss_kib: int
    vmem_kib: int
    exit_status: int


class Totals(NamedTuple):
    """Named as the columns of `apel report`."""

    jobs: int
    wall_s: int
    cpu_s: int
    core_s: int


def make_jobs(
    count: int, seed: int, first_job: int, start: date, days: float, hosts: int
) -> Iterator[Job]:
    draw = random.Random(f"{seed}/{first_job}").random
    users = [(f"{VOS[n % len(VOS)]}{n:03}", VOS[n % len(VOS)]) for n in range(USERS)]
    names = [f"wn{n:04}.example.org" for n in range(hosts)]
    first_end, span_s = day_of(start) * DAY_S, int(days * DAY_S)
    for index in range(count):
        cores = CORES[int(draw() * len(CORES))]
        # Pilots that find no work end within minutes.
        wall_s = 1 + int(draw() * (900 if draw() < 0.3 else 2 * DAY_S))
        ended = first_end + index * span_s // count
        rss_kib = cores * int(40_000 + draw() * 2_000_000)
        yield Job(
            FIRST_NUMBER + first_job + index,
            *users[int(draw() * USERS)],
            QUEUES[int(draw() * len(QUEUES))],
            names[int(draw() * hosts)],
            cores,
            ended - wall_s - int(draw() * 7200),
            ended - wall_s,
            ended,
            wall_s,
            int(wall_s * cores * (0.35 + 0.65 * draw())),
            rss_kib,
            rss_kib + int(draw() * 1_000_000),
            int(draw() < 0.05),
        )


_MINUTES = [f"{minute:02}:{second:02}" for minute in range(60) for second in range(60)]


def _clock(seconds: int) -> str:
    return f"{seconds // 3600:02}:{_MINUTES[seconds % 3600]}"


@lru_cache
def _day(day: int, layout: str) -> str:
    return date_of(day).strftime(layout)


def _time(time: int, layout: str) -> str:
    return _day(time // DAY_S, layout) + _clock(time % DAY_S)


def _gridengine(job: Job) -> str:
    number, user, vo, queue, host, cores, submitted, started, ended, wall, cpu, rss, *_ = job
    environment, request = ("smp", f" -pe smp {cores}") if cores > 1 else ("NONE", "")
    return (
        f"{queue}:{host}:{vo}:{user}:pilot_{number:x}:{number}:sge:0:{submitted}:{started}:{ended}:"
        f"0:{job.exit_status}:{wall}:{cpu - cpu // 40}.000000:{cpu // 40}.000000:{rss}.000000:"
        f"0:0:0:0:{rss // 3}:{number % 89}:0:{rss // 7}.000000:{rss // 29}:0:0:0:{wall * 4}:"
        f"{wall // 3}:NONE:defaultdepartment:{environment}:{cores}:0:{cpu}.000000:"
        f"{cpu * rss / cores / 2**20:.6f}:{wall / 8191:.6f}:"
        f"-U {vo} -q {queue} -l h_rt=172800,h_vmem=4G{request}:0.000000:NONE:"
        f"{job.vmem_kib * 1024}.000000:0:0\n"
    )


@lru_cache(maxsize=65_536)
def _exec_host(host: str, cores: int, first_core: int) -> str:
    return "+".join(f"{host}/{first_core + core}" for core in range(cores))


def _pbs(job: Job) -> str:
    """Torque's Q, S and E records. In a real log, other jobs' records lie between them."""
    number, user, vo, queue, host, cores, submitted, started, ended, wall, cpu, rss, *_ = job
    name, layout = f"{number}.{SERVER}", "%m/%d/%Y "
    placed = (
        f"user={user} group={vo} jobname=pilot_{number:x} queue={queue} ctime={submitted} "
        f"qtime={submitted} etime={submitted} start={started} owner={user}@{CE} "
        f"exec_host={_exec_host(host, cores, number % 4 * 8)} "
        f"Resource_List.neednodes=1:ppn={cores} Resource_List.nodect=1 "
        f"Resource_List.nodes=1:ppn={cores} Resource_List.walltime=48:00:00"
    )
    return (
        f"{_time(submitted, layout)};Q;{name};queue={queue}\n"
        f"{_time(started, layout)};S;{name};{placed}\n"
        f"{_time(ended, layout)};E;{name};{placed} session={number % 32_749} end={ended} "
        f"Exit_status={job.exit_status} resources_used.cput={_clock(cpu)} "
        f"resources_used.mem={rss}kb resources_used.vmem={job.vmem_kib}kb "
        f"resources_used.walltime={_clock(wall)}\n"
    )


def _dn(job: Job) -> str:
    return f"/DC=org/DC=example/OU=Robots/CN=Pilot {job.user}"


def _blah(job: Job) -> str:
    return (
        f'"timestamp={_time(job.submitted, "%Y-%m-%d ")}" "userDN={_dn(job)}" '
        f'"userFQAN=/{job.vo}/Role=pilot/Capability=NULL" '
        f'"userFQAN=/{job.vo}/Role=NULL/Capability=NULL" "ceID={CE}:8443/cream-pbs-{job.queue}" '
        f'"jobID=CREAM{job.number:09}" "lrmsID={job.number}.{SERVER}" "localUser={job.user}"\n'
    )


def _slurm(job: Job) -> str:
    """A job with its two usual steps, in APEL's 15 columns with TotalCPU."""
    times = f"{_time(job.started, '%Y-%m-%dT')}|{_time(job.ended, '%Y-%m-%dT')}"
    times += f"|{_slurm_clock(job.wall_s)}"
    cpu, placed = _slurm_clock(job.cpu_s), f"{job.cores}|1|{job.host}"
    state = "FAILED" if job.exit_status else "COMPLETED"
    return (
        f"{job.number}|pilot_{job.number:x}|{job.user}|{job.vo}|{times}|{cpu}|{job.queue}|"
        f"{placed}|||{state}\n"
        f"{job.number}.batch|batch|||{times}|{cpu}||{placed}|{job.rss_kib}K|{job.vmem_kib}K|"
        f"{state}\n"
        f"{job.number}.extern|extern|||{times}|00:00:00||{placed}|0|4356K|COMPLETED\n"
    )


def _slurm_clock(seconds: int) -> str:
    days, rest = divmod(seconds, DAY_S)
    return f"{days}-{_clock(rest)}" if days else _clock(rest)


def _htcondor(job: Job) -> str:
    """An ad of 125 attributes, in the order in which a schedd writes them."""
    number, user, vo, queue, host, cores, submitted, started, ended, wall, cpu, rss, *_ = job
    user_cpu, system_cpu, disk = cpu - cpu // 40, cpu // 40, rss // 5
    fqan, spool = f"/{vo}/Role=pilot/Capability=NULL", f"/var/spool/ce/{number % 10_000}/{number}"
    return f"""\
AccountingGroup = "group_{vo}.{user}"\nAcctGroup = "group_{vo}"\nAcctGroupUser = "{user}"
ActivationDuration = {wall}\nActivationExecutionDuration = {wall - 1}
ActivationSetupDuration = 1\nActivationTeardownDuration = 0
Arguments = "--queue {queue} --vo {vo}"\nBlockReadKbytes = {disk}\nBlockReads = {disk // 64}
BlockWriteKbytes = {disk // 2}\nBlockWrites = {disk // 128}\nBytesRecvd = 48213.0
BytesSent = {disk}.0\nClusterId = {number}\nCmd = "{spool}/pilot.sh"
CommittedSlotTime = {wall * cores}.0\nCommittedSuspensionTime = 0\nCommittedTime = {wall}
CompletionDate = {ended}\nCondorPlatform = "$CondorPlatform: x86_64_AlmaLinux9 $"
CondorVersion = "$CondorVersion: 23.9.6 2024-08-08 BuildID: 748275 $"
CpusProvisioned = {cores}\nCpusUsage = {cpu / wall}\nCumulativeRemoteSysCpu = {system_cpu}.0
CumulativeRemoteUserCpu = {user_cpu}.0\nCumulativeSlotTime = {wall * cores}.0
CumulativeSuspensionTime = 0\nCurrentHosts = 0\nDiskProvisioned = 20971520
DiskUsage = {disk // 2500 * 2500 + 2500}\nDiskUsage_RAW = {disk}\nEnteredCurrentStatus = {ended}
Environment = "HOME=/home/{user} PILOT_QUEUE={queue}"\nErr = "_condor_stderr"
ExecutableSize = 50\nExecutableSize_RAW = 48\nExitBySignal = false\nExitCode = {job.exit_status}
ExitStatus = 0\nGPUsProvisioned = 0\nGlobalJobId = "{SERVER}#{number}.0#{submitted}"
ImageSize = {job.vmem_kib // 25_000 * 25_000 + 25_000}\nImageSize_RAW = {job.vmem_kib}
In = "/dev/null"\nIwd = "{spool}"\nJobCurrentFinishTransferInputDate = {started}
JobCurrentFinishTransferOutputDate = {ended}\nJobCurrentReconnectAttempt = undefined
JobCurrentStartDate = {started}\nJobCurrentStartExecutingDate = {started + 1}
JobCurrentStartTransferInputDate = {started}\nJobCurrentStartTransferOutputDate = {ended}
JobFinishedHookDone = {ended}\nJobLeaseDuration = 2400\nJobNotification = 0\nJobPrio = 0
JobRunCount = 1\nJobStartDate = {started}\nJobStatus = 4\nJobUniverse = 5
LastJobLeaseRenewal = {ended}\nLastJobStatus = 2\nLastMatchTime = {started}
LastPublicClaimId = "<192.0.2.7:9618?addrs=192.0.2.7-9618&alias={host}>#{submitted}#{number}#..."
LastRemoteHost = "slot1_{number % 32 + 1}@{host}"\nLastRemoteWallClockTime = {wall}.0
LastSuspensionTime = 0\nLeaveJobInQueue = false\nMachineAttrCpus0 = {cores}
MachineAttrSlotWeight0 = {cores}\nMaxHosts = 1\nMemoryProvisioned = {cores * 2048}
MemoryUsage = ((ResidentSetSize + 1023) / 1024)\nMinHosts = 1\nMyType = "Job"\nNumCkpts = 0
NumCkpts_RAW = 0\nNumJobCompletions = 1\nNumJobMatches = 1\nNumJobStarts = 1\nNumRestarts = 0
NumShadowStarts = 1\nNumSystemHolds = 0\nOrigMaxHosts = 1\nOut = "_condor_stdout"
Owner = "{user}"\nProcId = 0\nQDate = {submitted}\nRank = 0.0\nRecentBlockReadKbytes = 0
RecentBlockReads = 0\nRecentBlockWriteKbytes = 0\nRecentBlockWrites = 0
RecentStatsLifetimeStarter = 1200\nRemoteSysCpu = {system_cpu}.0\nRemoteUserCpu = {user_cpu}.0
RemoteWallClockTime = {wall}.0\nRequestCpus = {cores}\nRequestDisk = DiskUsage
RequestMemory = ifthenelse(MemoryUsage =!= undefined,MemoryUsage,(ImageSize + 1023) / 1024)
Requirements = (TARGET.Arch == "X86_64") && (TARGET.OpSys == "LINUX") && \
(TARGET.Disk >= RequestDisk) && (TARGET.Memory >= RequestMemory) && (TARGET.HasFileTransfer)
ResidentSetSize = {rss // 25_000 * 25_000 + 25_000}\nResidentSetSize_RAW = {rss}
RouteName = "{queue}"\nRoutedBy = "htcondor-ce"\nRoutedFromJobId = "{number - 900_000}.0"
ScratchDirFileCount = {number % 997}\nShouldTransferFiles = "YES"
StartdPrincipal = "execute-side@matchsession/192.0.2.7"\nStatsLifetimeStarter = {wall}
TargetType = "Machine"\nTerminationPending = true
ToE = [ How = "OF_ITS_OWN_ACCORD"; Who = "itself"; When = {ended}; HowCode = 0 ]
TotalSubmitProcs = 1\nTotalSuspensions = 0\nTransferIn = false\nTransferInputSizeMB = 0
TransferInputStats = [ CedarFilesCountTotal = 1; CedarFilesCountLastRun = 1 ]
User = "{user}@example.org"\nWhenToTransferOutput = "ON_EXIT"
x509UserProxyFirstFQAN = "{fqan}"\nx509UserProxyFQAN = "{_dn(job)},{fqan}"
x509userproxysubject = "{_dn(job)}"\nx509UserProxyVOName = "{vo}"
*** Offset = 0 ClusterId = {number} ProcId = 0 Owner = "{user}" CompletionDate = {ended}
"""


KINDS: dict[str, Callable[[Job], str]] = {
    "gridengine": _gridengine,
    "pbs": _pbs,
    "blah": _blah,
    "htcondor": _htcondor,
    "slurm": _slurm,
}


def write_log(
    kind: str,
    path: Path | str,
    jobs: int,
    *,
    seed: int = 1,
    first_job: int = 0,
    start: date = START,
    days: float = DAYS,
    hosts: int = HOSTS,
    append: bool = False,
) -> Totals:
    """The jobs end evenly over `days` from `start`. A BLAH log matches the same call's PBS log."""
    text = KINDS[kind]
    wall_s = cpu_s = core_s = 0
    with open(path, "a" if append else "w", encoding="ascii", newline="\n") as log:
        for job in make_jobs(jobs, seed, first_job, start, days, hosts):
            log.write(text(job))
            wall_s += job.wall_s
            cpu_s += job.cpu_s
            core_s += job.wall_s * job.cores
    return Totals(jobs, wall_s, cpu_s, core_s)


def main() -> None:
    parser = argparse.ArgumentParser(description="Write a made-up log, and print its totals.")
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("jobs", type=int)
    parser.add_argument("path", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--first-job", type=int, default=0, help="jobs that came before these")
    parser.add_argument("--start", type=date.fromisoformat, default=START, help="YYYY-MM-DD")
    parser.add_argument("--days", type=float, default=DAYS, help="days over which the jobs end")
    parser.add_argument("--hosts", type=int, default=HOSTS)
    parser.add_argument("--append", action="store_true")
    print(json.dumps(write_log(**vars(parser.parse_args()))._asdict()))


if __name__ == "__main__":
    main()
