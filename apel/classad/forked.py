"""Call a function in a copy of this process, where a crash of classad2 does no harm.

classad2 notices a cycle of plain references. One through a list, a subscript or another ad's
context overflows the C stack.
"""

import faulthandler
import os
import pickle
import resource
import signal
from collections.abc import Callable
from typing import BinaryIO, TypeVar

from apel.model.errors import BadRecord, Unavailable

T = TypeVar("T")


class Endless(BadRecord):
    """An evaluation overflowed the stack, or used up its time."""


def call(function: Callable[[], T], cpu_s: int = 0) -> T:
    """Return or raise what the function does. A `cpu_s` of 0 sets no limit."""
    reader, writer = os.pipe()
    with open(reader, "rb") as answer:
        with open(writer, "wb") as pipe:
            if not (child := os.fork()):
                answer.close()
                _serve(function, cpu_s, pipe)
        data = answer.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if -status in (signal.SIGSEGV, signal.SIGBUS, signal.SIGPROF):
        raise Endless("an expression refers to itself, or does not come to an end")
    if status:
        raise Unavailable(f"the process that evaluates expressions ended with status {status}")
    result: T | Exception = pickle.loads(data)
    if isinstance(result, Exception):
        raise result
    return result


def _serve(function: Callable[[], object], cpu_s: int, pipe: BinaryIO) -> None:
    """Never returns: the caller's transactions and buffers are not this copy's to close."""
    try:
        faulthandler.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.setitimer(signal.ITIMER_PROF, cpu_s)
        try:
            result = function()
        except Exception as error:  # the caller raises it
            result = error
        with pipe:
            pickle.dump(result, pipe)
        os._exit(0)
    finally:
        os._exit(1)
