"""The views that administrators query. They are made anew after every migration."""

from sqlalchemy import Connection, Double, Table, case, cast, inspect, null

from apel.db import apel_views, sums
from apel.db.measures import MEASURES, in_sql
from apel.db.schema import daily_spread, daily_totals, monthly_totals
from apel.db.sums import Number, Sums
from apel.model.events import FACTS, JOB_OUTCOMES

NAMES = (
    "VJobRecords", "VSummaries", "VSuperSummaries", "VNormalisedSummaries",
    "VNormalisedSuperSummaries", "VSyncRecords", "jobs", "monthly_summaries",
    "daily_summaries", *apel_views.NAMES,
)  # fmt: skip

_RATED_EVENTS = """
    FROM events
    JOIN identities i ON i.id = events.identity_id
    LEFT JOIN owner_spans s ON s.identity_id = i.id
        AND s.since <= events.ended / 86400 AND events.ended / 86400 < s.until
    JOIN owners o ON o.id = COALESCE(s.owner_id, i.owner_id)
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
_SPREAD = (
    "wall_s",
    "cpu_s",
    "core_s",
    "gpu_s",
    "normalised_core_s",
    "cost",
    "energy_kwh",
    "co2_kg",
)
_LATER_KEYS = ("qos", "gpu_model", "issuer", "department")
# The order that has been released. A new fact or figure follows these; add it at a release.
_ORDER = (
    "outcome", *_LATER_KEYS, "normalised_core_s", "wait_s", "cost", "energy_kwh", "co2_kg",
    "measured_kwh", "estimated_kwh", "idle_core_s", "failed_core_s", "wasted_core_s", "submitted",
    "eligible", "exit_code", "signal", "requested_wall_s", "requested_kib", "energy_j", "name",
)  # fmt: skip
_LATER = [
    name
    for name, each in MEASURES.items()
    if each.adds_up and name not in (*_TIMES, "jobs", "gpu_s")
]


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
        sql.daily_summaries(),
        *apel_views.bodies(conn).values(),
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
        nudged = (
            f"({self._text(in_sql(MEASURES[figure].terms, sums.of_event()))}) * (1 + 1e-15) + 0.5"
        )
        return f"CAST({'floor' if self._postgresql else ''}({nudged}) AS BIGINT)"

    def _text(self, number: Number) -> str:
        return str(number.compile(dialect=self._dialect, compile_kwargs={"literal_binds": True}))

    def _figures(self, usage: Sums, *names: str) -> str:
        """Of one row, unrounded."""
        numbers = (self._text(in_sql(MEASURES[name].terms, usage)) for name in names)
        return ", ".join(f"{number} AS {name}" for number, name in zip(numbers, names, strict=True))

    def _later(self, usage: Sums, **facts: str) -> str:
        """The keys and figures that every view of usage ends with, and a job's facts."""
        outcome = case(dict(enumerate(JOB_OUTCOMES, 1)), value=usage.outcome)
        columns = facts | {"outcome": self._text(outcome)}
        columns |= {name: f"NULLIF(o.{name}, '')" for name in _LATER_KEYS}
        columns |= {name: self._text(in_sql(MEASURES[name].terms, usage)) for name in _LATER}
        names = (name for name in dict.fromkeys((*_ORDER, *columns)) if name in columns)
        return ", ".join(f'{columns[name]} AS "{name}"' for name in names)

    def jobs(self) -> str:
        return f"""
            SELECT events.job AS job, {_texts("events.part part", "n.host host")}, {_OWNER},
                {self.time("events.ended - events.elapsed")} AS started,
                {self.time("events.ended")} AS ended,
                events.cores AS cores, NULLIF(events.nodes, 0) AS nodes,
                {self._figures(sums.of_event(), *_TIMES)},
                events.gpus AS gpus, events.rss_kib AS rss_kib, events.vmem_kib AS vmem_kib,
                COALESCE(l.path, m.name) AS read_from, events.line AS line,
                {self._later(sums.of_event(), **self._facts())}
            {_RATED_EVENTS}"""

    def _facts(self) -> dict[str, str]:
        columns = {name: f'events."{name}"' for name in FACTS}
        return columns | {name: self.time(columns[name]) for name in ("submitted", "eligible")}

    def daily_summaries(self) -> str:
        """A day's totals, and then what spreading takes from each day and gives to it."""
        parts = (daily_totals, "day", 1), (daily_spread, "day", -1), (daily_spread, "ran", 1)
        return " UNION ALL ".join(self._days(*part) for part in parts)

    def _days(self, table: Table, time: str, sign: int) -> str:
        usage, name = sums.of_total(table), table.name
        day = (
            f"DATE '1970-01-01' + {time}"
            if self._postgresql
            else f"date({time} * 86400, 'unixepoch')"
        )
        spread = ", ".join(
            f"{sign} * ({self._text(in_sql(MEASURES[figure].terms, usage))}) AS spread_{figure}"
            for figure in _SPREAD
        )
        if table is daily_spread:  # it adds nothing by the day of ending
            usage = usage._replace(
                **{each: cast(null(), Double) for each in (*sums.SPREAD, "core_ms")}
            )
        return f"""
            SELECT {day} AS day, {_OWNER}, {self._text(usage.jobs)} AS jobs, {name}.cores AS cores,
                NULLIF({name}.nodes, 0) AS nodes, {self._figures(usage, *_TIMES, "gpu_s")},
                {spread}, {self._later(usage)}
            FROM {name}
            JOIN owners o ON o.id = {name}.owner_id
            JOIN rates ON rates.id = {name}.rate_id"""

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
                {self.time("monthly_totals.last_end")} AS last_end,
                {self._later(sums.of_total(monthly_totals))}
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
                COALESCE({self.whole("scaled_cpu_s")}, 0) AS CpuDuration,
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
