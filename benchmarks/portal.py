"""The portal with twenty viewers at once, on a large database against a small one."""

import statistics
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from benchmarks.bench import APEL, Bench, Figure, Site, at_most
from benchmarks.history import ten_million

_VIEWERS, _VISITS = 20, 5
_TOKEN = "a-token-for-the-benchmark"
_SETTINGS = f"""
[serve]
token = {_TOKEN}
query_seconds = 600
[capacity:main]
cores = 100000
[pledge:first]
vo = {{vo}}
value = 100000
"""
_PAGES = {
    "overview": ("",),
    "explorer": (
        "explore",
        "explore?by=user",
        "explore?by=queue&columns=efficiency",
        "explore?by=month&columns=utilisation",
    ),
}
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def portal(bench: Bench) -> Iterator[Figure]:
    """A first visit works the answers out, as after each run; later ones find them kept."""
    sizes = bench.jobs(10_000_000), 10_000
    large, small = (
        ten_million(bench)[0],
        Site(bench, bench.log("gridengine", round(10_000 / bench.scale))[0]),
    )
    small.time("run")
    for site in large, small:
        site.configure(_SETTINGS.format(vo=site.report("vo")[0]["vo"]))
    for name, pages in _PAGES.items():
        first, later = zip(*(_medians(bench, site, pages) for site in (large, small)), strict=True)
        work = f"The portal's {name}, {_VIEWERS} viewers, on {sizes[0]:,} / {sizes[1]:,} jobs"
        yield at_most(work, later[0], later[1], 2)
        work = "The same, at the first visit after the totals have changed"
        yield at_most(work, first[0], first[1], 2)


def _medians(bench: Bench, site: Site, pages: tuple[str, ...]) -> list[float]:
    """The mean time of an answer at the first visit, and at later ones."""
    rounds = []
    for _ in range(bench.rounds):
        with _served(site) as home, ThreadPoolExecutor(_VIEWERS) as viewers:
            addresses = [home + pages[number % len(pages)] for number in range(_VIEWERS)]
            visit = partial(viewers.map, _seconds)
            rounds.append([statistics.mean(visit(addresses * n)) for n in (1, _VISITS)])
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


@contextmanager
def _served(site: Site) -> Iterator[str]:
    command = [APEL, "serve", "--listen", "127.0.0.1:0", "-c", str(site.config)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            yield server.stdout.readline().decode().strip()
        finally:
            server.terminate()


def _seconds(address: str) -> float:
    request = urllib.request.Request(address, headers={"Authorization": f"Bearer {_TOKEN}"})
    began = time.perf_counter()
    with _DIRECT.open(request, timeout=900) as response:
        if b"<svg" not in response.read():
            raise SystemExit(f"{address} shows no usage")
    return time.perf_counter() - began
