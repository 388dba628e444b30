"""Note a command's run in the history."""

import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

from sqlalchemy import Engine

from apel.cli.exits import UNFINISHED, gravest, status_of
from apel.db import connect, runs
from apel.model.errors import ApelError, Unavailable
from apel.model.text import storable

if TYPE_CHECKING:
    from apel.ingest.outcome import Outcome
    from apel.unloader.send import Sent


class Recording:
    """What a run has done so far."""

    def __init__(self, command: str) -> None:
        self.run = runs.Run(host=socket.gethostname(), command=command, started=int(time.time()))
        self.statuses: list[int] = []

    def note_reading(self, outcome: "Outcome", statuses: Sequence[int]) -> None:
        self.statuses += statuses
        self.run = self.run._replace(
            stored=outcome.total("stored"), rejected=outcome.total("rejected")
        )

    def note_sending(self, sent: "Sent", statuses: Sequence[int]) -> None:
        self.statuses += statuses
        self.run = self.run._replace(messages=sent.messages, held=sum(sent.filled.held.values()))


@contextmanager
def recorded(engine: Engine, command: str) -> Iterator[Recording]:
    """The start is noted at once, so that a run that is killed shows too."""
    recording = Recording(command)
    number = connect.transact(engine, partial(runs.begin, run=recording.run))

    def end(problem: str = "") -> None:
        run = recording.run._replace(
            ended=int(time.time()), status=gravest(recording.statuses), problem=storable(problem)
        )
        connect.transact(engine, partial(runs.end, number=number, run=run))

    try:
        with connect.outages(engine):
            yield recording
    except Exception as error:
        # A bug's own text may quote a record.
        expected = isinstance(error, ApelError | OSError)
        recording.statuses.append(status_of(error) if isinstance(error, ApelError) else UNFINISHED)
        with suppress(Unavailable), connect.outages(engine):  # the database may be the trouble
            end(str(error) if expected else f"a bug in apel ({type(error).__name__})")
        raise
    end()
