"""APEL's text syntax: a header, then `Key: value` lines, with `%%` after each record."""

from collections.abc import Callable, Iterator
from functools import partial
from operator import itemgetter
from typing import Any

from apel.messages.kinds import FIELDS, Kind
from apel.messages.values import ABSENT, CONVERSIONS, Values, labelled, shown
from apel.model.errors import BadRecord

_IGNORED = ("submithosttype", "updatetime")
# Numbers that differ from job to job. Reading them is most of the work, so they take a short cut.
_SELDOM_EQUAL = ("wall_s", "cpu_s", "started", "ended", "rss_kib", "vmem_kib")


def formatter(kind: Kind, keys: tuple[str, ...]) -> Callable[[Values], bytes]:
    """Give the function that writes one record with these keys."""
    lines = (f"{key}: {{%s: %s}}\n" if key in kind.labelled else f"{key}: %s\n" for key in keys)
    template = "".join(lines) + "%%%%\n"
    fields = [
        field
        for key in keys
        for field in (("benchmark", FIELDS[key]) if key in kind.labelled else (FIELDS[key],))
    ]
    pick = itemgetter(*fields)
    return lambda values: (
        template % tuple([None if v == "" else v for v in pick(values)])
    ).encode()


def parse(kind: Kind, text: str) -> Iterator[Values]:
    """Read what follows the header."""
    known = _Lines(kind)
    meaning, sites = known.__getitem__, known.sites
    for record in text.split("%%"):
        if lines := record.strip().splitlines():
            values = ABSENT.copy()
            values.update(map(meaning, lines))
            # The last of a repeated key wins, which must not swallow a whole record.
            if not sites.isdisjoint(lines[1:]) and sum(line in sites for line in lines) > 1:
                raise BadRecord("Site is given twice; a %% line is missing")
            yield values


class _Lines(dict[str, tuple[str, Any]]):
    """The field and value of each line. Most lines of a message repeat, and are read once."""

    __slots__ = "_numbers", "_readers", "sites"

    def __init__(self, kind: Kind) -> None:
        keys = kind.keys if kind.family == "sync" else (*kind.keys, "ServiceLevelType")
        self.sites: set[str] = set()
        self._numbers = {key: FIELDS[key] for key in keys if FIELDS[key] in _SELDOM_EQUAL}
        self._readers: dict[str, tuple[str, Callable[[str], Any]]]
        self._readers = dict.fromkeys(_IGNORED, ("", str))
        for key in keys:
            field = FIELDS[key]
            convert = partial(labelled, key) if key in kind.labelled else CONVERSIONS[field]
            self._readers[key.lower()] = field, convert

    def __missing__(self, line: str) -> tuple[str, Any]:
        key, colon, text = line.partition(":")
        if key in self._numbers:
            try:
                return self._numbers[key], int(text)
            except ValueError:
                pass  # it may yet be a null or a date
        reader = self._readers.get(key.strip().lower())
        if not (reader and colon):
            if not line.strip():
                return "", None
            raise BadRecord(
                f"the key {shown(key)} is unknown" if colon else f"{shown(line)} is not Key: value"
            )
        field, convert = reader
        if field == "site":
            self.sites.add(line)
        try:
            meaning = self[line] = field, convert(text.strip())
        except ValueError as error:
            raise BadRecord(f"{key.strip()} {error}") from None
        return meaning
