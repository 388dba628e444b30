"""Read a settings file, whole, or say what is wrong with it."""

import configparser
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from apel.model.errors import ConfigError
from apel.model.times import day_of, month_of
from apel.settings import budgets, links, policy, serve, sources, targets
from apel.settings.model import Settings
from apel.settings.section import (
    Line,
    Lines,
    Section,
    checked_name,
    nearest,
    parse_date,
    split_list,
)

MAX_BYTES = 4 * 2**20
# The kinds of section: those that stand once, and those that are written [KIND:NAME].
_SINGLE = ("site", "db", "send", "receive", "policy", "serve")
_LABELLED = (
    "source",
    "capacity",
    "pledge",
    "budget",
    "viewer",
    *(kind for kind in policy.KINDS if kind not in _SINGLE),
)

_COMMENTS = ("#", ";")
_HEADER = re.compile(r"\s*\[(.+)\](.*)")
_KEY = re.compile(r"\s*([\w.]+)\s*[=:]")

Sections = Mapping[str, Mapping[str, str]]


def load(path: Path, secrets_of: Collection[str] = ("send", "receive")) -> Settings:
    """Raises ConfigError. `secrets_of` is as for `from_sections`."""
    text = _text(path)
    return from_sections(_parsed(text, path, _COMMENTS), path, secrets_of, _lines(text, path))


def read_sections(path: Path, inline_comments: tuple[str, ...] = _COMMENTS) -> Sections:
    """The text of each key, by section, with nothing checked but the syntax."""
    return _parsed(_text(path), path, inline_comments)


def _text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ConfigError(f"{path} is over {MAX_BYTES >> 20} MiB, so it is no settings file")
        if "\0" in (text := path.read_text(encoding="utf-8-sig")):
            raise UnicodeError
    except OSError as error:
        raise ConfigError(f"cannot read the settings {path}: {error.strerror}") from None
    except UnicodeError:
        raise ConfigError(f"{path} is not UTF-8; save it in that encoding") from None
    return text


def _lines(text: str, path: Path) -> dict[str, Lines]:
    """Where each section and key stands, with its comment. configparser keeps neither."""
    found: defaultdict[str, defaultdict[str, list[Line]]] = defaultdict(lambda: defaultdict(list))
    title, key, depth = "", "", 0
    for number, line in enumerate(text.split("\n"), 1):
        content = re.split(r"(?:^|\s)[#;]", line, maxsplit=1)[0]
        if not content.strip():
            continue
        indent = len(line) - len(line.lstrip())
        if not key or indent <= depth:  # or else a value goes on
            depth = indent
            if header := _HEADER.match(content):
                title, key = header[1], ""
                if _KEY.match(header[2]):  # configparser would drop it
                    raise ConfigError(f"{path}: line {number}: put the key on a line of its own")
            elif named := re.match(r"([^=:]*)[=:]", content):  # as configparser cuts it
                key = named[1].strip().lower()
        found[title][key].append(Line(number=number, comment=line[len(content) :].strip()))
    return dict(found)


def _parsed(text: str, path: Path, inline_comments: tuple[str, ...]) -> Sections:
    parser = configparser.ConfigParser(
        interpolation=None, inline_comment_prefixes=inline_comments, default_section="\0"
    )
    try:
        parser.read_string(text, str(path))
    # These two quote the line, which may hold a password.
    except configparser.MissingSectionHeaderError as error:
        raise ConfigError(
            f"{path}: line {error.lineno} stands above the first [section]; "
            "start a title or comment with #"
        ) from None
    except configparser.ParsingError as error:
        raise ConfigError(f"{path}: line {error.errors[0][0]} is not `key = value`") from None
    except configparser.Error as error:
        raise ConfigError(str(error)) from None
    return {title: dict(parser[title]) for title in parser.sections()}


def from_sections(
    given: Sections,
    path: Path,
    secrets_of: Collection[str] = ("send", "receive"),
    lines: Mapping[str, Lines] | None = None,
) -> Settings:
    """`secrets_of` names the links whose passwords and tokens are needed."""
    sections = _by_kind(given, path, lines or {})

    def single(kind: str) -> Section:
        return sections[kind][0] if sections[kind] else Section(path, kind, {})

    site, db, send, receive = map(single, ("site", "db", "send", "receive"))
    found = tuple(map(sources.source, sections["source"]))
    attributes = {name for source in found for name in source.options.attributes}
    to = links.endpoint(send, "to", "send" in secrets_of)
    origin = links.endpoint(receive, "from", "receive" in secrets_of)
    settings = Settings(
        path=path,
        site=site.name("name"),
        db=_database(db),
        db_password=db.secret("password")(),
        sources=found,
        policy=policy.read(sections, attributes),
        publishing=links.publishing(send),
        send=to if to.addresses else None,
        receive=origin if origin.addresses else None,
        stopped_after_hours=site.number("stopped_after_hours", 0),
        idle_months=site.get("idle_months", _months, frozenset()),
        sites_quiet_after_days=receive.number("quiet_after_days", 7),
        capacities=targets.capacities(sections["capacity"]),
        pledges=targets.pledges(sections["pledge"]),
        budgets=tuple(map(budgets.budget, sections["budget"])),
        serving=serve.serving(single("serve"), sections["viewer"]),
    )
    every = [section for of_a_kind in sections.values() for section in of_a_kind]
    for section in every:
        section.finish()
    return replace(settings, warnings=tuple(text for each in every for text in each.warnings))


def _by_kind(given: Sections, path: Path, lines: Mapping[str, Lines]) -> dict[str, list[Section]]:
    sections: dict[str, list[Section]] = {kind: [] for kind in (*_SINGLE, *_LABELLED)}
    for title, values in given.items():
        section = Section(path, title, values, lines.get(title))
        kind = title.partition(":")[0].strip().lower()
        if kind not in sections:
            raise section.error(f"is no known section; the nearest is [{nearest(kind, sections)}]")
        if bool(section.label) != (kind in _LABELLED):
            raise section.error(f"should be [{kind}{':NAME' if kind in _LABELLED else ''}]")
        if any(other.label == section.label for other in sections[kind]):
            raise section.error("stands twice")
        try:
            checked_name(section.label)
        except ValueError as error:
            raise section.error(str(error)) from None
        sections[kind].append(section)
    return sections


def _months(text: str) -> frozenset[int]:
    return frozenset(month_of(day_of(parse_date(word))) for word in split_list(text))


def checked_database(text: str) -> str:
    """Taken for a path, a mistyped URL would be shown in messages, with its password."""
    if "://" not in text and re.match(r"(?i)(postgres|sqlite)\S*:|.*password=|[^/]*:.*@", text):
        raise ValueError("this is neither a path nor postgresql://USER@HOST/NAME")
    return text


def _database(section: Section) -> str:
    try:
        url = checked_database(section.value("url", str, "apel.db"))
    except ValueError as error:
        raise section.error(f"url: {error}", "url") from None
    if url.lower().startswith("sqlite://") and not url.lower().startswith("sqlite:///"):
        raise section.error("url: give an SQLite database as a path, or as sqlite:///PATH", "url")
    if "://" in url and not url.lower().startswith("sqlite:///"):
        return url
    return str(section.located(url.partition(":///")[2] if "://" in url else url))
