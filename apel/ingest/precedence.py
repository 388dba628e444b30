"""Which of two readings of one run counts."""

from collections.abc import Callable, Hashable
from operator import attrgetter

from sqlalchemy import Connection

from apel.db import events
from apel.db.clusters import Cluster
from apel.db.events import Stored
from apel.db.interned import Interned
from apel.ingest.blend import Blender
from apel.ingest.columns import Columns

FULLER = "completed a job that was stored"  # a reason for a duplicate
_PIPE_LINES = "htcondor/PipeLines"


def ends_vary(formats: set[str]) -> bool:
    """Pipe lines end a job at EnteredCurrentStatus, and ads at CompletionDate."""
    return _PIPE_LINES in formats and sum(name.startswith("htcondor/") for name in formats) > 1


def run_of(cluster: Cluster) -> Callable[[Stored], Hashable]:
    """Gives what two readings of one of the cluster's runs have in common."""
    if ends_vary(set(cluster.formats.split())):
        return attrgetter("cluster_id", "job", "part", "started")
    if cluster.type == "slurm":  # sacct, its JSON and jobcomp may each give another start
        return attrgetter("job", "part", "ended")
    return attrgetter("key")


def certainty(event: Stored) -> int:
    """How well a reading knows the CPU time: not at all, in part, or whole."""
    return 0 if event.cpu_ms is None else 1 if event.partial else 2


def _fullness(event: Stored) -> tuple[int, bool, int]:
    """A partial time that is just cores x wall is the allocation, and no measurement."""
    cpu_ms = event.cpu_ms or 0
    if event.partial:
        return certainty(event), cpu_ms != event.cores * event.wall_ms, cpu_ms
    return certainty(event), cpu_ms % 1000 > 0, 0


def _agree(one_ms: int, other_ms: int) -> bool:
    """Some shapes of log give whole seconds, and others more."""
    coarse = not (one_ms % 1000 and other_ms % 1000)
    return abs(one_ms - other_ms) < (1000 if coarse else 2)


class Precedence:
    """The rule for one batch: the fuller reading counts, or else the first.

    Subclasses have other rules.
    """

    overrules_lines = False  # whether a BLAH line takes the place of one with its job and time

    def __init__(self, conn: Connection, interned: Interned, cluster: Cluster) -> None:
        self.conn, self.interned, self.cluster = conn, interned, cluster
        self.blender = Blender(conn, interned, cluster.id)
        self._ends_vary = ends_vary(set(cluster.formats.split()))
        self._run_of = run_of(cluster)

    def stored(self, new: Columns) -> list[Stored]:
        """At least the stored events that the new ones repeat."""
        if self._ends_vary:
            return events.of_jobs(self.conn, new["job"])
        return events.ending_at(self.conn, self.cluster.id, new["ended"])

    def run_of(self, event: Stored) -> Hashable:
        """What two readings of one run have in common."""
        return self._run_of(event)

    def alone(self, event: Stored) -> Stored:
        """What to keep of an event that repeats none."""
        return event

    def within_batch(self, event: Stored, earlier: Stored) -> Stored:
        """What to keep of two readings in one batch."""
        if self.is_conflict(event, earlier):
            return earlier
        if _fullness(event) <= _fullness(earlier):
            return self.blender.filled(earlier, event)
        # A centre knows a job by its end, and may have been sent it.
        event = event._replace(ended=earlier.ended, elapsed=earlier.ended - event.started)
        return self.blender.filled(event, earlier)

    def against_stored(self, event: Stored, stored: Stored) -> Stored:
        """What to keep of a new reading and a stored one."""
        return self.within_batch(event, stored)

    def finish(self, kept: list[Stored]) -> list[Stored]:
        """Make what was kept ready for the table."""
        return self.blender.finish(kept)

    def is_conflict(self, event: Stored, kept: Stored) -> bool:
        """Whether two readings that are as sure as each other have other durations."""
        if certainty(event) != certainty(kept):
            return False
        same_cpu = event.partial or _agree(event.cpu_ms or 0, kept.cpu_ms or 0)
        return not (same_cpu and _agree(event.wall_ms, kept.wall_ms))

    def replaces(self, kept: Stored, stored: Stored) -> bool:
        """Whether the new record counts as stored, and the old one as withdrawn."""
        return False

    def why_duplicate(self, kept: Stored, stored: Stored) -> str:
        """A reason to count a duplicate under."""
        return FULLER if kept.differs_from(stored) else ""

    def has_read(self, log_id: int, line: int) -> bool:
        """Whether a line of a log has been read before."""
        return False

    def is_withdrawn(self, stored: Stored) -> bool:
        """Whether a stored event goes, which nothing in the batch repeats."""
        return False
