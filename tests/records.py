"""Made-up log records, with only the values that a test cares about spelt out."""

from datetime import UTC, datetime

from apel.classad.ad import quote


def at(text):
    return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp())


MARCH = at("2026-03-10 12:00")
APRIL = at("2026-04-10 12:00")


def pbs(
    job,
    end=MARCH,
    wall=100,
    cpu=90,
    user="ann",
    group="aurora",
    queue="grid",
    host="wn1",
    cores=1,
    letter="E",
):
    return (
        f"03/10/2026 12:00:00;{letter};{job}.srv;user={user} group={group} queue={queue} "
        f"start={end - wall} exec_host={host}/0*{cores} end={end} "
        f"resources_used.cput={cpu} resources_used.mem=1024kb resources_used.walltime={wall}\n"
    )


def gridengine(job, end=MARCH, wall=100, cpu=90, host="wn1", slots=1, task=0, pe_task="NONE"):
    fields = ["all.q", host, "aurora", "ann", "name", job, "sge", 0, end - wall, end - wall, end]
    fields += [0, 0, wall, *[0] * 17, "NONE", "dept", "NONE", slots, task, cpu, 0, 0, "-q all.q"]
    return ":".join(map(str, [*fields, 0, pe_task, 1024, 0, 0])) + "\n"


def ad(job, end=MARCH, wall=100, cpu=90, **attributes):
    values = {
        "GlobalJobId": f"ce#{job}.0#1",
        "Owner": "ann",
        "JobStatus": 4,
        "JobStartDate": end - wall,
        "CompletionDate": end,
        "RemoteWallClockTime": wall,
        "RemoteUserCpu": cpu,
    } | attributes
    lines = (f"{name} = {quote(v) if isinstance(v, str) else v}\n" for name, v in values.items())
    return "".join(lines) + "*** end\n"


def blah(job, time=MARCH - 600, dn="/CN=Ann", fqan="/borealis/Role=pilot", ce="ce1:9619/grid"):
    return (
        f'"timestamp={datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S}" "userDN={dn}" '
        f'"userFQAN={fqan}" "ceID={ce}" "lrmsID={job}.srv"\n'
    )
