"""Book what each report of a VM adds to the months when it ran."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from operator import attrgetter

from sqlalchemy import Connection

from apel.db import cloud_vms
from apel.db.cloud_batches import merge
from apel.db.cloud_vms import Booked, Changed, Months, Stored, Vm
from apel.messages.cloud import COMPLETED
from apel.model.cloud_meter import COUNTERS, Meter, Reading, added, advance, by_month
from apel.model.events import MAX_AHEAD_S
from apel.model.times import DAY_S, month_of

_VMS_AT_ONCE = 200  # whose whole histories are in memory

_counters = attrgetter(*COUNTERS)


class Books:
    """What one message adds to those months of one site that are not sealed."""

    def __init__(self, cluster_id: int, first_month: int, message_id: int) -> None:
        self.cluster_id, self.first_month, self.message_id = cluster_id, first_month, message_id
        self.months: Months = {}
        self.measured: dict[tuple[int, str], bool] = {}  # by month and service

    def read(self, meter: Meter, reports: Iterable[Stored]) -> Meter:
        for report in reports:
            if report.measured < (meter.time or 0):
                continue  # it had no time, and turns out to lie among those that were pruned
            meter, step = advance(meter, _reading(report))
            parts = by_month(step)
            status = COMPLETED if meter.ended else report.status
            last_month, last_used = parts.pop()
            for month, used in parts:
                running = "started" if status == COMPLETED else status
                self._add(report, month, Booked(running, report.started, used, 0))
            doubts = 1 if step.doubted else 0
            self._add(report, last_month, Booked(status, report.started, last_used, doubts))
            self.measured[report.month, report.service] = True
        return meter

    def _add(self, report: Stored, month: int, new: Booked) -> None:
        if month < self.first_month:
            return
        if old := self.months.get(key := (report.vm_id, month, report.shape_id)):
            new = new._replace(used=added(old.used, new.used), doubts=old.doubts + new.doubts)
        self.months[key] = new
        self.measured.setdefault((month, report.service), False)


def _reading(report: Stored) -> Reading:
    final = report.status == COMPLETED and report.ended is not None
    counters = _counters(report)
    return Reading(
        report.measured, report.started, report.suspended_s, counters, report.cores, final
    )


def book(
    conn: Connection, vms: Mapping[int, Vm], new: Sequence[Stored], books: Mapping[int, Books]
) -> None:
    """Book reports that have just been stored, given in order of VM and time.

    A VM's next report goes on from its meter. Any other change books the VM anew.
    """
    going_on, anew = [], []
    for vm_id, group in groupby(new, attrgetter("vm_id")):
        vm, own = vms[vm_id], list(group)
        if own[0].measured > (vm.measured or 0) and (vm.meter or vm.measured is None):
            going_on.append((vm, own))
        else:
            anew.append(vm)
    before = cloud_vms.meters_of([vm.meter for vm, _ in going_on])
    meters: list[tuple[Vm, int, Meter | None]] = [
        (vm, own[-1].measured, books[vm.id].read(meter, own))
        for (vm, own), meter in zip(going_on, before, strict=True)
    ]
    meters += _book_anew(conn, anew, books)
    months: Months = {}
    changed: dict[tuple[int, int, str], Changed] = {}
    for each in sorted(set(books.values()), key=attrgetter("message_id", "cluster_id")):
        months |= each.months
        for (month, service), measured in each.measured.items():
            old = changed.get(key := (each.cluster_id, month, service))
            changed[key] = Changed(measured or bool(old and old.measured), each.message_id)
    merge(
        conn,
        cloud_vms.new_meters(meters),
        cloud_vms.added_months(months),
        cloud_vms.changed_months(changed),
    )


def _book_anew(
    conn: Connection, vms: list[Vm], books: Mapping[int, Books]
) -> Iterator[tuple[Vm, int, Meter | None]]:
    for some in _histories(conn, vms):
        by_first_month, overtaken = defaultdict(list), []
        for vm, pruned, own in some:
            by_first_month[books[vm.id].first_month].append(vm.id)
            meter = books[vm.id].read(pruned, _dated(own))
            yield vm, own[-1].measured, meter if own[0].month else None
            # So that each month's last is passed on again after a late one, for APEL's sake.
            message_id = books[vm.id].message_id
            months = {each.month for each in own if each.message_id == message_id}
            last = {each.month: each for each in own if each.month in months}
            overtaken += [(each, message_id) for each in last.values()]
        for first_month, ids in by_first_month.items():
            cloud_vms.clear_months(conn, ids, first_month)
        cloud_vms.restamp(conn, "message_id", overtaken)


def close(conn: Connection, before: int) -> None:
    """Keep each meter as it stands after the reports of earlier months, so that those can go."""
    for some in _histories(conn, cloud_vms.with_reports_before(conn, before)):
        meters = {
            vm.id: Books(vm.cluster_id, before, message_id=0).read(
                pruned, (each for each in _dated(own) if each.month < before)
            )
            for vm, pruned, own in some
        }
        cloud_vms.set_pruned_meters(conn, meters)


def _histories(conn: Connection, vms: list[Vm]) -> Iterator[list[tuple[Vm, Meter, list[Stored]]]]:
    """Each VM comes with its meter after the reports that were pruned, and with the others."""
    for first in range(0, len(vms), _VMS_AT_ONCE):
        some, reports = vms[first : first + _VMS_AT_ONCE], defaultdict(list)
        for report in cloud_vms.reports_of(conn, [vm.id for vm in some]):
            reports[report.vm_id].append(report)
        pruned = cloud_vms.meters_of([vm.pruned_meter for vm in some])
        yield [(vm, meter, reports[vm.id]) for vm, meter in zip(some, pruned, strict=True)]


def _dated(reports: list[Stored]) -> list[Stored]:
    """One with no time takes the VM's start from another. Without that it is in no month."""
    dated = [each for each in reports if each.month]
    if start := min((each.started for each in dated if each.started), default=None):
        for each in reports:
            if not each.month and (at := start - 1 - each.measured) < time.time() + MAX_AHEAD_S:
                dated.append(each._replace(measured=at, month=month_of(at // DAY_S), started=start))
    return sorted(dated, key=attrgetter("measured"))
