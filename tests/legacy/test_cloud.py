"""Switching a cloud or storage centre."""

from apel.reports import cloud, storage
from tests.cloud_examples import REPORTS, STAR, TB, H, message, usage, vm
from tests.legacy.installation import Installation
from tests.paths import RECORDED

# A stand-in for APEL's views, with the rows that its loader makes of a VM's three reports.
DATABASE = """
    SET sql_mode = '';
    CREATE TABLE VCloudRecords (VMUUID TEXT, SiteName TEXT, FQAN TEXT, Status TEXT,
        StartTime DATETIME, EndTime DATETIME, RecordCreateTime DATETIME, MeasurementTime DATETIME,
        WallDuration BIGINT, CpuCount DECIMAL(10, 3));
    INSERT INTO VCloudRecords VALUES
        ('a', 'CLOUD', 'aurora', 'started', '2026-07-30', '1970-01-01', '2026-07-31 12:00',
            '2026-07-31 12:00', 129600, 4),
        ('a', 'CLOUD', 'aurora', 'completed', '2026-07-30', NULL, '0000-00-00', '0000-00-00',
            280800, 4);
    CREATE TABLE VCloudSummaries (SiteName TEXT, Year INT, Month INT, VO TEXT, Status TEXT,
        WallDuration BIGINT, CpuCount DECIMAL(10, 3), Benchmark DECIMAL(10, 3), NumberOfVMs INT);
    INSERT INTO VCloudSummaries VALUES ('CLOUD', 0, 0, 'aurora', 'completed', 280800, 4, 0, 1),
        ('CLOUD', 2026, 1, 'aurora', 'started', 3600, 4, 0, 1),
        ('CLOUD', 2026, 7, 'aurora', 'paused', 129600, 4, 0, 1);
    CREATE TABLE VStarRecords (RecordId TEXT, CreateTime DATETIME, StorageSystem TEXT, Site TEXT,
        `Group` TEXT, StartTime DATETIME, EndTime DATETIME, ResourceCapacityUsed BIGINT);
    INSERT INTO VStarRecords VALUES
        ('r', '2026-07-02', 'se', 'STORE', 'aurora', '2026-07-01', '2026-07-02', 7000000000000);
    CREATE TABLE GroupAttributes (StarRecordID TEXT, AttributeType TEXT, AttributeValue TEXT);
    INSERT INTO GroupAttributes VALUES ('r', 'authority', 'voms')
"""


def unload(old, table, **more):
    options = {"dir_location": old.outgoing.parent, "table_name": table, "local_jobs": True}
    old.set("unloader", unloader=options | more)
    old.run("apeldbunloader", "unloader", "-d", old.path("db"))
    return b"".join(old.take_messages())


def test_the_history_is_copied_once_and_booked_to_its_true_months(mariadb, site):
    old = Installation(site)
    login = {"hostname": "127.0.0.1", "port": mariadb.port, "type": "cloud"}
    old.set("db", db=login | {"name": mariadb.new_database(DATABASE)})
    old.set("unloader", unloader={"dir_location": old.folder, "table_name": "VCloudSummaries"})
    for _ in range(2):
        said = old.take_over("--centre", status=3).stderr
        assert "cloud summaries with an impossible time or value, left out: 1" in said
        months = {"2026-01": 1, "2026-07": 48, "2026-08": 30}
        assert usage(site, cloud, "month", "wall_s", H) == months
        assert usage(site, storage, "vo", "used_bytes", TB) == {"aurora": 7}
    assert unload(old, "VCloudSummaries") == b""
    site.receive(message(vm(1, VMUUID="b")))
    sent = unload(old, "VCloudSummaries")
    assert b"Status: paused\nWallDuration: 0\n" in sent
    assert b'attributeType="authority">voms' in unload(old, "VStarRecords")


def test_each_unloader_sends_its_own_table_from_one_database(old):
    old.site.receive(*REPORTS, STAR, (RECORDED / "apel/messages/job-v0.3.txt").read_bytes())
    old.set("db", db={"type": "cloud"})
    old.set("summariser", summariser={"delete_stale_summaries": True})
    old.run("apelsummariser", "summariser", "-d", old.path("db"))
    marks = {
        "VSuperSummaries": b"APEL-summary-job-message",
        "VCloudRecords": b"APEL-cloud-message",
        "VCloudSummaries": b"APEL-cloud-summary-message",
        "VStarRecords": b"StorageUsageRecord",
    }
    for table, own in marks.items():
        sent = unload(old, table, decimal_cpu_count=False)
        assert [mark for mark in marks.values() if mark in sent] == [own]
    assert [unload(old, table) for table in marks] == [b""] * 4
    assert b"vm-a" in unload(old, "VCloudRecords", interval="all")
    assert (
        unload(old, "VStarRecords", interval="gap", gap_start="2020-01-01", gap_end="2020-01-02")
        == b""
    )
