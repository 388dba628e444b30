"""APEL's views of clouds, storage, users, benchmarks and files, with its columns in its order."""

from sqlalchemy import Connection, union_all

from apel.db import cloud_summaries
from apel.policy.model import FOREVER

NAMES = (
    "VCloudRecords", "VAnonCloudRecords", "VCloudSummaries", "VStarRecords", "VUserSummaries",
    "VSpecRecords", "VProcessedFiles",
)  # fmt: skip

_NOT_ANONYMOUS = (
    "RecordCreateTime", "VOGroup", "VORole", "MeasurementTime", "MeasurementMonth",
    "MeasurementYear",
)  # fmt: skip
# Each VM's last report of each month, which is all that APEL keeps.
_LAST_REPORTS = """
    vm_reports r
    JOIN vm_shapes s ON s.id = r.shape_id
    JOIN clusters c ON c.id = r.cluster_id
    JOIN messages m ON m.id = r.message_id
    {} WHERE NOT EXISTS (
        SELECT 1 FROM vm_reports later
        WHERE later.vm_id = r.vm_id AND later.measured > r.measured AND later.month = r.month)
"""
_PEOPLE = "JOIN (SELECT dn, min(id) AS id FROM vm_shapes GROUP BY dn) people ON people.dn = s.dn"

Columns = dict[str, str]


def bodies(conn: Connection) -> dict[str, str]:
    """The query of each of NAMES."""
    sql = _Definitions(conn)
    reports = sql.reports()
    anonymous = dict(
        ("GlobalUserNameID", "people.id") if name == "GlobalUserName" else (name, source)
        for name, source in reports.items()
        if name not in _NOT_ANONYMOUS
    )
    queries = (
        _select(reports, _LAST_REPORTS.format("")),
        _select(anonymous, _LAST_REPORTS.format(_PEOPLE)),
        sql.cloud_summaries(),
        sql.storage(),
        sql.users(),
        sql.specs(),
        _files(),
    )
    return dict(zip(NAMES, queries, strict=True))


def _select(columns: Columns, rows: str) -> str:
    return f"SELECT {', '.join(f'{sql} AS {name}' for name, sql in columns.items())} FROM {rows}"


def _texts(**sources: str) -> Columns:
    """APEL keeps missing text as the word None."""
    return {name: f"COALESCE(NULLIF({source}, ''), 'None')" for name, source in sources.items()}


def _files() -> str:
    def counts(table: str) -> str:
        rows = f"SELECT log_id, cluster_id, count(*) AS n FROM {table} GROUP BY log_id, cluster_id"
        return f"LEFT JOIN ({rows}) {table[0]} ON {table[0]}.log_id = l.id"

    columns = {"HostName": "o.host", "FileName": "l.path", "Hash": "l.fingerprint"}
    columns |= {"StopLine": "l.line", "Parsed": "COALESCE(e.n, s.n, 0)"}
    events = f"{counts('events')} AND e.cluster_id = l.cluster_id"  # a centre's have message ids
    lines = f"{counts('submissions')} AND s.cluster_id = l.cluster_id"
    return _select(
        columns,
        f"logs l JOIN sources o ON o.id = l.source_id {events} {lines} WHERE l.format <> ''",
    )


class _Definitions:
    def __init__(self, conn: Connection) -> None:
        self._dialect, self._postgresql = conn.dialect, conn.dialect.name == "postgresql"

    def times(self, **seconds: str) -> Columns:
        form = "to_timestamp({}) AT TIME ZONE 'UTC'"
        form = form if self._postgresql else "datetime({}, 'unixepoch')"
        return {name: form.format(source) for name, source in seconds.items()}

    def reports(self) -> Columns:
        measured = "CASE WHEN r.measured > 0 THEN r.measured END"
        return {
            **self.times(
                UpdateTime="m.received_at", RecordCreateTime=f"COALESCE(r.created, {measured})"
            ),
            **_texts(
                VMUUID="r.uuid", SiteName="c.site", CloudComputeService="s.service",
                MachineName="r.name", LocalUserId='s."user"', LocalGroupId='s."group"',
                GlobalUserName="s.dn", FQAN="s.fqan", VO="s.vo", VOGroup="s.vo_group",
                VORole="s.vo_role", Status="r.status",
            ),
            **self.times(StartTime="r.started", EndTime="r.ended", MeasurementTime=measured),
            "MeasurementMonth": "r.month - r.month / 100 * 100", "MeasurementYear": "r.month / 100",
            "SuspendDuration": "r.suspended_s", "WallDuration": "r.wall_s",
            "CpuDuration": "r.cpu_s", "CpuCount": "COALESCE(s.cores, 0)",
            **_texts(NetworkType="s.network_type"),
            "NetworkInbound": "r.inbound_gb", "NetworkOutbound": "r.outbound_gb",
            "PublicIPCount": "s.public_ips", "Memory": "s.memory_mb", "Disk": "s.disk_gb",
            **_texts(BenchmarkType="s.benchmark"),
            "Benchmark": "COALESCE(s.score, 0)",
            **_texts(
                StorageRecordId="r.storage_record", ImageId="s.image", CloudType="s.cloud_type"
            ),
        }  # fmt: skip

    def cloud_summaries(self) -> str:
        def wholes(**sources: str) -> Columns:
            return {name: f"CAST({source} AS BIGINT)" for name, source in sources.items()}

        both = union_all(cloud_summaries.made(), cloud_summaries.given())
        rows = both.compile(dialect=self._dialect, compile_kwargs={"literal_binds": True})
        columns = {
            **self.times(UpdateTime="m.received_at"),
            **_texts(SiteName="site", CloudComputeService="service"),
            "Month": "month - month / 100 * 100", "Year": "month / 100",
            **_texts(
                GlobalUserName="dn", VO="vo", VOGroup="vo_group", VORole="vo_role",
                Status="status", CloudType="cloud_type", ImageId="image",
            ),
            **self.times(EarliestStartTime="first_start", LatestStartTime="last_start"),
            **wholes(WallDuration="wall_s", CpuDuration="cpu_s"),
            "CpuCount": "COALESCE(cores, 0)",
            **wholes(NetworkInbound="inbound_gb", NetworkOutbound="outbound_gb"),
            **wholes(Memory="memory_mb", Disk="disk_gb"),
            **_texts(BenchmarkType="benchmark"),
            "Benchmark": "COALESCE(score, 0)", "NumberOfVMs": "vms",
        }  # fmt: skip
        return _select(columns, f"({rows}) s JOIN messages m ON m.id = s.message_id")

    def storage(self) -> str:
        columns = {
            **self.times(CreateTime="r.created"),
            **_texts(
                RecordId="r.record_id", StorageSystem="s.system", Site="c.site",
                StorageShare="s.share", StorageMedia="s.media", StorageClass="s.storage_class",
            ),
            "FileCount": "r.files",
            **_texts(
                DirectoryPath="s.path", LocalUser='s."user"', LocalGroup='s."group"',
                UserIdentity="s.dn", **{'"Group"': "s.vo"}, Role="s.vo_role", SubGroup="s.vo_group",
            ),
            **self.times(StartTime="r.started", EndTime="r.ended"),
            "ResourceCapacityUsed": "r.used_bytes", "LogicalCapacityUsed": "r.logical_bytes",
            "ResourceCapacityAllocated": "r.allocated_bytes",
        }  # fmt: skip
        joins = "JOIN storage_series s ON s.id = r.series_id JOIN clusters c ON c.id = r.cluster_id"
        return _select(columns, f"storage_records r {joins}")

    def users(self) -> str:
        def hours(seconds: str) -> str:
            return f"round(sum({seconds}) / 3600.0, 2)"

        columns = {
            "Year": "month / 100", "Month": "month - month / 100 * 100",
            **_texts(
                Site="site", VO="vo", GlobalUserName="dn", VOGroup="vo_group", VORole="vo_role"
            ),
            "TotalWallDuration": "sum(wall_s)", "TotalCpuDuration": "sum(cpu_s)",
            "NormalisedWallDuration": hours("normalised_wall_s"),
            "NormalisedCpuDuration": hours("normalised_cpu_s"),
            "TotalNumberOfJobs": "sum(jobs)",
            **self.times(EarliestEndTime="min(first_end)", LatestEndTime="max(last_end)"),
        }  # fmt: skip
        key = ", ".join(
            f"s.{name}" for name in ("month", "site", "vo", "dn", "vo_group", "vo_role")
        )
        return _select(columns, f"summary_rows s WHERE normalised GROUP BY {key}")

    def specs(self) -> str:
        """The benchmarks of the policy in force. A later one for the same place ends each."""
        policy = "(SELECT policy FROM policies ORDER BY id DESC LIMIT 1)"
        if self._postgresql:
            entries = f"json_array_elements({policy}::json -> 'benchmarks') e"
            field = "(e.value ->> '{}')".format
        else:
            entries = f"json_each({policy}, '$.benchmarks') e"
            field = "json_extract(e.value, '$.{}')".format
        place = ", ".join(map(field, ("submit_host", "cluster", "hosts")))
        since, until = (f"CAST({field(name)} AS BIGINT)" for name in ("since", "until"))
        given = {name: field(name) for name in ("name", "submit_host", "cluster", "type")}
        given |= {"score": f"CAST({field('value')} AS DOUBLE PRECISION)"}
        given |= {"since": since, "until": until}
        given["later"] = f"lead({since}) OVER (PARTITION BY {place} ORDER BY {since})"
        stop = f"CASE WHEN later < until THEN later WHEN until < {FOREVER} THEN until END * 86400"
        site = "SELECT min(site) FROM clusters c WHERE NOT remote AND site <> ''"
        columns = {
            **_texts(Site=f"({site} AND b.cluster IN ('', c.name))"),
            "CE": "COALESCE(NULLIF(submit_host, ''), NULLIF(cluster, ''), name)",
            **self.times(StartTime="since * 86400", StopTime=stop),
            "ServiceLevelType": "type",
            "ServiceLevel": "score",
        }
        return _select(columns, f"({_select(given, entries)}) b")
