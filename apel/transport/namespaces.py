"""The names that each CA may sign, from the IGTF's .namespaces and .signing_policy files."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from apel.model.errors import BadMessage, Unavailable

_FILE = re.compile(r"[0-9a-f]{8}\.(namespaces|signing_policy)")
_COMMENT = re.compile(r"^[ \t]*#.*|\\[ \t]*$", re.MULTILINE)  # or the mark of a continued line
_STATEMENTS = {
    ".namespaces": re.compile(
        r'\s*TO\s+Issuer\s+(?:"(?P<issuer>[^"]*)"|SELF)\s+(?P<verb>PERMIT|DENY)\s+'
        r'Subject\s+"(?P<subjects>[^"]*)"(?:[ \t]*#.*)?',
        re.IGNORECASE,
    ),
    ".signing_policy": re.compile(
        r"\s*access_id_CA\s+X509\s+'(?P<issuer>.*)'\s+pos_rights\s+globus\s+(?P<verb>CA:sign)\s+"
        r"cond_subjects\s+globus\s+'(?P<subjects>.*)'(?:[ \t]*#.*)?",
        re.IGNORECASE,
    ),
}
_EMAIL = re.compile(r"/(?:e|email|emailaddress)=", re.IGNORECASE)


class Link(NamedTuple):
    """One certificate of a chain."""

    dn: str
    enclosed: bool  # it came with the message, and is not among the centre's CAs


class Rule(NamedTuple):
    """Subjects that an issuer may, or may not, sign."""

    issuer: str
    subjects: str  # a regular expression
    permits: bool
    file: Path


def rules_in(capath: Path, dn_of: Callable[[bytes], str]) -> list[Rule]:
    """A .signing_policy counts only for an issuer that no .namespaces names."""
    try:
        files = sorted(capath.iterdir()) if capath.is_dir() else []
        rules = [
            rule
            for file in files
            if _FILE.fullmatch(file.name) and file.exists()
            for rule in _cached(file, file.read_bytes(), dn_of)
        ]
    except OSError as error:
        raise Unavailable(f"cannot read {error.filename}: {error.strerror}") from None
    named = {rule.issuer for rule in rules if rule.file.suffix == ".namespaces"}
    return [rule for rule in rules if rule.file.suffix == ".namespaces" or rule.issuer not in named]


@lru_cache(maxsize=2048)
def _cached(file: Path, content: bytes, dn_of: Callable[[bytes], str]) -> list[Rule]:
    return list(_rules(file, content.decode("utf-8-sig", "replace"), dn_of))


def _rules(file: Path, text: str, dn_of: Callable[[bytes], str]) -> Iterator[Rule]:
    text, at = _COMMENT.sub("", text.replace("\r\n", "\n")), 0
    while found := _STATEMENTS[file.suffix].match(text, at):
        at, patterns = found.end(), [found["subjects"]]
        if file.suffix == ".signing_policy":
            globs = re.findall(r'"([^"]*)"', found["subjects"]) or patterns
            patterns = [re.escape(each).replace(r"\*", ".*").replace(r"\?", ".") for each in globs]
        issuer = _folded(found["issuer"] or dn_of(file.with_suffix(".0").read_bytes()))
        for pattern in patterns:
            subjects = _EMAIL.sub("/emailAddress=", pattern)
            yield Rule(issuer, subjects, permits=found["verb"].upper() != "DENY", file=file)
    if rest := text[at:].lstrip():
        line = text.count("\n", 0, len(text) - len(rest)) + 1
        raise Unavailable(f"{file}, line {line} cannot be read; install the CA's package again")


def check_chain(chain: Sequence[Link], rules: Sequence[Rule]) -> None:
    """The chain runs from the root to the signer. A CA with no rules may sign any name.

    An enclosed CA with none is held to those of its issuer, which could otherwise escape by it.
    """
    held_to: list[Rule] = []
    for issuer, subject in pairwise(chain):
        name = _folded(issuer.dn)
        own = [rule for rule in rules if rule.issuer == name]
        held_to = own or (held_to if issuer.enclosed else [])
        verdicts = {rule.permits for rule in held_to if _covers(rule, _folded(subject.dn))}
        if held_to and verdicts != {True}:
            raise BadMessage(
                f"the CA {issuer.dn[:300]!r} may not sign {subject.dn[:300]!r}, "
                f"by {held_to[0].file}"
            )


def _covers(rule: Rule, dn: str) -> bool:
    """The IGTF's own files give some DNs with their brackets unescaped."""
    with suppress(re.error):
        if re.fullmatch(rule.subjects, dn, re.IGNORECASE):
            return True
    return _folded(rule.subjects) == dn


def _folded(dn: str) -> str:
    return _EMAIL.sub("/emailAddress=", dn).lower()
