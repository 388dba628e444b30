"""What cloud and storage records share with jobs: trust, passing on, retention, views, reports."""

import time

import pytest
from sqlalchemy import select, text

from apel.centre import kinds
from apel.centre.load import Loader
from apel.db import apel_views, connect, schema
from apel.model.endpoint import Endpoint
from apel.reports import cloud, storage
from apel.transport.base import Parcel
from apel.transport.verifying import Opened, Verifier
from tests.cloud_examples import (
    ADA,
    DAY,
    GPUS,
    REPORTS,
    STAR,
    SUMMARY,
    H,
    at,
    message,
    star,
    stored,
    usage,
    vm,
)
from tests.records import pbs
from tests.site import BENCHMARK

EVERYTHING = (*REPORTS, GPUS, STAR, SUMMARY.replace(b"EXAMPLE-CLOUD", b"SUMMARISED"))
PERSONAL = star(
    *(
        stored(
            start, end, 3, id=f"{name}-{end}", subject={"UserIdentity": name}, DirectoryPath=name
        )
        for name in (ADA, "/CN=Bo")
        for start, end in (("07-30", "07-31"), ("07-31", "08-02"))
    )
)
COLUMNS = {
    "VCloudRecords": """UpdateTime RecordCreateTime VMUUID SiteName CloudComputeService MachineName
        LocalUserId LocalGroupId GlobalUserName FQAN VO VOGroup VORole Status StartTime EndTime
        MeasurementTime MeasurementMonth MeasurementYear SuspendDuration WallDuration CpuDuration
        CpuCount NetworkType NetworkInbound NetworkOutbound PublicIPCount Memory Disk BenchmarkType
        Benchmark StorageRecordId ImageId CloudType""",
    "VAnonCloudRecords": """UpdateTime VMUUID SiteName CloudComputeService MachineName LocalUserId
        LocalGroupId GlobalUserNameID FQAN VO Status StartTime EndTime SuspendDuration WallDuration
        CpuDuration CpuCount NetworkType NetworkInbound NetworkOutbound PublicIPCount Memory Disk
        BenchmarkType Benchmark StorageRecordId ImageId CloudType""",
    "VCloudSummaries": """UpdateTime SiteName CloudComputeService Month Year GlobalUserName VO
        VOGroup VORole Status CloudType ImageId EarliestStartTime LatestStartTime WallDuration
        CpuDuration CpuCount NetworkInbound NetworkOutbound Memory Disk BenchmarkType Benchmark
        NumberOfVMs""",
    "VStarRecords": """CreateTime RecordId StorageSystem Site StorageShare StorageMedia
        StorageClass FileCount DirectoryPath LocalUser LocalGroup UserIdentity Group Role SubGroup
        StartTime EndTime ResourceCapacityUsed LogicalCapacityUsed ResourceCapacityAllocated""",
    "VUserSummaries": """Year Month Site VO GlobalUserName VOGroup VORole TotalWallDuration
        TotalCpuDuration NormalisedWallDuration NormalisedCpuDuration TotalNumberOfJobs
        EarliestEndTime LatestEndTime""",
    "VSpecRecords": "Site CE StartTime StopTime ServiceLevelType ServiceLevel",
    "VProcessedFiles": "HostName FileName Hash StopLine Parsed",
}


def figures(site):
    return (
        usage(site, cloud, "site month vo", "vms wall_s cpu_s core_s gpu_s"),
        usage(site, storage, "site month vo", " ".join(storage.FIGURES)),
        usage(site, storage, "site", "used_bytes mean_used_bytes"),
    )


def passed_on(site, *arguments, send=""):
    site.configure(f"[send]\nto = spool:spool\nforward_received = true\n{send}")
    site.run("send", *arguments)
    return site.take_messages()


def everything_stored(site):
    with site.connection() as conn:
        return str([conn.execute(select(table)).all() for table in schema.metadata.tables.values()])


@pytest.mark.slow
def test_the_command_reports_each_kind_in_every_format(lite):
    lite.receive(*REPORTS, GPUS, STAR)
    july = "--from", "2026-07", "--to", "2026-07", "--vo", "aurora"
    (row,) = lite.json("report", "--kind", "cloud", *july)
    assert [row[name] for name in ("vms", "wall_s", "core_s", "gpu_s")] == [
        1,
        48 * H,
        192 * H,
        96 * H,
    ]
    (row,) = lite.json("report", "--kind", "storage", *july)
    assert (row["month"], row["used_bytes"]) == ("2026-07", 12 * 10**12)
    for kind in "cloud", "accelerator", "storage":
        for format in "table", "csv", "html":
            assert "aurora" in lite.run("report", "--kind", kind, "--format", format).stdout


@pytest.mark.slow
@pytest.mark.parametrize("body", [REPORTS[0], SUMMARY, GPUS, STAR], ids=range(4))
def test_a_signer_reports_only_for_its_sites_and_a_refused_message_can_be_retried(lite, body):
    class Limited(Verifier):
        def unwrap(self, parcel):
            return Opened(body=parcel.body, signer="/CN=x", revision=None, sites={"another"})

    lite.receive()
    with connect.opened(connect.database_url(lite.db)) as engine:
        verifier = Limited(Endpoint(addresses=(), allow_unsigned=True))
        (loaded,) = Loader(engine, verifier).take([Parcel("m", body)])
    assert "may not report for" in loaded.refusal
    assert figures(lite) == ({}, {}, {})
    lite.configure("[receive]\nfrom = spool:inbox\nallow_unsigned = true")
    lite.run("rejects", "--retry")
    assert any(figures(lite))
    assert lite.json("rejects") == []


def test_a_site_that_stops_sending_one_kind_is_quiet(lite):
    lite.receive(REPORTS[0], STAR, STAR.replace(b"EXAMPLE-SITE", b"EXAMPLE-CLOUD"))
    long_ago = int(time.time()) - 30 * DAY
    lite.sql(f"UPDATE heard SET heard_at = {long_ago} WHERE kind = 'storage'")
    lite.sql(f"UPDATE clusters SET heard_at = {long_ago} WHERE site = 'EXAMPLE-SITE'")
    for said in lite.run("status", status=1).stdout, lite.run("sync").stderr:
        assert "EXAMPLE-CLOUD has gone quiet: it has sent no storage records" in said
        assert "EXAMPLE-SITE has gone quiet" in said
    assert any(row["quiet"] for row in lite.json("sync") if row["site"] == "EXAMPLE-SITE")


@pytest.mark.slow
def test_the_next_centre_ends_up_equal_and_gets_only_news(new_site):
    first, second = new_site(), new_site()
    dpm = stored(
        "07-01", "07-02", 0, subject={"Group": "é&amp;%%"}, Site="DPM",
        ResourceCapacityAllocated=0, LogicalCapacityUsed=5,
    )  # fmt: skip
    for bodies in (REPORTS[2], PERSONAL), EVERYTHING:
        first.receive(*bodies)
        second.receive(*passed_on(first))
        assert figures(second) == figures(first)
    first.receive(*REPORTS, EVERYTHING[-1])
    assert passed_on(first) == []
    assert len(passed_on(first, "--month", "2026-07")) == 4
    first.receive(star(dpm))
    second.receive(*passed_on(first))
    assert usage(second, storage, "site", "used_bytes")["DPM"] == 5


def test_a_late_report_is_followed_by_its_month_s_last(lite):
    lite.receive(message(vm(60)), message(vm(78)))
    passed_on(lite)
    lite.receive(message(vm(50)))
    (body,) = passed_on(lite)
    assert [each.wall_s / H for each in kinds.read(body, at("09-01")).records] == [50, 78]


@pytest.mark.slow
def test_summaries_made_here_cancel_the_keys_that_vanish(new_site):
    first, second = new_site(), new_site()
    for body in REPORTS:
        first.receive(body.replace(b"Disk: 20", b"Disk: 0"))
        second.receive(*passed_on(first, send="kinds = cloud-summaries"))
        assert figures(second) == figures(first)
    rows = second.sql("SELECT status, wall_s, vms FROM cloud_summaries WHERE month = 202608")
    assert sorted(rows) == [("completed", 30 * H, 1), ("started", 0, 0), ("started", 30 * H, 1)]


def test_filters_and_withheld_names_hold_for_every_kind(lite):
    lite.receive(*EVERYTHING, PERSONAL)
    options = "exclude_vos = borealis\nwithhold_dns = true\nfirst_month = 2026-08"
    sent = passed_on(lite, send=options)
    records = [each for body in sent for each in kinds.read(body, at("09-01")).records]
    assert len(sent) == 4
    assert len(records) == 2 + 1 + 1 + 3
    assert {each.dn.partition(" ")[0] for each in records} == {"withheld", ""}


@pytest.mark.slow
def test_pruning_keeps_the_totals_and_seals_the_months(site, monkeypatch):
    site.receive(*EVERYTHING, PERSONAL, message(vm(24), vm(40), vm(78)))
    before = figures(site)
    site.run("prune", "--before", "2026-08", "--yes")
    assert figures(site) == before
    assert site.sql("SELECT min(month) FROM vm_reports") == [(202608,)]
    late = site.receive(message(vm(30), vm(60)), GPUS.replace(b"172800", b"999999"), status=None)
    assert (late["dropped"], figures(site)) == (2, before)

    monkeypatch.setattr(time, "time", lambda: at("09-15"))
    site.run("prune", "--identities-older-than", "1", "--yes")
    assert figures(site) == before
    assert set(usage(site, cloud, "dn", "vms", period="2026-07")) == {None}
    assert set(usage(site, storage, "dn", "files", period="2026-07-30")) == {None}
    assert ADA in usage(site, cloud, "dn", "vms", period="2026-08")
    site.run("prune", "--identities-older-than", "0", "--yes")
    assert figures(site) == before
    assert "Ada" not in everything_stored(site)


def test_a_consumer_that_runs_through_a_prune_forgets_the_shapes_that_went(lite, monkeypatch):
    lite.receive()
    with connect.opened(connect.database_url(lite.db)) as engine:
        loader = Loader(engine, Verifier(Endpoint(addresses=(), allow_unsigned=True)))
        loader.take([Parcel("july", message(vm(24, GlobalUserName=ADA)).encode())])
        monkeypatch.setattr(time, "time", lambda: at("09-15"))
        connect.transact(engine, lambda conn: kinds.prune(conn, 202608, 202608))
        loader.take([Parcel("august", message(vm(78, GlobalUserName=ADA)).encode())])
    assert usage(lite, cloud, "dn", "wall_s", H, period="2026-08") == {ADA: 30}


@pytest.mark.slow
def test_one_person_is_erased_for_good_and_the_totals_stay(site):
    site.receive(*EVERYTHING, PERSONAL)
    passed_on(site, send="kinds = cloud-summaries")
    before = figures(site)
    site.run("erase", "--user", ADA, "--yes")
    for again in (), (*EVERYTHING, PERSONAL):
        site.receive(*again)
        stored_now = everything_stored(site)
        assert not any(name in stored_now for name in ("Ada", "'u1'", "vm-a"))
        assert all(name in stored_now for name in ("/CN=Bo", "'u2'", "vm-b"))
        assert figures(site) == before
        assert passed_on(site, send="kinds = cloud-summaries") == []  # or they would count twice
    site.receive(message(vm(5, GlobalUserName=ADA)), PERSONAL.replace("STORE", "NEW"))
    assert "Ada" not in everything_stored(site)
    assert usage(site, storage, "site", "used_bytes", 10**12)["NEW"] == 6


def test_the_views_have_apel_s_columns(site):
    later = "[benchmark:later]\ntype = HEPSPEC\nvalue = 12.5\nfrom = 2026-06-01"
    site.publish(benchmark=BENCHMARK + later)
    site.write("pbs", pbs(1) + pbs(2))
    site.run("run")
    site.receive(*EVERYTHING)
    with site.connection() as conn:
        for name in apel_views.NAMES:
            found = conn.execute(text(f"SELECT * FROM {name}"))
            assert [each.lower() for each in found.keys()] == COLUMNS[name].lower().split()  # noqa: SIM118
            assert found.all()

    def rows(columns, view):
        return sorted(" ".join(map(str, row)) for row in site.sql(f"SELECT {columns} FROM {view}"))

    assert rows("MeasurementMonth, Status, WallDuration, EndTime, VORole", "VCloudRecords") == [
        "7 started 129600 None None",
        "8 completed 280800 2026-08-02 06:00:00 None",
        "8 started 108000 None Role=NULL",
    ]
    assert len(set(rows("GlobalUserNameID", "VAnonCloudRecords"))) == 2
    assert rows(
        "SiteName, Month, Status, WallDuration / 3600", "VCloudSummaries WHERE VO = 'aurora'"
    ) == [
        "EXAMPLE-CLOUD 7 started 48",
        "EXAMPLE-CLOUD 8 completed 30",
        "SUMMARISED 7 started 36",
        "SUMMARISED 8 completed 42",
    ]
    assert rows('DISTINCT "Group", Role', "VStarRecords") == ["aurora None", "borealis production"]
    users = (
        "SELECT TotalNumberOfJobs, TotalWallDuration, NormalisedWallDuration FROM VUserSummaries"
    )
    assert [tuple(map(float, row)) for row in site.sql(users)] == [(2, 200, pytest.approx(0.56))]
    assert rows("Site, CE, StopTime, ServiceLevelType, ServiceLevel", "VSpecRecords") == [
        "SITE-A default 2026-06-01 00:00:00 HEPscore23 10.0",
        "SITE-A later None HEPSPEC 12.5",
    ]
    assert rows("StopLine, Parsed", "VProcessedFiles") == ["2 2"]


def test_the_outbox_takes_a_period_as_the_other_commands_do(lite):
    lite.receive(message(vm(24)))
    passed_on(lite)
    assert lite.json("outbox", "--month", "2026-Q3") == lite.json("outbox") != []
    assert lite.json("outbox", "--month", "2026-08") == []
