"""Read the values of one section, each with an error that says where it is."""

import os
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import date
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple, TypeVar

from apel.model.errors import ConfigError

T = TypeVar("T")

MAX_NAME_LENGTH = 255
_BOOLEANS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "off", "0"), False
)
_SWALLOWED_KEY = re.compile(r"\n([\w.]+) *(?:=(?![=?!])|: )")
_SECRET_IN_URL = re.compile(r"(?<=//).*(?=@)|(?<=\?)\w+=.*", re.DOTALL)
_CURLY_QUOTES = "\u2018\u2019\u201a\u201c\u201d\u201e\u00ab\u00bb\u2039\u203a"
_QUOTES = f"\"'{_CURLY_QUOTES}"
_WORD = re.compile(rf"[^\s,;\u3001`{_QUOTES}]+")
_LIST_AS_COMMENT = re.compile(r"(?:[;,]\s*[\w.*?-]+\s*)+(?:[;,]\s*)?")
_PUBLISHED = ("name", "site", "cluster", "submit_host", "vo", "group", "role")
_PLACEHOLDERS = ("NAME", "THE-BATCH-SERVER")  # of what `apel init` and `apel check` offer to paste
_SAY_WHICH = "Write a comma in a list, and # before a comment"
_SLIP_IN_NAME = re.compile(rf"[#;\u2010-\u2015\u2212]|[,{_QUOTES}]$|^[={_QUOTES}]")


class Line(NamedTuple):
    """One line of a settings file."""

    number: int
    comment: str  # with its # or ;


Lines = Mapping[str, Sequence[Line]]  # of one section, by key; its title's stand under ""


def nearest(word: str, known: Iterable[str]) -> str:
    """The most similar of the known names, of which there must be one."""
    by_lower = {name.lower(): name for name in known}
    return by_lower[get_close_matches(word.lower(), by_lower, 1, 0)[0]]


def checked_name(text: str) -> str:
    """The text itself, if it can serve as a name. Raises ValueError."""
    if len(text) > MAX_NAME_LENGTH or not text.isprintable():
        raise ValueError(f"a name is one line of up to {MAX_NAME_LENGTH} characters")
    return text


def split_list(text: str) -> tuple[str, ...]:
    """The words of a list, whatever usual marks stand between and around them."""
    plain = unicodedata.normalize("NFKC", text) if re.search("[\uff01-\uff5e]", text) else text
    visible = (
        plain if plain.isascii() else "".join(c for c in plain if unicodedata.category(c) != "Cf")
    )
    return tuple(_WORD.findall(visible))


def parse_date(text: str) -> date:
    """Year first only: 03/04/2026 means different days in different countries."""
    found = re.fullmatch(r"(\d{4})[-/.](\d\d?)(?:[-/.](\d\d?))?", text)
    if not found or not 1970 <= int(found[1]) <= 9000:
        raise ValueError("write a date as YYYY-MM-DD")
    return date(*map(int, found.groups("1")))


class Section:
    """One [section]. It remembers which keys were asked for, so that `finish` can refuse others."""

    def __init__(
        self, file: Path, title: str, values: Mapping[str, str], lines: Lines | None = None
    ) -> None:
        self.file = file
        self.title = title
        self.label = title.partition(":")[2].strip()
        self.values = values
        self.warnings: list[str] = []
        self._lines = lines or {}
        self._known: set[str] = set()

    def _placed(self, problem: str, key: str) -> str:
        lines = self._lines.get(key)
        place = f" (line {lines[0].number})" if lines else ""
        return f"{self.file}: [{self.title}] {problem}{place}"

    def error(self, problem: str, key: str = "") -> ConfigError:
        """It names the line of the key, or else of the section."""
        return ConfigError(self._placed(problem, key))

    def warn(self, problem: str, key: str = "") -> None:
        """For a slip that the settings can be used with. Commands show it, and go on."""
        if (text := self._placed(problem, key)) not in self.warnings:
            self.warnings.append(text)

    def get(self, key: str, convert: Callable[[str], T], default: T) -> T:
        """The converted text, or the default for an empty one. `convert` raises ValueError."""
        self._known.add(key)
        text = self.values.get(key, "").strip()
        # Unnoticed, it would spoil two settings, and might put a password into a message.
        if swallowed := _SWALLOWED_KEY.search(text):
            raise self.error(
                f"`{swallowed[1]}` is indented, and so continues `{key}`; unindent it", key
            )
        try:
            return convert(text) if text else default
        except (ValueError, ConfigError) as error:
            shown = _SECRET_IN_URL.sub("***", text)[:200]
            curly = not set(shown).isdisjoint(_CURLY_QUOTES)
            hint = "; write straight quotes for the typographic ones" if curly else ""
            raise self.error(f"{key} = {shown}: {error}{hint}", key) from None

    def value(self, key: str, convert: Callable[[str], T], default: T) -> T:
        """For what is no expression or command, and so may stand in quotes."""
        return self.get(key, lambda text: convert(_unquoted(text)), default)

    def require(self, *keys: str) -> None:
        for key in keys:
            if not self.values.get(key, "").strip():
                raise self.error(f"needs `{key}`")

    def finish(self) -> None:
        """Refuse any key that nothing asked for."""
        for key in self.values:
            if key not in self._known:
                raise self.error(
                    f"has no key `{key}`; the nearest is `{nearest(key, self._known)}`", key
                )

    def text(self, key: str) -> str:
        return self.get(key, str, "")

    def name(self, key: str) -> str:
        name = self.value(key, checked_name, "")
        if key in _PUBLISHED and (slip := _SLIP_IN_NAME.search(name)):
            self.warn(f"{key} = {name}: the mark {slip[0]} is taken as part of the name", key)
        elif key in _PUBLISHED and name in _PLACEHOLDERS:
            self.warn(f"{key} = {name} would be published so; put the true name in its place", key)
        elif key == "vo" and "," in name:
            self.warn(f"vo = {name} is taken as one name; give each VO a section of its own", key)
        return name

    def words(self, key: str) -> tuple[str, ...]:
        """A list. In `a ; b` the b is a comment, which draws a warning."""
        if cut := self._cut_off(key):
            self.warn(f"{key}: `; {cut[0]}` is a comment. {_SAY_WHICH}", key)
        return self.get(key, split_list, ())

    def vos(self, key: str, *, excluding: bool = False) -> tuple[str, ...]:
        """A list of VOs, in lower case. If it is `excluding`, what may be meant for it counts."""
        if not excluding:
            self.words(key)
        elif cut := self._cut_off(key):
            self.warn(
                f"{key}: `; {cut[0]}` may be a comment, but is excluded too. {_SAY_WHICH}", key
            )
        found: tuple[str, ...] = self.get(key, _vos, ())
        return tuple(vo.lower() for vo in found + (self._cut_off(key) if excluding else ()))

    def _cut_off(self, key: str) -> tuple[str, ...]:
        """What stands in a comment, but reads as the rest of a list."""
        comments = (line.comment.partition("#")[0] for line in self._lines.get(key, ()))
        return split_list(" ".join(filter(_LIST_AS_COMMENT.fullmatch, comments)))

    def choice(self, key: str, choices: Collection[str], default: str = "") -> str:
        def convert(text: str) -> str:
            for choice in choices:
                if choice.lower() == text.lower():
                    return choice
            raise ValueError(f"choose from {', '.join(choices)}")

        return self.value(key, convert, default)

    def flag(self, key: str, default: bool) -> bool:
        return _BOOLEANS[self.choice(key, _BOOLEANS, str(default).lower())]

    def number(self, key: str, default: float, most: float = 10**6, *, zero: bool = False) -> float:
        """Above 0, unless `zero` is allowed."""

        def convert(text: str) -> float:
            number = float(text) if re.fullmatch(r"\d*\.?\d+|\d+\.", text) else -1
            if not (0 < number <= most or (zero and number == 0)):
                least = "from 0" if zero else "above 0"
                raise ValueError(f"give a number {least} and up to {most}, with no comma or unit")
            return number

        return self.value(key, convert, default)

    def count(self, key: str, default: int, most: int) -> int:
        number = self.number(key, default, most)
        if number % 1:
            raise self.error(f"{key} must be a whole number", key)
        return int(number)

    def located(self, path: str) -> Path:
        """Relative paths start at the settings file."""
        return self.file.parent.absolute() / os.path.expanduser(_unquoted(path))

    def path(self, key: str) -> Path | None:
        return self.get(key, self.located, None)

    def secret(self, key: str) -> Callable[[], str]:
        """From `KEY`, the file `KEY_file` or the variable `KEY_env`; looked up when called."""
        text, file, variable = self.text(key), self.path(f"{key}_file"), self.text(f"{key}_env")
        if sum(map(bool, (text, file, variable))) > 1:
            raise self.error(f"give one of {key}, {key}_file and {key}_env")

        def look_up() -> str:
            if variable and variable not in os.environ:
                raise self.error(f"{key}_env: the variable {variable} is not set")
            try:
                if file:
                    return file.read_text(encoding="utf-8-sig").strip("\r\n")
            except (OSError, UnicodeDecodeError) as error:
                reason = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
                raise self.error(f"{key}_file: cannot read {file}: {reason}") from None
            return os.environ[variable] if variable else text

        return look_up


def _vos(text: str) -> tuple[str, ...]:
    """Also as a list of Python or YAML, or as FQANs such as /cms."""
    words = split_list(re.sub(r"(?m)[][(){}<>|]|(?<!\S)[-&+](?!\S)|\\$", " ", text))
    vos = tuple(word.strip("/").rstrip(".") for word in words)
    if (words or text.strip(_QUOTES)) and not (vos and all(vos)):
        raise ValueError("this names no VO")
    for vo in vos:
        if re.search(r"[*?=/:#!]", vo):
            raise ValueError(f"{vo} is no VO's name; write whole names, with commas between them")
    return vos


def _unquoted(text: str) -> str:
    """Word processors turn quotes into pairs that differ."""
    if len(text) > 1 and text[0] in _QUOTES and text[-1] in _QUOTES:
        return text[1:-1]
    return text
