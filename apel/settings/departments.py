"""Read the table that says who belongs to which department."""

import re
from datetime import datetime
from itertools import pairwise, product
from pathlib import Path

from apel.model.times import day_of, days_of, month_of
from apel.policy.departments import LEVEL, MATCHED, as_stored
from apel.policy.model import FOREVER, Member
from apel.settings import spreadsheet
from apel.settings.section import MAX_NAME_LENGTH, split_list
from apel.settings.spreadsheet import Sheet

_HEADINGS = {
    "user": r"(unix )?(users?( ?names?)?|logins?)",
    "account": r"(slurm )?accounts?",
    "project": r"projects?",
    "group": r"(unix )?groups?",
    "vo": r"vos?",
    "from": r"(valid )?(from|since|start( date)?)",
    "until": r"(valid )?(until|to|end( date)?)",
    "level": r"faculty|college|school|division|institute|department|dept\.?|section|unit|team|lab"
    r"|research group|level ?\d",
}
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def read(path: Path) -> tuple[Member, ...]:
    """Raise ValueError, with the line, for a table that cannot be used."""
    wanted = f"`department`, and one of {', '.join(MATCHED)}"
    sheet = spreadsheet.read(path, _is_header, wanted)
    roles = _roles(sheet)
    levels = [n for n, role in enumerate(roles) if role == "level"]
    levels.sort(key=lambda n: _depth(sheet.headings[n]))
    times = sheet.times(*(n for n, role in enumerate(roles) if role in ("from", "until")))
    found: dict[Member, tuple[int, Member]] = {}
    for line, cells in sheet.rows:
        try:
            for member in _members(
                dict(zip(roles, cells, strict=True)), [cells[n] for n in levels], times
            ):
                key = Member(
                    department="", since=member.since, **{n: getattr(member, n) for n in MATCHED}
                )
                other, first = found.setdefault(key, (line, member))
                if first != member:
                    raise ValueError(f"line {other} says otherwise of the same people and day")
        except ValueError as error:
            raise ValueError(f"line {line}: {error}") from None
    return tuple(sorted((member for _, member in found.values()), key=repr))


def _role(heading: str) -> str:
    return next((role for role, names in _HEADINGS.items() if re.fullmatch(names, heading)), "")


def _is_header(headings: list[str]) -> bool:
    roles = set(map(_role, headings))
    return "level" in roles and not roles.isdisjoint(MATCHED)


def _roles(sheet: Sheet) -> list[str]:
    """In `user, faculty, department, group` the group is a level, and no Unix group."""
    roles = list(map(_role, sheet.headings))
    for place, heading in enumerate(sheet.headings):
        others = [n for n, role in enumerate(roles) if role in MATCHED and n != place]
        named = all(any(cells[n] for n in others) for _, cells in sheet.rows)
        if heading == "group" and roles[place - 1 : place] == ["level"] and others and named:
            roles[place] = "level"
    if twice := [role for role in roles if role not in ("", "level") and roles.count(role) > 1]:
        raise ValueError(f"two columns are for `{twice[0]}`")
    return roles


def _depth(heading: str) -> int:
    """Schools, institutes and departments nest differently by country, so they stay as they are."""
    if number := re.search(r"\d", heading):
        return int(number[0])
    return (
        1 if heading in ("faculty", "college") else 3 if re.search("team|lab|group", heading) else 2
    )


def _members(given: dict[str, str], levels: list[str], times: dict[str, datetime]) -> list[Member]:
    department = as_stored(levels[0]) if len(levels) == 1 else LEVEL.join(filter(None, levels))
    names = {name: split_list(given.get(name, "").lower()) or ("",) for name in MATCHED}
    if all(each == ("",) for each in names.values()):
        raise ValueError(f"it names no {' or '.join(name for name in MATCHED if name in given)}")
    if any(below and not above for above, below in pairwise(levels)):
        raise ValueError("a level is empty above one that is not; fill in cells that were merged")
    if len(department) > MAX_NAME_LENGTH or _CONTROL.search(department):
        raise ValueError(
            f"the department has a control character, or over {MAX_NAME_LENGTH} characters"
        )
    since = day_of(times[given["from"]].date()) if given.get("from") else 0
    until = _after(given["until"], times[given["until"]]) if given.get("until") else FOREVER
    if until <= since:
        raise ValueError("`until` is before `from`")
    return [
        Member(
            department=department,
            since=since,
            until=until,
            **dict(zip(names, each, strict=True)),
        )
        for each in product(*names.values())
    ]


def _after(text: str, last: datetime) -> int:
    """A month alone is meant whole."""
    day = day_of(last.date())
    if last.year > 9000:  # an office's way to say never
        return FOREVER
    return days_of(month_of(day)).stop if len(re.findall(r"\w+", text)) == 2 else day + 1
