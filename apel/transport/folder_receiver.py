"""Hand out the entries of a queue folder, oldest first, to one consumer at a time."""

import fcntl
import os
import tempfile
import time
from abc import ABC, abstractmethod
from collections import deque
from contextlib import ExitStack, suppress
from pathlib import Path

from apel.model.errors import Unavailable
from apel.transport import folders
from apel.transport.base import MAX_PARCEL_BYTES, Parcel

_POLL_S = 0.1


class FolderReceiver(ABC):
    """The whole folder is locked from `take` to `acknowledge`.

    A bare message has no revision, so only the order keeps an old summary from replacing a new
    one. A lock per entry would let consumers overtake each other. The kernel drops the lock of a
    consumer that dies.
    """

    def __init__(self, folder: Path) -> None:
        folders.check_usable(folder, may_create=False)
        self.folder = folder
        self._listed: deque[Path] = deque()
        self._lock = ExitStack()
        self._held: tuple[Path, Parcel] | None = None

    @abstractmethod
    def entries(self) -> list[Path]:
        """Return what waits, oldest first."""

    @abstractmethod
    def load(self, entry: Path) -> Parcel | None:
        """Return None if the entry is still being written."""

    @abstractmethod
    def remove(self, entry: Path) -> None: ...

    def take(self, wait_s: float) -> Parcel | None:
        deadline = time.monotonic() + wait_s
        while not self._held:
            with folders.explained(self.folder), ExitStack() as lock:
                with suppress(BlockingIOError):
                    descriptor = lock.enter_context(folders.opened(self.folder))
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    self._held = self._next()
                if self._held:
                    self._lock = lock.pop_all()
                    break
            if (left_s := deadline - time.monotonic()) <= 0:
                return None
            time.sleep(min(_POLL_S, left_s))
        return self._held[1]

    def _next(self) -> tuple[Path, Parcel] | None:
        unreadable = None
        for fresh in (False, True):
            if fresh:
                self._listed.extend(self.entries())
            while self._listed:
                entry = self._listed.popleft()
                try:
                    if parcel := self.load(entry):
                        return entry, parcel
                except FileNotFoundError:
                    pass  # another consumer has had it
                except OSError as error:
                    unreadable = f"cannot read {entry}: {error.strerror}; repair or remove it"
        if unreadable:  # said only when it holds up nothing else
            raise Unavailable(unreadable)
        return None

    def acknowledge(self) -> None:
        if not self._held:
            return
        entry, parcel = self._held
        try:
            with folders.explained(self.folder), suppress(FileNotFoundError):
                if len(parcel.body) > MAX_PARCEL_BYTES:
                    self._keep_oversized(entry)
                else:
                    self.remove(entry)
                folders.sync(entry.parent)
        except Unavailable:
            self._listed.appendleft(entry)
            raise
        finally:
            self.close()

    def _keep_oversized(self, entry: Path) -> None:
        """Only its beginning was read, so this is the one whole copy."""
        folders.make(self.folder / "oversized")
        os.rename(entry, Path(tempfile.mkdtemp(dir=self.folder / "oversized"), entry.name))

    def close(self) -> None:
        self._held = None
        self._lock.close()


def read_bounded(path: Path, limit: int = MAX_PARCEL_BYTES + 1) -> bytes:
    """One byte over the limit is enough to have the parcel refused."""
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with folders.opened(path, flags) as descriptor, open(descriptor, "rb", closefd=False) as file:
        return file.read(min(limit, os.fstat(descriptor).st_size))
