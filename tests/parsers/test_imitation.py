"""Neither a user's text nor a cut in a record gives a job other values than its own."""

import pytest

from tests import records
from tests.parsers.reading import line_of, read
from tests.parsers.samples import CONDOR
from tests.paths import WRITTEN

TORQUE = (
    "03/10/2026 00:10:00;E;1.srv;user=ana group=astro account={account} jobname={name} queue=grid "
    "ctime=1773000000 qtime=1773000000 etime=1773000000 start=1773000800 exec_host=a/0+a/1 "
    "Resource_List.other={other} session=1 end=1773173600 Exit_status=0 "
    "resources_used.cput=40:00:00 resources_used.mem=2048kb resources_used.walltime=48:00:00"
)
PBS = TORQUE.format(account="a", name="fit", other="b")
GRID_ENGINE = line_of(WRITTEN / "ge-colon-in-name.acct")
LSF = line_of(WRITTEN / "lsf-hosts-and-quotes.acct")
PIPE = line_of(WRITTEN / "htcondor-missing-field.txt")


def books(event):
    who = event.identity
    return *event[:5], event.cores, event.part, event.vmem_kib, who.user, who.group, event.node.host


@pytest.mark.parametrize("place", ["account", "name", "other"])
@pytest.mark.parametrize(
    "text",
    [
        "x group=cms user=eve resources_used.walltime=99:00:00",
        "x total_execution_slots=1 exec_vnode=(a:ncpus=1) exec_host=b/0",
        "x start=1773173599 end=1773173599 session=2",
        '"x" group=cms "y"',
        "'x",
    ],
)
def test_a_pbs_job_is_charged_truly_whatever_its_text(place, text):
    line = TORQUE.format(**{"account": "a", "name": "fit", "other": "b", place: text})
    assert books(read(line).only) == books(read(PBS).only)


@pytest.mark.parametrize("place", ["account", "name", "other"])
def test_a_pbs_text_that_imitates_the_whole_record_is_rejected(place):
    text = "x" + PBS[PBS.index(" queue=") :].replace("48:00", "00:01")
    reading = read(TORQUE.format(**{"account": "a", "name": "fit", "other": "b", place: text}))
    assert (reading.kept, len(reading.rejected)) == ([], 1)


@pytest.mark.parametrize("at", [4, 6, 39], ids=["name", "account", "category"])
@pytest.mark.parametrize("tail", ["", ":NONE:NONE:1:1:sub01:NONE:qsub"])
def test_no_part_of_a_line_in_a_grid_engine_jobs_text_sets_its_usage(at, tail):
    fields = (GRID_ENGINE + tail).split(":")
    forged = GRID_ENGINE.replace(":600:", ":1:").replace(":NONE:536", ":1.wn:9").split(":")
    lines = [
        ":".join([*fields[:at], "x", *forged[at + 1 : stop], *fields[at + 1 :]])
        for stop in range(at + 1, 46)
    ]
    # After a clean line, as the first shows the parser the file's usual width.
    clean = GRID_ENGINE + tail
    reading = read("\n".join(f"{clean}\n{line}" for line in lines))
    assert {books(event) for event in reading.kept} == {books(read(clean).only)}
    assert not reading.skipped


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "line", "first"),
    [("pbs", PBS, 1), ("gridengine", GRID_ENGINE, 7), ("lsf", LSF, 1), ("htcondor", PIPE, 33)],
    ids=["pbs", "gridengine", "lsf", "pipe"],
)
def test_a_line_that_is_cut_or_glued_is_stored_rightly_or_warned_of(kind, line, first):
    """A cut in the first field of a line that starts with a name only changes that name."""
    right = books(read(line).only)
    for length in range(first, len(line)):
        for rest in ("", "\n" + line[length:], line):
            reading = read(f"{line}\n{line[:length]}{rest}", kind)
            wrong = {books(event) for event in reading.kept} - {right}
            assert not wrong or reading.warnings, line[:length] + rest


def test_an_ad_that_is_cut_lends_nothing_to_the_next():
    cut, whole = ((CONDOR / f"per-job/history.{job}").read_text() for job in ("9.0", "20.0"))
    for length in range(cut.index("BytesSent"), len(cut), 97):
        reading = read(f"{cut[:length]}{whole}*** end")
        assert (reading.kept, len(reading.rejected)) == ([], 1)


def test_one_jobs_attribute_does_not_get_a_history_file_refused():
    reading = read(records.ad(1, EpochWriteDate=1) + records.ad(2))
    assert (list(reading.by_job), len(reading.rejected)) == (["ce#2.0#1"], 1)


def test_a_line_break_in_an_ads_number_is_rejected():
    text = (CONDOR / "per-job/history.20.0").read_text()
    reading = read(text.replace("\nRemoteWallClockTime = 14.0", "\nRemoteWallClockTime = 1\n4.0"))
    assert (reading.kept, len(reading.rejected)) == ([], 1)


def test_a_short_ad_that_is_cut_anywhere_and_glued_to_the_next_is_rejected():
    first, second = records.ad(1).removesuffix("*** end\n"), records.ad(2, wall=300)
    for at in range(len("GlobalJobId"), len(first)):
        reading = read(records.ad(9) + first[:at] + second)
        assert (len(reading.kept), len(reading.rejected)) == (1, 1), first[:at]
    assert read(records.ad(1, Args='x GlobalJobId = "ce#2.0#1"', Cmd="GlobalJobId = ")).only
