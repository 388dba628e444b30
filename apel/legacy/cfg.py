"""Read one of APEL's or SSM's own settings files, by their rules."""

import os
import re
from pathlib import Path

from apel.settings.load import read_sections
from apel.settings.section import Section

FOLDER = Path("/etc/apel")

_INTERPOLATED = re.compile(r"%%|%\((\w+)\)s")


class Cfg:
    """Unknown keys are let be, as APEL lets them be. `notes` name what is not supported."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.notes: list[str] = []
        self._sections = read_sections(path, inline_comments=())

    def __getitem__(self, title: str) -> Section:
        given = {**self._sections.get("DEFAULT", {}), **self._sections.get(title, {})}

        def replaced(found: re.Match[str]) -> str:
            return given.get(found[1].lower(), found[0]) if found[1] else "%"

        values = {key: _INTERPOLATED.sub(replaced, text) for key, text in given.items()}
        return Section(self.path, title, values)

    def note(self, title: str, text: str) -> None:
        self.notes.append(f"{self.path}: [{title}] {text}")


def required(section: Section, key: str) -> str:
    """A name that must be given."""
    section.require(key)
    return section.name(key)


def location(section: Section, key: str) -> str:
    """In APEL's files a relative path starts at the working folder."""
    return section.get(key, os.path.abspath, "")


def required_location(section: Section, key: str) -> str:
    section.require(key)
    return location(section, key)
