"""Decide which names are one person's, and find where they stand."""

import secrets
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from sqlalchemy import Connection

from apel.db import erased, erasing
from apel.messages.safe import safe
from apel.model.erased import STAND_IN, Erased, kept_name


@dataclass(frozen=True, slots=True, kw_only=True)
class Person:
    """The names that go."""

    stand_ins: dict[str, str]  # by name, as it is stored
    spellings: list[str]  # those, and what a message makes of them
    is_new: bool  # or else all have been erased before
    shared: list[str]  # names that their jobs have, and others' too; these stay
    widespread: list[str]  # user names that go, though several sites have them
    not_in_text: list[str]  # names that are also a number, a queue, a site or a grid VO
    names: Erased
    anywhere: Erased  # which finds even those


def person(conn: Connection, given: Sequence[str], *, linked: bool = True) -> Person:
    """With `linked`, also the names that only their jobs have."""
    people = erasing.people(conn)
    every = {name for user, others in people for name in (user, *others) if name}
    wanted = {name.lower() for name in given}
    own = {name for name in every if name.lower() in wanted}
    own |= {name for name in given if name.lower() not in map(str.lower, own)}
    widespread = erasing.users_at_several_sites(conn)
    while linked and (more := _only_theirs(people, own - widespread) - widespread - own):
        own |= more
    met = {name for user, others in people if own & {user, *others} for name in (user, *others)}
    known = erased.known(conn)
    salt, new_names = known.salt or secrets.token_hex(16), {n for n in own if known.person(n) == n}
    by_lower = {
        name.lower(): f"erased-{secrets.token_hex(4)}" if name in new_names else known.person(name)
        for name in own
    }
    stand_ins = {name: by_lower[name.lower()] for name in sorted(own)}
    spellings = {each: new for name, new in stand_ins.items() for each in _spellings(name)}
    kept = {name: kept_name(salt, name, new) for name, new in spellings.items()}
    finder = Erased(salt, [list(kept.values())])
    spared = [kept_name(salt, each, "") for each in every - own if finder.prose(each) != each]
    places = "\n".join(erasing.places(conn, own))
    narrow = [
        name
        for name in kept
        if not any(map(str.isalpha, name)) or Erased(salt, [[kept[name]]]).text(places) != places
    ]
    names = [each._replace(in_text=name not in narrow) for name, each in kept.items()]
    return Person(
        stand_ins=stand_ins,
        spellings=list(spellings),
        is_new=bool(new_names),
        shared=sorted(name for name in met - own - {""} if not STAND_IN.search(name)),
        widespread=sorted(own & widespread),
        not_in_text=[name for name in narrow if name in own],
        names=Erased(salt, [names + spared]),
        anywhere=Erased(salt, [[*kept.values(), *spared]]),
    )


def _spellings(name: str) -> set[str]:
    """As it is stored, as it is sent, and each of those in XML."""
    return {each for plain in (name, safe("dn", name)) for each in (plain, escape(plain, False))}


def _only_theirs(people: set[tuple[str, tuple[str, ...]]], own: set[str]) -> set[str]:
    """A pool account has many DNs, and a pilot's DN has many accounts."""
    theirs, others_too = set[str](), set[str]()
    for user, others in people:
        if user and others:
            (theirs if user in own else others_too).update(others)
            (theirs if own.intersection(others) else others_too).add(user)
        if own.intersection(others):
            theirs.update(others if not user else ())
    return {name for name in theirs - others_too - own if not STAND_IN.search(name)}


def holding(conn: Connection, who: Person) -> Counter[str]:
    """By TABLE.COLUMN: how many values hold one of the names."""
    names = who.anywhere
    return erasing.holding(
        conn, who.spellings, lambda text: names.text(text) != text or names.person(text) != text
    )
