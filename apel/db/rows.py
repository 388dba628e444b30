"""The rows that queries of totals and events give. Each has the columns that were asked for."""

from typing import Protocol


class Rated(Protocol):
    """Usage under one Normalisation, with the quantities of some figures."""

    benchmark: str
    score: float | None
    cpu_factor: float
    wall_factor: float


class Attributed(Rated, Protocol):
    """With the fields of an Attribution that decide how usage is published."""

    cluster_id: int
    site: str
    cluster: str
    submit_host: str
    dn: str
    vo: str
    vo_group: str
    vo_role: str
    infrastructure: str
    description: str
    publish: bool
    parallel: bool
    cores: int
    nodes: int


class Total(Attributed, Protocol):
    """A group of totals."""

    month: int
    day: int
    joined: bool
    jobs: float
    wall_ms: float
    cpu_ms: float | None
    normalised_wall_s: float | None  # as a centre was told it
    first_end: int | None
    last_end: int | None


class RatedEvent(Attributed, Protocol):
    """One stored event, with what the policy makes of it."""

    job: str
    part: str
    ended: int
    elapsed: int
    wall_ms: int
    cpu_ms: int | None
    rss_kib: int | None
    vmem_kib: int | None
    gpus: int | None
    user: str
    queue: str
    fqan: str
    ce_fqan: str
    rules: str
    host: str
    identity_id: int
    node_id: int
    log_id: int
    line: int


class HostTotal(Rated, Protocol):
    """The events of one host."""

    host: str
    jobs: float
