"""The tables. They are private: the views are what others may query.

Times are Unix seconds, days count from 1970, and months are numbers such as 202603. There are no
foreign keys, which would slow bulk loading and block dropping a partition.
"""

from typing import Any, get_type_hints

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

from apel.model.events import Identity, Node
from apel.policy.attribution import Attribution
from apel.policy.normalisation import Normalisation

REVISION = "0001"  # the newest migration

metadata = MetaData()

_TYPES: dict[str, Any] = {
    "int": Integer,
    "big": BigInteger,
    "float": Double,
    "str": Text,
    "bool": Boolean,
    "bytes": LargeBinary,
}


def _table(name: str, key: str, *columns: str, indexes: str = "", **options: Any) -> Table:
    """Columns are `name:type`, with `?` if they may be NULL. The key "id" is a serial number."""
    keys = key.split()
    parts: list[Any] = []
    if key == "id":
        serial = BigInteger().with_variant(Integer, "sqlite")
        parts.append(Column("id", serial, primary_key=True))
    for column in " ".join(columns).split():
        label, kind = column.split(":")
        parts.append(
            Column(
                label,
                _TYPES[kind.rstrip("?")],
                nullable=kind.endswith("?"),
                primary_key=label in keys,
                autoincrement=False,
            )
        )
    for index in filter(None, indexes.split(",")):
        unique, labels = "unique" in index, index.replace("unique", "").split()
        parts.append(Index("_".join((name, *labels)), *labels, unique=unique))
    return Table(name, metadata, *parts, **options)


def _fields(record: type) -> str:
    hints = get_type_hints(record).items()
    return " ".join(f"{name}:{getattr(kind, '__name__', 'float?')}" for name, kind in hints)


# What was read.

clusters = _table(
    "clusters", "id",
    "name:str remote:bool site:str type:str",  # a centre has one remote cluster for each site
    "cutover:big sealed_before:int",  # imports count before the one; no event before the other
    "formats:str heard_at:big?",
    indexes="unique name remote",
)  # fmt: skip
events = _table(
    "events", "cluster_id ended job part elapsed",
    "cluster_id:int ended:big job:str part:str elapsed:int identity_id:int node_id:int",
    "cores:int nodes:int gpus:int? log_id:int line:big",  # a remote cluster's log is a message
    "wall_ms:big cpu_ms:big rss_kib:big? vmem_kib:big?",
    sqlite_with_rowid=False, postgresql_partition_by="RANGE (ended)",
)  # fmt: skip
identities = _table(
    "identities", "id", "digest:str cluster_id:int", _fields(Identity), "owner_id:int? scope:str?",
    indexes="unique digest, owner_id, cluster_id",
)  # fmt: skip
nodes = _table(
    "nodes", "id", "digest:str cluster_id:int", _fields(Node), "bucket_id:int?",
    indexes="unique digest, bucket_id, cluster_id",
)  # fmt: skip
submissions = _table(
    "submissions", "job time cluster_id",
    "job:str time:big cluster_id:int identity_id:int log_id:int line:big read_day:int",
    sqlite_with_rowid=False,
)  # fmt: skip

# The proof.

sources = _table(
    "sources", "id",
    "host:str name:str follows_site:bool quiet_after_s:big",
    "first_run:big last_run:big last_job_at:big? problem:str",
    indexes="unique host name",
)  # fmt: skip
tallies = _table(
    "tallies", "source_id cluster_id month outcome reason",
    "source_id:int cluster_id:int month:int outcome:str reason:str count:big",
)  # fmt: skip
logs = _table(
    "logs", "id",
    "fingerprint:str cluster_id:int source_id:int path:str format:str read_at:big",
    "position:big line:big state:str",  # the checkpoint: where reading goes on
    "seen:big tail:str",  # how far it was ever read, and a digest of the bytes before that
    "head:bytes?",  # kept once there is a reject, which may need it to be tried again
    indexes="fingerprint",
)  # fmt: skip
spans = _table(
    "spans", "id", "log_id:int first_line:big last_line:big first_end:big last_end:big",
    indexes="log_id last_line",
)  # fmt: skip
files = _table("files", "source_id path", "source_id:int path:str signature:str")
rejects = _table(
    "rejects", "id",
    "digest:str log_id:int line:big record:bytes whole:bool reason:str state:str read_at:big",
    indexes="unique digest, log_id line",
)  # fmt: skip
conflicts = _table(
    "conflicts", "id",
    "digest:str cluster_id:int job:str ended:big log_id:int line:big read_at:big",
    "wall_ms:big cpu_ms:big stored_wall_ms:big stored_cpu_ms:big",
    indexes="unique digest",
)  # fmt: skip
state = _table("memos", "name", "name:str value:str")

# The policy, and the totals that it gives.

policies = _table("policies", "id", "policy:str applied_at:big applied_by:str changes:str")
owners = _table("owners", "id", "digest:str", _fields(Attribution), indexes="unique digest")
rates = _table("rates", "id", "digest:str", _fields(Normalisation), indexes="unique digest")
buckets = _table("buckets", "id", "digest:str", indexes="unique digest")
bucket_rates = _table(
    "bucket_rates", "bucket_id scope since",
    "bucket_id:int scope:str since:int until:int rate_id:int",
    sqlite_with_rowid=False,
)  # fmt: skip
dirty_days = _table("marks", "id", "cluster_id:int day:int")

_USAGE = "jobs:big wall_ms:big cpu_ms:big gpu_ms:float first_end:big? last_end:big?"
daily_totals = _table(
    "daily_totals", "",
    "cluster_id:int day:int owner_id:int rate_id:int cores:int nodes:int", _USAGE,
    indexes="day cluster_id",
)  # fmt: skip
monthly_totals = _table(
    "monthly_totals", "",
    "month:int cluster_id:int owner_id:int rate_id:int cores:int nodes:int", _USAGE,
    "normalised_wall_s:big? normalised_cpu_s:big?",  # only as a centre was told them
    indexes="month cluster_id",
)  # fmt: skip

_SUMMARY = (
    "site:str month:int dn:str vo:str vo_group:str vo_role:str submit_host:str infrastructure:str "
    "description:str benchmark:str score:float? nodes:int cores:int first_end:big? last_end:big? "
    "jobs:big wall_s:big cpu_s:big normalised_wall_s:big? normalised_cpu_s:big? updated_at:big"
)
summary_rows = _table(
    "summary_rows", "", _SUMMARY, "normalised:bool cluster_id:int",  # 0 for all local ones
    indexes="month cluster_id",
)  # fmt: skip

# What leaves a site.

unsent_days = _table("unsent_days", "day", "day:int")
published = _table(
    "published", "month digest", "month:int digest:str kind:str record:str message_id:big?"
)
published_jobs = _table("published_jobs", "day", "day:int digests:bytes message_id:big?")
outbox = _table(
    "outbox", "id",
    "kind:str month:int records:int revision:big body:bytes?",  # the body goes once it is sent
    "queued_at:big sent_at:big? problem:str",
    "month_jobs:big?",  # on the last of a month's messages: the jobs that the centre then has
    indexes="sent_at",
)  # fmt: skip

# What reaches a centre.

messages = _table(
    "messages", "id",
    "digest:str? name:str signer:str kind:str records:int revision:big received_at:big",
    indexes="unique digest",
)  # fmt: skip
received_summaries = _table(
    "received_summaries", "id", "cluster_id:int family:str digest:str? revision:big", _SUMMARY,
    indexes="unique digest, cluster_id month",
)  # fmt: skip
received_syncs = _table(
    "received_syncs", "id",
    "cluster_id:int digest:str revision:big site:str submit_host:str month:int jobs:big",
    "updated_at:big",
    indexes="unique digest",
)  # fmt: skip
refused = _table(
    "refused", "id",
    "digest:str name:str body:bytes revision:big? signer:str? reason:str arrived_ms:big",
    indexes="unique digest",
)  # fmt: skip
