"""Gather a folder of APEL's files into one settings file of ours."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from apel.legacy import translate
from apel.legacy.cfg import Cfg
from apel.legacy.mariadb import Login
from apel.legacy.translate import Sections
from apel.model.errors import ConfigError
from apel.policy.model import Policy, as_sections

_NAMES = ("parser", "client", "sender", "db", "unloader", "loader", "receiver")
_URL_PASSWORD = re.compile(r"(?<=//)([^/:@]*):.*@|(?<=[?&])password=[^&]*&?")


class Installation:
    """The files of a site or, with `centre`, of a server. Packages leave unused ones about."""

    def __init__(self, folder: Path, centre: bool) -> None:
        self._dns = folder / "dns"
        paths = {name: folder / f"{name}.cfg" for name in _NAMES}
        self.files = {name: Cfg(path) for name, path in paths.items() if path.is_file()}
        self.is_centre = centre or not {"client", "parser"} & self.files.keys()
        names = ("db",) if self.is_centre else ("client", "parser")
        if not (found := [self.files[name] for name in names if name in self.files]):
            raise ConfigError(
                f"{folder} holds no {'db.cfg' if centre else 'client.cfg, parser.cfg or db.cfg'}; "
                "name the folder of APEL's settings"
            )
        self.main = found[0]

    @property
    def notes(self) -> list[str]:
        return [note for cfg in self.files.values() for note in cfg.notes]

    def login(self) -> Login:
        section = self.main["db"]
        section.require("name", "username")
        return Login(
            host=section.text("hostname") or "localhost",
            port=section.count("port", 3306, 65535),
            socket=section.text("socket"),
            name=section.text("name"),
            user=section.text("username"),
            password=section.text("password"),
        )

    def sections(self) -> Sections:
        """All but the database and the policy. A broker takes the place of SSM's folders."""
        files, sections = self.files, Sections()
        if self.is_centre:
            sections |= self._optional("loader", translate.loader)
            sections |= self._optional("receiver", partial(translate.receiver, signers=self._dns))
            sections |= self._optional("unloader", translate.unloader)
        else:
            if "client" in files:
                sections |= translate.client(files["client"])
            sections |= self._optional("parser", translate.parser)
        if "send" in sections:
            sections["send"] |= self._optional("sender", translate.sender).get("send", {})
        return sections

    def _optional(self, name: str, translated: Callable[[Cfg], Sections]) -> Sections:
        """A file that nobody has filled in must not stop the import."""
        try:
            return translated(self.files[name]) if name in self.files else {}
        except ConfigError as error:
            self.files[name].notes.append(f"{error}; this file is left out")
            return {}


def text(sections: Sections, policy: Policy) -> str:
    """No secret is written: a comment says how to give it."""
    parts = []
    for title, values in (sections | as_sections(policy)).items():
        lines = [line for key, value in values.items() if value for line in _lines(key, value)]
        parts += ["\n".join([f"[{title}]", *lines, ""])] if lines else []
    return "\n".join(parts)


def _lines(key: str, value: str) -> list[str]:
    if key == "token":
        return ["# Put the token into a file, and name it:", "# token_file = /etc/apel/token"]
    if key == "url" and _URL_PASSWORD.search(value):
        bare = _URL_PASSWORD.sub(
            lambda found: f"{found[1]}@" if found[1] is not None else "", value
        )
        return [
            f"url = {bare.rstrip('?&')}",
            "# Put the password into a file, and name it:",
            "# password_file =",
        ]
    if "\n" in value:
        listed = f"{key} = " + value.replace("\n", "\n    ")
        return ["# These match APEL's pattern today. Write a glob that finds new logs too.", listed]
    return [f"{key} = {value}"]
