"""Commit events, rejects and checkpoints together."""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from sqlalchemy import Connection, Engine

from apel.db import audit, bulk, logs, rejects, schema
from apel.db.connect import transact
from apel.db.interned import Interned
from apel.ingest import resume, store
from apel.ingest.batch import Batch
from apel.ingest.outcome import MOST_EXAMPLES, Outcome
from apel.ingest.remade import Reconciler, Remade
from apel.ingest.reread import LatestReading, Lines, Rereading
from apel.ingest.resume import Resumption
from apel.model.errors import BadRecord
from apel.model.text import decode, encode, storable
from apel.sources.files import File
from apel.sources.log import Piece

MOST_REJECTS = 50_000  # kept from one log


class Overtaken(Exception):
    """Another process has read on in a log since this one looked."""


class TooManyRejects(BadRecord):
    """A log is read no further."""

    def __init__(self, file: File, line: int) -> None:
        super().__init__(
            f"{MOST_REJECTS:,} of its records are rejected, so it is not read past line {line:,}; "
            "mend the cause and run `apel parse --replace` on it, or `apel rejects --discard`"
        )
        self.file = file


def check_rejects(conn: Connection, file: File, log_id: int | None, line: int) -> None:
    """Refuse to go on from this line of a log, if too many before it are rejects."""
    if log_id and line >= MOST_REJECTS and rejects.count_before(conn, log_id, line) >= MOST_REJECTS:
        raise TooManyRejects(file, line)


@dataclass(eq=False, slots=True)
class Position:
    """A file, and where its log stands after the last commit."""

    file: File
    known: Resumption = Resumption()  # noqa: RUF009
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
    whole: bool = False  # whether the file had no damage


@dataclass(frozen=True, slots=True, kw_only=True)
class Committer:
    """Commits one source's steps, in order."""

    engine: Engine
    source_id: int
    replace: bool
    keep_multipliers: bool
    _interned: Interned = field(default_factory=Interned)
    _made: set[int] = field(default_factory=set)  # the logs that were new
    _taken: defaultdict[int, Counter[int]] = field(default_factory=lambda: defaultdict(Counter))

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
        self._interned.committed()
        for position, known in moved.items():
            if known.log_id and not position.known.log_id:
                self._made.add(known.log_id)
            position.known = known
        for (new, old), count in outcome.taken.items():
            self._taken[new][old] += count
        if remade := [step.position for step in steps if self._may_be_remade(step)]:
            outcome.add(transact(self.engine, partial(self._reconcile, positions=remade)))
            self._interned.committed()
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
        self._interned.begin(conn)
        check_rejects(conn, positions[0].file, positions[0].known.log_id, pieces[0][1].start.line)
        log_ids, lines = self._advance(conn, cluster.id, pieces, moved, now)
        earlier = {
            known.log_id: frozenset(each.id for each in known.earlier)
            for known in moved.values()
            if known.log_id and known.earlier
        }
        rule = None
        if lines or earlier:
            how = Rereading(
                lines=lines,
                earlier=earlier,
                known_lines={each.log_id: each.lines for each in moved.values() if each.log_id},
                overrule=self.replace,
                keep_multipliers=self._keeps_multipliers(positions[0]),
            )
            rule = LatestReading(conn, self._interned, cluster, how)
        outcome = store.store(
            conn, self._interned, self.source_id, cluster, batch, log_ids, now, rule
        )
        _keep_rejects(conn, batch, positions, log_ids, now)
        outcome.examples = [
            f"{positions[each.task].file.name}, line {each.line}: {each.reason}"
            for each in batch.rejects[:MOST_EXAMPLES]
        ]
        if rule:
            outcome.taken = rule.taken
            for position, log_id in zip(positions, log_ids, strict=True):
                if not self.replace and (count := rule.changed.pop(log_id, 0)):
                    outcome.warnings[f"changed in {position.file.name}, and stored anew"] += count
        return outcome

    def _keeps_multipliers(self, position: Position) -> bool:
        return self.keep_multipliers and position.type == "gridengine"

    def _advance(
        self,
        conn: Connection,
        cluster_id: int,
        pieces: list[tuple[Position, Piece]],
        moved: dict[Position, Resumption],
        now: int,
    ) -> tuple[list[int], list[Lines]]:
        """Return each piece's log, and the lines that are read again."""
        log_ids: list[int] = []
        again = []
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
                for log in logs.latest_like(conn, position.fingerprint):
                    ours = log.id in known.others or log.id in self._made or log.id in log_ids
                    if log.cluster_id == cluster_id and not ours:
                        raise Overtaken(position.file.name)
                log_id = logs.add(conn, end, cluster_id=cluster_id, **values)
                for earlier in known.earlier:
                    rejects.clear_log(conn, earlier.id)
            elif not logs.advance(conn, log_id, known.stored, end, **values):
                raise Overtaken(position.file.name)
            if self.replace or piece.start.position < piece.start.seen:
                lines = Lines(log_id, piece.start.line + 1, piece.last_line, piece.within_line)
                if known.log_id:
                    rejects.clear_lines(conn, log_id, lines.first_whole, lines.last)
                again.append(lines)
            moved[position] = known._replace(log_id=log_id, stored=end)
            log_ids.append(log_id)
        return log_ids, again

    def _may_be_remade(self, step: Step) -> bool:
        position, known = step.position, step.position.known
        if not (step.whole and position.cluster_id and position.file.signature):
            return False
        return self.replace or (
            known.log_id in self._made and bool(known.earlier or known.namesakes)
        )

    def _reconcile(self, conn: Connection, positions: list[Position]) -> Outcome:
        """The files are of one cluster."""
        cluster = store.lock(conn, positions[0].cluster_id, Batch(), set())
        self._interned.begin(conn)
        reconciler = Reconciler(
            conn=conn,
            interned=self._interned,
            cluster=cluster,
            replace=self.replace,
            keep_multipliers=self._keeps_multipliers(positions[0]),
        )
        for position in positions:
            if log_id := (known := position.known).log_id:
                file = Remade(
                    name=position.file.name,
                    log_id=log_id,
                    earlier=frozenset(each.id for each in known.earlier),
                    filled=resume.filled(known),
                    namesakes=known.namesakes,
                    taken=self._taken.get(log_id, {}),
                )
                reconciler.reconcile(file)
        audit.add_counts(conn, self.source_id, cluster.id, reconciler.outcome.counts)
        return reconciler.outcome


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
