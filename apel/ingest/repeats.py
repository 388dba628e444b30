"""Tell new events from those that are stored already, and settle which reading counts."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from apel.db import events
from apel.db.audit import WITHDRAWN, Tally
from apel.db.events import Stored
from apel.ingest import columns
from apel.ingest.columns import Columns
from apel.ingest.precedence import Precedence


class Conflict(NamedTuple):
    """A repeat that was left out, though its durations are not those that count."""

    event: Stored
    stored: Stored


@dataclass(slots=True)
class Changes:
    """What a batch does to the table of events, and how its records are counted."""

    added: Columns
    removed: list[Stored] = field(default_factory=list)
    conflicts: list[Conflict] = field(default_factory=list)
    counts: Counter[Tally] = field(default_factory=Counter)


def settle(new: Columns, repeated: set[str], rule: Precedence) -> Changes:
    """`repeated` are the job ids that stand twice in `new`. Only suspects become rows."""
    found = rule.stored(new)
    stored = {rule.run_of(event): event for event in found}
    jobs = repeated | {event.job for event in stored.values()}
    suspects = [index for index, job in enumerate(new["job"]) if job in jobs] if jobs else []
    changes = Changes(columns.without(new, set(suspects)))
    changes.counts.update(columns.tallies("stored", changes.added))
    kept: dict[Hashable, Stored] = {}
    firsts: dict[Hashable, Stored] = {}  # the record that brought each run, as yet uncounted
    for event in events.as_rows(columns.only(new, suspects)):
        run = rule.run_of(event)
        if earlier := kept.get(run):
            changes.counts[columns.tally("duplicate", event)] += 1
            winner = rule.within_batch(event, earlier)
        else:
            firsts[run], earlier = event, stored.get(run)
            winner = rule.against_stored(event, earlier) if earlier else rule.alone(event)
        if earlier and rule.is_conflict(event, winner):
            changes.conflicts.append(Conflict(event, winner))
        kept[run] = winner
    rows, unmatched = [], set(found)
    for run, winner in zip(kept, rule.finish(list(kept.values())), strict=True):
        if old := stored.get(run):
            unmatched.discard(old)
        if winner != old:
            rows.append(winner)
            changes.removed += [old] if old else []
        if old and not rule.replaces(winner, old):
            reason = rule.why_duplicate(winner, old)
            changes.counts[columns.tally("duplicate", firsts[run], reason)] += 1
        else:
            changes.counts[columns.tally("stored", winner)] += 1
            changes.counts.update([columns.tally(WITHDRAWN, old)] if old else [])
    keys = {row.key for row in rows}  # a run may have been stored twice, with two starts
    gone = [event for event in unmatched if rule.is_withdrawn(event) or event.key in keys]
    changes.removed += gone
    changes.counts.update(columns.tally(WITHDRAWN, event) for event in gone)
    changes.added = columns.extended(changes.added, rows)
    return changes
