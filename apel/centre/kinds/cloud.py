"""Cloud records: keep each report of a VM, and book what it adds to the months when it ran."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter

from sqlalchemy import Connection

from apel.centre.kinds import cloud_forwarding as forwarding
from apel.centre.kinds.base import OLDER, SEALED, Arrival, Dropped, RecordKind
from apel.db import cloud_retention, cloud_vms
from apel.db.cloud_batches import merge
from apel.db.cloud_vms import Booked, Months, Stored, Vm, meter_of
from apel.db.clusters import Cluster
from apel.db.schema import vm_reports, vm_shapes
from apel.messages import cloud
from apel.messages.body import Body
from apel.messages.cloud import COMPLETED, REPORTS, Report
from apel.messages.read import Message
from apel.model.cloud_meter import COUNTERS, Meter, Reading, added, advance, by_month
from apel.model.events import MAX_AHEAD_S
from apel.model.times import DAY_S, month_of
from apel.settings.links import Publishing
from apel.unloader.writer import Outgoing

_VMS_AT_ONCE = 200  # whose whole histories are in memory

_counters = attrgetter(*COUNTERS)


class Machines(RecordKind):
    name = "cloud"
    families = (REPORTS.family,)

    def read(self, body: Body, now: int) -> Message | None:
        return cloud.read(REPORTS, body, now)

    def store(
        self, conn: Connection, site: Cluster, records: Sequence[Report], arrival: Arrival
    ) -> Dropped:
        """A VM's next report goes on from its meter. Any other change books the VM anew."""
        vms = cloud_vms.enrol(conn, site.id, dict.fromkeys(each.uuid.lower() for each in records))
        by_id = {vm.id: vm for vm in vms.values()}
        records = cloud_retention.without_erased(conn, records)
        rows = list(_rows(conn, site, records, vms, arrival))
        dropped = Dropped((e.month, SEALED) for e in rows if 0 < e.month < site.sealed_before)
        rows = [each for each in rows if not 0 < each.month < site.sealed_before]
        new = _keep(conn, by_id, rows, arrival, dropped)
        books, anew = _Books(site.sealed_before), []
        for vm_id, group in groupby(new, attrgetter("vm_id")):
            vm, own = by_id[vm_id], list(group)
            if own[0].measured > (vm.measured or 0) and (vm.meter or vm.measured is None):
                books.meters.append((vm, own[-1].measured, books.read(meter_of(vm.meter), own)))
            else:
                anew.append(vm)
        if anew:
            _book_anew(conn, books, anew, arrival)
        merge(
            conn,
            cloud_vms.new_meters(books.meters),
            cloud_vms.added_months(books.months),
            cloud_vms.changed_months(site.id, books.measured, arrival.message_id),
        )
        return dropped

    def prune(self, conn: Connection, before: int, identities_before: int) -> None:
        for vms, histories in _histories(conn, cloud_vms.with_reports_before(conn, before)):
            meters = {
                vm.id: _Books(before).read(
                    meter_of(vm.pruned_meter), (e for e in _dated(own) if e.month < before)
                )
                for vm, own in zip(vms, histories, strict=True)
            }
            cloud_vms.set_pruned_meters(conn, meters)
        cloud_retention.drop_reports(conn, before)
        if identities_before:
            cloud_retention.forget_vms(conn, identities_before)

    def pass_on(
        self, conn: Connection, options: Publishing, again: range | None
    ) -> Iterable[Outgoing]:
        if "cloud" not in options.kinds:
            return ()
        month, floor = vm_reports.c.month, forwarding.first_month(conn, options)
        query = cloud_vms.full_reports().where((month >= floor) | (month == 0))
        # An APEL centre keeps the last to arrive in each month.
        rows = forwarding.news(
            conn, options, vm_reports, query.order_by(vm_reports.c.measured), again
        )
        reports = (
            each._replace(dn=forwarding.shown_dn(each.dn, options))
            for each in map(Report._make, rows)
            if forwarding.is_wanted(each.vo, options)
        )
        bodies = cloud.write(REPORTS, reports, options.records_per_message)
        return forwarding.outgoing(REPORTS, bodies)


def _rows(
    conn: Connection, site: Cluster, records: Sequence[Report], vms: dict[str, Vm], arrival: Arrival
) -> Iterator[Stored]:
    shapes = list(map(cloud_vms.shape_of, records))
    shape_ids = arrival.interned.remembered(vm_shapes, site.id)
    if unknown := [shape for shape in shapes if shape not in shape_ids]:
        shape_ids |= cloud_vms.shape_ids(conn, site.id, unknown)
    for report, shape in zip(records, shapes, strict=True):
        measured = report.measured
        yield Stored(
            vm_id=vms[report.uuid.lower()].id,
            measured=measured,
            month=month_of(measured // DAY_S) if measured > 0 else 0,
            cluster_id=site.id,
            shape_id=shape_ids[shape],
            uuid=report.uuid,
            name=report.name,
            storage_record=report.storage_record,
            status=report.status.lower(),
            created=report.created,
            started=report.started,
            ended=report.ended,
            suspended_s=report.suspended_s,
            wall_s=report.wall_s,
            cpu_s=report.cpu_s,
            inbound_gb=report.inbound_gb,
            outbound_gb=report.outbound_gb,
            revision=arrival.revision,
            message_id=arrival.message_id,
            service=report.service,
            cores=report.cores,
            erased=False,
        )


def _keep(
    conn: Connection, vms: dict[int, Vm], rows: list[Stored], arrival: Arrival, dropped: Dropped
) -> list[Stored]:
    """Store the reports that change anything, and return them in order of VM and time.

    Of two for one VM and time, `completed` wins, and then the newer revision.
    """
    ranked = sorted(rows, key=lambda each: each.status == COMPLETED)
    by_key = {(each.vm_id, each.measured): each for each in ranked}
    late = [e for e in by_key.values() if e.measured <= (vms[e.vm_id].measured or -(2**63))]
    replaced, repeated = [], []
    for key, old in cloud_vms.same_keys(conn, late).items():
        if not (new := by_key.get(key)):
            continue
        if _is_repeat(new, old):
            repeated += [old] if old.revision < new.revision else []
        elif (new.status == COMPLETED, new.revision) >= (old.status == COMPLETED, old.revision):
            replaced.append(old)
            continue
        elif new.month and (new.status == COMPLETED) == (old.status == COMPLETED):
            dropped[new.month, OLDER] += 1
        del by_key[key]
    cloud_vms.restamp(conn, repeated, "revision", arrival.revision)
    kept = [by_key[key] for key in sorted(by_key)]
    cloud_vms.add_reports(conn, kept, replaced)
    return kept


def _is_repeat(new: Stored, old: Stored) -> bool:
    if old.erased:  # its shape is one that no new report can have
        new = new._replace(shape_id=old.shape_id, erased=True)
    return new._replace(revision=old.revision, message_id=old.message_id) == old


class _Books:
    """What some reports add to the months that are not sealed."""

    def __init__(self, first_month: int) -> None:
        self.first_month = first_month
        self.months: Months = {}
        self.measured: dict[tuple[int, str], bool] = {}  # by month and service
        self.meters: list[tuple[Vm, int, Meter | None]] = []

    def read(self, meter: Meter, reports: Iterable[Stored]) -> Meter:
        for report in reports:
            if report.measured < (meter.time or 0):
                continue  # it had no time, and turns out to lie among those that were pruned
            is_final = report.status == COMPLETED and report.ended is not None
            reading = Reading(
                time=report.measured,
                started=report.started,
                suspended_s=report.suspended_s,
                counters=_counters(report),
                cores=report.cores,
                final=is_final,
            )
            meter, step = advance(meter, reading)
            *earlier, last = by_month(step)
            status = COMPLETED if meter.ended else report.status
            for month, used in earlier:
                running = "started" if status == COMPLETED else status
                self._add(report, month, Booked(running, report.started, used, 0))
            self._add(report, last[0], Booked(status, report.started, last[1], int(step.doubted)))
            self.measured[report.month, report.service] = True
        return meter

    def _add(self, report: Stored, month: int, new: Booked) -> None:
        if month < self.first_month:
            return
        if old := self.months.get(key := (report.vm_id, month, report.shape_id)):
            new = new._replace(used=added(old.used, new.used), doubts=old.doubts + new.doubts)
        self.months[key] = new
        self.measured.setdefault((month, report.service), False)


def _book_anew(conn: Connection, books: _Books, changed: list[Vm], arrival: Arrival) -> None:
    for vms, histories in _histories(conn, changed):
        cloud_vms.clear_months(conn, [vm.id for vm in vms], books.first_month)
        overtaken: list[Stored] = []
        for vm, own in zip(vms, histories, strict=True):
            meter = books.read(meter_of(vm.pruned_meter), _dated(own))
            books.meters.append((vm, own[-1].measured, meter if own[0].month else None))
            # So that each month's last is passed on again after a late one, for APEL's sake.
            months = {each.month for each in own if each.message_id == arrival.message_id}
            overtaken += {each.month: each for each in own if each.month in months}.values()
        cloud_vms.restamp(conn, overtaken, "message_id", arrival.message_id)


def _histories(conn: Connection, vms: list[Vm]) -> Iterator[tuple[list[Vm], list[list[Stored]]]]:
    for first in range(0, len(vms), _VMS_AT_ONCE):
        some, reports = vms[first : first + _VMS_AT_ONCE], defaultdict(list)
        for report in cloud_vms.reports_of(conn, [vm.id for vm in some]):
            reports[report.vm_id].append(report)
        yield some, [reports[vm.id] for vm in some]


def _dated(reports: list[Stored]) -> list[Stored]:
    """One with no time takes the VM's start from another. Without that it is in no month."""
    dated = [each for each in reports if each.month]
    if start := min((each.started for each in dated if each.started), default=None):
        for each in reports:
            if not each.month and (at := start - 1 - each.measured) < time.time() + MAX_AHEAD_S:
                dated.append(each._replace(measured=at, month=month_of(at // DAY_S), started=start))
    return sorted(dated, key=attrgetter("measured"))
