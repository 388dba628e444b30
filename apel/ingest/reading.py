"""Read one source's files: plan ahead, parse in parallel, and commit in order."""

import gc
import random
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

from sqlalchemy import Engine

from apel.db import clusters, logs
from apel.db.connect import transact
from apel.db.logs import KnownLog
from apel.ingest import batch, multipliers, workers
from apel.ingest.batch import Batch, Task
from apel.ingest.commit import Committer, Overtaken, Position, Step, TooManyRejects, check_rejects
from apel.ingest.outcome import Outcome
from apel.ingest.resume import Resumption, resume
from apel.model.errors import ApelError, BadRecord, ConfigError, Unavailable
from apel.model.text import storable
from apel.parsers.base import Options
from apel.parsers.registry import format_name
from apel.settings.sources import Source
from apel.sources.files import Content, File, unreadable
from apel.sources.log import PIECE_BYTES, Log

_MOST_STEPS = 500  # small files share a transaction


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    """How a command wants its sources read."""

    site: str = ""
    site_is_given: bool = False  # on the command line, so it must agree with a known cluster's
    replace: bool = False
    finished: bool = False
    progress: Callable[[str, float], None] | None = None  # gets a file, and the share read


class Reading:
    """One reading of one source."""

    def __init__(self, engine: Engine, source: Source, source_id: int, request: Request) -> None:
        self.outcome = Outcome()
        self._engine, self._source, self.request = engine, source, request
        self._committer = Committer(
            engine=engine,
            source_id=source_id,
            replace=request.replace,
            keep_multipliers=source.qhost in ("auto", "run"),
        )
        self._clusters: dict[str, tuple[int, Options]] = {}

    def read(self, files: Iterable[File]) -> None:
        left, waited = dict.fromkeys(files), set[File]()
        while left:
            groups = self._groups(self._steps(left, waited))
            try:
                for number, ((group, _), parsed) in enumerate(workers.in_order(groups, _is_large)):
                    self.outcome.add(self._committer.commit(group, parsed))
                    if number % 10 == 9:
                        gc.collect(0)  # spent statements are cycles, and hold a batch's job ids
                    for step in group:
                        if step.signature is not None:
                            left.pop(step.position.file)
            except TooManyRejects as error:
                self._fail(error.file, error, left)
            except Overtaken as overtaken:
                if self.request.replace:
                    raise Unavailable(
                        f"{overtaken}: another apel is reading it; try again"
                    ) from None
                time.sleep(random.uniform(0.1, 0.5))

    def ask_again(self, file: File) -> None:
        """With nothing new to read, a qhost that has never answered is still asked."""
        name = self._source.cluster or "gridengine"
        with self._engine.connect() as conn:
            cluster = clusters.named(conn, name)
            owed = cluster and multipliers.owed_since(conn, cluster.id) is not None
        if owed:
            self._cluster(name, "gridengine", file)

    def _groups(
        self, steps: Iterable[tuple[Step, Task | None]]
    ) -> Iterator[tuple[tuple[list[Step], int], Callable[[], Batch]]]:
        """Gather the steps that one transaction commits: all of one type, and so of one cluster."""
        group: list[Step] = []
        tasks: list[Task] = []
        size = 0

        def gathered() -> tuple[tuple[list[Step], int], Callable[[], Batch]]:
            source = self._source
            return (group, size), partial(batch.parse, tasks, source.submit_host, source.parallel)

        for step, task in steps:
            full = size >= PIECE_BYTES // 2 or len(group) >= _MOST_STEPS
            if group and (full or step.position.type != group[0].position.type):
                yield gathered()
                group, tasks, size = [], [], 0
            group.append(step)
            if task and step.piece:
                tasks.append(task)
                size += step.piece.weight
        if group:
            yield gathered()

    def _steps(
        self, left: dict[File, None], waited: set[File]
    ) -> Iterator[tuple[Step, Task | None]]:
        """One round. A file that may be a copy of a log on its way is left for the next.

        Many files can share a first record, so that alone makes a file wait only once.
        """
        under_way: set[object] = set()
        with self._engine.connect() as conn:
            begun = logs.only_begun(conn, self._committer.source_id)
        for file in list(left):
            try:
                with open(file.path, "rb") as raw, closing(Content(raw, checked=True)) as content:
                    finished = file.finished or self.request.finished
                    log = Log(content, self._source.type, self._source.options, finished)
                    if log.first_record and log.fingerprint in under_way and file not in waited:
                        waited.add(file)
                        continue
                    found = self._resume(file, log, begun)
                    marks = {hash(log.head), found.log_id} - {None}
                    if not under_way.isdisjoint(marks):
                        return
                    for step, task in self._steps_of(file, log, found, begun):
                        under_way |= {*marks, log.fingerprint} if task else set()
                        yield step, task
            except (OSError, ConfigError, TooManyRejects) as error:
                self._fail(file, error, left)

    def _resume(self, file: File, log: Log, begun: list[KnownLog]) -> Resumption:
        if not log.first_record:
            return Resumption()
        name = self._source.cluster or log.parser.type
        with self._engine.connect() as conn:
            found = resume(conn, log, storable(file.name), name, begun, self.request.replace)
            check_rejects(conn, file, found.log_id, found.start.line)
        # Standard input and live sources have one name for many logs.
        return found if file.signature else found._replace(earlier=(), namesakes=frozenset())

    def _fail(self, file: File, error: Exception, left: dict[File, None] | None = None) -> None:
        if left:
            left.pop(file, None)
        if isinstance(error, ApelError):
            kind = BadRecord if isinstance(error, BadRecord) else ConfigError
            self.outcome.problems.append(kind(f"{file.name}: {error}"))
        elif isinstance(error, OSError) and not isinstance(error, FileNotFoundError):
            self.outcome.problems.append(unreadable(file.name, error))

    def _steps_of(
        self, file: File, log: Log, found: Resumption, begun: list[KnownLog]
    ) -> Iterator[tuple[Step, Task | None]]:
        position = Position(file)
        if log.first_record:
            parser = type(log.parser)
            name = self._source.cluster or parser.type
            position = Position(file, found, log.fingerprint, format_name(parser), log.head)
            for piece in log.pieces(found.start, again=self.request.replace):
                # Two files can begin with one unfinished record, and only one can go on from it.
                begun[:] = [known for known in begun if known.id != found.log_id]
                cluster_id, options = self._cluster(name, parser.type, file)
                position.cluster_id, position.type = cluster_id, parser.type
                start = piece.start
                task = Task(
                    parser, options, log.head, piece.data, start.line, start.state, piece.oversized
                )
                yield Step(position, piece), task
                if self.request.progress:
                    self.request.progress(file.name, log.content.raw.tell() / max(file.size, 1))
        if log.content.damage:
            self._fail(file, log.content.damage)
        elif log.waiting:
            self.outcome.notes.append(f"{file.name}: the last record has no ending yet, and waits")
        done = not (log.waiting or log.content.damage)
        yield (
            Step(position, signature=file.signature if done else "", whole=not log.content.damage),
            None,
        )

    def _cluster(self, name: str, type: str, file: File) -> tuple[int, Options]:
        if (key := f"{type} {name}") not in self._clusters:
            site = self._source.site or self.request.site
            cluster = transact(
                self._engine, partial(clusters.enrol, name=name, site=site, type=type)
            )
            if self.request.site_is_given and cluster.site not in ("", site):
                raise ConfigError(
                    f"the cluster {name!r} belongs to the site {cluster.site!r}; "
                    f"give the cluster of {site!r} another name with --cluster"
                )
            for text in () if self._source.type else self._source.ignored_keys(type):
                self.outcome.notes.append(f"warning: [source:{self._source.name}] {text}")
            options = self._source.options
            if type == "gridengine":
                found = multipliers.current(
                    self._engine, self._source, cluster.id, file.path, self.outcome
                )
                options = replace(options, multipliers=found)
            self._clusters[key] = cluster.id, options
        return self._clusters[key]


def _is_large(label: tuple[list[Step], int]) -> bool:
    return label[1] >= PIECE_BYTES // 2
