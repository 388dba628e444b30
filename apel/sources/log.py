"""Know a log by its content, and cut what is new in it into pieces of whole records."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from apel.model.digests import digest
from apel.model.errors import ConfigError
from apel.model.text import decode, encode
from apel.parsers import registry
from apel.parsers.base import Options, Parser
from apel.sources import sums
from apel.sources.files import Content

PIECE_BYTES = 3 * 2**20  # larger is faster, but a process must stay under 200 MB
PIECE_LINES = 40_000
MAX_RECORD_BYTES = 16 * 2**20
HEAD_BYTES = 256 * 2**10
KEPT_BYTES = 64 * 2**10  # of a record that is over the limit
_TAIL_BYTES = 4096


class Checkpoint(NamedTuple):
    """How far a log has been read."""

    position: int = 0
    line: int = 0  # how many lie before the position
    state: str = ""
    seen: int = 0  # past the position after a last record with no ending, which may yet grow
    tail: str = ""  # a digest of the bytes before `seen`
    sums: str = ""  # checksums of the bytes before the position; format 0001 kept none


class Piece(NamedTuple):
    """Whole records, to be parsed at once."""

    data: bytes
    start: Checkpoint
    end: Checkpoint
    last_line: int
    weight: int  # about the memory that parsing it takes, as the bytes of an ordinary log
    within_line: bool = False  # whether it begins after the start of a line
    oversized: bool = False  # `data` is then only the start of one record


def clean(data: bytes) -> str:
    """The text that parsers see. It has as many lines as the data."""
    text = decode(data).replace("\ufeff", "")
    if "\r" in text:
        text = text.replace("\r\n", "\n").removesuffix("\r")
    if "\0" in text:  # a crash leaves them between records
        text = re.sub(r"(?m)^\0+", "", text).replace("\0", r"\x00")
    return text


def _digest(data: bytes) -> str:
    return digest(data).hex()


class Log:
    """A file's content, with the parser that it needs."""

    def __init__(
        self, content: Content, declared: str | None, options: Options, finished: bool
    ) -> None:
        self.content = content
        self._finished = finished or content.compressed
        self.waiting = False  # whether an unfinished record is left
        data = content.read(HEAD_BYTES)
        self.head = clean(data)
        if "\n" not in self.head.rstrip() and "\r" in self.head.rstrip():
            raise ConfigError("its lines end in CR alone; save it with LF or CRLF")
        kind = registry.recognise(self.head, declared)
        self.parser = (kind or Parser)(options, self.head)
        # Ads are mostly attributes that parsing passes over, so more of them fit in memory.
        self._most_bytes = PIECE_BYTES * (2 if self.parser.lines_per_record > 1 else 1)
        self._most_lines = PIECE_LINES * self.parser.lines_per_record
        self.first_record = self._first_record(data)
        if self.first_record and not kind:
            raise ConfigError("this is no log that apel recognises; if it is one, give its type")

    @property
    def fingerprint(self) -> str:
        return _digest(encode(f"{self.parser.type} {(self.first_record or '').strip()}"))

    def _first_record(self, data: bytes) -> str | None:
        at_end = len(data) < HEAD_BYTES
        while True:
            whole = len(data) if at_end and self._is_finished() else self.parser.cut(data, at_end)
            if record := self.parser.first_record(self._below_title(clean(data[:whole]))):
                return record
            if at_end:
                self.waiting = self._holds_a_record(data)
                return None
            if len(data) > MAX_RECORD_BYTES:
                return self.head
            more = self.content.read(len(data))
            data, at_end = data + more, len(more) < len(data)

    def _below_title(self, text: str) -> str:
        """A folder of files with one title would otherwise all look alike."""
        is_lines = self.parser.end is Parser.end and hasattr(self.parser, "signature")
        found = self.parser.signature.search(text, 0, HEAD_BYTES) if is_lines else None
        return text[text.rfind("\n", 0, found.start()) + 1 :] if found else text

    def _is_finished(self) -> bool:
        return self._finished and not self.content.damage

    def _holds_a_record(self, data: bytes) -> bool:
        return any(True for _ in self.parser.records(clean(data)))

    def reaches(self, checkpoint: Checkpoint) -> bool:
        """Whether this file has the last bytes that were read, in their place."""
        return _digest(self._bytes_before(checkpoint.seen)) == checkpoint.tail

    def continues(self, checkpoint: Checkpoint, thorough: bool) -> bool:
        """Whether this file holds what was read up to the checkpoint.

        Of a large plain file that has grown, only a sample is tried, unless `thorough`.
        """
        if not self.reaches(checkpoint):
            return False
        thorough = thorough or self.content.compressed or not self.content.read(1)
        return sums.hold(checkpoint.sums, self.content, checkpoint.position, thorough)

    def _bytes_before(self, position: int) -> bytes:
        size = min(position, _TAIL_BYTES)
        self.content.seek(position - size)
        return self.content.read(size)

    def pieces(self, start: Checkpoint, again: bool = False) -> Iterator[Piece]:
        """With `again`, a last record with no ending is given even if it has not grown."""
        if start.position and not start.sums:
            start = start._replace(sums=sums.of(self.content, start.position))
        tail = self._bytes_before(start.position)
        data, at_end = b"", False
        while not at_end:
            wanted = min(self._most_bytes, MAX_RECORD_BYTES + 1 - len(data))
            more = self.content.read(wanted)
            data, at_end = data + more, len(more) < wanted
            while found := self._cut(data, at_end, start.state):
                cut, lines = found
                whole, data = data[:cut], data[cut:]
                within_line = _within_line(tail)
                tail = (tail + whole[-_TAIL_BYTES:])[-_TAIL_BYTES:]
                state = self.parser.state_after(whole, start.state)
                end = _advanced(start, cut, lines, tail)._replace(
                    state=state, sums=sums.extended(start.sums, start.position, whole)
                )
                weight = max(cut, lines * PIECE_BYTES // self._most_lines)
                yield Piece(whole, start, end, end.line, weight, within_line)
                start = end
            if len(data) > MAX_RECORD_BYTES:
                kept = data[:KEPT_BYTES]
                end, tail, rest = self._pass_record(data, start)
                if rest is None and not self._is_finished():
                    self.waiting = True
                    return
                last_line = max(end.line, start.line + 1)
                yield Piece(kept, start, end, last_line, len(kept), oversized=True)
                start, data = end, rest or b""
        if self._holds_a_record(data):
            yield from self._last_piece(data, start, tail, again)

    def _cut(self, data: bytes, at_end: bool, state: str) -> tuple[int, int] | None:
        """The bytes and lines of the next piece. Short lines take more memory than their size."""
        self.parser.state = state
        cut = self.parser.cut(data, at_end)
        while (lines := data.count(b"\n", 0, cut)) > self._most_lines:
            if not (
                less := self.parser.cut(data[: cut * self._most_lines // (lines + 5000)], False)
            ):
                break
            cut = less
        return (cut, lines) if cut else None

    def _last_piece(
        self, data: bytes, start: Checkpoint, tail: bytes, again: bool
    ) -> Iterator[Piece]:
        """The checkpoint stays before it. If it grows after all, it is read and stored anew."""
        if start.position + len(data) == start.seen and not again:
            return
        if not self._is_finished():
            self.waiting = True
            return
        read = _advanced(start, len(data), data.count(b"\n") + 1, (tail + data)[-_TAIL_BYTES:])
        end = start._replace(seen=read.seen, tail=read.tail)
        yield Piece(data, start, end, read.line, len(data), _within_line(tail))

    def _pass_record(
        self, data: bytes, start: Checkpoint
    ) -> tuple[Checkpoint, bytes, bytes | None]:
        """Skip a record. Give the checkpoint and tail after it, and what follows if it ended."""
        while True:
            more = self.content.read(PIECE_BYTES)
            data += more
            found = self.parser.end.search(data, max(1, len(data) - len(more) - _TAIL_BYTES + 1))
            done = bool(found or not more)
            stop = found.end() if found else len(data) - (0 if done else 2 * _TAIL_BYTES)
            passed, data = data[: max(stop, 0)], data[max(stop, 0) :]
            tail, more_sums = (
                passed[-_TAIL_BYTES:],
                sums.extended(start.sums, start.position, passed),
            )
            start = _advanced(start, len(passed), passed.count(b"\n"), tail)._replace(
                sums=more_sums
            )
            if done:
                return start, tail, data if found else None


def _within_line(before: bytes) -> bool:
    return before[-1:] not in (b"", b"\n")


def _advanced(start: Checkpoint, size: int, lines: int, tail: bytes) -> Checkpoint:
    end = start._replace(position=start.position + size, line=start.line + lines)
    return end if end.position < end.seen else end._replace(seen=end.position, tail=_digest(tail))
