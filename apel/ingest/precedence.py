"""Which of two readings of one run counts."""

from collections.abc import Hashable

from sqlalchemy import Connection

from apel.db import events
from apel.db.clusters import Cluster
from apel.db.events import Stored
from apel.db.interned import Interned
from apel.ingest.columns import Columns

_PIPE_LINES = "htcondor/PipeLines"


def ends_vary(formats: set[str]) -> bool:
    """Pipe lines end a job at EnteredCurrentStatus, and ads at CompletionDate."""
    return _PIPE_LINES in formats and sum(name.startswith("htcondor/") for name in formats) > 1


class Precedence:
    """The rule for one batch: the first reading counts. Subclasses have other rules."""

    def __init__(self, conn: Connection, interned: Interned, cluster: Cluster) -> None:
        self.conn, self.interned, self.cluster = conn, interned, cluster
        self._ends_vary = ends_vary(set(cluster.formats.split()))

    def stored(self, new: Columns) -> list[Stored]:
        """At least the stored events that the new ones repeat."""
        if self._ends_vary:
            return events.of_jobs(self.conn, new["job"])
        return events.ending_at(self.conn, self.cluster.id, new["ended"])

    def run_of(self, event: Stored) -> Hashable:
        """What two readings of one run have in common."""
        if self._ends_vary:
            return event.cluster_id, event.job, event.part, event.started
        return event.key

    def alone(self, event: Stored) -> Stored:
        """What to keep of an event that repeats none."""
        return event

    def within_batch(self, event: Stored, earlier: Stored) -> Stored:
        """What to keep of two readings in one batch."""
        return earlier

    def against_stored(self, event: Stored, stored: Stored) -> Stored:
        """What to keep of a new reading and a stored one."""
        return stored

    def finish(self, kept: list[Stored]) -> list[Stored]:
        """Make what was kept ready for the table."""
        return kept

    def is_conflict(self, event: Stored, kept: Stored) -> bool:
        return (event.wall_ms, event.cpu_ms) != (kept.wall_ms, kept.cpu_ms)

    def replaces(self, kept: Stored, stored: Stored) -> bool:
        """Whether the new record counts as stored, and the old one as withdrawn."""
        return kept._replace(log_id=stored.log_id, line=stored.line) != stored

    def why_duplicate(self, kept: Stored, stored: Stored) -> str:
        """A reason to count a duplicate under."""
        return ""

    def is_withdrawn(self, stored: Stored) -> bool:
        """Whether a stored event goes, which nothing in the batch repeats."""
        return False
