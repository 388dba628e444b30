"""Put jobs into classes and slots into buckets, and judge each pair of those once."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from apel.classad import expressions
from apel.model.errors import BadRecord
from apel.pool.expressions import at_time, reads

Texts = Mapping[str, str]  # an ad's expressions, by lower-cased name

JOB, SLOT = 0, 1
ANY = "*"  # stands for every name


class Condition(NamedTuple):
    """An expression that must be true of a pair."""

    side: int  # whose ad is MY
    text: str


REQUIREMENTS = (Condition(JOB, "MY.Requirements"), Condition(SLOT, "MY.Requirements"))


class Alike(NamedTuple):
    """Ads that the conditions cannot tell apart: a class of jobs, or a bucket of slots."""

    texts: Texts  # all that the conditions can read of them
    members: list[int]  # their positions in the input


class Pairs:
    def __init__(
        self,
        conditions: Sequence[Condition],
        jobs: Sequence[Texts],
        slots: Sequence[Texts],
        now: int,
    ) -> None:
        self.conditions = conditions
        self.now = now
        self.sides = tuple(map(_alike, _readable(conditions, (jobs, slots))))
        self.classes, self.buckets = self.sides
        self.faults: set[str] = set()
        self._expressions = [(side, self._parsed(text)) for side, text in conditions]
        self._scopes: tuple[dict[int, Any], ...] = {}, {}

    def match(self, job_class: int, bucket: int) -> bool:
        ads = self._scope(JOB, job_class), self._scope(SLOT, bucket)
        for side, expression in self._expressions:
            try:
                value = expressions.value_of(expression, ads[side], ads[1 - side])
            except UnicodeDecodeError:  # a string, which is never true
                return False
            if not expressions.is_true(value):
                return False
        return True

    def _scope(self, side: int, index: int) -> Any:
        scope = self._scopes[side].get(index)
        if scope is None:
            scope = self._scopes[side][index] = expressions.library().ClassAd()
            for name, text in self.sides[side][index].texts.items():
                scope[name] = self._parsed(text)
        return scope

    def _parsed(self, text: str) -> Any:
        try:
            return expressions.expression(at_time(text, self.now))
        except BadRecord as error:  # one broken attribute must not stop the count
            self.faults.add(str(error))
            return expressions.expression("error")


def _alike(views: list[dict[str, str]]) -> list[Alike]:
    found: dict[frozenset[tuple[str, str]], Alike] = {}
    for index, view in enumerate(views):
        found.setdefault(frozenset(view.items()), Alike(view, [])).members.append(index)
    return list(found.values())


def _readable(
    conditions: Sequence[Condition], sides: tuple[Sequence[Texts], Sequence[Texts]]
) -> list[list[dict[str, str]]]:
    """Cut each ad down to what can be read of it, following references between the sides."""
    views: list[list[dict[str, str]]] = [[{} for _ in ads] for ads in sides]
    asked: list[set[str]] = [set(), set()]  # of every ad of a side, by the other side
    texts = [[one.text for one in conditions if one.side == side] for side in (JOB, SLOT)]
    new: list[set[str]] = [set(), set()]
    while any(texts) or any(new):
        for side, ads in enumerate(sides):
            asked[side] |= new[side]
            for ad, view in zip(ads, views[side], strict=True):
                new[1 - side] |= _follow(ad, view, new[side], texts[side])
            new[1 - side] -= asked[1 - side]
            new[side], texts[side] = set(), []
    return views


def asked_of_others(ads: Iterable[Texts]) -> set[str]:
    """The names that these ads may look up in the ad that they are matched with."""
    return set().union(*(_follow(ad, {}, ad, []) for ad in ads))


def _follow(ad: Texts, view: dict[str, str], names: Iterable[str], texts: list[str]) -> set[str]:
    """Add to `view` what these names and expressions reach. Return what they ask of the other."""
    others: set[str] = set()
    names, texts = [*names], texts.copy()
    while names or texts:
        if ANY in names:
            names = [*ad]
        for name in names:
            if name in ad and name not in view:
                view[name] = ad[name]
                texts.append(ad[name])
        names = []
        for text in texts:
            my, target, bare, anything = reads(text)
            if my or target or bare:
                names += [*my, *bare]
                others.update(target, (name for name in bare if name not in ad))
            if anything:
                names.append(ANY)
                others.add(ANY)
        texts = []
    return others
