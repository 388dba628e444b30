"""The hosts, cores and GPUs that a PBS job held."""

import re
from functools import lru_cache

from apel.model.events import Node
from apel.parsers.base import node_of

# The first host, cores, nodes, GPUs, and the bytes in a word of memory.
Allocation = tuple[Node, int, int, int | None, int]

_CPUS = re.compile(r":ncpus=(\d+)")
_GPUS = re.compile(r":ngpus=(\d+)")
_REPEATS = re.compile(r"(\d++)(?::|$)")
_SHORT_RECORD = 1500  # longer ones have host lists that seldom repeat, and would fill the cache


def allocation(items: tuple[str, ...], record_length: int) -> Allocation:
    return _known(*items) if record_length < _SHORT_RECORD else _allocation(*items)


def _allocation(
    exec_host: str,
    exec_vnode: str,
    exec_gpus: str,
    total_execution_slots: str,
    unique_node_count: str,
    ncpus: str,
    ngpus: str,
    nodect: str,
    nodes: str,
    select: str,
    procs: str,
) -> Allocation:
    """Take each figure from the best item that gives it. The last six are in Resource_List."""
    host, slots, hosts = _hosts(exec_host)
    cores = (
        int(total_execution_slots or 0)
        or sum(map(int, _CPUS.findall(exec_vnode)))
        or slots
        # Torque can show ncpus=1 on a ppn=4 job, so requests come last.
        or _requested(nodes, "ppn")
        or int(procs or ncpus or 0)
        or _requested(select, "ncpus")
    )
    gpus = None
    if ngpus:
        gpus = int(ngpus)
    elif exec_gpus:
        gpus = _hosts(exec_gpus)[1]
    elif "ngpus=" in exec_vnode:
        gpus = sum(map(int, _GPUS.findall(exec_vnode)))
    elif "gpus=" in nodes:
        gpus = _requested(nodes, "gpus")
    elif "ngpus=" in select:
        gpus = _requested(select, "ngpus")
    # In OpenPBS nodect counts chunks, not machines.
    hosts = hosts or int(unique_node_count or 0) or int(nodect or 0)
    # A word is 8 bytes in OpenPBS, which alone writes exec_vnode, and 4 in Torque.
    return node_of(host), cores, hosts, gpus, 8 if exec_vnode else 4


_known = lru_cache(maxsize=16_384)(_allocation)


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


def _requested(request: str, resource: str) -> int:
    """Sum one resource over a request such as `2:ncpus=4+ncpus=1`."""
    total = 0
    pattern = re.compile(rf"(?:^|:){resource}=(\d+)")
    for chunk in request.split("+"):
        if amount := pattern.search(chunk):
            repeats = _REPEATS.match(chunk)
            total += int(amount[1]) * (int(repeats[1]) if repeats else 1)
    return total
