"""Cloud records: keep each report of a VM, have it booked, and pass it on."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from operator import attrgetter

from sqlalchemy import Connection

from apel.centre.kinds import cloud_books
from apel.centre.kinds import cloud_forwarding as forwarding
from apel.centre.kinds.base import OLDER, SEALED, Arrival, Delivery, Dropped, RecordKind
from apel.centre.kinds.cloud_books import Books
from apel.db import cloud_retention, cloud_vms
from apel.db.cloud_vms import Stored, Vm
from apel.db.clusters import Cluster
from apel.db.schema import vm_reports, vm_shapes
from apel.messages import cloud
from apel.messages.body import Body
from apel.messages.cloud import COMPLETED, REPORTS, Report
from apel.messages.read import Message
from apel.model.times import DAY_S, month_of
from apel.settings.links import Publishing
from apel.unloader.writer import Outgoing

_key = attrgetter("vm_id", "measured")


class Machines(RecordKind):
    name = "cloud"
    families = (REPORTS.family,)
    shares_transactions = True

    def read(self, body: Body, now: int) -> Message | None:
        return cloud.read(REPORTS, body, now)

    def store(
        self, conn: Connection, site: Cluster, records: Sequence[Report], arrival: Arrival
    ) -> Dropped:
        return _store_pass(conn, [Delivery(site=site, records=records, arrival=arrival)])[0]

    def store_all(self, conn: Connection, deliveries: Sequence[Delivery]) -> list[Dropped]:
        return [lost for together in _passes(deliveries) for lost in _store_pass(conn, together)]

    def prune(self, conn: Connection, before: int, identities_before: int) -> None:
        cloud_books.close(conn, before)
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


def _passes(deliveries: Sequence[Delivery]) -> Iterator[list[Delivery]]:
    """No VM is in two deliveries of one pass, so none of them bears on another."""
    together: list[Delivery] = []
    uuids: defaultdict[int, set[str]] = defaultdict(set)
    for each in deliveries:
        own = {report.uuid.lower() for report in each.records}
        if not own.isdisjoint(uuids[each.site.id]):
            yield together
            together, uuids = [], defaultdict(set)
        together.append(each)
        uuids[each.site.id] |= own
    if together:
        yield together


def _store_pass(conn: Connection, deliveries: Sequence[Delivery]) -> list[Dropped]:
    keys = [(each.site.id, report.uuid.lower()) for each in deliveries for report in each.records]
    vms = cloud_vms.enrol(conn, keys)
    reports = cloud_retention.without_erased(conn, [r for each in deliveries for r in each.records])
    waiting, rows = zip(vms, reports, strict=True), []
    books: dict[int, Books] = {}  # by VM
    dropped: dict[int, Dropped] = {}  # likewise
    outcomes = []
    for site, records, arrival in deliveries:
        own = _rows(conn, site, list(islice(waiting, len(records))), arrival)
        sealed, ids = range(1, site.sealed_before), [each.vm_id for each in own]
        rows += [each for each in own if each.month not in sealed]
        outcomes.append(Dropped((each.month, SEALED) for each in own if each.month in sealed))
        dropped |= dict.fromkeys(ids, outcomes[-1])
        books |= dict.fromkeys(ids, Books(site.id, site.sealed_before, arrival.message_id))
    by_id = {vm.id: vm for vm in vms}
    cloud_books.book(conn, by_id, _keep(conn, by_id, rows, dropped), books)
    return outcomes


def _rows(
    conn: Connection, site: Cluster, reports: Sequence[tuple[Vm, Report]], arrival: Arrival
) -> list[Stored]:
    shapes = [cloud_vms.shape_of(report) for _, report in reports]
    known = arrival.interned.remembered(vm_shapes, site.id)
    try:
        shape_ids = list(map(known.__getitem__, shapes))
    except KeyError:
        known |= cloud_vms.shape_ids(conn, site.id, [each for each in shapes if each not in known])
        shape_ids = list(map(known.__getitem__, shapes))
    rows = []
    for (vm, each), shape_id in zip(reports, shape_ids, strict=True):
        measured = each.measured
        month = month_of(measured // DAY_S) if measured > 0 else 0
        # By position, which takes a third of the time.
        values = (
            vm.id, measured, month, site.id, shape_id, each.uuid, each.name, each.storage_record,
            each.status.lower(), each.created, each.started, each.ended, each.suspended_s,
            each.wall_s, each.cpu_s, each.inbound_gb, each.outbound_gb, arrival.revision,
            arrival.message_id, each.service, each.cores, False,
        )  # fmt: skip
        rows.append(Stored._make(values))
    return rows


def _keep(
    conn: Connection, vms: dict[int, Vm], rows: list[Stored], dropped: dict[int, Dropped]
) -> list[Stored]:
    """Store the reports that change anything, and return them in order of VM and time.

    Of two for one VM and time, `completed` wins, and then the newer revision. One that loses as
    older is counted under its VM.
    """
    ranked = rows + [each for each in rows if each.status == COMPLETED]
    by_key = dict(zip(map(_key, ranked), ranked, strict=True))
    late = [e for e in by_key.values() if e.measured <= (vms[e.vm_id].measured or -(2**63))]
    replaced, repeated = [], []
    for key, old in cloud_vms.same_keys(conn, late).items():
        if not (new := by_key.get(key)):
            continue
        if _is_repeat(new, old):
            repeated += [(old, new.revision)] if old.revision < new.revision else []
        elif (new.status == COMPLETED, new.revision) >= (old.status == COMPLETED, old.revision):
            replaced.append(old)
            continue
        elif new.month and (new.status == COMPLETED) == (old.status == COMPLETED):
            dropped[new.vm_id][new.month, OLDER] += 1
        del by_key[key]
    cloud_vms.restamp(conn, "revision", repeated)
    kept = [by_key[key] for key in sorted(by_key)]
    cloud_vms.add_reports(conn, kept, replaced)
    return kept


def _is_repeat(new: Stored, old: Stored) -> bool:
    if old.erased:  # its shape is one that no new report can have
        new = new._replace(shape_id=old.shape_id, erased=True)
    return new._replace(revision=old.revision, message_id=old.message_id) == old
