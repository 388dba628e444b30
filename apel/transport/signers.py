"""The file of DNs that may report to a centre. What could be read in two ways is refused."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from apel.model.errors import ConfigError

Allowed = dict[str, frozenset[str] | None]

_FORM = "write /DC=.../CN=..., or that followed by => SITE, SITE"
_COMMENT = re.compile(r"\s#(?!\S)|(?:\s\s|\t)#")  # a DN may hold " #1"
_NO_ARROW = re.compile(r"[-=]\s*>|\s[>=]+\s|[\u2192\u21d2]")
_HOST_AND_MORE = re.compile(r"(.*[=/][\w-]+(?:\.[\w-]+)+)[\s,;:=>#][^/]*")
_SECOND_VALUE = re.compile(r" \+ (?=[\w.]+=)")  # openssl's spelling, where SSM has a slash


class _Line(NamedTuple):
    number: int
    dn: str
    sites: frozenset[str]


class Signers:
    """The DNs that may report, each with its sites in folded case, or None for any site.

    `doubts` name the lines that can be read, but may not say what was meant.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.doubts: list[str] = []
        self._state: tuple[int, ...] = ()
        self._allowed: Allowed = {}
        self.current()

    def current(self) -> Allowed:
        """The file is read again when it has changed."""
        try:
            status = self.path.stat()
            state = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
            if state != self._state:
                self._allowed = self._parse(self.path.read_text("utf-8-sig"))
                self._state = state
        except OSError as error:
            raise ConfigError(f"cannot read the signers in {self.path}: {error}") from None
        except UnicodeDecodeError as error:
            number = error.object.count(b"\n", 0, error.start) + 1
            raise self._error(number, "the file is not in UTF-8; save it so") from None
        return self._allowed

    def _error(self, number: int, text: str) -> ConfigError:
        return ConfigError(f"{self.path}, line {number}: {text}")

    def _parse(self, text: str) -> Allowed:
        numbered = enumerate(map(str.strip, text.split("\n")), 1)
        lines = [self._line(number, line) for number, line in numbered if line[:1] not in "#"]
        if not lines:
            raise ConfigError(f"{self.path} lists no signer; give one DN on each line")
        # A binding holds even if a generated part of the file lists the DN bare.
        bound: defaultdict[str, frozenset[str]] = defaultdict(frozenset)
        for line in lines:
            bound[_folded(line.dn)] |= line.sites
        self.doubts = []
        for line in lines:
            place = f"{self.path}, line {line.number}"
            if (more := _HOST_AND_MORE.fullmatch(line.dn)) and not line.sites:
                if bound.get(_folded(more[1])) == frozenset():
                    raise self._error(line.number, f"a listed DN is followed by words; {_FORM}")
                self.doubts.append(f"{place}: what follows the host's name is part of the DN")
            self.doubts += [f"{place}: {s!r} is one site" for s in line.sites if " " in s]
        return {
            dn: bound[_folded(dn)] or None
            for line in lines
            for dn in (line.dn, _SECOND_VALUE.sub("/", line.dn))
        }

    def _line(self, number: int, line: str) -> _Line:
        dn, arrow, names = line.partition("=>")
        dn, *comment = _COMMENT.split(dn, maxsplit=1)
        if comment and arrow:
            raise self._error(number, "the => stands in a comment; put the comment last")
        dn, names = _unquoted(dn), re.split(r"\s#", names, maxsplit=1)[0]
        if not (dn.startswith("/") and "=" in dn) or _NO_ARROW.search(f"{dn}\0{names}"):
            raise self._error(number, _FORM)
        if not dn.isprintable():
            raise self._error(number, f"the DN holds a tab or an invisible character; {_FORM}")
        given = [name.strip() for name in re.split("[,;]", names) if name.strip()]
        if arrow and not given:
            raise self._error(number, _FORM)
        if any(map(_looks_like_several, given)):
            raise self._error(number, 'put commas between sites, or "quotes" round one name')
        return _Line(number, dn, frozenset(_unquoted(name).casefold() for name in given))


def _looks_like_several(name: str) -> bool:
    words = name.split()
    if len(words) < 2 or name != _unquoted(name):
        return False
    return name.isupper() or sum("-" in word or "_" in word for word in words) > 1


def _unquoted(text: str) -> str:
    text = text.strip()
    quoted = len(text) > 2 and text[0] == text[-1] and text[0] in "\"'" and text.count(text[0]) == 2
    return text[1:-1] if quoted else text


def _folded(dn: str) -> str:
    """Only ever to narrow: a binding holds for a DN that is spelt nearly like its own."""
    return "".join(_SECOND_VALUE.sub("/", dn).casefold().split()).rstrip("/,;:=")
