"""The views that administrators query. They are made anew after every migration."""

from functools import reduce
from operator import add, mul

from sqlalchemy import Connection, Double, case, cast, func, inspect

from apel.db import sums
from apel.db.measures import MEASURES, Term
from apel.db.schema import monthly_totals, rates
from apel.db.sums import Number, Sums
from apel.model.benchmarks import SI2K_A_UNIT

NAMES = (
    "VJobRecords", "VSummaries", "VSuperSummaries", "VNormalisedSummaries",
    "VNormalisedSuperSummaries", "VSyncRecords", "jobs", "monthly_summaries",
)  # fmt: skip

_RATED_EVENTS = """
    FROM events
    JOIN identities i ON i.id = events.identity_id
    JOIN owners o ON o.id = i.owner_id
    JOIN nodes n ON n.id = events.node_id
    JOIN bucket_rates b ON b.bucket_id = n.bucket_id AND b.scope = i.scope
        AND b.since <= events.ended / 86400 AND events.ended / 86400 < b.until
    JOIN rates ON rates.id = b.rate_id
    JOIN clusters c ON c.id = events.cluster_id
    LEFT JOIN logs l ON l.id = events.log_id AND NOT c.remote
    LEFT JOIN messages m ON m.id = events.log_id AND c.remote
"""
_FQAN = "CASE WHEN i.fqan = '' THEN i.ce_fqan ELSE i.fqan END"
_TIMES = (
    "wall_s", "cpu_s", "core_s", "scaled_wall_s", "scaled_cpu_s", "normalised_wall_s",
    "normalised_cpu_s",
)  # fmt: skip


def create(conn: Connection) -> None:
    sql = _Definitions(conn)
    own = "summary_rows WHERE cluster_id = 0 AND"
    bodies = (
        sql.job_records(),
        f"{sql.plain(f'{own} NOT normalised')} UNION ALL "
        + sql.plain("received_summaries WHERE family = 'plain'"),
        sql.plain("summary_rows WHERE NOT normalised"),
        f"{sql.normalised(f'{own} normalised')} UNION ALL "
        + sql.normalised("received_summaries WHERE family <> 'plain'"),
        sql.normalised("summary_rows WHERE normalised"),
        sql.sync_records(),
        sql.jobs(),
        sql.monthly_summaries(),
    )
    for name, body in zip(NAMES, bodies, strict=True):
        conn.exec_driver_sql(f"CREATE VIEW {name} AS {body}")


def drop(conn: Connection) -> None:
    present = {name.lower() for name in inspect(conn).get_view_names()}
    for name in NAMES:
        if name.lower() in present:
            conn.exec_driver_sql(f"DROP VIEW {name}")


def _texts(*columns: str) -> str:
    """Each is `SOURCE NAME`, or a column of owners. What is missing is NULL."""
    pairs = (column.split() if " " in column else (f"o.{column}", column) for column in columns)
    return ", ".join(f"NULLIF({source}, '') AS {name}" for source, name in pairs)


def _apel_texts(**sources: str) -> str:
    """APEL keeps missing text as the word None."""
    return ", ".join(
        f"COALESCE(NULLIF({source}, ''), 'None') AS {name}" for name, source in sources.items()
    )


_OWNER = _texts(
    "site", "cluster", "submit_host", "queue", 'o."user" local_user', 'o."group" local_group',
    "account", "project", "dn", "vo", "vo_group", "vo_role", "infrastructure", "glidein_site",
    "glidein_entry", "glidein_factory",
)  # fmt: skip
_OWNER += ", o.publish AS publish, NULLIF(rates.benchmark, '') AS benchmark, rates.score AS score"
_MONTH = "month - month / 100 * 100 AS Month, month / 100 AS Year"


def _figure(name: str, usage: Sums) -> Number:
    """A measure of one row, not rounded. It is NULL if all its terms are."""
    terms = [_term(term, usage) for term in MEASURES[name].terms]
    if len(terms) == 1:
        return terms[0]
    total = reduce(add, (func.coalesce(term, 0) for term in terms))
    return case((func.coalesce(*terms).is_not(None), total))


def _term(term: Term, usage: Sums) -> Number:
    worth = rates.c.score / case((rates.c.benchmark == "Si2k", SI2K_A_UNIT), else_=1)
    factors = (worth if name == "worth" else rates.c[name] for name in term.factors)
    return reduce(mul, factors, cast(term.of(usage), Double) / term.per)


class _Definitions:
    def __init__(self, conn: Connection) -> None:
        self._dialect, self._postgresql = conn.dialect, conn.dialect.name == "postgresql"

    def time(self, seconds: str) -> str:
        if self._postgresql:
            return f"to_timestamp({seconds}) AT TIME ZONE 'UTC'"
        return f"datetime({seconds}, 'unixepoch')"

    def whole(self, figure: str) -> str:
        """An event's, half up as in its message. The two databases' own `round` differ.

        The nudge makes up for binary fractions, in which 50 times 1.15 is below 57.5.
        """
        nudged = f"({self._text(_figure(figure, sums.of_event()))}) * (1 + 1e-15) + 0.5"
        return f"CAST({'floor' if self._postgresql else ''}({nudged}) AS BIGINT)"

    def _text(self, number: Number) -> str:
        return str(number.compile(dialect=self._dialect, compile_kwargs={"literal_binds": True}))

    def _figures(self, usage: Sums, *names: str) -> str:
        return ", ".join(f"{self._text(_figure(name, usage))} AS {name}" for name in names)

    def jobs(self) -> str:
        return f"""
            SELECT events.job AS job, {_texts("events.part part", "n.host host")}, {_OWNER},
                {self.time("events.ended - events.elapsed")} AS started,
                {self.time("events.ended")} AS ended,
                events.cores AS cores, NULLIF(events.nodes, 0) AS nodes,
                {self._figures(sums.of_event(), *_TIMES)},
                events.gpus AS gpus, events.rss_kib AS rss_kib, events.vmem_kib AS vmem_kib,
                COALESCE(l.path, m.name) AS read_from, events.line AS line
            {_RATED_EVENTS}"""

    def monthly_summaries(self) -> str:
        year, month = (
            "monthly_totals.month / 100",
            "monthly_totals.month - monthly_totals.month / 100 * 100",
        )
        first_day = (
            f"make_date({year}, {month}, 1)"
            if self._postgresql
            else f"printf('%04d-%02d-01', {year}, {month})"
        )
        return f"""
            SELECT {first_day} AS month, {_OWNER}, monthly_totals.jobs AS jobs,
                monthly_totals.cores AS cores, NULLIF(monthly_totals.nodes, 0) AS nodes,
                {self._figures(sums.of_total(monthly_totals), *_TIMES, "gpu_s")},
                {self.time("monthly_totals.first_end")} AS first_end,
                {self.time("monthly_totals.last_end")} AS last_end
            FROM monthly_totals
            JOIN owners o ON o.id = monthly_totals.owner_id
            JOIN rates ON rates.id = monthly_totals.rate_id"""

    def job_records(self) -> str:
        who = _apel_texts(
            Site="o.site", SubmitHost="o.submit_host", MachineName="o.cluster", Queue="o.queue",
            LocalJobId="events.job", LocalUserId='o."user"', GlobalUserName="o.dn", FQAN=_FQAN,
            VO="o.vo", VOGroup="o.vo_group", VORole="o.vo_role",
        )  # fmt: skip
        how = _apel_texts(
            InfrastructureDescription="o.description", InfrastructureType="o.infrastructure"
        )
        return f"""
            SELECT {self.time("COALESCE(l.read_at, m.received_at)")} AS UpdateTime, {who},
                {self.whole("scaled_wall_s")} AS WallDuration,
                {self.whole("scaled_cpu_s")} AS CpuDuration,
                CASE WHEN o.parallel THEN events.cores ELSE 0 END AS Processors,
                CASE WHEN o.parallel THEN events.nodes ELSE 0 END AS NodeCount,
                {self.time("events.ended - events.elapsed")} AS StartTime,
                {self.time("events.ended")} AS EndTime,
                {how}, events.rss_kib AS MemoryReal, events.vmem_kib AS MemoryVirtual,
                {_apel_texts(ServiceLevelType="rates.benchmark")}, rates.score AS ServiceLevel
            {_RATED_EVENTS} WHERE events.part = ''"""

    def _summaries(self, rows: str, infrastructure: str, level: str, normalised: str) -> str:
        who = _apel_texts(
            GlobalUserName="dn", VO="vo", VOGroup="vo_group", VORole="vo_role",
            SubmitHost="submit_host", **{infrastructure: "infrastructure"},
            InfrastructureDescription="description", ServiceLevelType="benchmark",
        )  # fmt: skip
        return f"""
            SELECT {self.time("updated_at")} AS UpdateTime, {_apel_texts(Site="site")}, {_MONTH},
                {who}, {level} nodes AS NodeCount, cores AS Processors,
                {self.time("first_end")} AS EarliestEndTime,
                {self.time("last_end")} AS LatestEndTime,
                wall_s AS WallDuration, cpu_s AS CpuDuration, {normalised} jobs AS NumberOfJobs
            FROM {rows}"""

    def plain(self, rows: str) -> str:
        return self._summaries(rows, "InfrastructureType", "score AS ServiceLevel,", "")

    def normalised(self, rows: str) -> str:
        times = "normalised_wall_s AS NormalisedWallDuration, "
        times += "normalised_cpu_s AS NormalisedCpuDuration,"
        return self._summaries(rows, "Infrastructure", "", times)

    def sync_records(self) -> str:
        return f"""
            SELECT {self.time("updated_at")} AS UpdateTime,
                {_apel_texts(Site="site", SubmitHost="submit_host")}, jobs AS NumberOfJobs, {_MONTH}
            FROM (
                SELECT max(updated_at) AS updated_at, site, submit_host,
                    CAST(sum(jobs) AS BIGINT) AS jobs, month
                FROM summary_rows WHERE cluster_id = 0 AND normalised
                GROUP BY site, submit_host, month
                UNION ALL SELECT updated_at, site, submit_host, jobs, month FROM received_syncs
            ) AS counts"""
