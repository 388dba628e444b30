"""Read the values of one section, each with an error that says where it is."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import date
from difflib import get_close_matches
from pathlib import Path
from typing import TypeVar

from apel.model.errors import ConfigError

T = TypeVar("T")

MAX_NAME_LENGTH = 255
_BOOLEANS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "off", "0"), False
)
_SWALLOWED_KEY = re.compile(r"\n([\w.]+) *(?:=(?![=?!])|: )")
_SECRET_IN_URL = re.compile(r"(?<=//).*(?=@)|(?<=\?)\w+=.*", re.DOTALL)


def nearest(word: str, known: Iterable[str]) -> str:
    """The most similar of the known names, of which there must be one."""
    by_lower = {name.lower(): name for name in known}
    return by_lower[get_close_matches(word.lower(), by_lower, 1, 0)[0]]


def checked_name(text: str) -> str:
    """The text itself, if it can serve as a name. Raises ValueError."""
    if len(text) > MAX_NAME_LENGTH or not text.isprintable():
        raise ValueError(f"a name is one line of up to {MAX_NAME_LENGTH} characters")
    return text


def parse_date(text: str) -> date:
    """Year first only: 03/04/2026 means different days in different countries."""
    found = re.fullmatch(r"(\d{4})[-/.](\d\d?)(?:[-/.](\d\d?))?", text)
    if not found or not 1970 <= int(found[1]) <= 9000:
        raise ValueError("write a date as YYYY-MM-DD")
    return date(*map(int, found.groups("1")))


class Section:
    """One [section]. It remembers which keys were asked for, so that `finish` can refuse others."""

    def __init__(self, file: Path, title: str, values: Mapping[str, str]) -> None:
        self.file = file
        self.title = title
        self.label = title.partition(":")[2].strip()
        self.values = values
        self.warnings: list[str] = []
        self._known: set[str] = set()

    def error(self, problem: str) -> ConfigError:
        return ConfigError(f"{self.file}: [{self.title}] {problem}")

    def warn(self, problem: str) -> None:
        """For a slip that the settings can be used with. Commands show it, and go on."""
        self.warnings.append(f"{self.file}: [{self.title}] {problem}")

    def get(self, key: str, convert: Callable[[str], T], default: T) -> T:
        """The converted text, or the default for an empty one. `convert` raises ValueError."""
        self._known.add(key)
        text = self.values.get(key, "").strip()
        # Unnoticed, it would spoil two settings, and might put a password into a message.
        if swallowed := _SWALLOWED_KEY.search(text):
            raise self.error(f"`{swallowed[1]}` is indented, and so continues `{key}`; unindent it")
        try:
            return convert(text) if text else default
        except (ValueError, ConfigError) as error:
            shown = _SECRET_IN_URL.sub("***", text)[:200]
            raise self.error(f"{key} = {shown}: {error}") from None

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
                    f"has no key `{key}`; the nearest is `{nearest(key, self._known)}`"
                )

    def text(self, key: str) -> str:
        return self.get(key, str, "")

    def name(self, key: str) -> str:
        return self.value(key, checked_name, "")

    def words(self, key: str) -> tuple[str, ...]:
        return tuple(re.findall(r"""[^\s,"']+""", self.text(key)))

    def choice(self, key: str, choices: Collection[str], default: str = "") -> str:
        def convert(text: str) -> str:
            for choice in choices:
                if choice.lower() == text.lower():
                    return choice
            raise ValueError(f"choose from {', '.join(choices)}")

        return self.value(key, convert, default)

    def flag(self, key: str, default: bool) -> bool:
        return _BOOLEANS[self.choice(key, _BOOLEANS, str(default).lower())]

    def number(self, key: str, default: float, most: float = 10**6) -> float:
        def convert(text: str) -> float:
            if not re.fullmatch(r"\d*\.?\d+|\d+\.", text) or not 0 < float(text) <= most:
                raise ValueError(f"give a number above 0 and up to {most}, with no comma or unit")
            return float(text)

        return self.value(key, convert, default)

    def count(self, key: str, default: int, most: int) -> int:
        number = self.number(key, default, most)
        if number % 1:
            raise self.error(f"{key} must be a whole number")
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


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text
