"""Find the files that a source names, and open them whether compressed or not."""

import io
import os
import re
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from glob import glob
from typing import NamedTuple

from apel.model.errors import ApelError, BadRecord, ConfigError, Unavailable
from apel.sources import compression

QUIET_S = 600  # a file untouched for this long is no longer being written

_MAGIC = re.compile(r"[*?\[]")
_PER_JOB = re.compile(r"history\.(\d+\.\d+|.+#.+)")  # the schedd renames these into place, whole
_UNREADABLE = {
    b"PK\3\4": "a zip archive; unpack it",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; use gzip, bzip2 or xz",
    b"\xff\xfe": "UTF-16; save it as UTF-8",
    b"\xfe\xff": "UTF-16; save it as UTF-8",
}


class NoMatch(Unavailable):
    """A folder is there, and holds no log yet."""


class File(NamedTuple):
    """A file that a source names, as it was when listed."""

    path: str
    name: str  # as the audit trail shows it
    signature: str  # changes whenever the content does
    size: int
    finished: bool  # whether a last record with no ending is complete


def _describe(path: str, status: os.stat_result) -> File:
    quiet = abs(time.time() - status.st_mtime) > QUIET_S
    signature = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    finished = quiet or bool(_PER_JOB.fullmatch(os.path.basename(path)))
    return File(path, path, signature, status.st_size, finished)


def find(patterns: Iterable[str], recursive: bool, problems: list[ApelError]) -> list[File]:
    """Each file once, the oldest first, so that events mostly arrive in order."""
    found: dict[str, tuple[float, File]] = {}
    for pattern in map(os.path.abspath, patterns):
        problems += _closed_folders(pattern)
        try:
            paths = expand(pattern)
        except Unavailable as error:
            problems.append(error)
            continue
        for path in paths:
            for each in _walk(path, recursive, problems) if os.path.isdir(path) else [path]:
                try:
                    status = os.stat(each)
                    if stat.S_ISREG(status.st_mode):
                        found[each] = status.st_mtime, _describe(each, status)
                except OSError as error:
                    # One that is gone was rotated just now, unless it is a dangling link.
                    if os.path.lexists(each):
                        problems.append(unreadable(each, error))
    return [file for _, file in sorted(found.values())]


def expand(pattern: str) -> list[str]:
    if os.path.lexists(pattern):
        return [pattern]
    paths = glob(pattern, recursive=True) if _MAGIC.search(pattern) else []
    if not paths and _MAGIC.search(pattern):
        folder = os.path.dirname(_MAGIC.split(pattern)[0])
        if os.access(folder, os.R_OK | os.X_OK):
            raise NoMatch(f"{pattern}: no file matches")
    if not paths:
        raise Unavailable(f"{pattern}: no such file or folder, or no permission to look for it")
    return paths


def _closed_folders(pattern: str) -> Iterator[Unavailable]:
    """`glob` passes in silence over the folders that it matches and cannot look into."""
    while not os.path.lexists(pattern) and _MAGIC.search(folders := os.path.dirname(pattern)):
        look = os.listdir if _MAGIC.search(os.path.basename(pattern)) else os.stat
        for folder in glob(folders + os.sep, recursive=True):
            try:
                look(folder + os.curdir)
            except PermissionError as error:
                yield unreadable(folder, error)
            except FileNotFoundError:
                continue  # removed just now
        pattern = folders


def _walk(folder: str, recursive: bool, problems: list[ApelError]) -> Iterator[str]:
    def failed(error: OSError) -> None:
        problems.append(unreadable(str(error.filename), error))

    seen = set()  # a link can lead back up
    for parent, folders, names in os.walk(folder, onerror=failed, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = [name for name in folders if recursive and not name.startswith(".")]
        yield from (os.path.join(parent, name) for name in names if not name.startswith("."))


def unreadable(path: str, error: OSError) -> Unavailable:
    return Unavailable(f"{path}: cannot be read: {error.strerror}")


class Content:
    """A file's bytes, decompressed. Damage ends them early, and is remembered."""

    def __init__(self, raw: io.BufferedReader, checked: bool = False) -> None:
        """If `checked`, an archive gives nothing that fails its checksum. That costs a pass."""
        magic = raw.peek(8)
        for start, what in _UNREADABLE.items():
            if magic.startswith(start):
                raise ConfigError(f"this is {what}")
        packing = next(
            (each for each in compression.PACKINGS if magic.startswith(each.magic)), None
        )
        self.compressed = packing is not None
        self.damage: BadRecord | None = None
        self.raw = raw
        self._flaw: compression.Flaw | None = None
        if packing and checked:
            self._flaw = compression.find_flaw(raw, packing)
            raw.seek(0)
        self._stream = packing.open(raw) if packing else raw
        self._start = 0
        # After copytruncate, a writer that does not append leaves a hole before its next record.
        while (block := self.read(4096 if not self._start else 2**20)).startswith(b"\0"):
            self._start += len(block) - len(block.lstrip(b"\0"))
            if block.strip(b"\0"):
                break
            if compression.expands_too_far(raw.tell(), self._start):
                self._flaw, self._start = compression.TOO_LARGE, 0
        self.seek(0)

    def seek(self, position: int) -> None:
        self.damage = None
        with self._noting_damage():
            self._stream.seek(min(self._start + position, self._sound_bytes()))

    def read(self, size: int) -> bytes:
        """Less than `size` means the end."""
        if not self.compressed:
            return self.raw.read(size)
        blocks = []
        with self._noting_damage():
            left = min(size, self._sound_bytes() - self._stream.tell())
            ends_early = self._flaw if left < size else None
            # `read` would drop what it had decompressed before the damage.
            while left > 0 and not self.damage and (block := self._stream.read1(left)):
                blocks.append(block)
                left -= len(block)
            if ends_early:
                self.damage = BadRecord(ends_early.text)
        return b"".join(blocks)

    def _sound_bytes(self) -> int:
        return self._flaw.sound_bytes if self._flaw else 2**62

    @contextmanager
    def _noting_damage(self) -> Iterator[None]:
        try:
            yield
        except compression.ERRORS as error:
            if getattr(error, "errno", None):
                raise
            self.damage = BadRecord(
                f"the archive is cut short or damaged, and was read up to there ({error})"
            )

    def close(self) -> None:
        self._stream.close()
