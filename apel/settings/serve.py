"""Read [serve] and [viewer:]."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from apel.settings.section import Section

EVERYTHING = "all"
_USER_HEADER = "X-Remote-User"
_LISTEN = "127.0.0.1", 8642
_NEXT_CONDITION = re.compile(r"\n|(?:\s*[,;]\s*|\s+)(?=[a-z][a-z_0-9-]*\s*=)")


@dataclass(frozen=True, slots=True, kw_only=True)
class Viewer:
    """People who may see more than their own jobs."""

    name: str
    users: tuple[str, ...]
    where: tuple[str, ...]  # each is KEY=VALUE; with none, they see everything


@dataclass(frozen=True, slots=True, kw_only=True)
class Serving:
    """How `apel serve` listens, and whom it shows what."""

    listen: tuple[str, int] = _LISTEN
    prefix: str = ""
    token: Callable[[], str] | None = field(default=None, repr=False, compare=False)
    user_header: str = _USER_HEADER
    query_seconds: float = 20
    viewers: tuple[Viewer, ...] = ()


def serving(section: Section, viewers: Sequence[Section]) -> Serving:
    """The token is looked up only by the command that needs it."""
    token = section.secret("token")
    has_token = any(key.startswith("token") for key in section.values)
    return Serving(
        listen=section.value("listen", address, _LISTEN),
        prefix=section.value("prefix", prefix, ""),
        token=token if has_token else None,
        user_header=section.value("user_header", _header, _USER_HEADER),
        query_seconds=section.number("query_seconds", 20, 3600),
        viewers=tuple(map(_viewer, viewers)),
    )


def address(text: str) -> tuple[str, int]:
    """Of HOST:PORT, or of a port alone, which is on loopback. Raises ValueError."""
    host, _, port = text.strip().rpartition(":")
    if not (port.isdecimal() and int(port) < 2**16) or re.search(r"[/\s]", host):
        raise ValueError("write HOST:PORT, such as 127.0.0.1:8642")
    return host.strip("[]") or _LISTEN[0], int(port)


def prefix(text: str) -> str:
    if not re.fullmatch(r"[\w./~-]*", text, re.ASCII):
        raise ValueError("give a path, such as /accounting")
    return f"/{text.strip('/')}".rstrip("/")


def _header(text: str) -> str:
    # The server drops headers with an underscore, and a request with no name sees everything.
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9-]*", text):
        raise ValueError(f"a header's name has only letters, digits and hyphens: {_USER_HEADER}")
    return text


def _viewer(section: Section) -> Viewer:
    viewer = Viewer(
        name=section.label,
        users=section.get("users", _users, ()),
        where=section.value("where", conditions, ()),
    )
    section.finish()
    section.require("users", "where")
    if not viewer.where and section.text("where").lower() != EVERYTHING:
        raise section.error(f"`where` needs KEY=VALUE, or the word {EVERYTHING}")
    return viewer


def _users(text: str) -> tuple[str, ...]:
    """A DN has spaces and commas in it, and so takes a line of its own."""
    lines = map(str.strip, text.splitlines())
    names = ([line] if "=" in line else re.findall(r"""[^\s,;"']+""", line) for line in lines)
    return tuple(name for each in names for name in each)


def conditions(text: str) -> tuple[str, ...]:
    """Each KEY=VALUE of a `where`. They stand on lines of their own, or between commas."""
    if text.lower() == EVERYTHING:
        return ()
    found = tuple(filter(None, (each.strip(" ,") for each in _NEXT_CONDITION.split(text))))
    if not all(re.match(r"[\w-]+\s*=", each) for each in found):
        raise ValueError(f"write KEY=VALUE, such as vo=aurora, or the word {EVERYTHING}")
    return found
