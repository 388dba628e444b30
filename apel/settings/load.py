"""Read a settings file, whole, or say what is wrong with it."""

import configparser
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from apel.model.errors import ConfigError
from apel.settings import links, policy, sources
from apel.settings.model import Settings
from apel.settings.section import Section, checked_name, nearest

MAX_BYTES = 4 * 2**20
# The kinds of section: those that stand once, and those that are written [KIND:NAME].
_SINGLE = ("site", "db", "send", "receive", "policy")
_LABELLED = ("source", *(kind for kind in policy.KINDS if kind not in _SINGLE))

Sections = Mapping[str, Mapping[str, str]]


def load(path: Path, secrets_of: Collection[str] = ("send", "receive")) -> Settings:
    """Raises ConfigError. `secrets_of` is as for `from_sections`."""
    return from_sections(read_sections(path), path, secrets_of)


def read_sections(path: Path, inline_comments: tuple[str, ...] = ("#", ";")) -> Sections:
    """The text of each key, by section, with nothing checked but the syntax."""
    parser = configparser.ConfigParser(
        interpolation=None, inline_comment_prefixes=inline_comments, default_section="\0"
    )
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ConfigError(f"{path} is over {MAX_BYTES >> 20} MiB, so it is no settings file")
        if "\0" in (text := path.read_text(encoding="utf-8-sig")):
            raise UnicodeError
        parser.read_string(text, str(path))
    except OSError as error:
        raise ConfigError(f"cannot read the settings {path}: {error.strerror}") from None
    except UnicodeError:
        raise ConfigError(f"{path} is not UTF-8; save it in that encoding") from None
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
    given: Sections, path: Path, secrets_of: Collection[str] = ("send", "receive")
) -> Settings:
    """`secrets_of` names the links whose passwords and tokens are needed."""
    sections = _by_kind(given, path)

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
        sites_quiet_after_days=receive.number("quiet_after_days", 7),
    )
    every = [section for of_a_kind in sections.values() for section in of_a_kind]
    for section in every:
        section.finish()
    return replace(settings, warnings=tuple(text for each in every for text in each.warnings))


def _by_kind(given: Sections, path: Path) -> dict[str, list[Section]]:
    sections: dict[str, list[Section]] = {kind: [] for kind in (*_SINGLE, *_LABELLED)}
    for title, values in given.items():
        section = Section(path, title, values)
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


def _database(section: Section) -> str:
    url = section.value("url", str, "apel.db")
    if "://" not in url and re.match(r"(postgres|sqlite)\S*:|.*password=", url, re.IGNORECASE):
        raise section.error("`url` is neither a path nor postgresql://USER@HOST/NAME")
    if "://" in url and not url.lower().startswith("sqlite:///"):
        return url
    return str(section.located(url.partition(":///")[2] if "://" in url else url))
