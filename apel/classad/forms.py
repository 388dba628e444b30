"""The forms in which HTCondor writes ads: where each ad ends, and what it holds."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from itertools import groupby
from typing import Any, ClassVar

from apel.classad.ad import Ad, quote
from apel.classad.expressions import STRING
from apel.model.errors import BadRecord
from apel.model.text import encode, storable

MAX_DEPTH = 50

# No name starts with a digit, so such a line is the rest of a number that a line break has cut.
_VALUE = r" *+= *+(.*+\n[\d.].*|.*\S)"
_NEVER_CHANGED = ("globaljobid", "clusterid", "procid", "qdate")
# An ad that is glued to a cut one has its first line in the middle of another. In a string, the
# quote would be escaped, or end the line.
_GLUED_ID = re.compile(r'(?m).GlobalJobId = "[^"\n]++"$')
_RUN_TOGETHER = "several ads run together, with no *** or blank line between"
# In a sorted ad these come early, so they stand twice even if little is left of the ad before.
_EARLY = frozenset({"bytesrecvd", "clusterid"})
_WITHOUT_REPEATS = re.compile(r'"\$CondorVersion: (?:9|\d\d)\.')


class Form:
    """`signature` finds the form in a file's head, and `end` the end of an ad."""

    signature: ClassVar[re.Pattern[str]]
    end: str
    padding = re.compile(r"\s*")  # what stands between ads and means nothing

    def __init__(self, head: str, wanted: Iterable[str] = ()) -> None:
        """With `wanted`, an ad may leave out the other attributes until they are referred to."""

    def split(self, text: str) -> Iterator[tuple[int, str]]:
        """Yield each ad's text, with the number of lines before it."""
        line = counted = position = 0
        for stop in (*self._stops(text), len(text)):
            padding = self.padding.match(text, position, stop)
            start = padding.end() if padding else position
            if start < stop:
                line += text.count("\n", counted, start)
                counted = start
                yield line, text[start:stop]
            position = stop

    def _stops(self, text: str) -> list[int]:
        return [found.end() for found in re.finditer(self.end, text)]

    def read(self, record: str) -> Ad:
        raise NotImplementedError


class Lines(Form):
    """`Name = value` lines: history files, per-job files and `-long`."""

    signature = re.compile(r"(?mi)^(GlobalJobId|ClusterId|MyType) ?= ?[^;\n]*$")
    padding = re.compile(r"(?:\s++|(?:#|-- ).*+)*+")
    _ANY_NAME = re.compile(rf"\n[ \t]*+([A-Za-z_][A-Za-z_0-9]*+){_VALUE}")
    # In this syntax a backslash is itself, unless a quote follows that does not end the line.
    _BACKSLASH = re.compile(r'\\(?!"(?!$))')

    def __init__(self, head: str, wanted: Iterable[str] = ()) -> None:
        self._banners = "\n***" in head
        self.end = r"\n\*\*\*.*\n" if self._banners else r"\n(?:\*\*\*.*|[ \t\r]*)\n"
        self._wanted = frozenset(wanted)
        self._projection = _projection(self._wanted | _EARLY) if wanted else self._ANY_NAME

    def _stops(self, text: str) -> list[int]:
        """The same as the pattern finds. One rare character is found ten times as fast."""
        if not self._banners:
            return super()._stops(text)
        stops, star, stop = [], text.find("*"), 0
        while star >= 0 and (line_end := text.find("\n", star) + 1):
            if star > stop and text.startswith("\n***", star - 1):
                stops.append(stop := line_end)
            star = text.find("*", line_end)
        return stops

    def read(self, record: str) -> Ad:
        if self._banners and record.rfind("\n***") < 0:
            raise BadRecord("the ad is cut short: no *** line ends it")
        whole = partial(self._texts, self._ANY_NAME, record)
        return Ad(self._texts(self._projection, record), whole, self._wanted)

    def _texts(self, pattern: re.Pattern[str], record: str) -> dict[str, str]:
        lines = pattern.findall("\n" + record)
        texts = {name.lower(): text for name, text in lines}
        if len(texts) < len(lines):
            self._check_repeats(record)
        if record.startswith("GlobalJobId") and _GLUED_ID.search(record):
            raise BadRecord(_RUN_TOGETHER)
        if "\\" in record and "\\" in "".join(texts.values()):
            for name, text in texts.items():
                if "\\" in text:
                    texts[name] = self._BACKSLASH.sub(r"\\\\", text)
        return texts

    def _check_repeats(self, record: str) -> None:
        """Old versions repeat attributes, and the last wins. Otherwise repeats are another ad's."""
        lines = [(name.lower(), text) for name, text in self._ANY_NAME.findall("\n" + record)]
        texts = dict(lines)
        is_new = _WITHOUT_REPEATS.match(texts.get("condorversion", ""))
        if (is_new and len(lines) - len(texts) > 2) or any(
            text != texts[name] for name, text in lines if name in _NEVER_CHANGED
        ):
            raise BadRecord(_RUN_TOGETHER)


@lru_cache
def _projection(names: frozenset[str]) -> re.Pattern[str]:
    """A pattern for the lines that have these names, in any case.

    A branch is passed over fastest if it starts with a plain letter, so each first letter has two.
    """
    branches = []
    for first, group in groupby(sorted(names), lambda name: name[0]):
        rest = _tree([name[1:] for name in group])
        branches += [f"{letter}(?ai:{rest})" for letter in dict.fromkeys((first.upper(), first))]
    return re.compile(rf"\n[ \t]*+({'|'.join(branches)}){_VALUE}")


def _tree(names: list[str]) -> str:
    """A pattern for any of the names. Sharing prefixes makes it twice as fast."""
    branches = [
        re.escape(first) + _tree([name[1:] for name in group]) if first else ""
        for first, group in groupby(names, lambda name: name[:1])
    ]
    return branches[0] if len(branches) == 1 else f"(?:{'|'.join(reversed(branches))})"


class _Enclosed(Form):
    """An ad stands between brackets: on one line, or on lines as far in as the first ad's."""

    opener: ClassVar[str]
    closer: ClassVar[str]

    def __init__(self, head: str, wanted: Iterable[str] = ()) -> None:
        first = re.search(rf"(?m)^([ \t]*+)[\[{{]?{self.opener}", head)
        indent = first[1] if first else ""
        self._start = rf"(?m)^{indent}[\[{{]?{self.opener}"
        self.end = rf"(?m)^{indent}(?:[\[{{]?{self.opener}.*)?{self.closer}[,\]}}]?[ \t\r]*+\n"
        self._wanted = frozenset(wanted)

    def _stops(self, text: str) -> list[int]:
        """Neither a title line nor an ad that was cut short takes the next ad down with it."""
        starts = [found.start() for found in re.finditer(self._start, text)]
        return sorted(super()._stops(text) + starts)


class Bracketed(_Enclosed):
    """New ClassAd syntax: `[ Name = value; ... ]`."""

    signature = re.compile(r"(?m)^[ \t]*+\[\s*+[A-Za-z_]\w*+ *+=")
    padding = re.compile(r"(?:[\s{},]++|(?:#|//|-- ).*+)*+")
    opener, closer = r"\[", r"\]"

    def read(self, record: str) -> Ad:
        return Ad(bracketed(record.rstrip(" \t\n,}")))


_TOKEN = re.compile(rf'{STRING}|[\[\]{{}}();"]', re.DOTALL)


def bracketed(text: str) -> dict[str, str]:
    """Split `[ A = 1; B = [ C = 2 ] ]` into its attributes."""
    if not (text.startswith("[") and text.endswith("]")):
        raise BadRecord("the ad is cut short: its brackets are not closed")
    texts = {}
    depth, start = 0, 1
    for token in _TOKEN.finditer(text):
        mark = token[0]
        depth += (mark in "[{(") - (mark in "]})")
        if mark == '"' or (depth < 1 and token.end() < len(text)):
            break
        if (mark, depth) in ((";", 1), ("]", 0)):
            name, _, value = text[start : token.start()].partition("=")
            if value:
                texts[name.strip().lower()] = value.strip()
            start = token.end()
    if start < len(text):
        raise BadRecord("the ad's brackets or quotes do not pair up")
    return texts


class Json(_Enclosed):
    """`-json` and `-jsonl`."""

    signature = re.compile(r'(?i)"(GlobalJobId|ClusterId|MyType)" *:')
    padding = re.compile(r"(?:[\s\[\],]++|(?:#|-- ).*+)*+")
    opener, closer = r"\{", r"\}"
    _DECODER = json.JSONDecoder(strict=False)

    def split(self, text: str) -> Iterator[tuple[int, str]]:
        for line, record in super().split(text):
            # A compact array holds all of its ads on one line.
            start = 0
            while start < len(record):
                try:
                    stop = self._DECODER.raw_decode(record, start)[1]
                except (ValueError, RecursionError):
                    stop = len(record)
                yield line, record[start:stop]
                padding = self.padding.match(record, stop)
                start = padding.end() if padding else stop

    def read(self, record: str) -> Ad:
        try:
            values = self._DECODER.decode(record)
        except (ValueError, RecursionError) as error:
            raise BadRecord(f"not JSON: {error}") from None
        if not isinstance(values, dict):
            raise BadRecord("not a JSON object")
        whole = partial(self._texts, values, frozenset())
        return Ad(self._texts(values, self._wanted), whole, self._wanted)

    def _texts(self, values: dict[str, Any], wanted: frozenset[str]) -> dict[str, str]:
        return {
            name: self._text(value, 0)
            for name, value in zip(map(str.lower, values), values.values(), strict=True)
            if name in wanted or not wanted
        }

    def _text(self, value: Any, depth: int) -> str:
        if depth > MAX_DEPTH:
            raise BadRecord(f"the ad is nested over {MAX_DEPTH} deep")
        if isinstance(value, str):
            value = storable(value)
            is_expression = value.startswith("/Expr(") and value.endswith(")/")
            return value[6:-2] if is_expression else quote(value)
        if isinstance(value, dict):
            return _nested((name, self._text(item, depth + 1)) for name, item in value.items())
        if isinstance(value, list):
            return "{" + ",".join(self._text(item, depth + 1) for item in value) + "}"
        return "undefined" if value is None else json.dumps(value)


class Xml(_Enclosed):
    """`-xml`. Each ad is parsed alone, so no DTD applies and no entity is ever expanded."""

    signature = re.compile(r'<classads>|<!DOCTYPE classads|<c>\s*+<a n="')
    # Not `*+`: before Python 3.11.5, it keeps what a branch took before failing.
    padding = re.compile(r"(?:\s++|#.*+|<\?xml[^>]*>|<!DOCTYPE[^>\[]*>|</?classads>)*")
    opener, closer = "<c>", "</c>"

    def read(self, record: str) -> Ad:
        from lxml import etree

        if "<!ENTITY" in record or "<!DOCTYPE" in record:
            raise BadRecord("XML that declares entities is refused")
        parser = etree.XMLParser(resolve_entities=False, no_network=True, load_dtd=False)
        try:
            ad = etree.fromstring(encode(storable(record)), parser)
        except etree.XMLSyntaxError as error:
            raise BadRecord(f"not well-formed XML: {error.msg}") from None
        return Ad({name.lower(): text for name, text in self._attributes(ad)})

    def _attributes(self, ad: Any) -> Iterator[tuple[str, str]]:
        for attribute in ad.iterchildren("a"):
            if len(attribute):
                yield attribute.get("n", ""), self._text(attribute[0])

    def _text(self, value: Any) -> str:
        text: str = value.text or ""
        match value.tag:
            case "s":  # already has C escapes, except on quotes
                return '"' + re.sub(r'(\\.)|"', lambda found: found[1] or '\\"', text) + '"'
            case "i" | "r" | "e":
                return text.strip()
            case "b":
                return "true" if value.get("v") == "t" else "false"
            case "c":
                return _nested(self._attributes(value))
            case "l":
                return "{" + ",".join(map(self._text, value)) + "}"
        return "undefined"


def _nested(attributes: Iterable[tuple[str, str]]) -> str:
    return "[" + "; ".join(f"{name} = {text}" for name, text in attributes) + "]"


FORMS = (Lines, Bracketed, Json, Xml)
