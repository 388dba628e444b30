"""Resuming, paging and gaps, against a history in memory; deadlines, against real sockets."""

import json
import os
import random
import socket
from datetime import date

import pytest

from apel.classad import expressions
from apel.model.errors import ConfigError, Unavailable
from apel.model.times import DAY_S, day_of
from apel.parsers import registry
from apel.parsers.base import Options
from apel.sources import daemons, isolated, schedds
from apel.sources.live import Live
from tests.servers.base import free_port

TODAY = date(2025, 6, 1)
NOON = day_of(TODAY) * DAY_S + 43_200


class History:
    """Answers as a schedd does: newest first, and silent about its scan limit."""

    def __init__(self, name="s1"):
        self.name, self.limit, self.frozen = name, 50_000, False
        self.ads, self.longest = [], 0

    def end(self, *numbers, at=NOON, **more):
        for number in numbers:
            ad = {"GlobalJobId": f"{self.name}#{number}.0#1", "ClusterId": number, "ProcId": 0}
            ad |= {"JobStartDate": at - 5, "EnteredCurrentStatus": at, "RemoteWallClockTime": 5.0}
            self.ads.append(expressions.library().ClassAd(ad | more))

    def history(self, constraint, names, most, stop):
        if self.frozen:
            raise Unavailable("no answer")
        found = []
        for ad in self.ads[::-1][: self.limit]:
            if len(found) == most or (stop and expressions.expression(stop).eval(ad) is True):
                break
            if expressions.expression(constraint).eval(ad) is True:
                kept = {name: ad[name] for name in names or ad if name in ad}
                found.append(repr(expressions.library().ClassAd(kept)))
        self.longest = max(self.longest, len(found))
        return found

    def scan_limit(self):
        return self.limit


class Site:
    def __init__(self, folder):
        self.folder, self.resume, self.listed = folder, {}, [History()]

    def read(self, options=None, **live):
        """Return the job numbers that came, and leave the rest in `gaps` and `failures`."""
        self.gaps, self.failures, self.events = {}, {}, []
        for got in schedds.fetch(Live(**live), options or Options(), self.resume, self.folder):
            self.gaps |= {got.origin: got.gap} if got.gap else {}
            self.failures |= {got.origin: got.failure} if got.failure else {}
            self.resume = self.resume | {got.origin: got.resume}
            if got.path:
                text = got.path.read_text()
                parser = registry.recognise(text, "htcondor")(options, text)
                self.events += [parser.parse(record) for _, record in parser.records(text)]
        numbers = [int(event.job.split("#")[1].partition(".")[0]) for event in self.events]
        return sorted(numbers)


@pytest.fixture
def site(tmp_path, monkeypatch):
    site = Site(tmp_path)
    monkeypatch.setattr(daemons, "locate", lambda live: (site.listed, {}))
    return site


@pytest.fixture
def schedd(site):
    return site.listed[0]


def test_each_job_comes_once_in_answers_of_bounded_size(site, schedd, monkeypatch):
    monkeypatch.setattr(schedds, "PAGE", 25)
    chance = random.Random(1)
    waiting = chance.sample(range(1, 2000), 400)
    while waiting:
        count = chance.choice((0, 1, 3, 25, 90))
        new, waiting = waiting[:count], waiting[count:]
        for number in new:
            schedd.end(number, at=NOON + chance.randrange(-50, 50))
        assert (site.read(), site.gaps) == (sorted(new), {})
    assert schedd.longest == 25


def test_since_moved_earlier_fetches_the_older_jobs(site, schedd):
    for number in (1, 2, 3):
        schedd.end(number, at=NOON - (3 - number) * DAY_S)
    assert site.read(since=TODAY) == [3]
    assert (site.read(since=date(2025, 5, 31)), site.gaps) == ([2, 3], {})
    assert site.read(since=date(2025, 5, 31)) == []
    assert site.read(since=date(2025, 5, 1)) == [1, 2, 3]
    assert "no job from before 2025-05-01" in site.gaps["s1"]
    assert (site.read(since=date(2025, 5, 1)), site.gaps) == ([], {})


def test_a_position_of_release_3_goes_back_to_since_once(site, schedd):
    schedd.end(1, 2)
    site.resume = {"s1": f'[["s1#2.0#1"], {NOON}]'}
    assert [site.read(since=TODAY), site.read(since=TODAY)] == [[1, 2], []]


def test_facts_are_asked_for_and_the_name_only_if_wanted(site, schedd):
    schedd.end(1, JobStatus=4, ExitCode=7, QDate=NOON - 65, JobBatchName="fit")
    assert "jobbatchname" not in schedds.attributes(Options())
    site.read(Options(job_names=True))
    (event,) = site.events
    assert (event.outcome, event.exit_code, event.submitted, event.name) == (
        "failed",
        7,
        NOON - 65,
        "fit",
    )


def test_a_job_written_again_after_a_crash_hides_no_other(site, schedd):
    schedd.end(1, 2, 3)
    site.read()
    schedd.end(4, 3)
    assert site.read() == [4]


def test_rotation_is_a_gap_once_the_last_job_read_is_gone(site, schedd):
    schedd.end(1, 2, 3)
    site.read()
    schedd.end(4)
    del schedd.ads[:2]
    assert (site.read(), site.gaps) == ([4], {})

    schedd.end(5, 6)
    del schedd.ads[:-1]
    assert site.read() == [6]
    assert "MAX_HISTORY_ROTATIONS" in site.gaps["s1"]
    assert (site.read(), site.gaps) == ([], {})


@pytest.mark.parametrize("has_read", [False, True])
def test_the_scan_limit_is_a_gap(site, schedd, has_read):
    schedd.end(1)
    if has_read:
        site.read()
    schedd.limit = 3
    schedd.end(2, 3, 4, 5)
    assert site.read() == [3, 4, 5]
    assert "HISTORY_HELPER_MAX_HISTORY" in site.gaps["s1"]


def test_since_is_not_stopped_by_an_old_job_that_was_written_late(site, schedd):
    schedd.limit = 4
    schedd.end(1, 2, at=NOON - DAY_S)
    schedd.end(3)
    schedd.end(4, at=NOON - DAY_S)
    schedd.end(5)
    assert (site.read(since=TODAY), site.gaps) == ([3, 5], {})


@pytest.mark.parametrize("cores", ["Pilot", 'eval(strcat("Pil", "ot"))'])
def test_what_the_sources_expressions_read_is_fetched(site, schedd, cores):
    schedd.end(1, Pilot=8, Colour="red")
    site.read(Options(cores=cores, attributes={"colour": "Colour"}))
    assert json.loads(site.events[0].identity.attributes) == {"colour": "red"}
    assert "Pilot = 8" in next(site.folder.iterdir()).read_text().title()


def test_a_frozen_schedd_keeps_its_place_and_the_others_are_read(site, schedd):
    site.listed.append(other := History("s2"))
    schedd.end(1)
    site.read()
    schedd.end(2)
    other.end(7)
    schedd.frozen = True
    assert (site.read(), list(site.failures)) == ([7], ["s1"])
    assert [fault[:3] for fault in schedds.probe(Live())] == ["s1:"]
    schedd.frozen = False
    assert site.read() == [2]


def test_a_schedd_that_leaves_the_collector_is_missed_for_a_while(site, monkeypatch):
    site.read()
    site.listed = [History("s2")]
    site.read()
    assert "no collector lists this schedd" in site.failures["s1"]
    monkeypatch.setattr(schedds, "MISSED_FOR_S", -1)
    site.read()
    assert site.failures == {}


@pytest.mark.slow
def test_dead_and_frozen_collectors_are_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        frozen, dead = (f"127.0.0.1:{port}" for port in (silent.getsockname()[1], free_port()))
        live = Live(collectors=(frozen, dead), schedds=("s1",), timeout=1.5)
        fetched = list(schedds.fetch(live, Options(), {"s1": "[[], 5]"}, tmp_path))
    failures = {got.origin: got.failure for got in fetched}
    assert failures.keys() == {frozen, dead, "s1"}
    assert failures[frozen] == "the collector cannot be asked: no answer within 1.5 s"
    assert fetched[-1].resume == "[[], 5]"


def test_a_constraint_that_could_only_give_nothing_is_refused():
    with pytest.raises(ConfigError, match=r"schedd_constraint: regex\(\)"):
        schedds.probe(Live(collectors=("127.0.0.1:1",), schedd_constraint='regex("a", Name)'))


def test_an_isolated_call_may_print_or_die():
    assert isolated.call(30, os.write, 1, b"noise") == 5
    with pytest.raises(Unavailable, match="status 3"):
        isolated.call(30, os._exit, 3)
