"""One ad, read lazily: literals in Python, and anything else by classad2."""

import re
from collections.abc import Callable, Container, Iterable

from apel.classad import expressions
from apel.classad.expressions import STRING, Attributes, Value
from apel.model.errors import BadRecord
from apel.model.text import decode, encode

MAX_REFERENCES = 10_000  # `A = B + B; B = C + C; ...` doubles the work with each line
MAX_ESCAPES = 100_000  # each takes over 100 bytes while a string is being read

_STRING = re.compile(STRING, re.DOTALL)
_REAL = re.compile(r"-?\d++(\.\d*+)?([eE][-+]?\d++)?", re.ASCII)
_ESCAPE = re.compile(rb"\\([0-3][0-7]{2}|[0-7]{1,2}|.)", re.DOTALL)
_ESCAPED = {b"n": b"\n", b"t": b"\t", b"r": b"\r", b"a": b"\a", b"b": b"\b", b"f": b"\f"}
_WORDS: dict[str, Value] = {"true": True, "false": False, "undefined": None, "error": None}


class Ad:
    """Expression texts, in new ClassAd syntax, by lower-cased name.

    `texts` may hold only the attributes that were `wanted`. `whole` then gives them all, for the
    few ads in which one refers to others.
    """

    __slots__ = ("_wanted", "_whole", "texts")

    def __init__(
        self,
        texts: dict[str, str],
        whole: Callable[[], dict[str, str]] | None = None,
        wanted: Container[str] = (),
    ) -> None:
        self.texts = texts
        self._whole, self._wanted = whole, wanted

    def value(self, name: str) -> Value:
        text = self.texts.get(name)
        if not text:
            return None
        # Most numbers are whole, and HTCondor writes its durations as 7.0.
        if len(text) < 20:
            if text.isdecimal():
                return int(text)
            if text.removesuffix(".0").isdecimal():
                return float(text)
        if text[:1] == '"' and _STRING.fullmatch(text):
            return unquote(text)
        if _REAL.fullmatch(text):
            return float(text)
        if text.lower() in _WORDS:
            return _WORDS[text.lower()]
        return self.evaluate(text)

    def number(self, *names: str) -> float | None:
        """The first of these attributes that is a number."""
        for name in names:
            value = self.value(name)
            if type(value) is int or type(value) is float:
                return value
        return None

    def text(self, *names: str) -> str:
        """The first of these attributes that is a string, and not empty."""
        for name in names:
            if name in self.texts:
                value = self.value(name)
                if value and type(value) is str:
                    return value
        return ""

    def evaluate(self, expression: str) -> Value:
        return expressions.evaluate(expression, self.reach(expressions.words(expression)))

    def reach(self, names: Iterable[str]) -> Attributes:
        """These attributes, and all that they refer to."""
        found: dict[str, str] = {}
        waiting: list[tuple[str, tuple[str, ...]]] = [(name, ()) for name in names]
        for count, (name, path) in enumerate(waiting):
            if count > MAX_REFERENCES or len(path) > 100:
                raise BadRecord("an expression refers to too many others")
            if self._whole and name not in self._wanted:
                self.texts, self._whole = self._whole(), None
            if self.texts.get(name) and name not in path:
                found[name] = self.texts[name]
                waiting += [(word, (*path, name)) for word in expressions.words(found[name])]
        return tuple(sorted(found.items()))


def is_literal(text: str) -> bool:
    """Whether a value is a string, a number or a word such as `true`, and so the same in any ad."""
    return bool(_STRING.fullmatch(text) or _REAL.fullmatch(text)) or text.lower() in _WORDS


def unquote(literal: str) -> str:
    if "\\" not in literal:
        return literal[1:-1]
    if literal.count("\\") > MAX_ESCAPES:
        raise BadRecord(f"a string has over {MAX_ESCAPES:,} backslashes")
    return decode(_ESCAPE.sub(_unescape, encode(literal[1:-1])))


def _unescape(found: re.Match[bytes]) -> bytes:
    code = found[1]
    return bytes([int(code, 8)]) if code[0] in b"01234567" else _ESCAPED.get(code, code)


def quote(text: str) -> str:
    """Text as a ClassAd string."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
