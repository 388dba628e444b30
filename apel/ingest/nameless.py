"""Keep the names of erased people out of jobs' ids and names. `Interned` sees to identities."""

from dataclasses import replace

from sqlalchemy import Connection

from apel.db import erased
from apel.ingest.batch import Batch
from apel.model.erased import is_erased


def nameless(conn: Connection, batch: Batch) -> Batch:
    """An erased person's own jobs lose their names altogether."""
    if not (names := erased.known(conn)):
        return batch
    events, submissions = dict(batch.events), dict(batch.submissions)
    for columns in filter(None, (events, submissions)):
        columns["job"] = names.texts(columns["job"])
    if any(events.get("name", ())):
        theirs = [is_erased(names.identity(each)) for each in batch.identities]
        named = zip(events["name"], events["identity_id"], strict=True)
        events["name"] = [None if theirs[n] else name and names.prose(name) for name, n in named]
    return replace(
        batch,
        events=events,
        submissions=submissions,
        repeated=set(names.texts(list(batch.repeated))),
        skips=[
            each._replace(job=names.text(each.job), reason=names.text(each.reason))
            for each in batch.skips
        ],
    )
