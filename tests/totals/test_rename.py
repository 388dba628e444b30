"""A cluster takes another name, or joins another cluster."""

import pytest

from tests.records import APRIL, blah, pbs
from tests.unloader.model import ApelCentre, by_vo


def test_a_renamed_cluster_keeps_its_jobs_logs_and_totals(site):
    site.publish()
    site.write("log", pbs(1) + pbs(2, APRIL))
    site.run("run")
    site.run("prune", "--before", "2026-04", "--yes")
    site.publish(source="cluster = batch")
    assert "rename-cluster" in site.run("run", status=2).stderr
    site.run("rename-cluster", "pbs", "batch")
    site.write("log", pbs(3, APRIL) + pbs(4), append=True)
    site.run("run")
    assert site.by("cluster") == {"pbs": 1, "batch": 2}
    centre = ApelCentre().load(*site.take_messages())
    assert (centre.by_vo(), centre.counted()) == (by_vo(site), 3)


@pytest.mark.slow
def test_what_two_merged_clusters_share_is_counted_once(site):
    site.publish("[benchmark:b]\ntype = HEPSPEC\nvalue = 20\ncluster = b")
    site.run("parse", site.write("../a", pbs(1) + pbs(2)), "--cluster", "a")
    site.run("parse", site.write("../b", pbs(2) + pbs(3, APRIL)), "--cluster", "b")
    site.run("parse", site.write("../blah", blah(1)))
    site.run("send")
    site.run("rename-cluster", "a", "b")
    site.run("send")
    assert site.by("cluster", "normalised_wall_s") == {"b": 6000}
    assert site.by("vo") == {"aurora": 2, "borealis": 1}
    assert ApelCentre().load(*site.take_messages()).by_vo() == by_vo(site)
    march = site.json("status", status=None)["months"][0]
    assert (march["read"], march["duplicate"], march["stored"]) == (3, 1, 2)


def test_a_name_that_is_not_there_is_refused(lite):
    lite.run("parse", lite.write("log", pbs(1)))
    assert "there are: pbs" in lite.run("rename-cluster", "torque", "b", status=2).stderr
    assert "empty" in lite.run("rename-cluster", "pbs", "", status=2).stderr
