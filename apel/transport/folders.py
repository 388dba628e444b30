"""Write files into queue folders so that they appear whole, in order, and outlast a crash.

The dirq library has the same layout, but never calls fsync.
"""

import os
import re
import secrets
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from apel.model.errors import Unavailable

# Messages name people. The umask decides whether the group may write as well as read.
FOLDER_MODE = 0o770
FILE_MODE = 0o660

_TAG = "user.apel.label"

DIRQ_FOLDER = re.compile(r"[0-9a-f]{8}")
DIRQ_ENTRY = re.compile(r"[0-9a-f]{14}")


@contextmanager
def explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable(f"cannot use the folder {folder}: {error}") from None


def check_usable(folder: Path, *, may_create: bool) -> None:
    with explained(folder):
        nearest = folder.absolute()
        while may_create and not nearest.exists():
            nearest = nearest.parent
        if not nearest.is_dir():
            problem = "is not a folder" if nearest.exists() else "does not exist"
        elif not os.access(nearest, os.R_OK | os.W_OK | os.X_OK):
            problem = "is not writable by this user"
        else:
            return
    raise Unavailable(f"cannot use the folder {folder}: {nearest} {problem}")


@contextmanager
def opened(path: Path, flags: int = os.O_RDONLY) -> Iterator[int]:
    descriptor = os.open(path, flags, FILE_MODE)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def sync(folder: Path) -> None:
    with opened(folder) as descriptor:
        os.fsync(descriptor)


def make(folder: Path) -> None:
    if not folder.is_dir():
        make(folder.parent)
        folder.mkdir(FOLDER_MODE, exist_ok=True)
        sync(folder.parent)


def write(path: Path, content: bytes, modified_us: int, tag: str = "") -> None:
    with opened(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as descriptor:
        _fill(descriptor, content, modified_us, tag)


def _fill(descriptor: int, content: bytes, modified_us: int, tag: str) -> None:
    with open(descriptor, "wb", closefd=False) as file:
        file.write(content)
    if tag and hasattr(os, "setxattr"):
        with suppress(OSError):
            os.setxattr(descriptor, _TAG, tag.encode())
    os.utime(descriptor, ns=(modified_us * 1000, modified_us * 1000))
    os.fsync(descriptor)


def publish(path: Path, content: bytes, modified_us: int, tag: str = "") -> None:
    """Create a file that has no name in its folder until it is whole: SSM sends all it sees.

    The tag goes into an extended attribute, where the file system has them.
    """
    make(path.parent)
    with opened(path.parent) as folder:
        if (nameless := _nameless_file(path.parent)) is not None:
            try:
                _fill(nameless, content, modified_us, tag)
                os.link(f"/proc/self/fd/{nameless}", path.name, dst_dir_fd=folder)
            finally:
                os.close(nameless)
        else:
            with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as aside:
                write(Path(aside, path.name), content, modified_us, tag)
                os.link(Path(aside, path.name), path)
        os.fsync(folder)


def tag_of(path: Path) -> str:
    if hasattr(os, "getxattr"):
        with suppress(OSError):
            return os.getxattr(path, _TAG, follow_symlinks=False).decode(errors="replace")
    return ""


def _nameless_file(folder: Path) -> int | None:
    """Only Linux has them, and not on NFS."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, FILE_MODE)
    return None


def next_stamp_us(previous_us: int) -> int:
    """Return the time, or later if the clock has been set back."""
    return max(time.time_ns() // 1000, previous_us + 10)


def dirq_name(stamp_us: int) -> str:
    seconds, micro = divmod(stamp_us, 10**6)
    return f"{seconds - seconds % 60:08x}/{seconds:08x}{micro:05x}{secrets.randbelow(16):x}"


def dirq_stamp_us(entry: Path) -> int:
    return int(entry.name[:8], 16) * 10**6 + int(entry.name[8:13], 16)


def dirq_entries(queue: Path) -> list[Path]:
    entries: list[Path] = []
    for name in filter(DIRQ_FOLDER.fullmatch, os.listdir(queue)):
        # Whoever empties one of these folders may remove it.
        with suppress(FileNotFoundError, NotADirectoryError):
            found = filter(DIRQ_ENTRY.fullmatch, os.listdir(queue / name))
            entries.extend(queue / name / entry for entry in found)
    return entries


def newest_dirq_stamp_us(queue: Path) -> int:
    return max(map(dirq_stamp_us, dirq_entries(queue)), default=0) if queue.is_dir() else 0
