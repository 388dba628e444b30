"""Storage records at a centre."""

import itertools
import uuid

import pytest

from apel.reports import storage
from tests.cloud_examples import STAR, TB, notes, star, stored, usage

LEVELS = "used_bytes mean_used_bytes"
DAYS = "07-01", "07-02"


def terabytes(site, by="month", figures=LEVELS, **where):
    return usage(site, storage, by, figures, TB, **where)


def test_the_sample_gives_levels_however_often_it_comes(site):
    site.receive(STAR, STAR, STAR.replace(b'recordId="', b'recordId="new-'))
    assert terabytes(
        site, "month vo", f"{LEVELS} allocated_bytes used_byte_days measured_days"
    ) == {
        ("2026-07", "aurora"): (12, 11, 20, 22 * TB, 2),
        ("2026-07", "borealis"): (56, 53, 100, 106 * TB, 2),
        ("2026-08", "aurora"): (12, 12, 20, 12 * TB, 1),
        ("2026-08", "borealis"): (56, 56, 100, 56 * TB, 1),
    }
    assert terabytes(site, "site", "used_bytes logical_bytes files") == {
        "EXAMPLE-SITE": (68, 62, 6800)
    }
    assert terabytes(site, "year", "used_bytes", media="tape") == {"2026": 56}
    assert terabytes(site, "day", "used_bytes", period="2026-07") == {
        "2026-07-30": 60,
        "2026-07-31": 68,
    }


def test_overlaps_count_once_in_any_order_and_one_id_loses_nothing(lite):
    spans = ("07-02", "07-03", 4), ("07-01", "07-05", 8), ("07-04", "07-06", 12)
    orders = enumerate(itertools.permutations(spans))
    lite.receive(*(star(stored(*span, Site=n)) for n, order in orders for span in order))
    assert set(terabytes(lite, "site", f"{LEVELS} measured_days").values()) == {(12, 8, 5)}


def test_the_record_created_later_corrects(site):
    site.receive(star(stored(*DAYS, 7, created="07-09")), star(stored(*DAYS, 9)))
    assert terabytes(site) == {"2026-07": (7, 7)}


def test_a_gap_lowers_no_mean_and_is_named(lite):
    lite.receive(star(stored(*DAYS, 10), stored("07-20", "07-21", 20)))
    assert terabytes(lite) == {"2026-07": (20, 15)}
    assert "se from 2026-07-02T00:00:00Z for 18 days" in notes(lite, storage)


def test_a_system_that_has_stopped_is_named_as_it_may_count_twice(lite):
    lite.receive(
        star(
            stored(*DAYS, 5, StorageSystem="old"), stored("07-02", "07-08", 5, StorageSystem="new")
        )
    )
    assert not notes(lite, storage)
    lite.receive(star(stored("07-08", "08-02", 5, StorageSystem="new")))
    assert terabytes(lite, figures="used_bytes") == {"2026-07": 10, "2026-08": 5}
    assert "replaced: old at STORE since 2026-07-02T00:00:00Z" in notes(lite, storage)


def test_a_share_that_is_renamed_is_not_there_twice(lite):
    old = stored("07-01", "07-11", 10, StorageShare="old")
    lite.receive(star(old, stored("07-11", "07-21", 10, StorageShare="new")))
    assert terabytes(lite) == {"2026-07": (10, 10)}


@pytest.mark.parametrize("share", [None, "a"])
def test_dcache_s_sum_record_gives_only_its_files(lite, share):
    parts = ("a", "disk", 3), (share or "b", "tape", 5)
    details = [stored(*DAYS, n, StorageShare=s, StorageMedia=m) for s, m, n in parts]
    whole = stored(*DAYS, 8, StorageShare=share, FileCount=70, LogicalCapacityUsed=4 * TB)
    lite.receive(star(whole), star(*details))
    assert terabytes(lite, "vo", "used_bytes logical_bytes files") == {"aurora": (8, 4, 70)}
    assert terabytes(lite, "media", "used_bytes") == {"disk": 3, "tape": 5}


def test_dpm_s_files_count_and_not_its_reservation_and_its_users_do_not_double_them(lite):
    def record(size, **who):
        sizes = {"ResourceCapacityAllocated": 50 * TB, "LogicalCapacityUsed": size * TB}
        return stored(*DAYS, 50, Site=None, subject=who | {"Site": "DPM"}, **sizes)

    lite.receive(star(record(9, Group="aurora"), record(5, User="/CN=a"), record(4, User="/CN=b")))
    assert terabytes(lite, "site", "used_bytes allocated_bytes") == {"DPM": (9, 50)}
    assert terabytes(lite, "dn", "used_bytes") == {"/CN=a": 5, "/CN=b": 4}


def test_eos_has_no_group_and_star_needs_no_site(lite):
    sizes = {"ResourceCapacityAllocated": 6 * TB, "LogicalCapacityUsed": 6 * TB}
    eos = stored(*DAYS, 6, Site=None, subject={"Site": "EOS"}, **sizes)
    lite.receive(star(eos, stored(*DAYS, 1, Site=None)))
    assert terabytes(lite, "site vo", "used_bytes") == {("EOS", None): 6, ("None", "aurora"): 1}


def test_caso_s_volumes_add_up_until_they_are_deleted(lite):
    def volume(number, days, size):
        who = {"LocalUser": "u1", "Group": "aurora"}
        return stored(*days, size, id=uuid.UUID(int=number), subject=who)

    lite.receive(star(volume(1, DAYS, 2), volume(2, DAYS, 4)))
    assert terabytes(lite) == {"2026-07": (6, 6)}
    lite.receive(star(volume(1, ("07-02", "07-03"), 2)))
    assert terabytes(lite) == {"2026-07": (2, 4)}


def test_odd_periods_and_sizes_cost_no_message(site):
    backwards = stored("07-09", "08-01T02:00:00+02:00", 3, FileCount=2**40)
    site.receive(star(backwards, stored(*DAYS, -1, StorageSystem="other")))
    assert terabytes(site, "month system") == {
        ("2026-07", "se"): (3, 3),
        ("2026-07", "other"): (None, None),
    }
