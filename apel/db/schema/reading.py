"""What was read: the events, and the audit trail of how they came."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    SmallInteger,
    Table,
    Text,
    false,
)

from apel.db.schema.base import metadata, serial

clusters = Table(
    "clusters",
    metadata,
    serial(),
    Column("name", Text, nullable=False),
    Column("remote", Boolean, nullable=False),  # a centre has one remote cluster for each site
    Column("site", Text, nullable=False),
    Column("type", Text, nullable=False),
    Column("cutover", BigInteger, nullable=False),  # imports count before it, and logs after
    Column("sealed_before", Integer, nullable=False),  # no event is stored before this month
    Column("formats", Text, nullable=False),
    Column("heard_at", BigInteger),
    Index("clusters_name_remote", "name", "remote", unique=True),
)

events = Table(
    "events",
    metadata,
    Column("cluster_id", Integer, primary_key=True),
    Column("ended", BigInteger, primary_key=True),
    Column("job", Text, primary_key=True),
    Column("part", Text, primary_key=True),
    Column("elapsed", Integer, primary_key=True),  # seconds from start to end
    Column("identity_id", Integer, nullable=False),
    Column("node_id", Integer, nullable=False),
    Column("cores", Integer, nullable=False),
    Column("nodes", Integer, nullable=False),
    Column("gpus", Integer),
    Column("log_id", Integer, nullable=False),  # a remote cluster's log is a message
    Column("line", BigInteger, nullable=False),
    Column("wall_ms", BigInteger, nullable=False),
    Column("cpu_ms", BigInteger),
    Column("rss_kib", BigInteger),
    Column("vmem_kib", BigInteger),
    Column("submitted", BigInteger),
    Column("eligible", BigInteger),
    Column("requested_kib", BigInteger),
    Column("energy_j", BigInteger),
    Column("requested_wall_s", Integer),
    Column("exit_code", Integer),
    Column("signal", Integer),
    Column("outcome", SmallInteger),  # 1 + its place in JOB_OUTCOMES
    Column("partial", Boolean, nullable=False, server_default=false()),
    Column("merged", Boolean, nullable=False, server_default=false()),  # of several readings
    Column("name", Text),
    sqlite_with_rowid=False,
    postgresql_partition_by="RANGE (ended)",
)

# Each distinct Identity, with what the policy makes of it.
identities = Table(
    "identities",
    metadata,
    serial(),
    Column("digest", Text, nullable=False),
    Column("cluster_id", Integer, nullable=False),
    Column("user", Text, nullable=False),
    Column("group", Text, nullable=False),
    Column("queue", Text, nullable=False),
    Column("account", Text, nullable=False),
    Column("project", Text, nullable=False),
    Column("dn", Text, nullable=False),
    Column("fqan", Text, nullable=False),
    Column("issuer", Text, nullable=False),
    Column("subject", Text, nullable=False),
    Column("token_groups", Text, nullable=False),
    Column("orig_issuer", Text, nullable=False),
    Column("orig_subject", Text, nullable=False),
    Column("orig_token_groups", Text, nullable=False),
    Column("glidein_site", Text, nullable=False),
    Column("glidein_entry", Text, nullable=False),
    Column("glidein_factory", Text, nullable=False),
    Column("attributes", Text, nullable=False),
    Column("submit_host", Text, nullable=False),
    Column("parallel", Boolean, nullable=False),
    Column("ce_dn", Text, nullable=False),
    Column("ce_fqan", Text, nullable=False),
    Column("ce_id", Text, nullable=False),
    Column("owner_id", Integer),
    Column("scope", Text),
    Column("qos", Text, nullable=False, server_default=""),
    Column("gpu_model", Text, nullable=False, server_default=""),
    Index("identities_cluster_id", "cluster_id"),
    Index("identities_digest", "digest", unique=True),
    Index("identities_owner_id", "owner_id"),
)

# Each distinct Node, with its bucket under the policy.
nodes = Table(
    "nodes",
    metadata,
    serial(),
    Column("digest", Text, nullable=False),
    Column("cluster_id", Integer, nullable=False),
    Column("host", Text, nullable=False),
    Column("cpu_factor", Double, nullable=False),
    Column("wall_factor", Double, nullable=False),
    Column("scores", Text, nullable=False),
    Column("bucket_id", Integer),
    Index("nodes_bucket_id", "bucket_id"),
    Index("nodes_cluster_id", "cluster_id"),
    Index("nodes_digest", "digest", unique=True),
)

# BLAH lines.
submissions = Table(
    "submissions",
    metadata,
    Column("job", Text, primary_key=True),  # in the spelling by which it joins
    Column("time", BigInteger, primary_key=True),
    Column("cluster_id", Integer, primary_key=True),
    Column("identity_id", Integer, nullable=False),
    Column("log_id", Integer, nullable=False),
    Column("line", BigInteger, nullable=False),
    Column("read_day", Integer, nullable=False),
    Column("logged_job", Text),  # where that is spelt otherwise
    sqlite_with_rowid=False,
)

sources = Table(
    "sources",
    metadata,
    serial(),
    Column("host", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("follows_site", Boolean, nullable=False),
    Column("quiet_after_s", BigInteger, nullable=False),
    Column("first_run", BigInteger, nullable=False),
    Column("last_run", BigInteger, nullable=False),
    Column("last_job_at", BigInteger),
    Column("problem", Text, nullable=False),
    Index("sources_host_name", "host", "name", unique=True),
)

# How many records had each outcome.
tallies = Table(
    "tallies",
    metadata,
    Column("source_id", Integer, primary_key=True),
    Column("cluster_id", Integer, primary_key=True),
    Column("month", Integer, primary_key=True),
    Column("outcome", Text, primary_key=True),
    Column("reason", Text, primary_key=True),
    Column("count", BigInteger, nullable=False),
)

logs = Table(
    "logs",
    metadata,
    serial(),
    Column("fingerprint", Text, nullable=False),
    Column("cluster_id", Integer, nullable=False),
    Column("source_id", Integer, nullable=False),
    Column("path", Text, nullable=False),
    Column("format", Text, nullable=False),
    Column("read_at", BigInteger, nullable=False),
    Column("position", BigInteger, nullable=False),  # with line and state: the checkpoint
    Column("line", BigInteger, nullable=False),
    Column("state", Text, nullable=False),
    Column("seen", BigInteger, nullable=False),  # how far it was ever read
    Column("tail", Text, nullable=False),  # a digest of the bytes before that
    Column("head", LargeBinary),  # kept once there is a reject, to try that again
    Column("sums", Text, nullable=False, server_default=""),  # of the blocks before the position
    Index("logs_fingerprint", "fingerprint"),
    Index("logs_path", "path"),
)

# When the events of some of a log's lines ended.
spans = Table(
    "spans",
    metadata,
    serial(),
    Column("log_id", Integer, nullable=False),
    Column("first_line", BigInteger, nullable=False),
    Column("last_line", BigInteger, nullable=False),
    Column("first_end", BigInteger, nullable=False),
    Column("last_end", BigInteger, nullable=False),
    Index("spans_log_id_last_line", "log_id", "last_line"),
)

files = Table(
    "files",
    metadata,
    Column("source_id", Integer, primary_key=True),
    Column("path", Text, primary_key=True),
    Column("signature", Text, nullable=False),
)

# The latest jobs that were skipped.
skips = Table(
    "skips",
    metadata,
    serial(),
    Column("job", Text, nullable=False),
    Column("ended", BigInteger),
    Column("reason", Text, nullable=False),
    Column("log_id", Integer, nullable=False),
    Column("line", BigInteger, nullable=False),
)

rejects = Table(
    "rejects",
    metadata,
    serial(),
    Column("digest", Text, nullable=False),
    Column("log_id", Integer, nullable=False),
    Column("line", BigInteger, nullable=False),
    Column("record", LargeBinary, nullable=False),
    Column("whole", Boolean, nullable=False),
    Column("reason", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("read_at", BigInteger, nullable=False),
    Index("rejects_digest", "digest", unique=True),
    Index("rejects_log_id_line", "log_id", "line"),
)

conflicts = Table(
    "conflicts",
    metadata,
    serial(),
    Column("digest", Text, nullable=False),
    Column("cluster_id", Integer, nullable=False),
    Column("job", Text, nullable=False),
    Column("ended", BigInteger, nullable=False),
    Column("log_id", Integer, nullable=False),
    Column("line", BigInteger, nullable=False),
    Column("read_at", BigInteger, nullable=False),
    Column("wall_ms", BigInteger, nullable=False),
    Column("cpu_ms", BigInteger),
    Column("stored_wall_ms", BigInteger, nullable=False),
    Column("stored_cpu_ms", BigInteger),
    Index("conflicts_digest", "digest", unique=True),
)
