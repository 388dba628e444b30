"""Checksums of what has been read of a log, which show whether it has changed since.

They are text, a mark and a CRC-32 for each block, and the last block's goes on as the log grows.
"""

import random
import zlib

from apel.sources.files import Content

BLOCK_BYTES = 4 * 2**20
SAMPLED_BLOCKS = 8  # with half of them at the end, where a writer may still be at work
_WHOLE, _HOLED = "+", "!"
_WIDTH = 9


def extended(sums: str, position: int, data: bytes) -> str:
    """The sums after some more data, which follows `position` bytes."""
    start = 0
    while start < len(data):
        mark, crc = _WHOLE, 0
        if used := (position + start) % BLOCK_BYTES:
            sums, mark, crc = sums[:-_WIDTH], sums[-_WIDTH], int(sums[1 - _WIDTH :], 16)
        block = data[start : start + BLOCK_BYTES - used]
        sums += f"{_HOLED if 0 in block else mark}{zlib.crc32(block, crc):08x}"
        start += len(block)
    return sums


def of(content: Content, size: int) -> str:
    """The sums of a log's first bytes."""
    content.seek(0)
    starts = range(0, size, BLOCK_BYTES)
    return "".join(_of_block(content.read(min(BLOCK_BYTES, size - start))) for start in starts)


def _of_block(data: bytes) -> str:
    return extended("", 0, data) or extended("", 0, b"\0")


def has_holes(sums: str) -> bool:
    """Whether NULs were read. On NFS they may stand for records that are yet to show."""
    return _HOLED in sums


def hold(sums: str, content: Content, size: int, thorough: bool) -> bool:
    """Whether a log's first bytes are as they were. Unless `thorough`, a sample is tried."""
    blocks = [sums[start : start + _WIDTH] for start in range(0, len(sums), _WIDTH)]
    tried = list(range(len(blocks)))
    if not thorough and len(tried) > SAMPLED_BLOCKS:
        half = SAMPLED_BLOCKS // 2
        holed = (number for number in tried if has_holes(blocks[number]))
        tried = sorted({*random.sample(tried[:-half], half), *tried[-half:], *holed})
    for number in tried:
        start = number * BLOCK_BYTES
        content.seek(start)
        if _of_block(content.read(min(BLOCK_BYTES, size - start))) != blocks[number]:
            return False
    return True
