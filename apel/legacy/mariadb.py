"""Read an APEL client's or server's MariaDB database: one snapshot, streamed, never written."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from apel.db.connect import CONNECT_WAIT_S, LOCK_WAIT_S
from apel.messages.kinds import FIELDS
from apel.messages.records import Job, Summary, Sync
from apel.messages.safe import NULLS
from apel.model.benchmarks import BY_LOWER_NAME
from apel.model.errors import ConfigError, Unavailable
from apel.model.events import Submission

_EPOCH, _SECOND = datetime.fromisoformat("1970-01-01"), timedelta(seconds=1)
_TIMES = ("started", "ended", "first_end", "last_end")
_COUNTS = ("nodes", "cores", "wall_s", "cpu_s", "jobs")
_OPTIONAL = ("rss_kib", "vmem_kib", "normalised_wall_s", "normalised_cpu_s")

JobKey = tuple[str, int]  # its id and its end

_UNJOINED = """
    SELECT s.name Site, m.name MachineName, q.name Queue, e.JobName LocalJobId,
        e.LocalUserID LocalUserId, e.LocalUserGroup VO, 'local' InfrastructureType, e.WallDuration,
        e.CpuDuration, e.Processors, e.NodeCount, e.StartTime, e.EndTime, e.MemoryReal,
        e.MemoryVirtual, e.Infrastructure InfrastructureDescription
    FROM EventRecords e
    JOIN Sites s ON s.id = e.SiteID
    JOIN MachineNames m ON m.id = e.MachineNameID
    JOIN Queues q ON q.id = e.QueueID
    WHERE e.Status = 0 AND NOT EXISTS (
        SELECT 1 FROM JobRecords j
        WHERE j.MachineNameID = e.MachineNameID AND j.LocalJobId = e.JobName
            AND j.EndTime = e.EndTime)
"""
_FITS = """
    SELECT 1 FROM EventRecords e WHERE e.SiteID = b.SiteID AND e.JobName = b.LrmsId
        AND e.EndTime >= b.ValidFrom AND e.EndTime < b.ValidUntil
"""
_PENDING = f"""
    SELECT b.LrmsId, b.TimeStamp, d.name DN, b.FQAN, h.name CE
    FROM BlahdRecords b
    JOIN DNs d ON d.id = b.GlobalUserNameID
    JOIN SubmitHosts h ON h.id = b.CEID
    WHERE EXISTS ({_FITS} AND e.Status = 0) OR (b.TimeStamp >= %s AND NOT EXISTS ({_FITS}))
"""


@dataclass(frozen=True, slots=True, kw_only=True)
class Login:
    """How to reach APEL's database."""

    host: str
    port: int
    socket: str  # used in place of the host and the port, if given
    name: str
    user: str
    password: str = field(repr=False)


class Spec(NamedTuple):
    """A compute element's benchmark, as APEL keeps it."""

    ce: str
    since: int
    type: str
    value: float


class Extent(NamedTuple):
    """A batch server's jobs of one month."""

    site: str
    machine: str
    description: str
    last_end: int


@contextmanager
def snapshot(login: Login) -> Iterator["Snapshot"]:
    """Open the database as it is at this moment."""
    try:
        import pymysql
    except ImportError:
        raise ConfigError("reading MariaDB needs PyMySQL; install apel[import]") from None
    try:
        with pymysql.connect(
            host=login.host,
            port=login.port,
            unix_socket=login.socket or None,
            database=login.name,
            user=login.user,
            password=login.password.encode(),
            charset="utf8mb4",
            connect_timeout=CONNECT_WAIT_S,
            read_timeout=LOCK_WAIT_S,
            write_timeout=CONNECT_WAIT_S,
            cursorclass=pymysql.cursors.SSDictCursor,
        ) as link:
            # The server waits for us while a batch is stored.
            link.query(f"SET SESSION net_write_timeout = {LOCK_WAIT_S}")
            link.query("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            link.query("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")
            yield Snapshot(link, login.name)
    except pymysql.MySQLError as error:
        place = login.socket or f"{login.host}:{login.port}"
        raise Unavailable(
            f"cannot read APEL's database {login.name} at {place}: {error.args[-1]}; "
            "check [db] in APEL's file"
        ) from None


class Snapshot:
    """One result must be read to its end before the next is asked for."""

    def __init__(self, link: Any, name: str) -> None:
        self._link, self.name = link, name
        self.tables = {name.lower() for row in self.rows("SHOW TABLES") for name in row.values()}
        if self.tables.isdisjoint(("vjobrecords", "vcloudrecords", "vstarrecords")):
            raise ConfigError(
                f"{name} is no APEL database: it has no VJobRecords, VCloudRecords or VStarRecords"
            )
        self.is_client = "blahdrecords" in self.tables

    def rows(self, query: str, *values: object) -> Iterator[dict[str, Any]]:
        with closing(self._link.cursor()) as cursor:
            cursor.execute(query, values or None)
            yield from cursor

    def _records(self, record: Any, query: str, *values: object) -> Iterator[Any]:
        for row in self.rows(query, *values):
            given = {FIELDS[key]: value for key, value in row.items() if key in FIELDS}
            yield record._make([_converted(name, given) for name in record._fields])

    def jobs(self) -> Iterator[Job]:
        """In order of ending. One with no valid end has None there."""
        return self._records(Job, "SELECT * FROM VJobRecords ORDER BY EndTime")

    def unjoined(self) -> Iterator[Job]:
        """Events that have become no job, as the local jobs that they are so far."""
        return self._records(Job, f"{_UNJOINED} ORDER BY e.EndTime")

    def extents(self) -> list[Extent]:
        """An end in the future is a wrong clock's, and says nothing of what has been read."""
        query = """
            SELECT Site, MachineName, MAX(InfrastructureDescription) Kind, MAX(EndTime) Last
            FROM {} WHERE EndTime BETWEEN '1970-01-01' AND UTC_TIMESTAMP()
            GROUP BY Site, MachineName, YEAR(EndTime), MONTH(EndTime)
        """
        return [
            Extent(
                site=row["Site"],
                machine=row["MachineName"],
                description=row["Kind"] or "",
                last_end=_seconds(row["Last"]) or 0,
            )
            for table in ("VJobRecords", f"({_UNJOINED}) unjoined")
            for row in self.rows(query.format(table))
        ]

    def pending(self, since: int) -> Iterator[Submission]:
        """BLAH lines whose jobs are unjoined, or are recent and have not ended."""
        for row in self.rows(_PENDING, _EPOCH + since * _SECOND):
            yield Submission(
                job=row["LrmsId"],
                time=_seconds(row["TimeStamp"]) or 0,
                dn=_text(row["DN"]),
                fqan=_text(row["FQAN"]),
                ce_id=_text(row["CE"]),
            )

    def specs(self) -> list[Spec]:
        return [
            Spec(
                ce=row["CE"],
                since=_seconds(row["StartTime"]) or 0,
                type=row["ServiceLevelType"],
                value=float(row["ServiceLevel"] or 0),
            )
            for row in self.rows("SELECT * FROM VSpecRecords ORDER BY StartTime")
        ]

    def unsent(self) -> set[JobKey] | None:
        """The jobs that have changed since APEL's last `latest` unload. None if it made none."""
        (last,) = self.rows("SELECT MAX(UpdateTime) Time FROM LastUpdated WHERE Type = 'sent'")
        if last["Time"] is None:
            return None
        query = "SELECT LocalJobId, EndTime FROM JobRecords WHERE UpdateTime > %s"
        rows = self.rows(query, last["Time"])
        return {(row["LocalJobId"], _seconds(row["EndTime"]) or 0) for row in rows}

    def super_summaries(self) -> Iterator[Summary]:
        """Those that APEL has made itself."""
        return self._records(Summary, "SELECT * FROM VSuperSummaries")

    def received_summaries(self) -> Iterator[Summary]:
        return self._records(Summary, "SELECT * FROM VSummaries")

    def normalised_summaries(self) -> Iterator[Summary]:
        return self._records(Summary, "SELECT * FROM VNormalisedSummaries")

    def syncs(self) -> Iterator[Sync]:
        """A server stores any month that it is told."""
        valid = "Month BETWEEN 1 AND 12 AND Year BETWEEN 1970 AND 9000"
        return self._records(Sync, f"SELECT * FROM VSyncRecords WHERE {valid}")


def _converted(name: str, given: dict[str, Any]) -> Any:
    value = given.get(name)
    if name in _TIMES:
        return _seconds(value)
    if name in _COUNTS:
        return max(int(value or 0), 0)
    if name in _OPTIONAL:
        return None if value is None else int(value)
    if name == "month":
        return given["year"] * 100 + value
    if name == "score":
        return None if value is None else Decimal(repr(float(value)))
    if name == "job":
        return value
    text = _text(value)
    return BY_LOWER_NAME.get(text.lower(), text) if name == "benchmark" else text


def _text(value: str | None) -> str:
    return "" if value is None or value.lower() in NULLS else value


def _seconds(value: object) -> int | None:
    """APEL stores UTC. The driver gives text for a date of zeros."""
    return (value - _EPOCH) // _SECOND if isinstance(value, datetime) else None
