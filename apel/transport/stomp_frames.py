"""Cut a broker's bytes into whole STOMP frames, holding no more of one than a parcel may have."""

import re
from collections.abc import Callable

from apel.transport.base import MAX_PARCEL_BYTES

MAX_HEAD_BYTES = 2**20
MAX_SKIPPED_BYTES = 2**30  # above what any broker takes

_HEAD_END = re.compile(rb"\n\r?\n")
_LENGTH = re.compile(rb"^content-length:[ \t]*(\d{1,18})[ \t\r]*\n", re.MULTILINE)


class Frames:
    """`read` returns some bytes, or raises OSError."""

    def __init__(self, read: Callable[[], bytes]) -> None:
        self._read = read
        self._unread = bytearray()
        self.under_way = False  # from a frame's head until its reader asks for the next

    def next(self) -> bytes:
        """A body past the limit keeps one byte too many, so that it is acknowledged and refused."""
        self.under_way = False
        head = self._head()
        self.under_way = True
        stated = _LENGTH.search(head)
        body = self._body(int(stated[1]) if stated else 0)
        return b"%s%s%d\n\n%s\0" % (_LENGTH.sub(b"", head), b"content-length:", len(body), body)

    def _head(self) -> bytes:
        while True:
            self._unread = self._unread.lstrip(b"\r\n")  # heart-beats
            if end := _HEAD_END.search(self._unread):
                head = bytes(self._unread[: end.start() + 1])
                del self._unread[: end.end()]
                return head
            if len(self._unread) > MAX_HEAD_BYTES:
                raise OSError(f"a frame's headers are over {MAX_HEAD_BYTES >> 20} MiB")
            self._unread += self._read()

    def _body(self, stated: int) -> bytearray:
        """It ends at the first NUL after the stated length."""
        body, seen = bytearray(), 0
        while True:
            end = self._unread.find(0, max(stated - seen, 0))
            size = len(self._unread) if end < 0 else end
            body += self._unread[: min(size, MAX_PARCEL_BYTES + 1 - len(body))]
            del self._unread[: size + 1]
            if end >= 0:
                return body
            seen += size
            if max(seen, stated) > MAX_SKIPPED_BYTES:
                raise OSError(
                    f"a frame is over {MAX_SKIPPED_BYTES >> 30} GiB; remove it from the queue"
                )
            self._unread += self._read()
