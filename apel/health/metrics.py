"""The status as Prometheus text."""

from collections import Counter

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from apel.health.model import Level
from apel.health.status import STAGES, Status


def metrics(status: Status) -> str:
    registry = CollectorRegistry()

    def gauge(name: str, about: str, *labels: str) -> Gauge:
        return Gauge(f"apel_{name}", about, labels, registry=registry)

    gauge("status", "0 is OK, 1 a warning, 2 critical, 3 unknown.").set(status.level)
    jobs = gauge("jobs", "Jobs at each stage from read to sent.", "month", "stage")
    for row in status.months:
        for stage in STAGES:
            jobs.labels(row["month"], stage).set(row[stage])
    for name, count in status.counts.items():
        gauge(name, f"The number of {name.replace('_', ' ')}.").set(count)
    found = gauge("findings", "Things that need attention.", "topic")
    for topic, count in Counter(
        each.topic for each in status.findings if each.level > Level.OK
    ).items():
        found.labels(topic).set(count)
    ran = gauge(
        "source_last_run_timestamp_seconds", "When a source was last read.", "host", "source"
    )
    gave = gauge("source_last_job_timestamp_seconds", "When it last gave a job.", "host", "source")
    for source in status.sources:
        if source.quiet_after_s:
            ran.labels(source.host, source.name).set(source.last_run)
            gave.labels(source.host, source.name).set(source.last_job_at or 0)
    ended = gauge("last_run_timestamp_seconds", "When a command last ended.", "host", "command")
    code = gauge("last_run_exit_status", "Its exit status.", "host", "command")
    for run in reversed(status.runs):
        if run.ended is not None:
            ended.labels(run.host, run.command).set(run.ended)
            code.labels(run.host, run.command).set(run.status or 0)
    for each in status.usage:
        family = gauge(each.name, each.about, *each.labels)
        for labels, value in each.values.items():
            family.labels(*labels).set(value)
    return generate_latest(registry).decode()
