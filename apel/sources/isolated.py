"""Call a function in a process of its own, which can be killed at a deadline.

htcondor2 waits for ever on a frozen daemon, and holds the interpreter's lock meanwhile.
"""

import math
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from apel.model.errors import ApelError, Unavailable

T = TypeVar("T")


def call(timeout: float, function: Callable[..., T], *arguments: Any) -> T:
    """Return what a module's function returns, or raise the ApelError that it raises."""
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            input=pickle.dumps((timeout, function, arguments)),
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            capture_output=True,
            timeout=timeout,
        )
    except subprocess.TimeoutExpired:
        raise Unavailable(f"no answer within {timeout:g} s") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise Unavailable(f"the process that asked it ended with status {done.returncode}: {said}")
    result: T | ApelError = pickle.loads(done.stdout)
    if isinstance(result, ApelError):
        raise result
    return result


def _serve() -> None:
    # Whatever a library prints must stay out of the answer.
    answer = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    timeout, function, arguments = pickle.load(sys.stdin.buffer)
    # With no handler the alarm ends this process, even if the caller has been killed.
    signal.alarm(math.ceil(timeout) + 5)
    try:
        result = function(*arguments)
    except ApelError as error:
        result = error
    with answer:
        pickle.dump(result, answer)


if __name__ == "__main__":
    _serve()
