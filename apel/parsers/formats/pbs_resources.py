"""The hosts, cores and GPUs that a PBS job held, and what it asked for."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from apel.model.events import MAX_COUNT, Node
from apel.parsers.base import node_of, whole
from apel.parsers.formats.pbs_items import REQUEST
from apel.parsers.formats.pbs_units import duration_ms, size_kib

_CPUS = re.compile(r":ncpus=(\d+)")
_GPUS = "(?i:n?gpus?)"  # each site names the resource as it likes
_GPUS_ON_VNODE = re.compile(rf":{_GPUS}=(\d+)")
_REPEATS = re.compile(r"(\d++)(?::|$)")
_SHORT = 1000  # longer lists of hosts seldom repeat, and would fill the cache


class Allocation(NamedTuple):
    """What a job held and asked for. 0 cores or nodes means that none are logged."""

    node: Node  # the first host
    cores: int
    nodes: int
    gpus: int | None
    gpu_model: str
    qos: str
    requested_wall_s: int | None
    requested_kib: int | None
    word_bytes: int  # in a size such as 1kw


class _Request(NamedTuple):
    cores: int
    nodes: int
    cray_cores: int
    cray_nodes: int
    total_gpus: int | None
    gpus_in_chunks: int | None
    gpu_model: str
    qos: str
    wall_s: int | None
    job_kib: int | None
    process_kib: int | None


def allocation(
    exec_host: str, exec_vnode: str, exec_gpus: str, slots: str, hosts: str, requests: str
) -> Allocation:
    """`slots` and `hosts` are Torque's own counts; `requests` are the items of Resource_List."""
    find = _known if len(exec_host) + len(exec_vnode) + len(requests) < _SHORT else _allocation
    return find(exec_host, exec_vnode, exec_gpus, slots, hosts, requests)


def _allocation(
    exec_host: str, exec_vnode: str, exec_gpus: str, slots: str, hosts: str, requests: str
) -> Allocation:
    """Take each figure from the best item that gives it."""
    # A word is 8 bytes in OpenPBS, which alone writes exec_vnode, and 4 in Torque.
    word_bytes = 8 if exec_vnode else 4
    asked = (_known_request if len(requests) < _SHORT else _request)(requests, word_bytes)
    first, listed_slots, listed_hosts = _hosts(exec_host)
    # Torque can show ncpus=1 on a ppn=4 job, so requests come last.
    cores = (
        int(slots or 0) or sum(map(int, _CPUS.findall(exec_vnode))) or listed_slots or asked.cores
    )
    # In OpenPBS nodect counts chunks, not machines.
    nodes = listed_hosts or int(hosts or 0) or asked.nodes
    # On a Cray those describe the service node. Elsewhere, asking for a width must not lower them.
    if asked.cray_cores >= max(cores, 1):
        cores, nodes = asked.cray_cores, asked.cray_nodes or nodes
    on_vnodes = _GPUS_ON_VNODE.findall(exec_vnode) if "gpu" in exec_vnode.lower() else ()
    gpus = _first_count(
        asked.total_gpus,
        _hosts(exec_gpus)[1] if exec_gpus else None,
        sum(map(int, on_vnodes)) if on_vnodes else None,
        asked.gpus_in_chunks,
    )
    kib = asked.job_kib or (asked.process_kib and asked.process_kib * (cores or 1))
    gpus = gpus if (gpus or 0) <= MAX_COUNT else None
    return Allocation(
        node_of(first),
        cores,
        nodes,
        gpus,
        asked.gpu_model,
        asked.qos,
        asked.wall_s,
        kib,
        word_bytes,
    )


def _request(requests: str, word_bytes: int) -> _Request:
    items = (item.partition("=") for item in requests.split(f" {REQUEST}"))
    asked = {name.lower(): value for name, _, value in items}
    nodes, select = asked.get("nodes", ""), asked.get("select", "")

    def number(*names: str) -> int | None:
        return next((n for name in names if (n := whole(asked.get(name, ""))) is not None), None)

    def read(name: str, convert: Callable[[str], int]) -> int | None:
        try:
            return convert(asked[name])
        except (KeyError, ValueError, OverflowError):
            return None

    # ALPS starts `mppwidth` processes of `mppdepth` threads, `mppnppn` on each node.
    width, per_node = number("mppwidth") or 0, number("mppnppn")
    chunks = nodes, asked.get("neednodes", ""), asked.get("nodect", ""), select
    return _Request(
        cores=_requested(nodes, "ppn")
        or number("procs", "ncpus")
        or _requested(select, "ncpus")
        or 0,
        nodes=number("nodect") or 0,
        cray_cores=width * (number("mppdepth") or 1),
        cray_nodes=-(-width // per_node) if per_node else number("mppnodect") or 0,
        total_gpus=_first_count(*map(number, ("ngpus", "gpus", "gpu", "ngpu"))),
        gpus_in_chunks=_first_count(*(_requested(text, _GPUS) for text in chunks)),
        gpu_model=asked.get("gpu_model") or asked.get("gpu_type", ""),
        qos=asked.get("qos", ""),
        wall_s=read("walltime", lambda text: duration_ms(text) // 1000),
        job_kib=read("mem", lambda text: size_kib(text, word_bytes)),
        process_kib=read("pmem", lambda text: size_kib(text, word_bytes)),
    )


_known = lru_cache(maxsize=16_384)(_allocation)
_known_request = lru_cache(maxsize=4096)(_request)


def _first_count(*counts: int | None) -> int | None:
    """A queue's default of 0 under one name must not hide a count under another."""
    return next(filter(None, counts), 0 if 0 in counts else None)


def _hosts(exec_host: str) -> tuple[str, int, int]:
    """The first host, the slots and the hosts of `a/0+a/1`, `a/0-3,7` or `a/0*8`."""
    if not exec_host:
        return "", 0, 0
    names, slots = [], 0
    for entry in exec_host.split("+"):
        name, _, indexes = entry.partition("/")
        names.append(name)
        if indexes.isdecimal():
            slots += 1
        elif "*" in indexes:
            slots += int(indexes.partition("*")[2])
        else:
            for span in indexes.split(","):
                low, _, high = span.partition("-")
                slots += int(high) - int(low) + 1 if high else 1
    return names[0], slots, len(set(names))


def _requested(request: str, resource: str) -> int | None:
    """Sum one resource over a request such as `2:ncpus=4+ncpus=1`."""
    pattern = re.compile(rf"(?:^|:){resource}=(\d{{1,9}})")
    amounts = [
        int(amount[1]) * (int(repeats[1]) if (repeats := _REPEATS.match(chunk)) else 1)
        for chunk in request.split("+")
        if (amount := pattern.search(chunk))
    ]
    return sum(amounts) if amounts else None
