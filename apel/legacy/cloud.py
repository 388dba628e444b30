"""Read an APEL server's cloud and storage history, held to the rules of a message."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

from apel.legacy.mariadb import Snapshot
from apel.messages import cloud, star
from apel.messages.kinds import Kind
from apel.model.errors import BadRecord
from apel.model.text import storable

Texts = dict[str, str]


class History(NamedTuple):
    """The records of one of APEL's views."""

    what: str
    kind: Kind
    records: Iterable[Any]


def histories(apel: Snapshot, impossible: Counter[str]) -> Iterator[History]:
    """Those that the database has. A row that no message could carry is counted in `impossible`."""
    now = int(time.time())

    def history(what: str, kind: Kind, query: str, make: Callable[[Texts], Any]) -> History:
        def records() -> Iterator[Any]:
            for row in apel.rows(query):
                try:
                    yield make({key: _text(value) for key, value in row.items()})
                except (BadRecord, ValueError):
                    impossible[what] += 1

        return History(what, kind, records())

    if "vcloudrecords" in apel.tables:
        yield history(
            "cloud records",
            cloud.REPORTS,
            "SELECT * FROM VCloudRecords ORDER BY MeasurementTime",
            lambda row: cloud.report_of(_values(cloud.REPORTS, row), now),
        )
        # They count only in months whose records APEL never had, or has deleted.
        yield history(
            "cloud summaries",
            cloud.SUMMARIES,
            "SELECT * FROM VCloudSummaries",
            lambda row: cloud.summary_of(_values(cloud.SUMMARIES, row), now),
        )
    if "vstarrecords" in apel.tables:
        attributes: defaultdict[str, Texts] = defaultdict(dict)
        for each in apel.rows("SELECT * FROM GroupAttributes"):
            own = attributes[_text(each["StarRecordID"])]
            own[_text(each["AttributeType"])] = _text(each["AttributeValue"])
        yield history(
            "storage records",
            star.STAR,
            "SELECT * FROM VStarRecords ORDER BY EndTime",
            lambda row: star.holding_of(row, attributes.get(row["RecordId"], {}), now),
        )


def _text(value: object) -> str:
    """APEL stores UTC. The driver gives text for a date of zeros."""
    if isinstance(value, datetime):
        return str(max(int(value.replace(tzinfo=UTC).timestamp()), 0))
    return "" if value in (None, "0000-00-00 00:00:00") else storable(str(value))


def _values(kind: Kind, row: Texts) -> dict[str, Any]:
    """APEL stores 0 for cores and a score that were not sent."""
    readers = ((cloud.KEYS[key], row.get(key, "")) for key in kind.keys)
    values = {field: convert(text) for (field, convert), text in readers}
    return values | {name: values[name] or None for name in ("cores", "score")}
