"""A small stand-in for APEL's databases: the names that the import reads, as plain tables."""

from datetime import UTC, datetime

from tests.legacy.installation import CE
from tests.records import MARCH

_KEY = (
    "Site, GlobalUserName, VO, VOGroup, VORole, SubmitHost, InfrastructureType, ServiceLevelType, "
    "ServiceLevel, NodeCount, Processors"
)
_USAGE = """
    Site TEXT, GlobalUserName TEXT, VO TEXT, VOGroup TEXT, VORole TEXT, SubmitHost TEXT,
    ServiceLevelType TEXT, NodeCount INT, Processors INT, WallDuration BIGINT, CpuDuration BIGINT
"""
_MONTHLY = "Year INT, Month INT, EarliestEndTime DATETIME, LatestEndTime DATETIME, NumberOfJobs INT"
_RATED = "InfrastructureType TEXT, ServiceLevel DECIMAL(10, 3)"
_BOTH = f"""
    CREATE TABLE JobRecords ({_USAGE}, {_RATED}, UpdateTime TIMESTAMP, MachineName TEXT,
        MachineNameID INT DEFAULT 1, Queue TEXT, LocalJobId TEXT, LocalUserId TEXT, FQAN TEXT,
        StartTime DATETIME, EndTime DATETIME, InfrastructureDescription TEXT, MemoryReal BIGINT);
    CREATE VIEW VJobRecords AS SELECT * FROM JobRecords;
    CREATE TABLE VSuperSummaries ({_USAGE}, {_RATED}, {_MONTHLY});
    CREATE TABLE LastUpdated (UpdateTime TIMESTAMP, Type TEXT);
"""
CLIENT = f"""{_BOTH}
    CREATE VIEW Sites AS SELECT 1 id, 'SITE-A' name;
    CREATE VIEW MachineNames AS SELECT 1 id, 'batch.example.org' name;
    CREATE VIEW Queues AS SELECT 1 id, 'None' name;
    CREATE VIEW DNs AS SELECT 1 id, '/CN=Ann' name;
    CREATE VIEW SubmitHosts AS SELECT 1 id, '{CE}' name;
    CREATE TABLE EventRecords (SiteID INT DEFAULT 1, MachineNameID INT DEFAULT 1,
        QueueID INT DEFAULT 1, JobName TEXT, LocalUserID TEXT, LocalUserGroup TEXT,
        WallDuration INT, CpuDuration INT, Processors INT, NodeCount INT, StartTime DATETIME,
        EndTime DATETIME, MemoryReal INT, MemoryVirtual INT, Infrastructure TEXT, Status INT);
    CREATE TABLE BlahdRecords (SiteID INT DEFAULT 1, GlobalUserNameID INT DEFAULT 1,
        CEID INT DEFAULT 1, LrmsId TEXT, FQAN TEXT, TimeStamp DATETIME, ValidFrom DATETIME,
        ValidUntil DATETIME);
    CREATE TABLE VSpecRecords (CE TEXT, StartTime DATETIME, ServiceLevelType TEXT,
        ServiceLevel DECIMAL(10, 3))
"""
SERVER = f"""{_BOTH}
    CREATE TABLE VSummaries LIKE VSuperSummaries;
    CREATE TABLE VNormalisedSummaries ({_USAGE}, {_MONTHLY}, Infrastructure TEXT,
        NormalisedWallDuration BIGINT, NormalisedCpuDuration BIGINT);
    CREATE TABLE VSyncRecords (Site TEXT, SubmitHost TEXT, NumberOfJobs INT, Month INT, Year INT)
"""
GRID = {
    "SubmitHost": CE,
    "GlobalUserName": "/CN=Ann",
    "VO": "borealis",
    "VOGroup": "/borealis",
    "VORole": "Role=pilot",
    "InfrastructureType": "grid",
}
FQAN = "/borealis/Role=pilot"


def when(time):
    return datetime.fromtimestamp(time, UTC).replace(tzinfo=None)


def usage(**values):
    nobody = dict.fromkeys(("GlobalUserName", "VOGroup", "VORole", "SubmitHost"), "None")
    figures = {"NodeCount": 1, "Processors": 1, "WallDuration": 100, "CpuDuration": 90}
    return (
        {"Site": "SITE-A", "VO": "aurora", "ServiceLevelType": "HEPSPEC"}
        | nobody
        | figures
        | values
    )


class History:
    """Its jobs are those of `tests.records`, as APEL would have stored them."""

    def __init__(self, server, old, schema=CLIENT):
        self.server, self.name = server, server.new_database(schema)
        login = {"hostname": "127.0.0.1", "port": server.port, "name": self.name}
        old.set("client" if schema is CLIENT else "db", db=login)

    def sql(self, statements, values=None):
        return self.server.sql(self.name, statements, values)

    def add(self, table, **values):
        marks = ", ".join(["%s"] * len(values))
        self.sql(f"INSERT INTO {table} ({', '.join(values)}) VALUES ({marks})", [*values.values()])

    def job(self, job, end=MARCH, grid=False, **values):
        row = {"LocalJobId": job, "StartTime": when(end - 100), "EndTime": when(end)}
        row |= {"MachineName": "batch.example.org", "LocalUserId": "ann", "Queue": "None"}
        row |= {"InfrastructureDescription": "APEL-CREAM-PBS", "UpdateTime": when(MARCH)}
        row |= {"InfrastructureType": "local", "ServiceLevel": 10}
        self.add("JobRecords", **usage(**row | (GRID | {"FQAN": FQAN} if grid else {}) | values))

    def event(self, job, end):
        self.add(
            "EventRecords", JobName=job, LocalUserID="ann", LocalUserGroup="aurora", Status=0,
            WallDuration=100, CpuDuration=90, Processors=1, NodeCount=1, StartTime=when(end - 100),
            EndTime=when(end), Infrastructure="APEL-CREAM-PBS",
        )  # fmt: skip

    def line(self, job, time):
        self.add(
            "BlahdRecords", LrmsId=job, FQAN=FQAN, TimeStamp=when(time),
            ValidFrom=when(time - 86_400), ValidUntil=when(time + 28 * 86_400),
        )  # fmt: skip

    def spec(self, ce, value, since=0, type="HEPSPEC"):
        values = {"StartTime": when(since), "ServiceLevelType": type, "ServiceLevel": value}
        self.add("VSpecRecords", CE=ce, **values)

    def publish(self):
        """Summarise the jobs, and mark them as sent."""
        self.sql(f"""
            INSERT INTO VSuperSummaries ({_KEY}, Year, Month, EarliestEndTime, LatestEndTime,
                WallDuration, CpuDuration, NumberOfJobs)
            SELECT {_KEY}, YEAR(EndTime) y, MONTH(EndTime) m, MIN(EndTime), MAX(EndTime),
                SUM(WallDuration), SUM(CpuDuration), COUNT(*)
            FROM JobRecords GROUP BY {_KEY}, y, m
        """)
        self.add("LastUpdated", UpdateTime=when(MARCH), Type="sent")
