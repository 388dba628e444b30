"""APEL's text syntax: a header, then `Key: value` lines, with `%%` after each record."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from apel.messages.kinds import FIELDS, KINDS, Kind
from apel.messages.values import ABSENT, CONVERSIONS, Values, labelled, shown
from apel.model.errors import BadMessage, BadRecord

_BY_HEADER = {kind.header.lower(): kind for kind in KINDS.values() if kind.header}
# APEL takes any other version of these two for the older form.
_ANY_VERSION = {"apel-individual-job-message": "jobs-v0.3", "apel-sync-message": "sync"}
_IGNORED = ("submithosttype", "updatetime")
# Numbers that differ from job to job. Reading them is most of the work, so they take a short cut.
_SELDOM_EQUAL = ("wall_s", "cpu_s", "started", "ended", "rss_kib", "vmem_kib")


def format_record(kind: Kind, keys: tuple[str, ...], values: Values) -> bytes:
    lines = []
    for key in keys:
        value = values[FIELDS[key]]
        if key in kind.labelled:
            value = f"{{{values['benchmark']}: {value}}}"
        lines.append(f"{key}: {None if value == '' else value}\n")
    return "".join(lines).encode("ascii") + b"%%\n"


def parse(body: bytes) -> tuple[Kind, Iterator[Values]]:
    try:
        text = body.decode("utf-8")
    except UnicodeDecodeError as error:
        raise BadMessage(f"line {_line_number(body, error.start)} is not UTF-8 text") from None
    if (nul := body.find(0)) >= 0:
        raise BadMessage(f"line {_line_number(body, nul)} holds a NUL character")
    header, _, records = text.partition("\n")
    kind = _kind(header)
    return kind, _records(kind, records)


def _line_number(body: bytes, offset: int) -> int:
    return body.count(b"\n", 0, offset) + 1


def _kind(header: str) -> Kind:
    name, _, version = (part.strip() for part in header.lower().partition(":"))
    if name.startswith("apel-cloud-"):
        raise BadMessage("this is a cloud accounting message; only batch jobs are accounted here")
    if kind := _BY_HEADER.get(f"{name}: {version}"):
        return kind
    if name in _ANY_VERSION and version.isprintable():
        return KINDS[_ANY_VERSION[name]]
    raise BadMessage(f"the first line is not a known APEL header: {shown(header)}")


def _records(kind: Kind, text: str) -> Iterator[Values]:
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
