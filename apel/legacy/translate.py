"""Say in our sections what APEL's and SSM's files say. Everything else is built on these."""

import os
import re
from glob import escape, glob
from pathlib import Path
from urllib.parse import quote

from apel.legacy.cfg import Cfg, location, required, required_location
from apel.settings.load import from_sections
from apel.settings.model import Settings
from apel.settings.section import Section
from apel.settings.sources import parse_type

Sections = dict[str, dict[str, str]]

NO_SUBMIT_HOST = "None"  # what APEL gives a job that has no BLAH line

# Each table's message kind, without and with dict_benchmark_type.
_TABLES = {
    "VJobRecords": ("jobs-v0.3", "jobs-v0.4"),
    **dict.fromkeys(("VSummaries", "VSuperSummaries"), ("summaries-v0.2", "summaries-v0.4")),
    **dict.fromkeys(
        ("VNormalisedSummaries", "VNormalisedSuperSummaries"),
        ("normalised-v0.3", "normalised-v0.4"),
    ),
}
_OTHER_TABLES = {
    "VCloudRecords": "cloud",
    "VCloudSummaries": "cloud-summaries",
    "VStarRecords": "storage",
}
_ALWAYS_PARALLEL = ("slurm", "htcondor")  # APEL's parsers for these ignore `parallel`
_PLAIN_PREFIX = re.compile(r"[\w.-]*")


def settings(cfg: Cfg, *parts: Sections) -> Settings:
    """Load translated sections as if they stood in `cfg`'s file."""
    sections = {title: values for part in parts for title, values in part.items()}
    return from_sections(sections, cfg.path)


def database(cfg: Cfg) -> Sections:
    """`password` stays MariaDB's, for the import."""
    section = cfg["db"]
    section.choice("type", ("cpu", "cloud", "storage"), "cpu")  # any database holds every kind
    if not section.text("url"):
        raise section.error(
            "needs `url`, such as sqlite:////var/lib/apel/apel.db or postgresql://USER@HOST/NAME; "
            "then `apel import` copies the history from MariaDB"
        )
    return {"db": {key: section.text(key) for key in ("url", "password_file", "password_env")}}


def parser(cfg: Cfg) -> Sections:
    """parser.cfg, as [site] and the sources."""
    batch, blah = cfg["batch"], cfg["blah"]
    sections = {"site": {"name": required(cfg["site_info"], "site_name")}}
    if batch.flag("enabled", False):
        batch.require("type")
        kind = batch.get("type", parse_type, "")
        parallel = batch.flag("parallel", False) or kind in _ALWAYS_PARALLEL
        sections["source:batch"] = {
            "type": kind,
            **_files(cfg, batch),
            "cluster": required(cfg["site_info"], "lrms_server"),
            "submit_host": NO_SUBMIT_HOST,
            "parallel": "" if parallel else "false",
            "scale_host_factor": "true" if batch.flag("scale_host_factor", False) else "",
        }
    if blah.flag("enabled", False):
        # With no cluster: APEL joins by job id alone, whatever each host calls the batch server.
        sections["source:blah"] = {"type": "blah", **_files(cfg, blah)}
    return sections


def _files(cfg: Cfg, section: Section) -> dict[str, str]:
    """APEL takes both `filename_prefix` and `filename_pattern` as regular expressions."""
    folder, deep = required_location(section, "dir"), section.flag("subdirs", False)
    key = "filename_prefix" if "filename_prefix" in section.values else "filename_pattern"
    if not (text := section.text(key)):
        return {"path": folder, "recursive": str(deep).lower()}
    base = os.path.join(escape(folder), "**" if deep else "")
    if _PLAIN_PREFIX.fullmatch(text):
        return {"path": os.path.join(base, text.replace(".", "?") + "*"), "recursive": "false"}
    try:
        pattern = re.compile(text)
    except re.error as error:
        raise section.error(f"{key} is no regular expression: {error}") from None
    found = glob(os.path.join(base, "*"), recursive=True)
    paths = [
        path
        for path in sorted(found)
        if pattern.match(os.path.basename(path)) and os.path.isfile(path) and path.isprintable()
    ]
    nothing_yet = os.path.join(escape(folder), f"{escape(text)}*")
    return {"path": "\n".join(paths) or nothing_yet, "recursive": "false"}


def client(cfg: Cfg) -> Sections:
    """Its benchmarks are read by `specs`, because they build on those in force."""
    updater, unloader = cfg["spec_updater"], cfg["unloader"]
    if updater.flag("enabled", False):
        cfg.note(
            "spec_updater",
            "enabled: the BDII look-up is not supported, and the benchmarks in force stay; "
            "give each compute element's as `manual_specN = CE,TYPE,VALUE`, and set this to false",
        )
    if not cfg["joiner"].flag("enabled", True):
        cfg.note(
            "joiner",
            "enabled = false has no effect, as jobs are joined when they are read; "
            "to publish nothing, set enabled = false under [unloader]",
        )
    sections = {"site": {"name": updater.name("site_name")}}
    if unloader.flag("enabled", False):
        table = "VSuperSummaries" if unloader.flag("send_summaries", False) else "VJobRecords"
        sections["send"] = _unloading(unloader, table, cfg["joiner"])
    return sections


def unloader(cfg: Cfg) -> Sections:
    """A server's unloader.cfg, as [send]."""
    section = cfg["unloader"]
    table = required(section, "table_name")
    if table == "VSyncRecords":
        raise section.error(
            "table_name = VSyncRecords: sync records do not leave by themselves; "
            "add `sync = true` to the file that unloads the jobs or summaries"
        )
    more = {
        "sync": str(section.flag("sync", False)).lower(),
        "description": str(section.flag("include_infrastructure_description", False)).lower(),
        "records_per_message": str(
            min(max(section.get("records_per_message", int, 1000), 1), 5000)
        ),
        "forward_received": "true",
    }
    table = section.choice("table_name", (*_TABLES, *_OTHER_TABLES))
    more["kinds"] = _OTHER_TABLES.get(table, "jobs")
    return {"send": _unloading(section, table, section) | more}


def _unloading(section: Section, table: str, local: Section) -> dict[str, str]:
    kind = _TABLES.get(table, ("", ""))[section.flag("dict_benchmark_type", False)]
    included = section.text("include_vos")
    return {
        "to": f"dirq:{required_location(section, 'dir_location')}/outgoing",
        "messages": "car" if table == "VJobRecords" and section.flag("send_ur", False) else kind,
        "local_jobs": str(local.flag("local_jobs", False)).lower(),
        "withhold_dns": "true" if section.flag("withhold_dns", False) else "",
        "include_vos": included,
        "exclude_vos": "" if included else section.text("exclude_vos"),
        "first_month": "covered",
    }


def loader(cfg: Cfg) -> Sections:
    """A server's loader.cfg, as [receive]."""
    section = cfg["loader"]
    if section.flag("save_messages", False):
        cfg.note(
            "loader",
            "save_messages is not supported, and a loaded message is deleted; back up the "
            "database, which also keeps each refused message (`apel rejects`)",
        )
    # SSM has checked whatever lies there.
    origin = f"ssm:{required_location(section, 'msgpath')}"
    return {"receive": {"from": origin, "allow_unsigned": "true"}}


def sender(cfg: Cfg) -> Sections:
    """SSM's sender.cfg, as [send]."""
    encrypt_to = location(cfg["certificates"], "server_cert")
    return {"send": {"to": _address(cfg, "sender"), **_link(cfg), "encrypt_to": encrypt_to}}


def receiver(cfg: Cfg, signers: Path) -> Sections:
    """SSM's receiver.cfg, as [receive]."""
    trust = {
        "signers": str(signers.absolute()),
        "check_crls": "true" if cfg["certificates"].flag("check_crls", False) else "",
    }
    return {"receive": {"from": _address(cfg, "receiver"), **_link(cfg), **trust}}


def _link(cfg: Cfg) -> dict[str, str]:
    files = {key: location(cfg["certificates"], key) for key in ("certificate", "key", "capath")}
    return files | {"token": cfg["messaging"].text("token")}


def _address(cfg: Cfg, role: str) -> str:
    broker, messaging = cfg["broker"], cfg["messaging"]
    if not broker.text("host") and (broker.text("bdii") or broker.text("network")):
        raise broker.error("finding a broker in the BDII is not supported; set `host` and `port`")
    host, destination = required(broker, "host"), quote(required(messaging, "destination"))
    if cfg[role].choice("protocol", ("STOMP", "AMS"), "STOMP") == "AMS":
        return f"ams://{host}/{quote(required(messaging, 'ams_project'))}/{destination}"
    broker.require("port")
    scheme = "stomp+ssl" if broker.flag("use_ssl", True) else "stomp"
    host = f"[{host}]" if ":" in host else host
    # Brokers take a bare name as a queue.
    path = destination if destination.startswith("/") else f"/queue/{destination}"
    return f"{scheme}://{host}:{broker.count('port', 0, 65535)}{path}"
