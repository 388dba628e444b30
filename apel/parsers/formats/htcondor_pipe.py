"""The pipe-separated lines that APEL's and HTCondor-CE's scripts get from `condor_history`."""

import re

from apel.model.errors import BadRecord, ConfigError
from apel.model.events import Event, is_factor
from apel.parsers.base import Outcome, Parser, Skipped, identity_of, node_of

# `-format` prints nothing for an undefined value, not even the bar, so later columns move left.
_SHIFTED = "a column is missing, so the others have shifted"
_MOST_CORES = 256
_GLOBAL_ID = re.compile(r"[^#]++#\d++\.\d++(?:#\d++)?")
_HEADER = re.compile(r"(?m)^(?:[A-Za-z][^|\n]*+\|){9}.*")
_OURS = re.compile(r"(?i)jobid|clusterid|remotewall")


class PipeLines(Parser):
    type = "htcondor"
    # Other tables have bars and numbers too, so a line must show HTCondor's kind of id. Failing
    # that, it must have a number as its id, and its times in their places.
    signature = re.compile(
        r"(?m)^[^|\n#]++#\d++\.\d++#\d++\|[^|\n]*+(?:\|(?:undefined|[-\d.]*+)){7,10}[ \t]*$"
        r"|^[ \t]*+[\d.]++(?:_[^|\n]++)?\|[^|\n]++(?:\|[\d.]++){3}(?:\|\d{10}){2}"
        r"(?:\|\d*+){3}(?:\|[\d.]*+){0,2}[ \t]*$"
    )

    @classmethod
    def refuse(cls, head: str) -> None:
        header = _HEADER.search(head)
        if header and "#" not in head[header.end() :][:1000] and not _OURS.search(header[0]):
            raise ConfigError(
                "this is a table with bars, but its header is neither sacct's nor HTCondor's"
            )

    def parse(self, record: str) -> Outcome:
        fields = record.strip().removesuffix("|").split("|")
        if len(fields) not in (10, 11):
            hint = f": {_SHIFTED}" if len(fields) < 10 else ""
            raise BadRecord(f"there are {len(fields)} columns, not 10 or 11{hint}")
        job, user, wall, user_cpu, system_cpu, started, ended, rss, image, cores, *rest = fields
        if "#" in user or ("#" in job and not _GLOBAL_ID.fullmatch(job)):
            raise BadRecord("the id is cut, or two lines run together")
        if started in ("0", "undefined") and float(wall) == 0:
            return Skipped("never started", job)
        if not cores.isdecimal():
            raise BadRecord(f"the core count is {cores[:50]!r}: {_SHIFTED}")
        rss_kib, image_kib = _memory_kib(rss), _memory_kib(image)
        # With memory missing and a factor of 1, the cores stand where the image size should.
        if not rest and cores == "1" and 0 < (image_kib or 0) <= _MOST_CORES < (rss_kib or 0):
            raise BadRecord(f"the image size is {image} KiB: {_SHIFTED}")
        factor = float(rest[0]) if rest and rest[0] not in ("", "undefined") else 1.0
        if not is_factor(factor):
            raise BadRecord(f"the scaling factor is {factor}")
        return Event(
            job=job,
            started=int(started),
            ended=int(ended),
            wall_ms=round(float(wall) * 1000),
            cpu_ms=round((float(user_cpu) + float(system_cpu)) * 1000),
            identity=identity_of(user),
            node=node_of("", factor, factor),
            cores=int(cores),
            rss_kib=rss_kib,
            vmem_kib=image_kib,
        )


def _memory_kib(text: str) -> int | None:
    return None if text in ("", "undefined") else int(text)
