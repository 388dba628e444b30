"""Cloud and storage messages as their producers write them, and the usage that a centre has."""

from datetime import UTC, datetime

from apel.db.queries import Selection
from apel.model.periods import parse_period
from tests.paths import WRITTEN

SAMPLES = {path.name: path.read_bytes() for path in (WRITTEN / "centre").iterdir()}
REPORTS = [SAMPLES[f"cloud-{number}.msg"] for number in (1, 2, 3)]
SUMMARY, GPUS = SAMPLES["cloud-summary-from-apel.msg"], SAMPLES["accelerator.json"]
STAR = SAMPLES["star.xml"]
ADA = "/DC=org/DC=example/CN=Ada Example"
H, DAY, TB = 3600, 86_400, 10**12


def at(text):
    """Such as "07-30" or "08-01 06:00", in 2026."""
    return int(datetime.fromisoformat(f"2026-{text}").replace(tzinfo=UTC).timestamp())


def vm(hours, cores=4, **keys):
    """A record of a VM that started on 30 July, with CPU time as cASO gives it."""
    record = {"VMUUID": "a", "SiteName": "CLOUD", "FQAN": "aurora", "Status": "started"}
    record |= {"StartTime": at("07-30"), "EndTime": 0, "CpuCount": cores}
    record |= {"WallDuration": hours * H, "CpuDuration": round(hours * H * cores)}
    return record | keys


def message(*records, header="APEL-cloud-message: v0.4"):
    texts = (
        "".join(f"{key}: {value}\n" for key, value in record.items() if value is not None)
        for record in records
    )
    return f"{header}\n" + "%%\n".join(texts)


def stored(start, end, terabytes, *, id="id", subject=None, created=None, **elements):
    """A storage record of aurora's. `subject` replaces its SubjectIdentity."""

    def tags(given):
        pairs = ((tag, text) for tag, text in given.items() if text is not None)
        return "".join(f"<sr:{tag}>{text}</sr:{tag}>" for tag, text in pairs)

    given = {"StorageSystem": "se", "Site": "STORE"}
    given |= {"SubjectIdentity": tags({"Group": "aurora"} if subject is None else subject)}
    given |= {"StartTime": f"2026-{start}", "EndTime": f"2026-{end}"}
    given |= {"ResourceCapacityUsed": terabytes * TB} | elements
    identity = f'<sr:RecordIdentity sr:createTime="2026-{created or end}" sr:recordId="{id}"/>'
    return f"<sr:StorageUsageRecord>{identity}{tags(given)}</sr:StorageUsageRecord>"


def star(*records):
    namespace = "http://eu-emi.eu/namespaces/2011/02/storagerecord"
    inner = "".join(records)
    return f'<sr:StorageUsageRecords xmlns:sr="{namespace}">{inner}</sr:StorageUsageRecords>'


def usage(site, kind, by, figures, per=1, period=None, **where):
    """The figures by the keys' values. A single key or figure stands alone."""
    keys, names = by.split(), figures.split()
    selection = Selection(
        parse_period(period) if period else Selection().days,
        {key: [value] for key, value in where.items()},
    )
    with site.connection() as conn:
        rows = kind.usage(conn, keys, selection, names)

    def alone(values):
        return values[0] if len(values) == 1 else tuple(values)

    def scaled(row, name):
        return row[name] / per if row[name] and name.endswith(("_s", "_bytes")) else row[name]

    return {
        alone([row[key] for key in keys]): alone([scaled(row, name) for name in names])
        for row in rows
    }


def notes(site, kind):
    with site.connection() as conn:
        return " ".join(kind.notes(conn, (), Selection()))
