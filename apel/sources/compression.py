"""Try an archive's checksums before any of it is believed."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

MOST_EXPANSION = 1000  # logs shrink 10 to 200 times
FREE_BYTES = 128 * 2**20  # up to here, any expansion is allowed
ERRORS = (EOFError, OSError, zlib.error, lzma.LZMAError)
_BLOCK_BYTES = 2**20


class Packing(NamedTuple):
    """A kind of compression."""

    magic: bytes
    open: Callable[[Any], Any]
    unpacker: Callable[[], Any]  # for one member; an archive may have several


PACKINGS = (
    Packing(b"\x1f\x8b", gzip.open, lambda: zlib.decompressobj(wbits=31)),
    Packing(b"BZh", bz2.open, bz2.BZ2Decompressor),
    Packing(b"\xfd7zXZ\0", lzma.open, lzma.LZMADecompressor),
)


class Flaw(NamedTuple):
    """Why no more than the first bytes of an archive's content can be used."""

    sound_bytes: int
    text: str


TOO_LARGE = Flaw(
    0,
    f"the archive expands over {MOST_EXPANSION:,} times, and is refused; if it is a log, unpack it",
)


def expands_too_far(packed: int, unpacked: int) -> bool:
    return unpacked > max(FREE_BYTES, packed * MOST_EXPANSION)


def find_flaw(raw: IO[bytes], packing: Packing) -> Flaw | None:
    """An archive that is only cut short has none: what it still holds is as it was written."""
    sound = size = 0
    try:
        for count, member_ends in _unpacked(raw, packing):
            size += count
            if expands_too_far(raw.tell(), size):
                return TOO_LARGE
            sound = size if member_ends else sound
    except ERRORS as error:
        if getattr(error, "errno", None):
            raise
        read = "only its sound parts were" if sound else "none of it was"
        return Flaw(sound, f"the archive is damaged, so {read} read; restore it ({error})")
    return None


def _unpacked(raw: IO[bytes], packing: Packing) -> Iterator[tuple[int, bool]]:
    """The size of each block of content, and whether a member's checksum has just held."""
    data = b""
    # Tapes and xz pad with NULs.
    while data or (data := raw.read(2**16)):
        if not (data := data.lstrip(b"\0")):
            continue
        unpacker = packing.unpacker()
        while not unpacker.eof:
            count = len(unpacker.decompress(data, _BLOCK_BYTES))
            yield count, unpacker.eof
            data = getattr(unpacker, "unconsumed_tail", b"")  # only zlib hands input back
            if not (unpacker.eof or data or count or (data := raw.read(2**16))):
                return
        data = unpacker.unused_data
