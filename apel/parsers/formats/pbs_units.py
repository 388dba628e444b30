"""PBS's durations and sizes."""

import re

from apel.model.errors import BadRecord

_SIZE = re.compile(r"(\d++(?:\.\d++)?)([kmgtpe]?)([bw]?)", re.IGNORECASE | re.ASCII)
_CLOCK = re.compile(r"(\d++):(\d\d?):(\d\d?(?:\.\d++)?)")
_MS_IN_HOUR = {f"{s // 60:02}:{s % 60:02}": s * 1000 for s in range(3600)}


def duration_ms(text: str) -> int:
    """Newer Torque writes one duration as a clock and the next in seconds."""
    hours, colon, rest = text.partition(":")
    if rest in _MS_IN_HOUR and hours.isdecimal():
        return int(hours) * 3_600_000 + _MS_IN_HOUR[rest]
    if colon and (clock := _CLOCK.fullmatch(text)):
        return (int(hours) * 60 + int(clock[2])) * 60_000 + round(float(clock[3]) * 1000)
    try:
        return round(float(text) * 1000)
    except ValueError:
        raise BadRecord(f"the duration {text[:50]!r} is neither HH:MM:SS nor seconds") from None


def size_kib(text: str, word_bytes: int) -> int:
    """Read a size in bytes or words, such as `2048kb` or `1gw`."""
    kib = text.removesuffix("kb")
    if kib != text and kib.isdecimal():
        return int(kib)
    size = _SIZE.fullmatch(text)
    if not size:
        raise BadRecord(f"{text[:50]!r} is not a size")
    unit = word_bytes if size[3].lower() == "w" else 1
    return int(float(size[1]) * (unit << 10 * " kmgtpe".index(size[2].lower() or " "))) // 1024
