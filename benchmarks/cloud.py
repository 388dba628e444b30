"""Loading cloud records at a centre: against APEL's loader, and as the history grows."""

import json
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from benchmarks.bench import APEL, Bench, Figure, Site, at_most

_VMS = 10_000
_DAYS = 10  # of the short history
_SIZES = (100, 1000)  # of a message, as cASO and as APEL's unloader write it
_LIVES_DAYS = (3, 30, 300, 3000)
_DAY_S = 86_400
_FIRST = int(datetime(2025, 1, 1, 3, tzinfo=UTC).timestamp())
_RECORD = """\
Benchmark: 12.5
BenchmarkType: HEPscore23
CloudComputeService: cloud.example.org
CloudType: caso/5.2.2 (OpenStack)
CpuCount: {cores}
CpuDuration: {cpu_s}
Disk: 40
EndTime: {ended}
FQAN: vo{vo}
GlobalUserName: /DC=org/DC=example/CN=user {user}
ImageId: image-{image}
LocalGroupId: project{vo}
LocalUserId: user{user}
MachineName: vm-{slot}-{life}
Memory: 8192
PublicIPCount: 0
SiteName: CLOUD-{site}
StartTime: {started}
Status: {status}
VMUUID: {scattered:08x}-0000-4000-8000-{life:012x}
WallDuration: {wall_s}
"""


def cloud(bench: Bench) -> Iterator[Figure]:
    vms = bench.jobs(_VMS)
    for per_message in _SIZES:
        yield _first_days(bench, vms, per_message)
    yield _one_more_day(bench, vms)


def _first_days(bench: Bench, vms: int, per_message: int) -> Figure:
    spool = write_days(bench.new_folder(), vms, range(_DAYS), per_message)

    def load() -> float:
        site = Site(bench, postgresql=True)
        seconds = _receive(site, shutil.copytree(spool, site.folder / "inbox"))
        _check(site, vms * _DAYS)
        return seconds

    (seconds,) = bench.side_by_side(load)
    work = f"{vms * _DAYS:,} cloud records into PostgreSQL, {per_message:,} a message"
    measured = f"{vms * _DAYS / seconds:,.0f} records a second"
    if not bench.peer:
        return Figure(work, measured)
    theirs = bench.time(*shlex.split(bench.peer), "cloud", spool)
    measured += f"; APEL's loader {theirs:.1f} s / {seconds:.2f} s = {theirs / seconds:.1f} x"
    return Figure(work, measured, "at least 5 x APEL", theirs / seconds >= 5)


def _one_more_day(bench: Bench, vms: int) -> Figure:
    days = {Site(bench, postgresql=True): count for count in (_DAYS * 10, _DAYS)}
    for site, count in days.items():
        _receive(site, write_days(bench.new_folder(), vms, range(count)))

    def next_day(site: Site) -> float:
        days[site] += 1
        return _receive(site, write_days(bench.new_folder(), vms, range(days[site])[-1:]))

    long, short = bench.side_by_side(*(partial(next_day, site) for site in days))
    for site, count in days.items():
        _check(site, vms * count)
    return at_most(
        f"A day of {vms:,} VMs, after {_DAYS * 10} days / after {_DAYS}", long, short, 1.5
    )


def _receive(site: Site, inbox: Path) -> float:
    return site.time("receive", "--drain", "--from", f"spool:{inbox}", "--allow-unsigned")


def _check(site: Site, vm_days: int) -> None:
    command = [APEL, "report", "--kind", "cloud", "--by", "month", "--format", "json"]
    rows = json.loads(subprocess.check_output([*command, "-c", site.config]))
    if (found := sum(row["wall_s"] for row in rows)) != vm_days * _DAY_S:
        raise SystemExit(f"wrong wall time: {found}, and not {vm_days * _DAY_S}")


def write_days(folder: Path, vms: int, days: range, per_message: int = _SIZES[0]) -> Path:
    """Each day has one record of each running VM. One that ends is followed by a new one."""
    for day in days:
        for number, first in enumerate(range(0, vms, per_message)):
            slots = range(first, min(first + per_message, vms))
            records = "%%\n".join(_record(number % 20, slot, day) for slot in slots)
            (folder / f"{day:04}-{number:05}").write_text(f"APEL-cloud-message: v0.4\n{records}")
    return folder


def _record(site: int, slot: int, day: int) -> str:
    length = _LIVES_DAYS[slot % len(_LIVES_DAYS)]
    life, age = divmod(day + slot, length)
    wall_s, cores = (min(age, day) + 1) * _DAY_S, 2 ** (slot % 5)
    now, is_last = _FIRST + (day + 1) * _DAY_S, age == length - 1
    return _RECORD.format(
        site=site, slot=slot, life=life, scattered=slot * 2654435761 % 2**32, vo=slot % 7,
        user=slot % 210, image=slot % 3, cores=cores, wall_s=wall_s, cpu_s=wall_s * cores,
        started=now - wall_s, ended=now if is_last else 0,
        status="completed" if is_last else "started",
    )  # fmt: skip
