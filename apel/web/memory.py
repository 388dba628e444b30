"""Keep answers for all visitors, until the totals change."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from cachetools import LRUCache, cached

from apel.reports.reader import Memory

T = TypeVar("T")

_MOST_BYTES = 64 * 2**20
_ROW_BYTES = 600


class Shared(Memory):
    """Of several visitors with one question, one works it out and the others wait for that."""

    def __init__(self, version: object) -> None:
        self.version = version
        answers: LRUCache[Hashable, Any] = LRUCache(_MOST_BYTES, _size)
        remembering = cached(answers, lambda question, _: question, condition=threading.Condition())
        self._recall = remembering(lambda _, work_out: work_out())

    def recall(self, question: Hashable, work_out: Callable[[], T]) -> T:
        answer: T = self._recall(question, work_out)
        return answer


def _size(answer: Any) -> int:
    """Roughly, and with room for its question."""
    rows = len(answer) if isinstance(answer, list) else 0
    return (rows + 4) * _ROW_BYTES + (2 * len(answer) if isinstance(answer, str) else 0)
