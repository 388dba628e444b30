"""Parse in other processes while this one stores, and keep the order."""

import gc
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, TypeVar

from apel.model.errors import Unavailable

Label = TypeVar("Label")
Result = TypeVar("Result")

MOST_WORKERS = 4  # one process stores about as fast as four parse


def in_order(
    work: Iterator[tuple[Label, Callable[[], Result]]], is_large: Callable[[Label], bool]
) -> Iterator[tuple[Label, Result]]:
    """Workers start with the first large piece of work. Forking is safe only on Linux."""
    for label, call in work:
        if is_large(label) and sys.platform == "linux":
            yield from _in_workers(chain([(label, call)], work))
        else:
            yield label, call()


def _in_workers(
    work: Iterable[tuple[Label, Callable[[], Result]]],
) -> Iterator[tuple[Label, Result]]:
    import multiprocessing
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    count = min(len(os.sched_getaffinity(0)), MOST_WORKERS)
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), initializer=_start)
    waiting: deque[tuple[Label, Any]] = deque()
    try:
        for label, call in work:
            waiting.append((label, pool.submit(_without_collection, call)))
            if len(waiting) > count + 1:
                label, future = waiting.popleft()
                yield label, future.result()
        for label, future in waiting:
            yield label, future.result()
    except BrokenProcessPool:
        raise Unavailable("a parsing process was killed; the next run goes on from here") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start() -> None:
    import multiprocessing

    def die_with_parent(parent: Any) -> None:
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(5)  # storing cannot be shared out, so it goes first
    gc.freeze()
    threading.Thread(
        target=die_with_parent, args=[multiprocessing.parent_process()], daemon=True
    ).start()


def _without_collection(call: Callable[[], Result]) -> Result:
    """The collector would look at every event several times, and find nothing."""
    gc.disable()
    try:
        return call()
    finally:
        gc.enable()
