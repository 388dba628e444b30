"""Commit events, rejects and checkpoints together."""

import time
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import Connection, Engine

from apel.db import bulk, logs, rejects, schema
from apel.db.connect import transact
from apel.db.interned import Interned
from apel.ingest import store
from apel.ingest.batch import Batch
from apel.ingest.outcome import MOST_EXAMPLES, Outcome
from apel.ingest.reread import Lines, Rereading
from apel.ingest.resume import Resumption
from apel.model.text import decode, encode, storable
from apel.sources.files import File
from apel.sources.log import Checkpoint, Piece


class Overtaken(Exception):
    """Another process has read on in a log since this one looked."""


@dataclass(eq=False, slots=True)
class Position:
    """A file, and where its log stands after the last commit."""

    file: File
    known: Resumption = Resumption(None, Checkpoint(), Checkpoint(), frozenset())  # noqa: RUF009
    fingerprint: str = ""
    format: str = ""
    head: str = ""
    cluster_id: int = 0  # these two are set once there is a piece
    type: str = ""


class Step(NamedTuple):
    """A piece, or else the end of a file."""

    position: Position
    piece: Piece | None = None
    signature: str | None = None  # "" if the file must be looked at again


@dataclass(frozen=True, slots=True)
class Committer:
    engine: Engine
    interned: Interned
    source_id: int
    replace: bool
    keep_multipliers: bool

    def commit(self, steps: list[Step], batch: Batch) -> Outcome:
        pieces = [(step.position, step.piece) for step in steps if step.piece]
        signatures = {
            storable(step.position.file.path): step.signature or ""
            for step in steps
            if step.position.file.signature
        }

        def work(conn: Connection) -> tuple[Outcome, dict[Position, Resumption]]:
            moved = {position: position.known for position, _ in pieces}
            outcome = self._store(conn, pieces, batch, moved) if pieces else Outcome()
            logs.note_files(conn, self.source_id, signatures)
            return outcome, moved

        if pieces:
            store.prepare(self.engine, pieces[0][0].cluster_id, batch, _formats(pieces))
        outcome, moved = transact(self.engine, work)
        self.interned.committed()
        for position, known in moved.items():
            position.known = known
        return outcome

    def _store(
        self,
        conn: Connection,
        pieces: list[tuple[Position, Piece]],
        batch: Batch,
        moved: dict[Position, Resumption],
    ) -> Outcome:
        positions, now = [position for position, _ in pieces], int(time.time())
        cluster = store.lock(conn, positions[0].cluster_id, batch, _formats(pieces))
        self.interned.begin(conn)
        log_ids, lines = self._advance(conn, cluster.id, pieces, moved, now)
        keep_multipliers = self.keep_multipliers and positions[0].type == "gridengine"
        again = Rereading(lines, self.replace, keep_multipliers)
        outcome = store.store(
            conn, self.interned, self.source_id, cluster, batch, log_ids, now, again
        )
        _keep_rejects(conn, batch, positions, log_ids, now)
        outcome.examples = [
            f"{positions[each.task].file.name}, line {each.line}: {each.reason}"
            for each in batch.rejects[:MOST_EXAMPLES]
        ]
        return outcome

    def _advance(
        self,
        conn: Connection,
        cluster_id: int,
        pieces: list[tuple[Position, Piece]],
        moved: dict[Position, Resumption],
        now: int,
    ) -> tuple[list[int], list[Lines]]:
        """Return each piece's log, and the lines that have been read before."""
        log_ids, again = [], []
        for position, piece in pieces:
            known = moved[position]
            values = {
                "fingerprint": position.fingerprint,
                "path": storable(position.file.name),
                "format": position.format,
                "source_id": self.source_id,
                "read_at": now,
            }
            end = piece.end._replace(state=storable(piece.end.state))
            if (log_id := known.log_id) is None:
                alike = logs.like(conn, position.fingerprint)
                if any(
                    log.cluster_id == cluster_id and log.id not in known.others for log in alike
                ):
                    raise Overtaken(position.file.name)
                log_id = logs.add(conn, end, cluster_id=cluster_id, **values)
            elif not logs.advance(conn, log_id, known.stored, end, **values):
                raise Overtaken(position.file.name)
            if self.replace or piece.start.position < piece.start.seen:
                again.append(Lines(log_id, piece.start.line + 1, piece.last_line))
            moved[position] = known._replace(log_id=log_id, stored=end)
            log_ids.append(log_id)
        return log_ids, again


def _formats(pieces: list[tuple[Position, Piece]]) -> set[str]:
    return {position.format for position, _ in pieces}


def _keep_rejects(
    conn: Connection, batch: Batch, positions: list[Position], log_ids: list[int], now: int
) -> None:
    rows = []
    for reject in batch.rejects:
        row = reject._asdict() | {"log_id": log_ids[reject.task], "read_at": now}
        place = positions[row.pop("task")].fingerprint, reject.line
        rows.append(row | {"digest": bulk.digest(*place, decode(reject.record))})
    rejects.keep(conn, schema.rejects, rows)
    for task in {reject.task for reject in batch.rejects}:
        logs.keep_head(conn, log_ids[task], encode(positions[task].head))
