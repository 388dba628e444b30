"""Turn a log's bytes into text, and that text into what a database can hold."""

import re
from collections.abc import Sequence

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def decode(data: bytes) -> str:
    """Bytes that are not UTF-8 survive, so that `encode` gives them back."""
    return data.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def storable(text: str) -> str:
    r"""Spell NUL and bytes that are not UTF-8 as \xNN, which keeps different names apart."""
    return _UNSTORABLE.sub(lambda found: f"\\x{ord(found[0]) & 0xFF:02x}", text)


def all_storable(texts: Sequence[str]) -> Sequence[str]:
    joined = "".join(texts)
    return texts if joined.isascii() and "\0" not in joined else list(map(storable, texts))


def printable(text: str) -> str:
    """Spell out what a terminal would act on, such as a line break or an escape sequence."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in storable(text))


def counted(number: int, one: str, many: str = "") -> str:
    """Such as "1 job", "1,200 jobs", or with `many`, "2 jobs have"."""
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def listed(names: Sequence[str], most: int = 5) -> str:
    """Such as "a, b", or where there are too many, "a, b and 3 more"."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
