"""Recognise the names of erased people without holding them, and put stand-ins in their place."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from apel.model.digests import digest
from apel.model.events import Identity
from apel.model.text import decode, encode, storable

STAND_IN = re.compile(r"erased-[0-9a-f]{8}")
# Fields that are one person's name, and fields that may be named after somebody.
PERSON = ("user", "dn", "ce_dn", "subject", "orig_subject")
NAMED_AFTER = (
    "group", "account", "project", "fqan", "ce_fqan", "token_groups", "orig_token_groups", "vo",
    "vo_group", "vo_role", "department", "rules",
)  # fmt: skip
_PLACES = ("site", "cluster", "submit_host", "queue", "infrastructure", "description")
_LONG = 6  # a shorter name is part of too many words
_WORD = re.compile(r"[^\W_]+")
_RUN = re.compile(rf"[\w.@-]{{{_LONG},200}}")  # of what user names are made of


class Name(NamedTuple):
    """What is kept of a name, in any letter case. It is stored as a list, so add to the end."""

    digest: str
    word: str  # a short digest of its longest word, by which it is found in a text
    offset: int  # of that word
    length: int
    stand_in: str  # "" for somebody else's name that holds an erased one, and stays
    in_text: bool  # or else it is replaced only where it is a whole field of PERSON


def _digest(salt: str, text: str, size: int = 16) -> str:
    return digest(ascii(salt + text.lower()).encode(), size).hex()


def kept_name(salt: str, name: str, stand_in: str, in_text: bool = True) -> Name:
    words = (word for word in _WORD.finditer(name) if not word[0].isdecimal())
    longest = max(words, key=lambda word: len(word[0]), default=None)
    return Name(
        digest=_digest(salt, name),
        word=_digest(salt, longest[0] if longest else "", 3),
        offset=longest.start() if longest else 0,
        length=len(name),
        stand_in=stand_in,
        in_text=in_text,
    )


class Erased:
    """Some erasures. They apply in their order, so a log gives what is stored of it."""

    def __init__(self, salt: str = "", erasures: Sequence[Sequence[Name]] = ()) -> None:
        self.salt, self.erasures = salt, erasures
        self._whole = {n.digest: n.stand_in for each in erasures for n in each if n.stand_in}
        by_word: dict[str, list[tuple[int, Name]]] = {}
        for number, names in enumerate(erasures):
            for name in (name for name in names if name.in_text):
                by_word.setdefault(name.word, []).append((number, name))
        self._having = lru_cache(100_000)(lambda word: by_word.get(_digest(salt, word, 3), ()))
        every = (name for names in erasures for name in names)
        self._long = {n.digest: n for n in every if n.in_text and n.length >= _LONG}
        self._lengths = sorted({name.length for name in self._long.values()}, reverse=True)
        self._in_run = lru_cache(100_000)(self._within)
        self.identity = lru_cache(50_000)(self._identity)

    def __bool__(self) -> bool:
        return bool(self.erasures)

    def person(self, name: str) -> str:
        """The stand-in for a user name, DN or subject, or else the name itself."""
        return self._whole.get(_digest(self.salt, storable(name)), name) if self and name else name

    def text(self, text: str) -> str:
        """A name counts where no letter or digit touches it, unless it is a key, as in `user=`."""
        for number in self._erasures_in(text):
            parts, done = [], 0
            for start, end, stand_in in sorted(self._spans(text, number), key=_longest_first):
                if start >= done:
                    parts += [text[done:start], stand_in or text[start:end]]
                    done = end
            text = "".join(parts) + text[done:]
        return text

    def texts(self, texts: Sequence[Any]) -> Sequence[Any]:
        """For a column, which may have None. One that holds no name is seen to quickly."""
        if not self._erasures_in("\n".join(filter(None, texts))):
            return texts
        return [text and self.text(text) for text in texts]

    def prose(self, text: str) -> str:
        """For text that nothing is counted by. A long name counts within a word too."""
        return _RUN.sub(lambda run: self._in_run(run[0]), self.text(text)) if self else text

    def _within(self, run: str) -> str:
        for start in range(len(run)):
            for end in (start + each for each in self._lengths if start + each <= len(run)):
                if name := self._long.get(_digest(self.salt, run[start:end])):
                    return run[:start] + (name.stand_in or run[start:end]) + self._within(run[end:])
        return run

    def data(self, data: bytes) -> bytes:
        """Raw records, which may yet be counted. Only a line that has a name as a word changes."""
        if not self._erasures_in(text := decode(data)):
            return data
        lines = (self.prose(line) if self.text(line) != line else line for line in text.split("\n"))
        return encode("\n".join(lines))

    def _erasures_in(self, text: str) -> list[int]:
        words = set(_WORD.findall(text)) if self else ()
        return sorted({n for word in words if not word.isdecimal() for n, _ in self._having(word)})

    def _spans(self, text: str, erasure: int) -> Iterator[tuple[int, int, str]]:
        for word in _WORD.finditer(text):
            for number, name in self._having(word[0]):
                start = word.start() - name.offset
                end = start + name.length
                before = text[start - 1 : start] if text[start : start + 1].isalnum() else ""
                if number != erasure or start < 0 or before.isalnum():
                    continue
                is_whole = not (after := text[end : end + 1]).isalnum() and after != "="
                if is_whole and _digest(self.salt, text[start:end]) == name.digest:
                    yield start, end, name.stand_in

    def field(self, name: str, value: Any) -> Any:
        """Of an identity, an attribution, a summary or the like. Other fields stay."""
        if not (self and value and isinstance(value, str)):
            return value
        if name == "attributes":
            return self._attributes(value)
        if name in PERSON:
            return self.person(value)
        return self.text(value) if name in NAMED_AFTER else value

    def fields(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self.field(name, value) for name, value in values.items()}

    def _attributes(self, text: str) -> str:
        """A source's own, or what a site said of a job."""
        old = json.loads(text)
        new = {
            name: self.field(name if name in (*PERSON, *_PLACES) else "group", value)
            for name, value in old.items()
        }
        return text if new == old else json.dumps(new)

    def _identity(self, values: tuple[Any, ...]) -> Identity:
        return Identity._make(map(self.field, Identity._fields, values))

    def identities(self, rows: Sequence[tuple[Any, ...]]) -> Sequence[tuple[Any, ...]]:
        return list(map(self.identity, rows)) if self else rows


def _longest_first(span: tuple[int, int, str]) -> tuple[int, int]:
    return span[0], -span[1]


def is_erased(identity: Identity) -> bool:
    """Whether it is an erased person's own."""
    return has_stand_in(getattr(identity, name) for name in PERSON)


def has_stand_in(values: Iterable[object]) -> bool:
    return any(isinstance(value, str) and STAND_IN.search(value) for value in values)
