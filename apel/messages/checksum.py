"""Sum up a month's usage in a few numbers, which a site and a centre work out alike."""

import zlib
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from apel.messages.records import Job, Summary
from apel.messages.safe import compared
from apel.model.benchmarks import whole

_PRIME = 2**31 - 1


class Checksum(NamedTuple):
    """It adds up, so single jobs and their totals give the same. Releases must agree on it."""

    jobs: int = 0
    wall_s: int = 0
    cpu_s: int = 0
    mark: int = 0  # changes when usage moves to another VO, score or number of cores

    @classmethod
    def of(
        cls,
        *,
        vo: str,
        score: Decimal | None,
        cores: int,
        jobs: int,
        wall_s: int,
        cpu_s: int,
        normalised_wall_s: int | None,
    ) -> "Checksum":
        amount = jobs + 3 * wall_s + 5 * cpu_s + 7 * (normalised_wall_s or 0)
        return cls(jobs, wall_s, cpu_s, _weight(vo, score, cores) * amount % _PRIME)

    @classmethod
    def of_record(cls, record: Job | Summary) -> "Checksum":
        return cls.of(
            vo=record.vo,
            score=record.score,
            cores=record.cores,
            jobs=1 if isinstance(record, Job) else record.jobs,
            wall_s=record.wall_s,
            cpu_s=record.cpu_s,
            normalised_wall_s=None if isinstance(record, Job) else record.normalised_wall_s,
        )

    @classmethod
    def total(cls, parts: Iterable["Checksum"]) -> "Checksum":
        jobs, wall_s, cpu_s, mark = map(sum, zip(cls(), *parts, strict=True))
        return cls(jobs, wall_s, cpu_s, mark % _PRIME)


@lru_cache(maxsize=4096)
def _weight(vo: str, score: Decimal | None, cores: int) -> int:
    return zlib.crc32(f"{compared('vo', vo)} {whole((score or Decimal()) * 1000)} {cores}".encode())
