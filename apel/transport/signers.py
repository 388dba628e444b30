"""The file of DNs that may report to a centre. What could be read in two ways is refused."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from apel.model.errors import ConfigError

Allowed = dict[str, frozenset[str] | None]

_FORM = "write /DC=.../CN=..., or that followed by => SITE, SITE"
_COMMENT = re.compile(r"\s#(?!\S)|(?:\s\s|\t)#")  # a DN may hold " #1"
_NO_ARROW = re.compile(r"(?:[-=]\s*>|\s[>=]+\s|[\u2192\u21d2])(?!.*/\w+=)")
_REMARK = re.compile(r"\s#|\s;\s*[^\s,;\"']+\s+[^\s,;#]")  # after the sites
_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d\u201e", '\'\'"""')
_HOST_AND_MORE = re.compile(r"(.*[=/][\w-]+(?:\.[\w-]+)+)[\s,;:=>#][^/]*")
_SECOND_DN = re.compile(r"[\s,;]/\w+=")
_SECOND_VALUE = re.compile(r" \+ (?=[\w.]+=)")  # openssl's spelling, where SSM has a slash


class _Line(NamedTuple):
    number: int
    dn: str
    sites: frozenset[str]
    odd_sites: list[str]  # not in quotes, and no plain word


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
        own: defaultdict[str, frozenset[str]] = defaultdict(frozenset)
        bound: defaultdict[str, frozenset[str]] = defaultdict(frozenset)
        for line in lines:
            own[_SECOND_VALUE.sub("/", line.dn)] |= line.sites
            bound[_folded(line.dn)] |= line.sites
        self.doubts = []
        for line in lines:
            place = f"{self.path}, line {line.number}"
            if (more := _HOST_AND_MORE.fullmatch(line.dn)) and not line.sites:
                if bound.get(_folded(more[1])) == frozenset():
                    raise self._error(line.number, f"a listed DN is followed by words; {_FORM}")
                self.doubts.append(f"{place}: what follows the host's name is part of the DN")
            if _SECOND_DN.search(line.dn):
                self.doubts.append(f"{place}: this is read as one DN; give each a line of its own")
            self.doubts += [
                f'{place}: {site!r} is one site; if that is meant, put it in "quotes"'
                for site in line.odd_sites
            ]
        return {
            dn: own[_SECOND_VALUE.sub("/", dn)] or bound[_folded(dn)] or None
            for line in lines
            for dn in (line.dn, _SECOND_VALUE.sub("/", line.dn))
        }

    def _line(self, number: int, line: str) -> _Line:
        dn, arrow, names = line.partition("=>")
        dn, *comment = _COMMENT.split(dn, maxsplit=1)
        if comment and arrow:
            raise self._error(number, "the => stands in a comment; put the comment last")
        if arrow and dn.endswith("="):
            raise self._error(number, _FORM)
        dn, names = _unquoted(dn), _REMARK.split(names.translate(_QUOTES), maxsplit=1)[0]
        if not (dn.startswith("/") and "=" in dn) or any(map(_NO_ARROW.search, (dn, names))):
            raise self._error(number, _FORM)
        if re.search(r"\s;\s*\S", names):
            raise self._error(number, "put commas between sites, and # before a comment")
        if not dn.isprintable():
            raise self._error(number, f"the DN holds a tab or an invisible character; {_FORM}")
        names = re.sub(r"^\s*\[(.*)\]\s*$", r"\1", names)
        given = [name.strip() for name in re.split("[,;]", names) if name.strip()]
        if arrow and not given:
            raise self._error(number, _FORM)
        if any(map(_looks_like_several, given)):
            raise self._error(number, 'put commas between sites, or "quotes" round one name')
        return _Line(
            number=number,
            dn=dn,
            sites=frozenset(_unquoted(name).casefold() for name in given),
            odd_sites=[name for name in given if not re.fullmatch(r"[\w.-]*\w|[\"'].*", name)],
        )


def _looks_like_several(name: str) -> bool:
    """Grid sites are named in capitals or with hyphens, and have no spaces."""
    words = name.split()
    if name != _unquoted(name):
        return False
    if '"' in name or _SECOND_DN.search(name):
        return True
    return len(words) > 1 and (name.isupper() or sum("-" in w or "_" in w for w in words) > 1)


def _unquoted(text: str) -> str:
    text = text.strip()
    quoted = len(text) > 2 and text[0] == text[-1] and text[0] in "\"'" and text.count(text[0]) == 2
    return text[1:-1] if quoted else text


def _folded(dn: str) -> str:
    """Only ever to narrow: a binding holds for a DN that is spelt nearly like its own."""
    return "".join(_SECOND_VALUE.sub("/", dn).casefold().split()).rstrip("/,;:=")
