"""What cloud and storage sites have sent to a centre."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, Table, Text

from apel.db.schema.base import metadata, serial


def _texts(*names: str) -> list[Column[Any]]:
    return [Column(name, Text, nullable=False) for name in names]


def _numbers(*names: str) -> list[Column[Any]]:
    return [Column(name, BigInteger) for name in names]


def _arrival() -> list[Column[Any]]:
    """Within one site the messages' ids follow their commits, so they tell what is new."""
    return [Column(name, BigInteger, nullable=False) for name in ("revision", "message_id")]


# Each distinct owner, size and image of a VM.
vm_shapes = Table(
    "vm_shapes",
    metadata,
    serial(),
    Column("digest", Text),  # none once its names are removed
    Column("cluster_id", Integer, nullable=False),
    *_texts("service", "user", "group", "dn", "fqan", "vo", "vo_group", "vo_role"),
    *_texts("image", "cloud_type", "network_type", "benchmark"),
    Column("score", Double),
    Column("cores", Double),
    *_numbers("memory_mb", "disk_gb", "public_ips"),
    Index("vm_shapes_digest", "digest", unique=True),
)

vms = Table(
    "vms",
    metadata,
    serial(),
    Column("cluster_id", Integer, nullable=False),
    Column("uuid", Text, nullable=False),  # in lower case
    Column("measured", BigInteger),  # its last report
    Column("meter", Text),  # after all its reports; none while some have no time
    Column("pruned_meter", Text),  # after those that have been pruned
    Index("vms_uuid", "uuid", "cluster_id", unique=True),
)

vm_reports = Table(
    "vm_reports",
    metadata,
    Column("vm_id", BigInteger, primary_key=True),
    Column("measured", BigInteger, primary_key=True),  # negative if the report has no time
    Column("month", Integer, nullable=False),  # and then this is 0
    Column("cluster_id", Integer, nullable=False),
    Column("shape_id", BigInteger, nullable=False),
    *_texts("uuid", "name", "storage_record", "status"),
    *_numbers("created", "started", "ended", "suspended_s"),
    *_numbers("wall_s", "cpu_s", "inbound_gb", "outbound_gb"),
    *_arrival(),
    Index("vm_reports_message_id", "cluster_id", "message_id"),
)

vm_months = Table(
    "vm_months",
    metadata,
    Column("vm_id", BigInteger, primary_key=True),
    Column("month", Integer, primary_key=True),
    Column("shape_id", BigInteger, primary_key=True),
    Column("status", Text, nullable=False),  # of the last report that gave to it
    Column("started", BigInteger),
    *_numbers("wall_s", "cpu_s", "inbound_gb", "outbound_gb"),
    Column("doubts", Integer, nullable=False),
    Index("vm_months_month", "month"),
    sqlite_with_rowid=False,
)

cloud_summaries = Table(
    "cloud_summaries",
    metadata,
    serial(),
    Column("digest", Text),
    Column("cluster_id", Integer, nullable=False),
    Column("month", Integer, nullable=False),
    *_texts("service", "dn", "vo", "vo_group", "vo_role", "status", "image", "cloud_type"),
    Column("benchmark", Text, nullable=False),
    Column("score", Double),
    Column("cores", Double),
    *_numbers("first_start", "last_start", "wall_s", "cpu_s", "inbound_gb", "outbound_gb"),
    *_numbers("memory_mb", "disk_gb"),
    Column("vms", BigInteger, nullable=False),
    Column("erased", Boolean, nullable=False),  # its name has been removed
    Column("void", Boolean, nullable=False),  # cancelled, or left behind by APEL's summariser
    *_arrival(),
    Index("cloud_summaries_digest", "digest", unique=True),
    Index("cloud_summaries_cluster_id_month", "cluster_id", "month"),
)

# What there is for each month of each compute service, and so which of the two counts.
cloud_months = Table(
    "cloud_months",
    metadata,
    Column("cluster_id", Integer, primary_key=True),
    Column("month", Integer, primary_key=True),
    Column("service", Text, primary_key=True),
    Column("measured", Boolean, nullable=False),  # some VM was, in that month
    Column("summarised", Boolean, nullable=False),
    Column("message_id", BigInteger, nullable=False),  # the last that changed it
)

# The cloud summaries that the next centre was last told.
cloud_published = Table(
    "cloud_published",
    metadata,
    Column("cluster_id", Integer, primary_key=True),
    Column("month", Integer, primary_key=True),
    Column("made", Boolean, primary_key=True),  # whether the VMs' usage was sent as summaries
    Column("digest", Text, primary_key=True),
    *_texts("dn", "record"),
)

accelerators = Table(
    "accelerators",
    metadata,
    serial(),
    Column("digest", Text, nullable=False),
    Column("cluster_id", Integer, nullable=False),
    Column("month", Integer, nullable=False),
    *_texts("used_by", "holder", "type", "model", "service", "cloud_type"),
    *_texts("dn", "fqan", "vo", "vo_group", "vo_role", "benchmark"),
    Column("score", Double),
    Column("devices", Double, nullable=False),
    *_numbers("cores", "available_s", "active_s"),
    *_arrival(),
    Index("accelerators_digest", "digest", unique=True),
    Index("accelerators_message_id", "cluster_id", "message_id"),
)

# Each distinct place and owner of stored data.
storage_series = Table(
    "storage_series",
    metadata,
    serial(),
    Column("digest", Text),
    Column("cluster_id", Integer, nullable=False),
    *_texts("system", "share", "media", "storage_class", "path", "volume"),
    *_texts("user", "group", "dn", "vo", "vo_group", "vo_role", "attributes"),
    Column("personal", Boolean, nullable=False),  # it is one person's, named or not
    Column("part_of", BigInteger),  # the series whose old records it holds, without their names
    Index("storage_series_digest", "digest", unique=True),
)

storage_records = Table(
    "storage_records",
    metadata,
    Column("series_id", BigInteger, primary_key=True),
    Column("ended", BigInteger, primary_key=True),
    Column("cluster_id", Integer, nullable=False),
    Column("record_id", Text, nullable=False),
    *_numbers("created", "started", "files", "used_bytes", "logical_bytes", "allocated_bytes"),
    Column("reserved", Boolean, nullable=False),
    *_arrival(),
    Index("storage_records_message_id", "cluster_id", "message_id"),
)
