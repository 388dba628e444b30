"""Made-up messages, as a centre gets them."""

from tests.records import at


def summary(site, month=3, vo="aurora", cores=4, jobs=10, wall=36_000, cpu=108_000):
    end = at(f"2026-{month:02}-10 12:00")
    return (
        "APEL-normalised-summary-message: v0.4\n"
        f"Site: {site}\nMonth: {month}\nYear: 2026\nGlobalUserName: /CN=Pilot of {vo}\nVO: {vo}\n"
        f"SubmitHost: ce\nInfrastructure: grid\nNodeCount: 1\nProcessors: {cores}\n"
        f"EarliestEndTime: {end}\nLatestEndTime: {end}\nWallDuration: {wall}\nCpuDuration: {cpu}\n"
        f"NormalisedWallDuration: {{HEPscore23: {wall * 10}}}\n"
        f"NormalisedCpuDuration: {{HEPscore23: {cpu * 10}}}\nNumberOfJobs: {jobs}\n%%\n"
    ).encode()


def sync(site, jobs):
    fields = f"Site: {site}\nSubmitHost: ce\nNumberOfJobs: {jobs}\nMonth: 3\nYear: 2026\n"
    return f"APEL-sync-message: v0.1\n{fields}%%\n".encode()


def storage(site, month, terabytes):
    """One measure of a VO's disk, for a day in the middle of a month."""
    return f"""<sr:StorageUsageRecords
    xmlns:sr="http://eu-emi.eu/namespaces/2011/02/storagerecord"><sr:StorageUsageRecord>
    <sr:RecordIdentity sr:createTime="2026-{month:02}-11T00:00:00Z" sr:recordId="{site}{month}"/>
    <sr:StorageSystem>se.example.org</sr:StorageSystem><sr:Site>{site}</sr:Site>
    <sr:StorageMedia>disk</sr:StorageMedia>
    <sr:SubjectIdentity><sr:Group>aurora</sr:Group></sr:SubjectIdentity>
    <sr:StartTime>2026-{month:02}-10T00:00:00Z</sr:StartTime>
    <sr:EndTime>2026-{month:02}-11T00:00:00Z</sr:EndTime>
    <sr:ResourceCapacityUsed>{terabytes * 10**12}</sr:ResourceCapacityUsed>
    </sr:StorageUsageRecord></sr:StorageUsageRecords>""".encode()
