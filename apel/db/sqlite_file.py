"""An SQLite database as a file: where it may lie, and how to read it without writing beside it."""

import fcntl
import os
import re
import sqlite3
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

MOUNTS = Path("/proc/self/mounts")

_SHARED_BYTES = 510, 0x40000002  # how many bytes SQLite's readers lock, and from where
_NETWORKED = re.compile(
    r"(fuse\.)?(nfs4?|cifs|smb3|lustre|gpfs|beegfs|ceph.*|afs|glusterfs|sshfs|panfs|wekafs)"
)


def network_file_system(path: Path) -> str | None:
    """The type of the file system under a path, if hosts share it. Only Linux tells."""
    try:
        mounts = [line.split() for line in os.fsdecode(MOUNTS.read_bytes()).splitlines()]
    except OSError:
        return None
    real = Path(os.path.realpath(path))
    # Of mounts at one place the last counts, as when NFS covers autofs.
    types = {Path(_unescaped(place)): type for _, place, type, *_ in mounts}
    type = next((types[each] for each in (real, *real.parents) if each in types), "")
    return type if _NETWORKED.fullmatch(type) else None


def _unescaped(text: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda found: chr(int(found[1], 8)), text)


def why_unwritable(path: Path) -> str | None:
    """SQLite keeps side files beside the database, so the folder counts too."""
    real = Path(os.path.realpath(path))
    for noun, each in ("the folder", real.parent), ("the file", real):
        if os.path.exists(each) and not os.access(each, os.W_OK):
            return f"this user may not write to {noun} {each}"
    return None


def is_anothers(path: Path) -> bool:
    """Root does not count: SQLite hands the side files that root makes to the owner."""
    return os.geteuid() not in (0, path.stat().st_uid)


def wait_for_lock(take: Callable[[], None], seconds: float) -> bool:
    """Whether a lock that does not block could be taken in that time."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            take()
        except BlockingIOError:
            time.sleep(0.05)
        else:
            return True
    return False


class Onlooker:
    """Opens a database for reading, and creates nothing.

    Even to read, SQLite would make a log and its index beside the file. Made by another user,
    they lock the owner out, and a read-only folder has no room for them. So a writer's side files
    are used where they stand. Where there are none, the file is whole, and is read as immutable.
    """

    def __init__(self, path: Path, wait_s: float) -> None:
        self.was_overtaken = False  # by a writer, so that what was read may not hold together
        self._path, self._wait_s = path.resolve(), wait_s
        self._versions: dict[sqlite3.Connection, tuple[int, int]] = {}

    def connect(self) -> sqlite3.Connection:
        self._hold_still()
        version = self._version()
        has_log = all(os.path.exists(f"{self._path}-{end}") for end in ("wal", "shm"))
        is_whole = not (has_log or self._has_content("wal") or self._has_content("journal"))
        mode = "immutable=1" if is_whole else "mode=ro&readonly_shm=1"
        connection = sqlite3.connect(
            f"{self._path.as_uri()}?{mode}", self._wait_s, isolation_level=None, uri=True
        )
        if is_whole:
            self._versions[connection] = version
        return connection

    def closing(self, connection: sqlite3.Connection, _: object) -> None:
        """A run that writes very much folds its log into the file in spite of the lock."""
        if connection in self._versions and self._versions.pop(connection) != self._version():
            self.was_overtaken = True

    def _hold_still(self) -> None:
        """Under a reader's lock, a writer that ends neither folds its log in nor removes it.

        The lock goes when SQLite closes the file.
        """
        try:
            descriptor = _descriptor(self._path, self._path.stat().st_ino)
            take = partial(fcntl.lockf, descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB, *_SHARED_BYTES)
            if not wait_for_lock(take, self._wait_s):
                raise sqlite3.OperationalError("the file is locked")
        except OSError as error:
            raise sqlite3.OperationalError(error.strerror) from None

    def _has_content(self, ending: str) -> bool:
        side_file = f"{self._path}-{ending}"
        return os.path.exists(side_file) and os.path.getsize(side_file) > 0

    def _version(self) -> tuple[int, int]:
        status = self._path.stat()
        return status.st_size, status.st_mtime_ns


@cache
def _descriptor(path: Path, inode: int) -> int:
    """Never closed, as that would also drop the locks of this process's other connections."""
    return os.open(path, os.O_RDONLY)
