"""The VOs that are published, and those among them that look like mistakes."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from sqlalchemy import Connection

from apel.classad.ad import quote
from apel.db import policies, seen
from apel.db.seen import Attributed
from apel.health.model import Doubt
from apel.model.text import counted, listed, printable
from apel.settings.links import Publishing
from apel.settings.model import Settings
from apel.unloader.choice import is_wanted

NO_VO = "None"  # as messages spell it

_MOST_ISSUERS = 10


def published(conn: Connection, options: Publishing) -> list[Attributed]:
    """This site's own jobs that [send] lets out, in the months that can still be corrected."""
    return [row for row in seen.attributed(conn, options.first_month) if is_wanted(row, options)]


def jobs_by_vo(rows: Sequence[Attributed]) -> Counter[str]:
    jobs: Counter[str] = Counter()
    for row in rows:
        jobs[row.vo or NO_VO] += row.jobs
    return +jobs


def doubts(conn: Connection, settings: Settings) -> Iterator[Doubt]:
    """Usage with no VO is worth a word even where nothing is sent."""
    rows = published(conn, settings.publishing)
    yield from _without_vo(conn, {row.id: row.jobs for row in rows if not row.vo})
    if settings.send:
        yield from _logins(conn, settings.publishing, rows)


def _without_vo(conn: Connection, jobs: dict[int, int]) -> Iterator[Doubt]:
    if not jobs:
        return
    issuers = seen.issuers(conn, jobs, policies.in_force(conn).trust_routed_tokens)
    by_issuer = Counter({name: sum(map(jobs.__getitem__, ids)) for name, ids in issuers.items()})
    named = by_issuer.most_common(_MOST_ISSUERS)
    for issuer, count in named:
        match = f"Issuer == {printable(quote(issuer))}"
        yield Doubt(
            topic="token_no_vo",
            subject=issuer,
            text=f"{counted(count, 'job with a token has', 'jobs with a token have')} no VO "
            f"(`VO: {NO_VO}` in messages); the issuer is {issuer}",
            mend="add a rule that names its VO, then run `apel policy apply`",
            rule=f"[rule:{_label(issuer)}]\nmatch = {match}\nvo = NAME",
        )
    explained = set().union(*(issuers[issuer] for issuer, _ in named))
    if rest := sum(count for number, count in jobs.items() if number not in explained):
        yield Doubt(
            topic="no_vo",
            subject="",
            text=f"{counted(rest, 'job has', 'jobs have')} no VO (`VO: {NO_VO}` in messages)",
            mend="add a rule; `apel report --by user,dn --vo ''` shows whose they are",
        )


def _label(issuer: str) -> str:
    return "-".join(re.findall(r"[A-Za-z0-9.]+", issuer.rpartition("://")[2]))[:60] or "token"


def _logins(conn: Connection, options: Publishing, rows: Sequence[Attributed]) -> Iterator[Doubt]:
    """A group of one user's own name, which neither a rule nor `include_vos` calls a VO."""
    meant = {rule.vo.lower() for rule in policies.in_force(conn).rules} | set(options.include_vos)
    users = defaultdict(set)
    for row in rows:
        users[row.vo].add(row.user.lower() if row.group == row.vo else None)
    logins = [
        vo for vo in jobs_by_vo(rows) if users[vo] == {vo.lower()} and vo.lower() not in meant
    ]
    if logins:
        count = counted(len(logins), "login is published as a VO", "logins are published as VOs")
        yield Doubt(
            topic="login_as_vo",
            subject=" ".join(sorted(logins)),
            text=f"{count}, from a personal Unix group: {listed(sorted(logins))}",
            mend="add a rule that names the true VO, or says `publish = false`, then run "
            "`apel policy apply`",
            rule="[rule:personal-groups]\nmatch = User == Group\nvo = NAME",
        )
