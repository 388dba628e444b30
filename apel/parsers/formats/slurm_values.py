"""How Slurm spells times, durations, sizes, resources and hosts."""

import re
from contextlib import suppress
from datetime import datetime, tzinfo
from functools import lru_cache
from typing import NamedTuple

from apel.model.errors import BadRecord

NO_TIME = frozenset(("", "None", "Unknown", "unknown", "0"))
DATE_AND_TIME = r"\d{4}[-/]\d\d[-/]\d\d.\d\d:\d\d"

_DATE_AND_TIME = re.compile(DATE_AND_TIME)
_CLOCK = re.compile(r"(?:(?:(\d++)-)?(\d++):)?(\d++):(\d\d)(\.\d++)?")
_AMOUNT = re.compile(r"(\d{1,30}+(?:\.\d++)?)([KMGTP]?)([cn]?)", re.IGNORECASE | re.ASCII)
_POWERS = {"": 0, "K": 1, "M": 2, "G": 3, "T": 4, "P": 5}
_FIRST_HOST = re.compile(r"[^,\[]*+(?:\[[^\]]*+\][^,\[]*+){0,10}")
_SECONDS = {f":{number:02}": number for number in range(60)}
_MINUTES_S = {text: number * 60 for text, number in _SECONDS.items()}


class Resources(NamedTuple):
    """What a list such as `cpu=8,gres/gpu=1,mem=16G,node=1` says. Slurm calls them TRES."""

    cores: str
    nodes: str
    gpus: int | None
    gpu_model: str
    memory_kib: int | None
    energy: str


class Clock:
    """Reads the times of one zone. None is the zone of this machine."""

    def __init__(self, zone: tzinfo | None) -> None:
        self._zone = zone
        self._hour_begins = lru_cache(maxsize=8192)(self._plain_hour)

    def readings(self, text: str) -> tuple[int, int]:
        """A time's earlier and later meaning. They differ only where the clocks are changed."""
        if text.isdecimal():
            when = int(text)
            return when, when
        minutes, seconds = _MINUTES_S.get(text[13:16]), _SECONDS.get(text[16:])
        if not (minutes is None or seconds is None) and (hour := self._hour_begins(text[:13])):
            return hour + minutes + seconds, hour + minutes + seconds
        if _DATE_AND_TIME.match(text):
            with suppress(ValueError):
                return self._both(text)
        raise BadRecord(
            f"the time {text[:50]!r} is neither ISO 8601 nor Unix seconds; "
            "export with SLURM_TIME_FORMAT=%s"
        )

    def _both(self, text: str) -> tuple[int, int]:
        when = datetime.fromisoformat(text.replace("/", "-"))
        zone = when.tzinfo or self._zone
        first, second = (int(when.replace(tzinfo=zone, fold=fold).timestamp()) for fold in (0, 1))
        return min(first, second), max(first, second)

    def _plain_hour(self, hour: str) -> int | None:
        """When an hour begins, unless the clocks are changed in it or it is no hour."""
        if not _DATE_AND_TIME.match(f"{hour}:00"):
            return None
        begins, ends = self._both(f"{hour}:00:00"), self._both(f"{hour}:59:59")
        return begins[0] if {*begins, ends[0] - 3599, ends[1] - 3599} == {begins[0]} else None


def duration_ms(text: str) -> int:
    """Read seconds, MM:SS.mmm or [D-]HH:MM:SS."""
    if text.isdecimal():
        return int(text) * 1000
    clock = _CLOCK.fullmatch(text)
    if not clock:
        raise BadRecord(f"{text[:50]!r} is not a duration")
    days, hours, minutes, seconds, fraction = clock.groups()
    whole = int(minutes) * 60 + int(seconds)
    if hours:
        whole += int(hours) * 3600 + (int(days) * 86_400 if days else 0)
    return whole * 1000 + (round(float(fraction) * 1000) if fraction else 0)


def duration_ms_or_none(text: str) -> int | None:
    """For a value that may be blank, or a word such as UNLIMITED."""
    return duration_ms(text) if len(text) < 30 and _CLOCK.fullmatch(text) else None


def amount(text: str, *, base: int = 1024, bare_unit: str = "") -> int | None:
    """sacct shortens counts as well as sizes: 2K is 2,048."""
    found = _AMOUNT.fullmatch(text)
    if not found or found[3]:
        return None
    return int(float(found[1]) * base ** _POWERS[found[2].upper() or bare_unit])


@lru_cache(maxsize=4096)
def count(text: str) -> int:
    """A number of cores, nodes or GPUs."""
    if (found := amount(text)) is None:
        raise BadRecord(f"{text[:50]!r} is not a count or a size")
    return found


def memory_kib(text: str, cores: int = 1, nodes: int = 1) -> int | None:
    """Memory that was asked for. Before Slurm 21.08 it ends in c, per core, or n, per node."""
    size = amount(text.rstrip("cn"), bare_unit="M")
    return (size and size * {"c": cores, "n": nodes}.get(text[-1], 1) // 1024) or None


@lru_cache(maxsize=8192)
def resources(text: str) -> Resources:
    """A cluster that tracks GPUs only by model, as `gres/gpu:a100`, logs no total."""
    listed = dict(item.partition("=")[::2] for item in text.split(","))
    models = {name[9:]: value for name, value in listed.items() if name.startswith("gres/gpu:")}
    counts = [listed["gres/gpu"]] if listed.get("gres/gpu") else list(models.values())
    return Resources(
        cores=listed.get("cpu", ""),
        nodes=listed.get("node", ""),
        gpus=sum(map(count, counts)) if counts else None,
        gpu_model=",".join(sorted(models)),
        memory_kib=memory_kib(listed.get("mem", "")),
        energy=listed.get("energy", ""),
    )


def first_host(node_list: str) -> str:
    """The first of `node[01-04,07],gpu1`."""
    if "[" not in node_list:
        return node_list.partition(",")[0]
    first = _FIRST_HOST.match(node_list)
    return re.sub(r"\[(\d*)[^\]]*\]", r"\1", first[0] if first else "")
