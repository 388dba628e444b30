"""Hand out the entries of a queue folder, oldest first, to one consumer at a time."""

import fcntl
import os
import tempfile
import time
from abc import ABC, abstractmethod
from collections import deque
from contextlib import ExitStack, suppress
from itertools import groupby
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
        self._unreadable = ""
        self._lock = ExitStack()
        self._held: deque[tuple[Path, Parcel]] = deque()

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
                    self._hold_first()
                if self._held:
                    self._lock = lock.pop_all()
                    break
            if (left_s := deadline - time.monotonic()) <= 0:
                return None
            time.sleep(min(_POLL_S, left_s))
        return self._held[0][1]

    def take_another(self) -> Parcel | None:
        """Only of those already listed, as a new listing would have the held ones too."""
        return self._held[-1][1] if self._held and self._hold_next() else None

    def _hold_first(self) -> None:
        self._unreadable = ""
        if not self._hold_next():
            self._listed.extend(self.entries())
            if not self._hold_next() and self._unreadable:  # it holds up nothing else
                raise Unavailable(self._unreadable)

    def _hold_next(self) -> bool:
        while self._listed:
            entry = self._listed.popleft()
            try:
                if parcel := self.load(entry):
                    self._held.append((entry, parcel))
                    return True
            except FileNotFoundError:
                pass  # another consumer has had it
            except OSError as error:
                self._unreadable = f"cannot read {entry}: {error.strerror}; repair or remove it"
        return False

    def acknowledge(self) -> None:
        """Oldest first, so that what a crash leaves is repeated in its order, up to the newest."""
        try:
            with folders.explained(self.folder):
                for parent, held in groupby(self._held, lambda each: each[0].parent):
                    for entry, parcel in held:
                        is_whole = len(parcel.body) <= MAX_PARCEL_BYTES
                        with suppress(FileNotFoundError):
                            (self.remove if is_whole else self._keep_oversized)(entry)
                    with suppress(FileNotFoundError):
                        folders.sync(parent)
        except Unavailable:
            self._listed.extendleft(entry for entry, _ in reversed(self._held))
            raise
        finally:
            self.close()

    def _keep_oversized(self, entry: Path) -> None:
        """Only its beginning was read, so this is the one whole copy."""
        folders.make(self.folder / "oversized")
        os.rename(entry, Path(tempfile.mkdtemp(dir=self.folder / "oversized"), entry.name))

    def close(self) -> None:
        self._held.clear()
        self._lock.close()


def read_bounded(path: Path, limit: int = MAX_PARCEL_BYTES + 1) -> bytes:
    """One byte over the limit is enough to have the parcel refused."""
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with folders.opened(path, flags) as descriptor, open(descriptor, "rb", closefd=False) as file:
        return file.read(min(limit, os.fstat(descriptor).st_size))
