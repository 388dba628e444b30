"""Spool folders in the two layouts that `ssmsend` forwards: plain files, and dirq."""

import os
import re
import secrets
import time
from contextlib import suppress
from pathlib import Path

from apel.transport import folders
from apel.transport.base import Parcel
from apel.transport.folder_receiver import FolderReceiver, read_bounded
from apel.transport.label import label_in

# Files with these names were whole before they had a name.
_WHOLE = re.compile(r"(?P<stamp>\d{16})-[0-9a-f]{8}(\..+)?\.msg|[0-9a-f]{14}", re.ASCII)
_SETTLE_S = 0.25


class PlainSender:
    def __init__(self, folder: Path) -> None:
        folders.check_usable(folder, may_create=True)
        self._folder = folder
        with folders.explained(folder):
            waiting = _plain_files(folder) if folder.is_dir() else []
        self._stamp_us = max((stamp_us for stamp_us, _ in waiting), default=0)

    def send(self, parcel: Parcel) -> None:
        # SSM goes by modification time, which the kernel would set too coarsely.
        self._stamp_us = folders.next_stamp_us(self._stamp_us)
        name = f"{self._stamp_us:016d}-{secrets.token_hex(4)}{label_in(parcel.name) or ''}.msg"
        with folders.explained(self._folder):
            folders.publish(self._folder / name, parcel.body, self._stamp_us)

    def close(self) -> None:
        """Nothing stays open between parcels."""


class DirqSender:
    def __init__(self, folder: Path) -> None:
        folders.check_usable(folder, may_create=True)
        self._folder = folder
        with folders.explained(folder):
            self._stamp_us = folders.newest_dirq_stamp_us(folder)

    def send(self, parcel: Parcel) -> None:
        self._stamp_us = folders.next_stamp_us(self._stamp_us)
        path = self._folder / folders.dirq_name(self._stamp_us)
        with folders.explained(self._folder):
            # A dirq name has no room for the label.
            folders.publish(path, parcel.body, self._stamp_us, str(label_in(parcel.name) or ""))

    def close(self) -> None:
        """Nothing stays open between parcels."""


class SpoolReceiver(FolderReceiver):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._as_read: dict[Path, tuple[int, int, int]] = {}

    def entries(self) -> list[Path]:
        # A dirq lock touches its file, so there the name gives the time.
        queued = [(folders.dirq_stamp_us(path), path) for path in folders.dirq_entries(self.folder)]
        return [path for _, path in sorted(_plain_files(self.folder) + queued)]

    def load(self, entry: Path) -> Parcel | None:
        state = _state(entry)
        age_s = time.time() - state[2] / 1e9
        if not _WHOLE.fullmatch(entry.name) and 0 <= age_s < _SETTLE_S:
            time.sleep(_SETTLE_S - age_s)  # somebody may be copying it in
        body = read_bounded(entry)
        if _state(entry) != state:
            return None
        self._as_read[entry] = state
        name = os.fsencode(entry.relative_to(self.folder)).decode(errors="replace")
        return Parcel(name + str(label_in(folders.tag_of(entry)) or ""), body)

    def remove(self, entry: Path) -> None:
        if self._as_read.pop(entry) != _state(entry):
            return  # it has changed since, and is read again
        entry.unlink()
        if entry.parent != self.folder:
            entry.with_suffix(".lck").unlink(missing_ok=True)
            # No writer comes back to the folder of a minute long past.
            if int(entry.parent.name, 16) < time.time() - 600:
                with suppress(OSError):
                    entry.parent.rmdir()


def _state(path: Path) -> tuple[int, int, int]:
    status = path.lstat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _plain_files(folder: Path) -> list[tuple[int, Path]]:
    """Return each with its time in microseconds. Editors' and copiers' own files are left out."""
    files = []
    with os.scandir(folder) as found:
        for file in found:
            passing = file.name.startswith(".") or file.name.endswith((".tmp", "~"))
            if not passing and file.is_file(follow_symlinks=False):
                with suppress(FileNotFoundError):
                    files.append((_stamp_us(file), folder / file.name))
    return files


def _stamp_us(file: os.DirEntry[str]) -> int:
    """Copying changes a file's time, so that counts only if its name holds none."""
    if not (whole := _WHOLE.fullmatch(file.name)):
        return file.stat().st_mtime_ns // 1000
    return int(whole["stamp"]) if whole["stamp"] else folders.dirq_stamp_us(Path(file.name))
